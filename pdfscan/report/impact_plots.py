"""Two runs side by side: Figs. 17-21 of arXiv:2201.06586."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm, Normalize

from pdfscan.report.style import BLUE, RED, band, figure, numbers, ratio_range, symbol, text, x_axis
from pdfscan.report.survey_plots import draw_map

_MOST_SCANS = 12


def draw(folder: Path, result: dict[str, Any]) -> list[Path]:
    """Returns the PNG files."""
    names, paths = [text(result[key], 30) for key in ("base", "new")], []
    pseudo = "; with pseudo-data" * bool(result["pseudodata"])
    if scans := list(result["scans"].values())[:_MOST_SCANS]:
        paths.append(folder / "scans")
        with figure(paths[-1], len(scans), title=result["tolerances"][1] + pseudo) as panels:
            for axes, one in zip(panels, scans):
                for key, name, colour in zip(("base", "new"), names, (BLUE, RED)):
                    profile = one[key]["profile"]
                    ends = [end for end in (one[key]["lower"], one[key]["upper"]) if end["value"] is not None]
                    points = [*zip(profile["values"], np.add(profile["delta_chi2"], profile["penalty"]))]
                    points += [(end["value"], end["delta_chi2_plus_penalty"]) for end in ends]
                    axes.plot(*np.transpose(sorted(points)), color=colour, label=name)
                    for end in ends:
                        axes.axvline(end["value"], color=colour, linestyle="-.", linewidth=0.8)
                top = min(
                    one["new"][side]["delta_chi2_plus_penalty"] or np.inf for side in ("lower", "upper")
                )
                axes.set(ylabel=r"$\Delta\chi^2 + P$", ylim=(0, 1.3 * top if 0 < top < np.inf else None))
                axes.set_xlabel(text(one["new"]["label"], 56), fontsize=8)
            panels[0].legend()
    for k, pair in enumerate(result["bands"], 1):
        paths.append(folder / f"bands_{k}")
        first = pair[0]
        with figure(
            paths[-1],
            len(first["flavours"]),
            title=f"Scans at Q = {first['q']:.4g} GeV; {first['tolerance']}{pseudo}",
        ) as panels:
            for row, (axes, flavour) in enumerate(zip(panels, first["flavours"])):
                curves = [numbers(one["scan"])[:, row] / numbers(first["scan"])[0, row] for one in pair]
                for own, name, colour in zip(curves, names, (BLUE, RED)):
                    band(axes, first["x"], own, colour, name)
                x_axis(axes, first["x"])
                ratio_range(axes, curves)
                axes.set_ylabel(f"${symbol(flavour)}$ / {names[0]}")
            panels[0].legend()
    if ratios := result.get("ratio_map"):
        paths.append(folder / "ratio_map")
        with figure(
            paths[-1],
            2,
            size=(6.0, 5.0),
            title=f"{names[1]} against {names[0]}; {ratios['tolerance']}{pseudo}",
        ) as panels:
            styles = {
                "relative_uncertainty": (LogNorm(0.01, 10), "viridis"),
                "reduction_factor": (Normalize(-1, 1), "RdBu_r"),
            }
            for axes, (key, style) in zip(panels, styles.items()):
                axes.figure.colorbar(
                    draw_map(axes, numbers(ratios[key]), ratios, *style),
                    ax=axes,
                    label=key.replace("_", " "),
                    shrink=0.8,
                )
    return [path.with_suffix(".png") for path in paths]
