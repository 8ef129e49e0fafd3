"""The surrogate against the truth: Figs. 2-6 and 24 of arXiv:2201.06586."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from pdfscan.report.style import BLUE, COLOURS, GREEN, GREY, PURPLE, RED, figure, text

_SHOWN = 1500


def _scatter(
    axes: Axes, true: np.ndarray, predicted: np.ndarray, groups: Sequence[tuple[str, str, np.ndarray]]
) -> None:
    deviation = predicted / true - 1
    for label, colour, rows in groups:
        shown = np.flatnonzero(rows)[:_SHOWN]
        axes.plot(
            true[shown], deviation[shown], ".", color=colour, markersize=2.5, label=label, rasterized=True
        )
    used = deviation[np.any([rows for _, _, rows in groups], 0) & np.isfinite(deviation)]
    if len(used) and (half := 2.5 * np.percentile(np.abs(used), 99)) > 0:
        axes.set_ylim(-half, half)
    axes.set(xlabel="truth", ylabel="network / truth $-$ 1")
    axes.ticklabel_format(axis="y", scilimits=(-2, 3))


def _strips(path: Path, names: Sequence[str], values: np.ndarray, label: str) -> None:
    with figure(path, size=(7.5, 1.0 + 0.22 * len(names))) as (axes,):
        axes.axvline(0, color=GREY, linewidth=0.6)
        axes.plot(
            values.ravel(), np.tile(np.arange(len(names)), len(values)), "|", color=BLUE, rasterized=True
        )
        axes.set_yticks(range(len(names)), [text(name, 45) for name in names], fontsize=8)
        axes.set(xlabel=label, ylim=(len(names) - 0.4, -0.6))


def draw(
    folder: Path,
    arrays: Mapping[str, np.ndarray],
    sets: Sequence[str],
    observables: Sequence[str],
    origins: Sequence[str],
) -> None:
    """The columns of ``true`` and ``predicted`` are the total, the sets and the observables."""
    true, predicted, role, count = arrays["true"], arrays["predicted"], arrays["role"], 1 + len(sets)
    names = ["total", *sets, *observables]
    groups = [
        ("training", GREEN, role == 0),
        ("test", BLUE, role == 1),
        ("eigenvector sets", PURPLE, role == 2),
    ]
    if origins:
        groups = [
            (text(name), COLOURS[k % 6], (role == 1) & (arrays["origin"] == k))
            for k, name in enumerate(origins)
        ]
    worst = (
        np.argsort(
            -np.percentile(np.abs(predicted / np.where(true, true, 1) - 1)[role == 1, 1:count], 95, axis=0)
        )[:3]
        + 1
    )
    panels = {"chi2_ratios": ([0, *worst], r"$\chi^2$ in total and of the least accurate sets")}
    if observables:
        panels["observable_ratios"] = (list(range(count, len(names)))[:6], "Observables")
    for file, (columns, title) in panels.items():
        with figure(folder / file, len(columns), 2, (4.6, 3.0), title) as axes:
            for own, column in zip(axes, columns):
                _scatter(own, true[:, column], predicted[:, column], groups)
                own.set_title(text(names[column], 42), fontsize=8, loc="right")
            axes[0].legend(markerscale=3)
    checks = np.flatnonzero(role == 2)
    centres = arrays["centre"][checks]
    true_rise, predicted_rise = true[checks] - true[centres], predicted[checks] - predicted[centres]
    _strips(
        folder / "eigenvector_errors",
        names[:count],
        (predicted_rise - true_rise)[:, :count],
        r"error of $\Delta\chi^2$ at the eigenvector sets",
    )
    if observables:
        _strips(
            folder / "observable_errors",
            observables[:60],
            (predicted / true - 1)[checks, count : count + 60],
            "network / truth $-$ 1 at the eigenvector sets",
        )
    if origins or len(checks) % 4 != 1:
        return
    size = len(checks) // 4
    directions = np.unique(np.linspace(0, size - 1, 6).round().astype(int))
    with figure(folder / "eigenvector_profiles", len(directions)) as axes:
        for own, k in zip(axes, directions):
            rows, d = (
                [2 * k + 2, 2 * size + 2 * k + 2, 0, 2 * size + 2 * k + 1, 2 * k + 1],
                np.linspace(-1, 1, 5),
            )
            fine = np.linspace(-1, 1, 41)
            own.plot(
                fine, np.polyval(np.polyfit(d, predicted_rise[rows, 0], 4), fine), color=GREY, linewidth=0.8
            )
            own.plot(d, true_rise[rows, 0], "o", color=BLUE, fillstyle="none", markersize=8, label="truth")
            own.plot(d, predicted_rise[rows, 0], "+", color=RED, label="network")
            own.set(xlabel=f"$d$ along eigenvector {k + 1}", ylabel=r"$\Delta\chi^2$ of the data")
        axes[0].legend()
