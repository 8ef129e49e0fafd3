"""Choose, from the kinematic columns of a data set, the variable to draw its points against and their panels.

A measurement is binned in one or two variables. The one with more distinct values runs along the axis, and the other
names the panels: HERA gets x in panels of Q2, BCDMS gets Q2 in panels of x, and jets get pT in panels of rapidity.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pdfscan.report import labels

#: The symbol and the unit of each known variable, by a regular expression for its column. Of two variables, the
#: earlier is the customary one to draw against.
_KNOWN = {
    r"pt_?t|pt_top": ("p_T^t", "GeV"),
    r"pt(_\w+)?|et": ("p_T", "GeV"),
    r"xf": ("x_F", ""),
    r"abs_eta": (r"|\eta|", ""),
    r"eta": (r"\eta", ""),
    r"abs_y(_\w+)?": ("|y|", ""),
    r"y_t": ("y_t", ""),
    r"y(_\w+)?|rapidity|ystar": ("y", ""),
    r"m|mass|m_[a-z]+": ("M", "GeV"),
    r"sqrt_?tau": (r"\sqrt{\tau}", ""),
    r"energy": (r"E_\nu", "GeV"),
    r"etabinnumber": (r"\mathrm{rapidity\ bin}", ""),
}
#: A variable gets a logarithmic axis if it is positive, spans this factor, and is x or has a unit. Q2 needs less.
_WIDE, _WIDE_Q2 = 8.0, 2.0
#: A variable with more distinct values than this is continuous, and its panels are ranges with equally many points.
_MOST_PANELS, _POINTS_IN_A_RANGE, _MOST_RANGES = 42, 25, 12
#: One spectrum after another, as for W+, W- and Z, is recognised for up to so many spectra of at least so many points.
_MOST_SPECTRA, _LEAST_POINTS = 3, 4
#: Tables put the nominal mass of a boson in their column of masses, to within this many GeV.
_BOSONS, _ON_SHELL = {"W": 80.4, "Z": 91.19}, 0.1
#: The customary variable, such as x or pT, runs along the axis unless the other has this many times more values.
_PREFERRED = 1.5
#: Every collider with more than this energy in GeV collides protons with protons.
_LHC = 2000


@dataclass(frozen=True)
class Variable:
    """A kinematic variable: the ``name`` of its column, its typeset ``symbol``, and its ``values`` (point,)."""

    name: str
    symbol: str
    unit: str
    values: np.ndarray

    @property
    def label(self) -> str:
        return f"{self.symbol} [{self.unit}]" if self.unit else self.symbol

    @property
    def distinct(self) -> int:
        return len(np.unique(self.values))

    @property
    def logarithmic(self) -> bool:
        scales = bool(self.unit) or self.name == "x"
        wide = _WIDE_Q2 if self.name == "q2" else _WIDE
        return scales and self.values.min() > 0 and self.values.max() > wide * self.values.min()

    def at(self, points: np.ndarray) -> str:
        """The title of a panel with these ``points``."""
        low, high = (labels.number(end, 3) for end in (self.values[points].min(), self.values[points].max()))
        if self.symbol == "$M$" and low == high:
            for boson, mass in _BOSONS.items():
                if abs(self.values[points][0] - mass) < _ON_SHELL:
                    return f"${boson}$"
        written = (
            f"${end}$" if "^" in end else end.replace("-", "\N{MINUS SIGN}")
            for end in dict.fromkeys([low, high])
        )
        equals = " " if self.name == "etabinnumber" else " = "
        return f"{self.symbol}{equals}{' to '.join(written)} {self.unit}".strip()


@dataclass(frozen=True)
class Panels:
    """The variable ``along`` the axis, and the title and the indices of the points of each panel."""

    along: Variable
    panels: list[tuple[str, np.ndarray]]
    #: Whether each point is one of W, in a Drell-Yan table. That has one column for two variables: the
    #: pseudorapidity of a W's lepton, and the rapidity of a lepton pair.
    of_w: np.ndarray | None = None

    def label(self, points: np.ndarray | slice = slice(None)) -> str:
        """The label of the axis for some ``points``, by default for all."""
        if self.of_w is None:
            return self.along.label
        form = "$|{}|$" if self.along.name.startswith("abs_") else "${}$"
        return " or ".join(form.format(r"\eta" if w else "y") for w in np.unique(self.of_w[points])[::-1])


def _with_centres(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The finite columns, with the centre of a bin in place of its two edges, and a mass in place of its square."""
    found = {name: values for name, values in columns.items() if np.isfinite(values).all()}
    for name in list(found):
        for lower, upper in (
            ("_low", "_high"),
            ("low", "high"),
            ("_min", "_max"),
            ("min", "max"),
            ("1", "2"),
        ):
            stem = name.removesuffix(lower)
            if stem not in (name, "x") and name in found and stem + upper in found:
                found.setdefault(stem, (found.pop(name) + found.pop(stem + upper)) / 2)
    for name in [name for name in found if re.fullmatch(r"m(_[a-z]+)?2", name)]:
        found.setdefault(name[:-1], np.sqrt(np.abs(found.pop(name))))
    return found


def variables(columns: Mapping[str, np.ndarray]) -> list[Variable]:
    """The variables in which the points differ. Columns of unknown meaning are used only if there are no others."""
    found = _with_centres(columns)
    if "x" in found and "q2" in found:  # In DIS, y is no rapidity, and follows from the other two.
        known = [Variable("x", "$x$", "", found["x"]), Variable("q2", "$Q^2$", "GeV$^2$", found["q2"])]
    else:
        known, left = [], list(found)
        for pattern, (symbol, unit) in _KNOWN.items():
            if names := [name for name in left if re.fullmatch(pattern, name)]:
                known.append(Variable(names[0], f"${symbol}$", unit, found[names[0]]))
                left.remove(names[0])
    others = [
        Variable(name, "$x$" if name == "x" else labels.text(name, 25), "", one)
        for name, one in found.items()
    ]
    return [one for one in known if one.distinct > 1] or [one for one in others if one.distinct > 1]


def _groups(by: Variable) -> list[np.ndarray]:
    """The indices of the points with each value of ``by``, or in each of some ranges."""
    count = len(by.values)
    if by.distinct <= min(_MOST_PANELS, count / 2):
        return [np.flatnonzero(by.values == value) for value in np.unique(by.values)]
    ranges = min(count // _POINTS_IN_A_RANGE, _MOST_RANGES)
    edges = np.quantile(by.values, np.arange(1, max(ranges, 1)) / max(ranges, 1))
    place = np.searchsorted(edges, by.values)
    return [np.flatnonzero(place == k) for k in np.unique(place)]


def _spectra(
    title: str, points: np.ndarray, along: Variable, rows: list[int]
) -> list[tuple[str, np.ndarray]]:
    """A panel, or one for each of its spectra if the variable starts anew."""
    pieces = np.split(points, np.flatnonzero(np.diff(along.values[points]) < 0) + 1)
    if not 1 < len(pieces) <= _MOST_SPECTRA or min(map(len, pieces)) < _LEAST_POINTS:
        return [(title, points)]
    return [
        (", ".join(filter(None, [title, f"rows {rows[own[0]]} to {rows[own[-1]]}"])), own) for own in pieces
    ]


def _with_charges(
    panels: list[tuple[str, np.ndarray]], columns: Mapping[str, np.ndarray], values: np.ndarray
) -> list[tuple[str, np.ndarray]]:
    """Tables do not say which of two spectra of W is which. Two protons make more W+ than W-, so the sizes tell."""
    masses = [one for name, one in _with_centres(columns).items() if re.fullmatch("m_[a-z]+", name)]
    energy = np.min(columns.get("sqrts", 0))
    # An energy that is too low to make a W is in TeV.
    if not masses or energy * (1000 if energy < _BOSONS["W"] else 1) < _LHC:
        return panels
    of_w = [k for k, (_, own) in enumerate(panels) if np.abs(masses[0][own] - _BOSONS["W"]).max() < _ON_SHELL]
    charges = dict(zip(sorted(of_w, key=lambda k: values[panels[k][1]].sum()), ("$W^-$", "$W^+$")))
    return (
        [(charges.get(k, title), own) for k, (title, own) in enumerate(panels)] if len(of_w) == 2 else panels
    )


def _by_boson(layout: Panels, columns: Mapping[str, np.ndarray]) -> Panels:
    """In a Drell-Yan table of rapidities, the panels of W come first, and then those of Z by their mass."""
    found = _with_centres(columns)
    masses = found.get("m_ll", found.get("m_v"))
    if masses is None or not re.fullmatch("(abs_)?(eta|y)", layout.along.name):
        return layout
    of_w = np.abs(masses - _BOSONS["W"]) < _ON_SHELL
    if of_w.all():  # The rapidity may then be that of the W itself.
        return layout
    panels = [
        (f"$Z$, {title}" if of_w.any() and title.startswith("$M$") else title, own)
        for title, own in sorted(layout.panels, key=lambda panel: not of_w[panel[1]].all())
    ]
    return Panels(layout.along, panels, of_w)


def arrange(columns: Mapping[str, np.ndarray], rows: list[int], values: np.ndarray) -> Panels:
    """The panels of a set with the kinematic ``columns``. Without any, its bins are numbered by their ``rows``."""
    found = variables(columns)[:2]
    if len(found) > 1 and found[1].distinct > _PREFERRED * found[0].distinct:
        found.reverse()
    along = (
        found[0]
        if found
        else Variable("bin", "bin" if len(rows) > 1 else "total", "", np.array(rows, dtype=float))
    )
    if (
        len(found) == 1 and len(rows) <= _MOST_SPECTRA
    ):  # The total cross sections of W+, W- and Z have a mass each.
        totals = [(along.at(own), own) for own in np.arange(len(rows))[:, None]]
        if all(title.strip("$") in _BOSONS for title, _ in totals):
            along = Variable("bin", "total", "", np.zeros(len(rows)))
            return Panels(along, _with_charges(totals, columns, values))
    groups = _groups(found[1]) if len(found) > 1 else [np.arange(len(rows))]
    panels = [(found[1].at(own) if len(groups) > 1 else "", own) for own in groups]
    if "q2" in columns:  # DIS tables repeat their bins for each beam energy, and those belong in one panel.
        return Panels(along, panels)
    panels = [piece for title, own in panels for piece in _spectra(title, own, along, rows)]
    return _by_boson(Panels(along, _with_charges(panels, columns, values)), columns)
