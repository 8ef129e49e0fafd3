"""Print yadism's massive charm structure functions, order by order, for toy PDFs. Runs in yadism's environment.

Usage: python yadism_charm.py REQUEST_JSON, with `mc`, `points` [[x, Q2]] and `pdfs` {pid: [a, b]} for x^a (1-x)^b.
The output is {name: [[coefficient of (alpha_s / 4 pi)^k for k = 0, 1, 2]]}, and under `radiated` the pair
that a struck quark of unit charge and xf = x^a (1-x)^b radiates: [[F2, FL]] at order (alpha_s / 4 pi)^2.
"""

import json
import sys

import LeProHQ
import numpy as np
import yadism
from eko.interpolation import lambertgrid
from scipy.integrate import quad

request = json.loads(sys.argv[1])
grid = lambertgrid(60, 1e-5)
theory = {
    "PTO": 2, "PTODIS": 2, "FNS": "FFNS", "NfFF": 3, "FONLLParts": "full", "n3lo_cf_variation": 0, "IC": 0, "IB": 0,
    "mc": request["mc"], "mb": 4.75, "mt": 173.0, "kcThr": 1.0, "kbThr": 1.0, "ktThr": 1.0, "HQ": "POLE",
    "MaxNfPdf": 6, "MaxNfAs": 6, "Q0": 1.0, "nf0": 3, "TMC": 0, "MP": 0.938, "QED": 0, "ModEv": "EXA",
    "MZ": 91.1876, "MW": 80.377, "GF": 1.1663787e-5, "SIN2TW": 0.23122, "XIR": 1.0, "XIF": 1.0,
    "CKM": "0.97437 0.22494 0 0.22494 0.97437 0 0 0 1", "RenScaleVar": False, "FactScaleVar": False,
}  # fmt: skip
pids = [22, -6, -5, -4, -3, -2, -1, 21, 1, 2, 3, 4, 5, 6]
f = np.zeros((len(pids), len(grid)))
for pid, (a, b) in request["pdfs"].items():
    f[pids.index(int(pid))] = grid ** (a - 1) * (1 - grid) ** b

result = {}
for current, lepton, names in (("EM", "electron", ["F2", "FL"]), ("CC", "neutrino", ["F2", "FL", "F3"])):
    card = {
        "interpolation_xgrid": grid.tolist(), "interpolation_polynomial_degree": 4, "interpolation_is_log": True,
        "prDIS": current, "TargetDIS": "proton", "ProjectileDIS": lepton, "PolarizationDIS": 0.0,
        "PropagatorCorrection": 0.0, "NCPositivityCharge": None,
        "observables": {f"{name}_charm": [{"x": x, "Q2": q2} for x, q2 in request["points"]] for name in names},
    }  # fmt: skip
    output = yadism.run_yadism(theory, card)
    for name in names:
        result[f"{current}/{name}"] = [
            [float((point.orders[(k, 0, 0, 0)][0] * f).sum()) for k in range(3)]
            for point in output[f"{name}_charm"]
        ]


def radiated(name, x, q2):
    """yadism adds the pair's loop to this term, so it is taken from LeProHQ, the library behind yadism's."""
    xi, (a, b) = q2 / request["mc"] ** 2, request["pdfs"]["3"]

    def integrand(log_z):
        z = np.exp(log_z)
        return LeProHQ.dq1(name, "VV", xi, xi * (1 / z - 1) / 4 - 1) * (x / z) ** a * (1 - x / z) ** b

    return 16 * np.pi * xi * quad(integrand, np.log(x), -np.log(1 + 4 / xi), epsrel=1e-5, epsabs=0)[0]


result["radiated"] = [[radiated(name, *point) for name in ("F2", "FL")] for point in request["points"]]
print(json.dumps(result))
