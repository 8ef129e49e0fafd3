"""Self-contained HTML pages, made from saved results alone."""

import base64
import json
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from pdfscan import __version__
from pdfscan.report import wording
from pdfscan.report.style import BLUE, GREY, RED, figure, text
from pdfscan.storage import load_arrays, slug

_SETS_PER_FIGURE = 12
#: A set is marked if its chi2 is as unlikely as this many standard deviations.
_BAD_FIT = 3.0


def _picture(path: Path) -> str:
    return "data:image/png;base64," + base64.b64encode(path.read_bytes()).decode()


def _render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("pdfscan.report", "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters |= {
        "picture": _picture,
        "slug": slug,
        "number": lambda value, form: "-" if value is None else format(value, form),
    }
    return environment.get_template(template).render(version=__version__, wording=wording, **values)


def _draw_data(folder: Path, points: Mapping[str, np.ndarray], sets: Mapping[str, Any]) -> list[Path]:
    """Data over theory, before and after the systematic shifts. Sets that change sign show differences."""
    names, paths = list(sets), []
    for start in range(0, len(names), _SETS_PER_FIGURE):
        own = names[start : start + _SETS_PER_FIGURE]
        with figure(folder / f"data_{start}", len(own), size=(3.7, 2.2), pdf=False) as panels:
            for axes, name in zip(panels, own):
                data, theory, shifts, errors, total = points[f"set/{name}"]
                if not errors.all():  # Release 0.1.0 stored shifts that move such a set onto the theory.
                    shifts, errors = 0 * shifts, total
                as_ratio, rows = theory.min() > 0, np.arange(len(data))
                unit, base = (theory, 0) if as_ratio else (1, theory)
                shifted = (data - shifts - base) / unit
                axes.vlines(
                    rows, shifted - errors / unit, shifted + errors / unit, BLUE, linewidth=0.5, alpha=0.6
                )
                axes.plot(
                    rows,
                    (data - base) / unit,
                    "x",
                    color=GREY,
                    markersize=2.5,
                    markeredgewidth=0.6,
                    label="as published",
                )
                axes.plot(rows, shifted, ".", color=BLUE, markersize=3, label="shifted")
                axes.axhline(int(as_ratio), color=RED, linewidth=0.8)
                half = 1.8 * np.percentile(
                    np.maximum(
                        np.abs(shifted - as_ratio) + errors / unit, np.abs((data - base) / unit - as_ratio)
                    ),
                    85,
                )
                axes.set(
                    ylabel="data / theory" if as_ratio else "data $-$ theory",
                    ylim=(as_ratio - half, as_ratio + half),
                )
                about = sets[name]
                quality = rf"$\chi^2$ = {about['chi2']:.1f} for {about['points']} points"
                axes.set_title(
                    f"{text(name, 44)}{' (pseudo-data)' * about['pseudodata']}\n{quality}",
                    fontsize=8,
                    color=RED if about["s"] > _BAD_FIT else "black",
                )
            panels[0].legend(markerscale=2, ncols=2)
        paths.append(folder / f"data_{start}.png")
    return paths


def run_page(name: str, stages: Sequence[Mapping[str, Any]], folders: Mapping[str, Path]) -> str:
    summaries = {
        stage: json.loads((folder / "summary.json").read_bytes()) for stage, folder in folders.items()
    }
    pictures = {
        stage: {path.stem: path for path in sorted(folder.glob("*.png"))} for stage, folder in folders.items()
    }
    notes = [note for summary in summaries.values() for note in summary.get("approximations", [])]
    with tempfile.TemporaryDirectory() as scratch:
        fit = summaries.get("sample", {}).get("best_fit")
        data = (
            _draw_data(Path(scratch), load_arrays(folders["sample"] / "points.npz"), fit["datasets"])
            if fit
            else []
        )
        return _render(
            "run.html.jinja",
            title=name,
            stages=stages,
            results=summaries,
            pictures=pictures,
            fit=fit,
            data=data,
            notes=list(dict.fromkeys(notes)),
        )


def impact_page(result: Mapping[str, Any], pictures: Sequence[Path]) -> str:
    return _render(
        "impact.html.jinja",
        title=f"{result['new']} against {result['base']}",
        result=result,
        pictures=pictures,
        notes=result["approximations"],
    )
