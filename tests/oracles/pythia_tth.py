"""Print Pythia 8's LO cross section for pp -> ttH in pb, at mu = H_T / 2 and with the pole-mass Yukawa coupling.

Pythia has neither choice, so each event is reweighted, with LHAPDF's PDFs and alpha_s.
Usage: python pythia_tth.py REQUEST_JSON, with `folder` (an LHAPDF set), `sqrt_s` and `events`.
"""

import json
import math
import sys
from pathlib import Path

import lhapdf
import pythia8

request = json.loads(sys.argv[1])
folder = Path(request["folder"])
lhapdf.setPaths([str(folder.parent), *lhapdf.paths()])
pdf = lhapdf.mkPDF(folder.name)
TOP, FERMI = 173.0, 1.1663787e-5

pythia = pythia8.Pythia(str(Path(sys.prefix) / "share/Pythia8/xmldoc"), False)
for setting in (
    f"Beams:eCM = {request['sqrt_s']}",
    f"PDF:pSet = LHAGrid1:{folder / folder.name}_0000.dat",
    "HiggsSM:gg2Httbar = on",
    "HiggsSM:qqbar2Httbar = on",
    f"6:m0 = {TOP}",
    "25:m0 = 125",
    "6:mWidth = 0",
    "25:mWidth = 0",
    "6:doForceWidth = on",
    "25:doForceWidth = on",
    "ProcessLevel:resonanceDecays = off",
    "PartonLevel:all = off",
    "HadronLevel:all = off",
    "Print:quiet = on",
):
    assert pythia.readString(setting), setting
assert pythia.init()
w_mass, sin2 = pythia.particleData.m0(24), pythia.settings.parm("StandardModel:sin2thetaW")

weights = []
while len(weights) < request["events"]:
    assert pythia.next()
    info = pythia.infoPython()
    scale = sum(pythia.process[k].mT() for k in (5, 6, 7)) / 2
    partons = pdf.xfxQ(info.id1(), info.x1(), scale) * pdf.xfxQ(info.id2(), info.x2(), scale)
    running_top = pythia.particleData.mRun(6, math.sqrt(info.sHat()))
    yukawa2 = math.pi * info.alphaEM() / sin2 * (running_top / w_mass) ** 2
    weights.append(
        partons / (info.pdf1() * info.pdf2())
        * (pdf.alphasQ(scale) / info.alphaS()) ** 2
        * (math.sqrt(2) * FERMI * TOP**2 / yukawa2)
    )  # fmt: skip
mean = sum(weights) / len(weights)
print(json.dumps({"pb": 1e9 * info.sigmaGen() * mean, "error": 1e9 * info.sigmaErr() * mean}))
