"""Helpers of the tests of grids."""

import numpy as np
from pineappl import boc, convolutions, interpolation
from pineappl.grid import Grid
from pineappl.pids import PidBasis

import pdfscan
from pdfscan.pdfsets.pdfset import PdfSet, Subgrid
from pdfscan.qcd.flavours import PIDS


def prediction(definition, pdf="CT18NNLO", config="default", evolve=True, **settings):
    """By default as in a fit: the set is read at Q0, and the FK table does the rest."""
    settings = {"datasets": None, "observables": None, "observables.it": definition} | settings
    return pdfscan.predict(config, pdf, settings, evolve=evolve)


def observe(*arguments, **settings):
    return np.array(prediction(*arguments, **settings)["observables"]["it"])


def toy_pdf():
    """A set in which all eleven partons differ, and depend on Q."""
    x, q, k = np.geomspace(1e-8, 1, 40), np.geomspace(1, 1e5, 12), np.arange(len(PIDS))
    xf = (k + 2) * x[:, None, None] ** (k / 40 - 0.1) * (1 - x[:, None, None]) ** 3 * np.log(3 * q[:, None])
    coupling = {"AlphaS_Type": "ipol", "AlphaS_Qs": q.tolist(), "AlphaS_Vals": (0.7 / np.log(4 * q)).tolist()}
    return PdfSet("toy", [[Subgrid(x, q, xf[None])]], "symmhessian", 68, coupling)


def convolve(grid, pdf_set, orders=None):
    """Our reading of each bin with a set's own values and coupling, so that no evolution enters."""
    values = np.zeros(len(grid.widths))
    for index in range(len(values)):
        for block in grid.blocks(index, index, orders or grid.orders, pdf_set.alpha_s):
            total = block.weights
            for x in block.x:
                total = np.tensordot(pdf_set.xf(x, np.array([block.q]))[0, :, 0].T, total, 2)
            values[index] += total
    return values


def pineappl_convolve(grid, pdf_set, **options):
    def xf(pid, x, q2):
        values = pdf_set.xf(np.array([x]), np.sqrt([q2]))[0, 0, 0]
        return values[PIDS.index(pid)] if pid in PIDS else 0.0

    def alpha_s(q2):
        return pdf_set.alpha_s(np.sqrt([q2]))[0]

    return grid.convolve(grid.convolutions[:1], [xf], alpha_s, **options)


def toy_grid(hadrons, channels, events, orders=((0, 2, 0, 0),), forms=None):
    """A PineAPPL grid with bins of widths 1 and 2.5. Each event is (order, bin, channel, squared scales and x)."""
    count = len(events[0][3]) - len(hadrons)
    plain, lagrange = interpolation.ReweightingMethod.NoReweight, interpolation.InterpolationMethod.Lagrange
    in_q = interpolation.Interp(100, 1e4, 5, 3, plain, interpolation.MappingMethod.ApplGridH0, lagrange)
    in_x = interpolation.Interp(1e-3, 1, 20, 3, plain, interpolation.MappingMethod.ApplGridF2, lagrange)
    grid = Grid(
        PidBasis.Pdg,
        [boc.Channel([(list(pids), 1.0) for pids in channel]) for channel in channels],
        [boc.Order(*order, 0) for order in orders],
        boc.BinsWithFillLimits.from_fill_limits([0, 1, 3.5]),
        [convolutions.Conv(convolutions.ConvType(False, False), pid) for pid in hadrons],
        [in_q] * count + [in_x] * len(hadrons),
        [*map(boc.Kinematics.Scale, range(count)), *map(boc.Kinematics.X, range(len(hadrons)))],
        boc.Scales(*(forms or [boc.ScaleFuncForm.Scale(0)] * 2), boc.ScaleFuncForm.NoScale(0)),
    )
    for order, index, channel, kinematics in events:
        grid.fill(order, index + 0.5, channel, list(kinematics), 1.0)
    return grid


def saved(grid, path):
    grid.write_lz4(str(path := path.with_suffix(".pineappl.lz4")))
    return path
