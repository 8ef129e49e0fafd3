"""A process of your own: gg -> H at leading order, for an infinitely heavy top quark.

Run it with: python examples/own_process.py
In a YAML file it is the observable  higgs: {process: own_process.py:GluonFusion, sqrt_s: 13600}
"""

import numpy as np

import pdfscan

FERMI, PB_GEV2 = 1.1663787e-5, 3.893794e8


class GluonFusion(pdfscan.Process):
    """sigma = G_F alpha_s^2 / (288 sqrt(2) pi) times the integral of xg(x1) xg(x2) over the rapidity."""

    unit = "pb"
    sqrt_s: float
    mass: float = 125.0

    def own_bins(self):
        return pdfscan.Bins.total()

    def approximations(self, theory):
        return ["gg -> H: LO, infinitely heavy top quark, mu = m_H"]

    def blocks(self, points, theory):
        nodes, widths = np.polynomial.legendre.leggauss(60)
        y_max = np.log(self.sqrt_s / self.mass)
        x1, x2 = np.exp(y_max * (nodes - 1)), np.exp(-y_max * (nodes + 1))
        born = FERMI * theory.alpha_s(self.mass) ** 2 / (288 * np.sqrt(2) * np.pi) * PB_GEV2
        yield pdfscan.Block.two_hadrons(0, self.mass, {("g", "g"): 1}, x1, x2, born * y_max * widths, power=2)


if __name__ == "__main__":
    fit = pdfscan.fit("default")
    print(fit.scan({"process": GluonFusion, "sqrt_s": 13600}))
