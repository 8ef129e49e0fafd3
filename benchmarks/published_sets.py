"""Time and check what pdfscan does with published sets.

Usage: python benchmarks/published_sets.py [peer] [refits]

peer:    `predict` and `profile` from an empty cache, beside a loop of PineAPPL and LHAPDF over all members of CT18NNLO.
         It needs the LHAPDF that .ci/run installs.
refits:  profile our own Hessian set with data that it was not fitted to, and compare that with the true refit.
"""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
import pineappl
from common import PDFSCAN, command, row

import pdfscan
from pdfscan.config import load_config
from pdfscan.config.references import locate
from pdfscan.data.files import find_pdf_set

ROOT = Path(__file__).parents[1]
LHAPDF_PYTHON = Path(os.environ.get("PDFSCAN_ORACLES", ROOT / ".oracles")) / "lhapdf/bin/python"
ONE_SIGMA = {"kind": "fixed", "delta_chi2": 1, "confidence": 68.27}
#: Sets of `global` that `ct18-data` lacks.
NEW_DATA = [
    "LHCB_Z0_13TEV_DIMUON-Y",
    "LHCB_Z0_13TEV_DIELECTRON-Y",
    "LHCB_Z0_7TEV_DIELECTRON_Y",
    "ATLAS_Z0_7TEV_46FB_CF-Y",
    "ATLAS_DY_13TEV_TOT",
    "ATLAS_Z0_7TEV_49FB_HIMASS",
    "ATLAS_DY_7TEV_46FB_CC",
]
PDFS = {
    f"{flavour} {x} {q}": {"pdf": flavour, "x": x, "q": q}
    for flavour in ("g", "u", "d", "ubar", "dbar", "s")
    for x in (1e-3, 0.01, 0.1, 0.3)
    for q in (2, 100)
}


def peer(folder: Path) -> None:
    """For 84 points on seven grids. The peer gets the set unpacked, and so do we."""
    with tarfile.open(find_pdf_set("CT18NNLO")) as archive:
        archive.extractall(folder, filter="data")
    config = folder / "large.yaml"
    datasets = {"ATLAS_DY_7TEV_46FB_CC": None, "ATLAS_Z0_8TEV_LOWMASS_M-Y": {}}
    config.write_text(json.dumps({"extends": "atlas-dy", "datasets": datasets}))
    (dataset,) = load_config(config).datasets.values()
    grids = [str(locate(name)) for process in dataset.theory.processes() for name in process.grid]
    request = {
        "folder": str(folder / "CT18NNLO"),
        "grids": grids,
        "packages": str(Path(pineappl.__file__).parents[1]),
    }
    start = time.perf_counter()
    script = ROOT / "tests/oracles/pineappl_with_lhapdf.py"
    printed = subprocess.run(
        [LHAPDF_PYTHON, script, json.dumps(request)], capture_output=True, check=True
    ).stdout
    theirs, (central, down, up) = time.perf_counter() - start, np.transpose(json.loads(printed)["errors"])
    row("PineAPPL with LHAPDF", theirs, f"{len(central)} bins on {len(grids)} grids")
    pdf, result = ["--pdf", folder / "CT18NNLO"], folder / "predict.json"
    for name, words in (
        ("predict", ["--set", "observables=null", "--json", result]),
        ("profile", ["--run-dir", folder / "run"]),
    ):
        os.environ["PDFSCAN_CACHE"] = str(folder / name)
        seconds, _ = command(*PDFSCAN, name, config, *pdf, *words)
        row(name, seconds, f"{seconds / theirs:.2f} of the peer's time")
    found = json.loads(result.read_text())
    (ours,), (band,) = found["datasets"].values(), found["uncertainties"]["datasets"].values()
    # K-factors cancel in relative errors.
    relative = np.abs(np.divide([band["lower"], band["upper"]], ours["predictions"]) - 1)
    row("largest difference of the PDF errors", float(np.abs(relative * central / [down, up] - 1).max()))


def refits(folder: Path) -> None:
    """One t0 and Delta chi2 = 1 throughout. The errors are those of the Hessian."""
    common = {"tolerance": ONE_SIGMA, "likelihood.t0": "CT18NNLO", "observables": None}
    common |= {"lm_scan": {"likelihood": "exact", "observables": []}, "hessian.likelihood": "exact"}
    observables = {"observables": None} | {f"observables.o{k}": one for k, one in enumerate(PDFS.values())}

    def intervals(run: Path) -> np.ndarray:
        found = pdfscan.predict({"observables": PDFS}, run)
        bands = found.uncertainties.observables
        return np.array(
            [
                [one[0], (bands[name].upper[0] - bands[name].lower[0]) / 2]
                for name, one in found.observables.items()
            ]
        ).T

    pdfscan.run("ct18-data", folder / "base", common, until="hessian")
    before = intervals(folder / "base")
    row(
        "new data",
        "largest z",
        "largest shift / error",
        "its difference / error",
        "largest difference of the errors",
    )
    for name in NEW_DATA:
        data = {f"datasets.{name}": {"variant": load_config("global").datasets[name].variant}}
        data = {key: {k: v for k, v in value.items() if v} for key, value in data.items()}
        pdfscan.run("ct18-data", folder / name, common | data, until="hessian")
        (folder / "new.yaml").write_text(json.dumps({"datasets": {name: data[f"datasets.{name}"]}}))
        profiled = pdfscan.profile(
            folder / "new.yaml", folder / "base", folder / "profiled", common | observables
        )
        central, lower, upper = np.hstack([one.after for one in profiled.observables.values()])
        true, error = intervals(folder / name)
        worst = [(true - before[0]) / error, (central - true) / error, (upper - lower) / 2 / error - 1]
        row(
            name,
            max(abs(one.value) for one in profiled.shifts.values()),
            *(float(np.abs(one).max()) for one in worst),
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["refits", "peer"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"peer": peer, "refits": refits}[part](Path(scratch))
