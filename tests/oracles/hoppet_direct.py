"""Print HOPPET's own massless NNLO structure functions of toy PDFs, with no table of ours in between.

Usage: python hoppet_direct.py REQUEST_JSON, with `points` [[x, Q]] and `pdfs` {pid: [n, a, b]} for n x^a (1-x)^b.
With `partons`, the output is the evolved `xf` [point, flavour] instead.
"""

import json
import sys

import hoppet

request = json.loads(sys.argv[1])
shapes = {
    6 + int(pid) % 21 * (int(pid) > 0) + min(int(pid), 0): shape for pid, shape in request["pdfs"].items()
}


def xf(x, _q):
    return [
        shapes[k][0] * x ** shapes[k][1] * (1 - x) ** shapes[k][2] if k in shapes else 0.0 for k in range(13)
    ]


hoppet.SetPoleMassVFN(1.3, 4.75, 1e10)
hoppet.StartExtended(19.0, 0.05, 1.0, 1000.0, 0.01, 3, -6, hoppet.factscheme_MSbar)
hoppet.Evolve(0.118, 91.187, 3, 1.0, xf, 1.295)
if request.get("partons"):
    result = {"xf": [list(hoppet.Eval(x, q))[1:12] for x, q in request["points"]]}
else:
    hoppet.StartStrFctExtended(3, -5, hoppet.scale_choice_Q, 1.0, True, 80.377, 91.1876)
    hoppet.InitStrFct(3, True, 1.0, 1.0)
    rows = [hoppet.StrFct(x, q, q, q) for x, q in request["points"]]
    names = ("F1EM", "F2EM", "F2Wp", "F3Wp", "F2Wm", "F3Wm")
    result = {name: [float(row[getattr(hoppet, f"i{name}")]) for row in rows] for name in names}
print(json.dumps(result), flush=True)
