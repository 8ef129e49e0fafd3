"""What all figures share: colours and fonts, the axis in x, error bands, legends, and saving with their numbers."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pdfscan.analysis.results.surveys import Curves
from pdfscan.report.stamp import STAMP
from pdfscan.report.tables_out import write_csv
from pdfscan.results import Table

#: Okabe and Ito's colours, which colour-blind readers can tell apart. The most different ones come first.
BLUE, RED, GREEN, PURPLE, ORANGE, SKY = COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
)
DARK_GREY, GREY, LIGHT_GREY = "#606060", "#8a8a8a", "#d0d0d0"
#: Lines differ in their dashes as well as in colour, so that they stay apart in black and white. Since five and six
#: have no common factor, thirty lines are all different.
_DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (1.2, 1.2)), (0, (5, 1.2, 1, 1.2, 1, 1.2)))
#: The factor that curves must span to get a logarithmic vertical axis.
_DECADES = 100
#: So many letters fit along the side of a small panel.
_LABEL_LETTERS = 19
#: The highest ratio to a reference that a panel is stretched to.
_HIGHEST_RATIO = 2.5
_DPI = 140
_STYLE: Any = {
    # STIX matches the Times of most journals. DejaVu has the letters that it lacks.
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "mathtext.fontset": "stix",
    "font.size": 11,
    "axes.labelsize": 12,
    "legend.fontsize": 10,
    "legend.title_fontsize": 11,
    "legend.frameon": False,
    "axes.titlesize": 11,
    "figure.titlesize": 11,
    "axes.formatter.limits": (-4, 5),
    "axes.formatter.useoffset": False,
    "axes.formatter.use_mathtext": True,
    "xtick.direction": "in",
    "ytick.direction": "in",
    "xtick.top": True,
    "ytick.right": True,
    "hatch.linewidth": 0.4,
    "figure.constrained_layout.w_pad": 0.07,
    "pdf.fonttype": 42,
    # A user's own settings must not turn a layout on again, which the figures with fixed margins would not survive.
    "figure.constrained_layout.use": False,
    "figure.autolayout": False,
}


def line(rank: int) -> dict[str, Any]:
    """The colour and the dashes of the line number ``rank`` in a panel, as keywords for ``plot``."""
    return {"color": COLOURS[rank % len(COLOURS)], "linestyle": _DASHES[rank % len(_DASHES)]}


def numbers(values: Any) -> np.ndarray:
    """Values as an array, with NaN in place of None, which leaves a gap in a line."""
    return np.array(values, dtype=float)


@contextmanager
def _styled() -> Iterator[None]:
    """Our style within the block only, so that a user's own figures keep theirs."""
    with mpl.rc_context(_STYLE), np.errstate(all="ignore"), warnings.catch_warnings():
        # matplotlib warns of letters that the font lacks and of empty ranges. Neither is a fault of the results.
        warnings.simplefilter("ignore", UserWarning)
        yield


class _Figure(Figure):
    """A figure that a notebook displays by itself. A plain one needs pyplot for that, which never frees it."""

    #: The numbers that it shows.
    table: Table | None = None

    def _repr_png_(self) -> bytes:
        with _styled():
            self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


@contextmanager
def sheet(
    size: tuple[float, float], table: Table | None, layout: Literal["constrained"] | None = None
) -> Iterator[Figure]:
    """An empty figure of ``size`` in inches, to be drawn on in pdfscan's style. ``table`` has its numbers."""
    with _styled():
        figure = _Figure(size, layout=layout)
        figure.table = table
        if stamp := STAMP.get():
            figure.supxlabel(stamp, x=0.99, ha="right", fontsize=9, color=RED)
        yield figure


@contextmanager
def canvas(
    panels: int = 1,
    columns: int = 3,
    size: tuple[float, float] = (3.5, 2.7),
    title: str = "",
    table: Table | None = None,
) -> Iterator[tuple[Figure, list[Axes]]]:
    """A ``sheet`` with a grid of panels that makes room for their labels. ``size`` is that of one panel."""
    columns = 2 if (panels, columns) == (4, 3) else min(columns, panels)
    rows = -(-panels // columns)
    with sheet((size[0] * columns, size[1] * rows + 0.3), table, "constrained") as figure:
        if title:
            figure.suptitle(title)
        yield figure, [figure.add_subplot(rows, columns, k + 1) for k in range(panels)]


def y_label(axes: Axes, words: str, name: str) -> None:
    """A label such as "ratio to" with a set's ``name``, on two lines if one would be longer than a small panel."""
    axes.set_ylabel(words + ("\n" if len(words + name) > _LABEL_LETTERS else " ") + name)


def legend_entries(figure: Figure) -> dict[str, Any]:
    """The symbol of each label in any panel. A band and a line of the same label are drawn over each other."""
    entries: dict[str, dict[type, Artist]] = {}
    for axes in figure.axes:
        for handle, label in zip(*axes.get_legend_handles_labels()):
            entries.setdefault(label, {})[type(handle)] = handle
    return {label: tuple(own.values()) for label, own in entries.items()}


def legend_above(figure: Figure, title: str = "", columns: int | None = None, **options: Any) -> None:
    """One legend above all panels, where it hides nothing. It takes the place of a title, and shows ``title``."""
    entries = legend_entries(figure)
    # At this font size an inch holds some 15 letters, and the symbol before a label is as wide as 8.
    fitting = int(15 * figure.get_figwidth() / (8 + max(map(len, entries), default=0)))
    rows = -(-len(entries) // (columns or max(1, fitting))) or 1
    columns = max(1, -(-len(entries) // rows))
    figure.legend(
        entries.values(), entries, loc="outside upper center", ncols=columns, title=title or None, **options
    )
    figure.set_figheight(figure.get_figheight() + 0.22 * rows)


def save(figure: Figure, path: Path) -> None:
    """Write a figure as ``path`` with the endings .png and .pdf added, and its numbers with .csv."""
    with _styled():
        figure.savefig(f"{path}.png", dpi=_DPI)
        # The layout has just been worked out for the PNG, and doing so again would take as long again.
        figure.set_layout_engine(None)
        # Without a date, the same figure gives the same file.
        figure.savefig(f"{path}.pdf", metadata={"CreationDate": None})
    if isinstance(figure, _Figure) and figure.table:
        write_csv(Path(f"{path}.csv"), figure.table)


def x_axis(axes: Axes, x: Sequence[float] | np.ndarray) -> None:
    """An axis that is linear in ln x + 5 x: logarithmic at small x, with more room for the valence region."""
    axes.set_xscale("function", functions=(_stretched, _unstretched))
    low, high = x[0], x[-1]
    decades = {10.0**power: f"$10^{{{power}}}$" for power in range(-9, -1)}
    decades |= {0.01: "0.01"} if low > 1e-3 else {}
    candidates = decades | {at: f"{at:g}" for at in (0.1, 0.3, 0.6, 0.9, 0.03, 0.2, 0.4, 0.5, 0.7, 0.8, 0.05)}
    # Ticks are taken in this order, as long as their labels keep clear of each other.
    room, ticks = _LABEL_WIDTH * (_stretched(high) - _stretched(low)), dict[float, str]()
    for at, label in candidates.items():
        if 0.99 * low <= at <= 1.01 * high and all(
            abs(_stretched(at) - _stretched(one)) > room for one in ticks
        ):
            ticks[at] = label
    if len(ticks) < 2:
        ticks = {at: f"{at:g}" for at in (low, high)}
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set(xlim=(low, high), xlabel="$x$")


#: The share of the axis in x that the label of a tick needs.
_LABEL_WIDTH = 0.115
#: The inverse of the axis has no closed form, and is interpolated between these x.
_TABLE = np.geomspace(1e-10, 2, 4000)


def _stretched(x: Any) -> Any:
    return np.log(np.maximum(x, 1e-10)) + 5 * np.asarray(x)


def _unstretched(y: Any) -> Any:
    return np.interp(y, _stretched(_TABLE), _TABLE)


def log_ticks(low: float, high: float, most: int = 6) -> tuple[list[float], list[str]]:
    """Up to ``most`` round values on a logarithmic axis, and their labels."""
    powers = range(int(np.floor(np.log10(low))), int(np.ceil(np.log10(high))) + 1)
    for digits in ((1, 1.5, 2, 3, 4, 5, 6, 8), (1, 2, 3, 5), (1, 2, 5), (1, 3), (1,)):
        ticks = [at for power in powers for digit in digits if low <= (at := digit * 10.0**power) <= high]
        if len(ticks) <= most and ((high <= 5 * _PLAIN[1] and low >= _PLAIN[0]) or digits == (1,)):
            break
    ticks = ticks[:: -(-len(ticks) // most) or 1] or [low, high]
    plain = _PLAIN[0] <= ticks[0] and ticks[-1] <= 5 * _PLAIN[1]
    return ticks, [f"{at:.4g}" if plain else f"$10^{{{np.log10(at):.2g}}}$" for at in ticks]


#: Between these values a tick is written out, and not as a power of ten.
_PLAIN = (0.005, 1000)


def log_axis(axes: Axes, low: float, high: float, most: int = 6, inset: float = 0.0) -> None:
    """A logarithmic horizontal axis. It has no minor ticks, which would take most of the time of drawing a panel.

    The share ``inset`` at either end stays without ticks, whose labels would run into those of the next panel.
    """
    axes.set_xscale("log")
    edge = (high / low) ** inset
    axes.set_xticks(*log_ticks(low * edge, high / edge, most))
    axes.set_xticks([], minor=True)
    axes.set_xlim(low, high)


def curve_axis(axes: Axes, curves: Curves) -> np.ndarray:
    """The horizontal axis of some ``curves``, in x or in the mass. Returns their values along it."""
    if curves.mass:
        log_axis(axes, curves.mass[0], curves.mass[-1])
        axes.set_xlabel("$M$ [GeV]")
    else:
        x_axis(axes, curves.x)
    return numbers(curves.mass or curves.x)


def band(axes: Axes, x: Any, curves: Any, colour: str, label: str, filled: bool = True) -> None:
    """An error band, shaded or as two dashed lines. ``curves`` are (central, lower and upper; x)."""
    central, low, high = numbers(curves)
    if filled:
        axes.fill_between(x, low, high, color=colour, alpha=0.3, linewidth=0, label=label)
    else:
        axes.plot(x, low, x, high, color=colour, linestyle="--", linewidth=1)
        axes.plot([], [], color=colour, linestyle="--", linewidth=1, label=label)
    axes.plot(x, central, color=colour, linewidth=1)


def ranked_band(
    axes: Axes, x: Any, curves: Any, rank: int, label: str, count: int = 2, width: float = 1.5
) -> None:
    """One of ``count`` bands in a panel. The first is shaded, and the second of two is hatched.

    Several hatchings cannot be told apart, so of more bands the later ones are tinted and outlined. ``width``
    is that of the central line.
    """
    (central, low, high), style = numbers(curves), line(rank)
    look: dict[str, Any] = {"edgecolor": (style["color"], 0.8), "linewidth": 0.6}
    if rank == 0:
        look = {"facecolor": (style["color"], 0.3), "linewidth": 0}
    elif count == 2:
        look |= {"facecolor": "none", "hatch": "///"}
    else:
        look |= {"facecolor": (style["color"], 0.1)}
    if (high > low).any():
        axes.fill_between(x, low, high, label=label, **look)
    axes.plot(x, central, linewidth=width, zorder=3, label=label, **style)


def is_known(curves: np.ndarray) -> np.ndarray:
    """Where a band (..., central, lower and upper; x) has an error below 50%. Elsewhere a ratio may run away."""
    central, low, high = np.moveaxis(curves, -2, 0)
    return np.asarray(high - low < np.abs(central))


def ratio_range(axes: Axes, edges: Any, held: Any = ()) -> None:
    """Limits around 1 that suit the usual width of the bands with these ``edges``, and include the values ``held``.

    At the ends in x the bands widen, and may leave the panel.
    """
    deviations = np.abs(numbers(edges) - 1).ravel()
    deviations = deviations[np.isfinite(deviations)]
    half = float(np.clip(1.6 * np.percentile(deviations, 85), 0.02, 1.2)) if len(deviations) else 1.0
    held = np.append(held, 1).clip(0, _HIGHEST_RATIO)
    low, high = np.nanmin(held), np.nanmax(held)
    axes.set_ylim(min(1 - half, low - 0.05 * (high - low)), max(1 + half, high + 0.05 * (high - low)))


def value_range(axes: Axes, curves: Any, logarithmic: bool = False) -> None:
    """Limits that hold the central values of ``curves`` (..., central, lower and upper; x), and most of their bands.

    The ratio of two small PDFs may run away at large x. Where its error is above 50%, it may leave the panel. With
    ``logarithmic``, positive curves that span many decades get a logarithmic axis.
    """
    values = numbers(curves).reshape(-1, 3, np.shape(curves)[-1])
    if not np.isfinite(values[:, 0]).any():
        return
    if values[:, 0].min() > 0 and values[:, 0].max() > _DECADES * values[:, 0].min() and logarithmic:
        axes.set(yscale="log", ylim=(values[:, 0].min() / 3, values[:, 0].max() * 3))
        axes.set_yticks([], minor=True)
        return
    low, high = np.nanpercentile(np.where(np.isfinite(values), values, np.nan), [5, 95])
    room = high - low
    low, high = max(np.nanmin(values), low - 0.6 * room), min(np.nanmax(values), high + 0.6 * room)
    held = values[:, 0][is_known(values)]
    low, high = held.min(initial=low), held.max(initial=high)
    if high > low:
        axes.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))
