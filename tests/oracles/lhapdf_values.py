"""Print what the real LHAPDF makes of a set.

Usage: python lhapdf_values.py REQUEST_JSON, with `folder`, `x`, `q` and `pids`.
"""

import json
import sys
from pathlib import Path

import lhapdf

request = json.loads(sys.argv[1])
folder = Path(request["folder"])
lhapdf.setVerbosity(0)
lhapdf.setPaths([str(folder.parent), *lhapdf.paths()])
pdf_set = lhapdf.getPDFSet(folder.name)
members = pdf_set.mkPDFs()
points = [(pid, x, q) for x in request["x"] for q in request["q"] for pid in request["pids"]]
values = [[member.xfxQ(*point) for member in members] for point in points]
errors = [pdf_set.uncertainty(own, -1) for own in values if len(members) > 1]
one_sigma = [pdf_set.uncertainty(own, 68.268949) for own in values if len(members) > 1]
result = {
    "xf": values,
    "errors": [[error.central, error.errminus, error.errplus] for error in errors],
    "one_sigma": [error.errsymm_pdf for error in one_sigma],
    "parts": [[error.errsymm_pdf, error.err_par] for error in errors],
    "alpha_s_mz": [member.alphasQ(91.187) for member in members],
    "x_max": members[0].xMax,
    "flavours": members[0].flavors(),
    "alpha_s": [members[0].alphasQ(q) for q in request["q"]],
    "particle": pdf_set.get_entry("Particle", ""),
    "confidence": pdf_set.errorConfLevel,
    "description": pdf_set.description,
}
print(json.dumps(result))
