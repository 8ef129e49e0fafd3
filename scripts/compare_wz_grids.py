"""Compare the built-in W and Z production at NLO with public grids, in every bin: python scripts/compare_wz_grids.py

It needs the grids and CT18NNLO in a data folder, and takes about a minute. The tests run some of the same cases.
"""

import time
from dataclasses import dataclass

import numpy as np
from pineappl.grid import Grid

import pdfscan


@dataclass(frozen=True)
class Case:
    """Our ``settings`` for the measurement of ``grids``: one file for a Z, or those of W+ and W-.

    ``unit`` turns our pb into the grids' unit. ``known_inputs`` says that their
    run cards show the same electroweak inputs as ours, so that no overall factor is allowed.
    """

    grids: tuple[str, ...]
    settings: dict[str, object]
    unit: float = 1.0
    known_inputs: bool = False


def both(name: str, plus: str, minus: str) -> tuple[str, str]:
    return name.format(plus), name.format(minus)


# The grids of LHCb and ATLAS hold their MadGraph run cards, with the cuts on pT and eta, and have a unit CKM matrix.
# The others state no cuts. D0's W has those of NNPDF's filter D0WMASY, and CMS's those listed in JAM's database
# (QCDHUB/database). The Tevatron's mass windows are those of the Rivet analyses D0_2007_S7075677 and CDF_2009_S8383952,
# and the other cuts on ATLAS's W those of ATLAS_2016_I1502620.
LHCB_Z = {"variable": "rapidity", "eta": [2, 4.5], "pt_min": 20, "mass": [60, 120]}
LHCB_W = {"variable": "eta", "eta": [2, 4.5], "pt_min": 20, "ckm": False}
D0_W = {"sqrt_s": 1960, "beams": "ppbar", "variable": "eta", "pt_min": 25, "missing_et_min": 25}
TEVATRON_Z = {"sqrt_s": 1960, "beams": "ppbar", "variable": "rapidity", "pt_min": 0, "eta": [-20, 20]}
CASES = {
    name: Case((f"LHCB_DY_{name[7:]}",), LHCB_Z | {"sqrt_s": sqrt_s}, known_inputs=True)
    for name, sqrt_s in {
        "LHCb Z 7TEV": 7000,
        "LHCb Z 7TEV_940PB": 7000,
        "LHCb Z 8TEV": 8000,
        "LHCb Z 8TEV_2FB": 8000,
        "LHCb Z 13TEV_DIMUON": 13000,
        "LHCb Z 13TEV_DIELECTRON": 13000,
    }.items()
} | {
    "LHCb W 7TEV": Case(both("LHCB_W{}_7TEV", "P", "M"), LHCB_W | {"sqrt_s": 7000}, known_inputs=True),
    "LHCb W 8TEV": Case(both("LHCB_W{}_8TEV", "P", "M"), LHCB_W | {"sqrt_s": 8000}, known_inputs=True),
    "CMS W 7TEV electrons": Case(
        both("CMSWEASY840PB-CMS-PAS-SMP-12-001-W{}", "plus_eta4", "minus_eta3"),
        {"sqrt_s": 7000, "variable": "eta", "pt_min": 35},
        1000,
    ),
    "CMS W 7TEV muons": Case(
        both("CMSWMASY47FB-CMSWMASY47FB-W{}", "p-eta4", "m-eta3"),
        {"sqrt_s": 7000, "variable": "eta", "pt_min": 25},
        1000,
    ),
    "CMS W 8TEV": Case(
        both("CMSWMU8TEV-CMSWMU8TEV_W{}_leptrap", "P", "M"),
        {"sqrt_s": 8000, "variable": "eta", "pt_min": 25},
        1000,
    ),
    "D0 W": Case(both("D0WMASY-grid-40-6-15-3-W{}_wly_pt25", "plus", "minus"), D0_W, 1000),
    # Nothing in this file states a cut. The one on the harder lepton is inferred from it: see the tests.
    "D0 Z": Case(("D0ZRAP-D0_ZRAP_MCgrid_500M",), TEVATRON_Z | {"mass": [71, 111], "leading_pt_min": 25}),
    "CDF Z": Case(
        ("CDFZRAP_NEW-CDF_ZRAP_MCgrid_500M_last_two_bins_combined",), TEVATRON_Z | {"mass": [66, 116]}
    ),
    "ATLAS W 7TEV": Case(
        both("ATLAS_W{}_7TEV", "P", "M"),
        {"sqrt_s": 7000, "variable": "eta", "pt_min": 25, "missing_et_min": 25, "transverse_mass": [40, 7000]}
        | {"ckm": False},
        known_inputs=True,
    ),
    "ATLAS high mass 7TEV": Case(
        ("ATLAS_DY_7TEV_49FB_HIMASS",), {"sqrt_s": 7000, "variable": "mass", "pt_min": 25}, known_inputs=True
    ),
}


def predict(**observables: dict[str, object]) -> np.ndarray:
    """The values (observable, bin) for CT18NNLO."""
    settings = {"datasets": None, "observables": observables}
    found = pdfscan.predict("default", "CT18NNLO", settings, evolve=True)["observables"]
    return np.array([found[name] for name in observables])


def grid_values(case: Case, **settings: object) -> np.ndarray:
    """The predictions (grid, bin) of the case's grids."""
    files = {name: {"grid": f"grids/{name}.pineappl.lz4"} | settings for name in case.grids}
    return predict(**{f"grid_{index}": one for index, one in enumerate(files.values())})


def bin_limits(case: Case) -> np.ndarray:
    """The lower and upper limit (bin, 2) of the grids' bins."""
    path = pdfscan.Process.locate(f"grids/{case.grids[0]}.pineappl.lz4")
    return np.round(Grid.read(str(path)).bin_limits(), 8)[:, 0]


def our_values(case: Case, **settings: object) -> np.ndarray:
    """Our predictions (grid, bin) in the bins and the unit of the case's grids, which may have gaps."""
    limits = bin_limits(case)
    edges = np.unique(limits)
    own = case.settings | {"edges": edges.tolist(), "factor": case.unit} | settings
    bosons = ["z"] if len(case.grids) == 1 else ["w+", "w-"]
    values = predict(**{f"ours_{index}": own | {"process": boson} for index, boson in enumerate(bosons)})
    return values[:, np.searchsorted(edges, limits[:, 0])]


def asymmetry(values: np.ndarray) -> np.ndarray:
    return (values[0] - values[1]) / (values[0] + values[1])


def overall_factor(case: Case, ours: np.ndarray, theirs: np.ndarray) -> float:
    """One factor for all bins and both charges, from the summed values; 1 if the electroweak inputs are known."""
    return 1.0 if case.known_inputs else float(ours.sum() / theirs.sum())


def main() -> None:
    np.set_printoptions(precision=2, suppress=True, linewidth=120)
    for name, case in CASES.items():
        start = time.process_time()
        ours, seconds = our_values(case), time.process_time() - start
        theirs = grid_values(case)
        factor = overall_factor(case, ours, theirs)
        differences = 100 * (ours / theirs / factor - 1)
        line = f"{name} ({seconds:.1f} s): overall factor {factor:.4f}, "
        line += f"largest difference {np.abs(differences).max():.2f}%"
        if len(ours) == 2:
            line += f", in the asymmetry {np.abs(asymmetry(ours) - asymmetry(theirs)).max():.4f}"
        print(line, differences, sep="\n", flush=True)


if __name__ == "__main__":
    main()
