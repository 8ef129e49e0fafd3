"""The built-in theory of the ``nnpdf-data`` sets that have one, by their names."""

import re
from typing import Any

from pdfscan.stages.config.qcd import QcdSettings

_LEPTONS = {"EP": "e+", "EM": "e-", "EAVG": "average", "NU": "nu", "NB": "nubar"}
#: Protons per nucleon. NuTeV's is that of its steel target.
_TARGETS = {"P": 1.0, "D": 0.5, "PB": 82 / 208, "FE": 23.403 / 49.618}


def _ratio(top: dict[str, Any], bottom: dict[str, Any]) -> dict[str, Any]:
    return {"operation": "ratio", "operands": [top, bottom]}


def known_theory(name: str, massive_nnlo: bool) -> dict[str, Any] | None:
    """With ``massive_nnlo``, dimuons get the K-factors for charm-mass effects that nnpdf-data ships."""
    dis = {"process": "dis"}
    # The coupling and E866's mean transverse momentum are inferred from NNPDF's grids for these sets.
    drell_yan = {"process": "drell_yan", "inverse_alpha": 136.33}
    if found := re.fullmatch(r"HERA_(NC|CC)_\d+GEV_(EP|EM|EAVG)(?:_(CHARM|BOTTOM))?-SIGMARED", name):
        return dis | {
            "current": found[1],
            "quantity": "reduced",
            "lepton": _LEPTONS[found[2]],
            "heavy": found[3],
        }
    if found := re.fullmatch(r"(?:BCDMS|SLAC|NMC)_NC_\w+_(P|D)_EM-(F2|SIGMARED)(?:-HEPDATA)?", name):
        return dis | {
            "quantity": "f2" if found[2] == "F2" else "reduced",
            "proton_fraction": _TARGETS[found[1]],
        }
    if found := re.fullmatch(r"(CHORUS|NUTEV)_CC_NOTFIXED_(PB|FE)_(NU|NB)-SIGMARED", name):
        kind = {"quantity": "neutrino"} if found[1] == "CHORUS" else {"quantity": "dimuon", "heavy": "charm"}
        if found[1] == "NUTEV" and massive_nnlo:
            kind["k_factors"] = f"cfactors/CF_MAS_NUTEV_CC_{found[3]}_FE_SIGMARED.dat"
        return (
            dis
            | kind
            | {"current": "cc", "lepton": _LEPTONS[found[3]], "proton_fraction": _TARGETS[found[2]]}
        )
    return {
        "NMC_NC_NOTFIXED_EM-F2": _ratio(dis | {"proton_fraction": 0.5}, dis),
        "EMC_NC_250GEV_EM-F2C": dis | {"heavy": "charm", "proton_fraction": 0.5},
        "DYE605_Z0_38P8GEV_DW_PXSEC": drell_yan | {"quantity": "s_tau_y", "proton_fraction": 0.5},
        "DYE866_Z0_800GEV_PXSEC": drell_yan | {"quantity": "m3_y", "mean_pt": 1.04},
        "DYE866_Z0_800GEV_DW_RATIO_PDXSECRATIO": _ratio(drell_yan | {"proton_fraction": 0.5}, drell_yan),
    }.get(name)


def complete_dataset(name: str, entry: Any, qcd: QcdSettings) -> Any:
    """Fill in the source from the set's name, and the built-in theory, which a partial `theory` changes."""
    entry = {} if entry is True else entry
    if not isinstance(entry, dict):
        return entry
    invented = isinstance(entry.get("pseudodata"), dict) and "luminosity" in entry["pseudodata"]
    if not invented and not {"nnpdf", "csv", "hepdata", "xfitter"} & set(entry):
        entry = entry | {"nnpdf": name}
    given, names = entry.get("theory", {}), entry.get("nnpdf")
    if (
        isinstance(given, dict)
        and not {"process", "grid", "operation"} & set(given)
        and names
        and not entry.get("external")
    ):
        massive_nnlo = str(given.get("order", qcd.order)).lower() == "nnlo" and qcd.heavy_quarks != "massless"
        known = [
            known_theory(str(part), massive_nnlo) for part in (names if isinstance(names, list) else [names])
        ]
        if len(parts := [theory for theory in known if theory]) == len(known):
            theory: dict[str, Any] = (
                parts[0] if len(parts) == 1 else {"operation": "concatenate", "operands": parts}
            )
            changed = (
                {"operands": [one | given for one in theory["operands"]]} if "operands" in theory else given
            )
            entry = entry | {"theory": theory | changed}
    return entry
