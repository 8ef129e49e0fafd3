"""Short names of data sets, as a paper would give them: "CMS jets 8 TeV" for CMS_1JET_8TEV_PTY.

Only names in the style of nnpdf-data and of the bundled configurations are shortened: words in capitals that begin
with a known experiment. Any other name is the user's choice, and is shown as it is.
"""

import re
from collections import Counter
from collections.abc import Iterable

from pdfscan.report.labels import text

_EXPERIMENTS = {
    **{name: name for name in ("ATLAS", "BCDMS", "CCFR", "CDF", "CDHSW", "CHORUS", "CMS", "D0", "EMC", "H1")},
    **{name: name for name in ("HERA", "NMC", "SLAC", "STAR", "ZEUS")},
    **{"LHCB": "LHCb", "NUTEV": "NuTeV", "DYE605": "E605", "DYE866": "E866", "DYE906": "SeaQuest"},
}
#: Names, as regular expressions, whose words do not say what the set is known as.
_WHOLE = {
    "HERA": "HERA I+II",
    r"HERA_NC_318GEV_EAVG_CHARM-SIGMARED": "HERA charm",
    r"HERA_NC_318GEV_EAVG_BOTTOM-SIGMARED": "HERA beauty",
    r"NMC_NC_NOTFIXED_EM-F2": "NMC $F_2^d/F_2^p$",
    r"(BCDMS|SLAC)_NC_NOTFIXED_P_EM-F2.*": r"\1 $F_2^p$",
    r"(BCDMS|SLAC)_NC_NOTFIXED_D_EM-F2.*": r"\1 $F_2^d$",
    r"NMC_NC_NOTFIXED_P_EM-SIGMARED": "NMC $p$",
    r"EMC_NC_250GEV_EM-F2C": "EMC charm",
    r"CHORUS_CC_NOTFIXED_PB_NU-SIGMARED": r"CHORUS $\\nu$",
    r"CHORUS_CC_NOTFIXED_PB_NB-SIGMARED": r"CHORUS $\\bar{\\nu}$",
    r"NUTEV_CC_NOTFIXED_FE_NU-SIGMARED": r"NuTeV dimuons $\\nu$",
    r"NUTEV_CC_NOTFIXED_FE_NB-SIGMARED": r"NuTeV dimuons $\\bar{\\nu}$",
    r"DYE605_Z0_38P8GEV_DW_PXSEC": "E605",
    r"DYE866_Z0_800GEV_PXSEC": "E866 $pp$",
    r"DYE866_Z0_800GEV_DW_RATIO_PDXSECRATIO": "E866 $pd/pp$",
    r"DYE906_Z0_120GEV_DW_PDXSECRATIO": "SeaQuest $pd/pp$",
    r"ATLAS_DY_7TEV_36PB_ETA": "ATLAS $W$, $Z$ 7 TeV (2010)",
    r"ATLAS_DY_7TEV_46FB_CC": "ATLAS $W$, $Z$ 7 TeV (2011)",
    r"ATLAS_Z0_7TEV_46FB_CF-Y": "ATLAS forward $Z$ 7 TeV",
    r"WA70-minus": r"WA70 $\\pi^-$",
    r"WA70-plus": r"WA70 $\\pi^+$",
    r"NA10-(\d+)": r"NA10 \1 GeV",
}
#: What the other words become. Those that become nothing only repeat what is usual for such a measurement.
_WORDS = {
    **{"1JET": "jets", "JETS": "jets", "2JET": "dijets", "TTBAR": r"$t\bar{t}$", "SINGLETOP": "single top"},
    **{
        "Z0": "$Z$",
        "Z0J": "$Z$+jet",
        "WPWM": "$W$",
        "W": "$W$",
        "WP": "$W^+$",
        "WM": "$W^-$",
        "DY": "$W$, $Z$",
    },
    **{"WJ": "$W$+jet", "WCHARM": "$W$+$c$", "PH": "photons", "ASY": "asym.", "ASYMMETRY": "asym."},
    **{"MUON": r"$\mu$", "ELECTRON": "$e$", "DIMUON": r"$\mu\mu$", "DIELECTRON": "$ee$"},
    **{"NU": r"$\nu$", "NB": r"$\bar{\nu}$", "EP": "$e^+p$", "EM": "$e^-p$", "NC": "NC", "CC": "CC"},
    **{"F2": "$F_2$", "XF3": "$xF_3$", "FL": "$F_L$", "HIMASS": "high mass", "LOWMASS": "low mass"},
    **{"RUN1": "Run I", "RUN2": "Run II", "TOT": "total", "PTT": "$p_T^t$", "YT": "$y_t$", "PT": "$p_T$"},
    **{"MTTBAR": r"$m_{t\bar{t}}$", "YTTBAR": r"$y_{t\bar{t}}$", "NORM": "norm."},
    **dict.fromkeys(("Y", "M", "ETA", "PTY", "ZRAP", "SIGMARED", "X", "SEC", "DIF", "2L", "NOTFIXED"), ""),
}


def _shortened(name: str) -> str | None:
    for pattern, short in _WHOLE.items():
        if found := re.fullmatch(pattern, name):
            return found.expand(short)
    experiment, *words = re.split("[_-]", name)
    if experiment not in _EXPERIMENTS or not re.fullmatch(r"[A-Z\d_-]+", name):
        return None
    described, energies = [_EXPERIMENTS[experiment]], []
    for word in words:
        if found := re.fullmatch(r"(\d+(?:P\d+)?)([GT])EV", word):
            energies.append(f"{found[1].replace('P', '.')} {found[2]}eV")
        elif word == "DIMUON" and experiment in ("CCFR", "NUTEV"):
            described.append("dimuons")
        elif not re.fullmatch(r"R0\d|\d+[FP]B", word):  # A jet's radius, or the luminosity.
            described.append(_WORDS.get(word, word))
    return " ".join(filter(None, [*described, *energies]))


def short_names(names: Iterable[str]) -> dict[str, str]:
    """The label of each of the data sets ``names``. Two sets that would get the same one keep their full names."""
    short = {name: _shortened(name) or text(name, 45) for name in names}
    uses = Counter(short.values())
    return {name: label if uses[label] == 1 else text(name) for name, label in short.items()}


def part_name(name: str) -> str:
    """The label of one of the processes, or of the sets of nnpdf-data, that a data set joins."""
    return {"w+": "$W^+$", "w-": "$W^-$", "z": "$Z$"}.get(name) or short_names([name])[name]
