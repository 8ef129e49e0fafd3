"""Print HOPPET's own massless NNLO structure functions of toy PDFs, with no table of ours in between.

Usage: python hoppet_direct.py REQUEST_JSON, with `points` [[x, Q]] and `pdfs` {pid: [n, a, b]} for n x^a (1-x)^b.
With `partons`, the output is the evolved `xf` [point, flavour] instead. `scales` lists pairs of factors on mu_R and
mu_F, whose rows follow each other, and `y_max` and `step` make the grids in ln(1/x) and ln ln Q smaller. With
`alpha_s`, its value at Q0, there are three flavours throughout.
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


three = "alpha_s" in request
if three:
    hoppet.SetFFN(3)
else:
    hoppet.SetPoleMassVFN(1.3, 4.75, 1e10)
hoppet.StartExtended(
    request.get("y_max", 19.0),
    0.05,
    0.7 if three else 1.0,
    1000.0,
    request.get("step", 0.01),
    3,
    -6,
    hoppet.factscheme_MSbar,
)
hoppet.Evolve(*((request["alpha_s"], 1.295) if three else (0.118, 91.187)), 3, 1.0, xf, 1.295)
if request.get("partons"):
    result = {"xf": [list(hoppet.Eval(x, q))[1:12] for x, q in request["points"]]}
else:
    hoppet.StartStrFctExtended(3, 3 if three else -5, hoppet.scale_choice_Q, 1.0, True, 80.377, 91.1876)
    rows = []
    for mu_r, mu_f in request.get("scales", [(1.0, 1.0)]):
        hoppet.InitStrFct(3, True, mu_r, mu_f)
        rows += [hoppet.StrFct(x, q, mu_r * q, mu_f * q) for x, q in request["points"]]
    names = ("F1EM", "F2EM", "F2Wp", "F3Wp", "F2Wm", "F3Wm")
    result = {name: [float(row[getattr(hoppet, f"i{name}")]) for row in rows] for name in names}
print(json.dumps(result), flush=True)
