"""Convolve PineAPPL grids with every member of a set, and print LHAPDF's own uncertainties at one standard deviation.

Usage: python pineappl_with_lhapdf.py REQUEST_JSON, with the set's `folder`, the `grids`, and the folder of
`packages` that holds PineAPPL. The orders are those of NLO QCD.
"""

import json
import sys
from pathlib import Path

import lhapdf

request = json.loads(sys.argv[1])
sys.path.append(request["packages"])

import numpy as np  # noqa: E402
from pineappl.boc import Order  # noqa: E402
from pineappl.grid import Grid  # noqa: E402

folder = Path(request["folder"])
lhapdf.setVerbosity(0)
lhapdf.setPaths([str(folder.parent), *lhapdf.paths()])
pdf_set = lhapdf.getPDFSet(folder.name)
members, bins = pdf_set.mkPDFs(), []
for path in request["grids"]:
    grid = Grid.read(path)
    orders = Order.create_mask(grid.orders(), 2, 0, False)
    values = [
        grid.convolve(
            grid.convolutions, [one.xfxQ2] * len(grid.convolutions), one.alphasQ2, order_mask=orders
        )
        for one in members
    ]
    bins += np.transpose(values).tolist()
errors = [pdf_set.uncertainty(own, 68.268949) for own in bins]
print(json.dumps({"errors": [[own[0], error.errminus, error.errplus] for own, error in zip(bins, errors)]}))
