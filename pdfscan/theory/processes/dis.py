"""Deep-inelastic scattering: structure functions, and the cross sections that are sums of them.

With Y+- = 1 +- (1 - y)^2, every cross section is N (Y+ F2 - y^2 FL +- Y- xF3), where the last sign is + for electrons
and neutrinos and - for their antiparticles. ``mixture`` gives the normalisation N of each quantity, and
``structure_functions.py`` computes F2, FL and xF3.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from pdfscan.data.measurement import NUCLEON_MASS
from pdfscan.errors import InputError, naming
from pdfscan.qcd import flavours, xgrid
from pdfscan.sections import ORDERS, Arithmetic, Order, refuse
from pdfscan.theory.blocks import Block, check_points
from pdfscan.theory.constants import FERMI, MW, PB_GEV2
from pdfscan.theory.expressions import at_points
from pdfscan.theory.process import Hadrons, Layout, Points, Process, Theory
from pdfscan.theory.processes import target_mass

if TYPE_CHECKING:
    from torch import Tensor

    from pdfscan.qcd.evolution import PdfBasis
    from pdfscan.theory.fk_tables import FkTable

#: Points are computed in groups of this size, which bounds the memory of their weights.
_POINTS_AT_ONCE = 500
_STRUCTURE_FUNCTIONS = ("f2", "fl", "xf3")
#: The sign of xF3 in the cross section, and the charge of the W that the hadron absorbs.
_LEPTONS = {"e-": (1, -1), "e+": (-1, 1), "nu": (1, 1), "nubar": (-1, -1), "average": (0, 0)}


class Dis(Process):
    """Deep-inelastic scattering at the data's x, Q^2 and y, up to NNLO."""

    pointwise: ClassVar[bool] = True
    outside_table: ClassVar[frozenset[str]] = Process.outside_table | {"nuclear"}

    process: Literal["dis"]
    current: Literal["em", "nc", "cc"] = "em"
    quantity: Literal["f2", "fl", "xf3", "reduced", "neutrino", "dimuon"] = "f2"
    lepton: Literal["e-", "e+", "nu", "nubar", "average"] = "e-"
    heavy: Literal["charm", "bottom"] | None = None
    proton_fraction: Annotated[float, Field(ge=0, le=1)] = 1.0
    nuclear: Arithmetic | None = None
    """A nuclear correction: an expression in x that multiplies the prediction."""
    order: Order | None = None

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.current == "cc" and (self.lepton == "average" or self.heavy == "bottom"):
            raise refuse("current", "cc needs a definite lepton, and has no bottom production")
        if self.current != "cc" and (self.lepton.startswith("nu") or self.quantity in ("neutrino", "dimuon")):
            raise refuse("current", "neutrino scattering needs 'current: cc'")
        return self

    def reaction(self, theory: Theory) -> "Reaction":
        order, massive = ORDERS.index(self.order or theory.order), theory.heavy_quarks != "massless"
        return Reaction(
            self.current,
            self.quantity,
            self.lepton,
            self.heavy,
            self.proton_fraction,
            order,
            massive,
            theory.target_mass,
        )

    def approximations(self, theory: Theory) -> list[str]:
        order, massive = self.order or theory.order, theory.heavy_quarks != "massless"
        scheme = "S-ACOT-chi, with exact masses" if massive else "massless heavy quarks"
        if massive and order == "nnlo":
            scheme += " except in the alpha_s^2 terms of charged currents"
        mass = (
            "Georgi-Politzer target-mass corrections" if theory.target_mass else "no target-mass corrections"
        )
        nuclear = (
            "no nuclear corrections"
            if self.nuclear is None
            else f"times the nuclear correction {self.nuclear}"
        )
        return [f"DIS: {order.upper()}, {scheme}; {mass}; {nuclear}; no higher twists or QED"]

    def layout(self, points: Points) -> Layout:
        """The nuclear correction only rescales the rows, so all formulas share one table."""
        return replace(super().layout(points), divisors=1 / nuclear_correction(self.nuclear, points["x"]))

    def fk_table(self, points: Points, theory: Theory, hadrons: Hadrons) -> "FkTable":
        from pdfscan.theory.varied_tables import fold_varied

        x, q2 = points["x"], points["q2"]
        y = np.zeros_like(x) if self.quantity in _STRUCTURE_FUNCTIONS else points["y"]
        reaction = self.reaction(theory)
        if theory.variation is None:
            return table(reaction, theory.basis, x, q2, y)
        x_min = _check_phase_space(reaction, x, q2, y)
        own = blocks(
            reaction, theory.basis, np.arange(len(x)), x, q2, np.sqrt(q2), mixture(reaction, x, q2, y)
        )
        return replace(fold_varied(own, points, theory.basis, theory.variation, hadrons), x_min=x_min)

    def default_scale_group(self) -> str:
        return "dis_cc" if self.current == "cc" else "dis_nc"


def nuclear_correction(formula: str | None, x: np.ndarray) -> np.ndarray:
    """The values (point,) of the setting ``nuclear``, or 1 without one."""
    with naming("nuclear"):
        return at_points(formula or "1", {"x": x}, len(x), positive=True)


@dataclass(frozen=True)
class Reaction:
    """What is measured, with the choices of ``Dis``, and how it is computed.

    ``order`` is 0 for LO and 2 for NNLO. ``massive`` selects S-ACOT-chi in place of massless heavy quarks, and
    ``target_mass`` the corrections of ``target_mass.py``.
    """

    current: str
    quantity: str
    lepton: str
    heavy: str | None
    proton_fraction: float
    order: int
    massive: bool
    target_mass: bool


def mixture(reaction: Reaction, x: np.ndarray, q2: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The factors (point, 3) of F2, FL and xF3 in the measured quantity.

    A ``reduced`` cross section has N = 1 / Y+ for neutral currents and N = 1 / 4 for charged ones. The neutrino cross
    sections have the W propagator in N, and the nucleon's mass M in their factor of F2. They are proportional to

        y^2 2xF1 + 2 (1 - y - (M x y)^2 / Q^2) F2 +- Y- xF3.

    For a massless target 2xF1 = F2 - FL, and that factor is Y+ - 2 (M x y)^2 / Q^2. With target-mass corrections
    2xF1 = (1 + 4 (M x)^2 / Q^2) F2 - FL, and it is Y+ + 2 (M x y)^2 / Q^2.
    """
    if reaction.quantity in _STRUCTURE_FUNCTIONS:
        return np.tile(np.eye(3)[_STRUCTURE_FUNCTIONS.index(reaction.quantity)], (len(x), 1))
    y_plus, y_minus = 1 + (1 - y) ** 2, 1 - (1 - y) ** 2
    if reaction.quantity == "reduced":
        norm = 1 / y_plus if reaction.current != "cc" else np.full_like(y, 1 / 4)
    else:
        y_plus = y_plus + (2 if reaction.target_mass else -2) * (NUCLEON_MASS * x * y) ** 2 / q2
        # "neutrino" is d2sigma/dx dy / E in 1e-38 cm^2/GeV; "dimuon" is NuTeV's normalisation of it.
        unit = (
            100 * PB_GEV2 * FERMI**2 * NUCLEON_MASS / (2 * np.pi) if reaction.quantity == "neutrino" else 50
        )
        norm = unit / (1 + q2 / MW**2) ** 2
    return norm[:, None] * np.stack([y_plus, -(y**2), _LEPTONS[reaction.lepton][0] * y_minus], 1)


def weights(
    reaction: Reaction,
    basis: "PdfBasis",
    x: np.ndarray,
    q2: np.ndarray,
    scale: np.ndarray,
    factors: np.ndarray,
) -> np.ndarray:
    """Weights (point, flavour, node) on the proton's xf at ``scale``. ``factors`` are those of `mixture`."""
    from pdfscan.theory.processes.structure_functions import BOTTOM, CHARM, StructureFunctions

    at = target_mass.nachtmann(x, q2) if reaction.target_mass else x
    functions = StructureFunctions(basis, at, np.sqrt(q2), scale, reaction.order, reaction.massive)
    if reaction.current == "cc":
        parts = functions.charged(_LEPTONS[reaction.lepton][1], reaction.heavy == "charm")
    elif reaction.heavy:
        parts = functions.tagged(CHARM if reaction.heavy == "charm" else BOTTOM, reaction.current == "nc")
    else:
        parts = functions.neutral((1, 2, 3, CHARM, BOTTOM), reaction.current == "nc")
    parts = target_mass.corrected(parts, x, q2) if reaction.target_mass else parts
    return flavours.nucleon(reaction.proton_fraction) @ np.einsum("ps,psfn->pfn", factors, parts)


def fold(
    reaction: Reaction,
    basis: "PdfBasis",
    x: np.ndarray,
    q2: np.ndarray,
    scale: np.ndarray,
    factors: np.ndarray,
) -> "Tensor":
    """Those ``weights`` folded with the evolution: (point, input)."""
    import torch

    from pdfscan.tensors import tensor

    parts = []
    for start in range(0, len(x), _POINTS_AT_ONCE):
        rows = slice(start, start + _POINTS_AT_ONCE)
        local = weights(reaction, basis, x[rows], q2[rows], scale[rows], factors[rows])
        parts.append(basis.pull_back(tensor(local), scale[rows]))
    return torch.cat(parts)


def blocks(
    reaction: Reaction,
    basis: "PdfBasis",
    rows: np.ndarray,
    x: np.ndarray,
    q2: np.ndarray,
    scale: np.ndarray,
    factors: np.ndarray,
) -> Iterator[Block]:
    """Those ``weights`` order by order, for scale variations. Each point adds to its entry of ``rows`` (point,)."""
    for start in range(0, len(x), _POINTS_AT_ONCE):
        own = slice(start, start + _POINTS_AT_ONCE)
        up_to = [
            weights(replace(reaction, order=order), basis, x[own], q2[own], scale[own], factors[own])
            for order in range(reaction.order + 1)
        ]
        for row, q, orders in zip(rows[own], scale[own], np.diff(up_to, axis=0, prepend=0).swapaxes(0, 1)):
            for power, order in enumerate(orders):
                yield Block(int(row), float(q), (xgrid.NODES,), order, power)


def _check_phase_space(reaction: Reaction, x: np.ndarray, q2: np.ndarray, y: np.ndarray) -> float:
    """Refuse impossible points, and return the smallest x."""
    x_min = check_points(x)
    if reaction.quantity not in _STRUCTURE_FUNCTIONS:
        # On a target at rest, the lepton's scattering angle is real only if 1 - y >= (M x y / Q)^2.
        room = 1 - y - (NUCLEON_MASS * x * y) ** 2 / q2 * (reaction.quantity != "reduced")
        if len(bad := np.flatnonzero((y <= 0) | (room < 0))):
            point = f"x = {x[bad[0]]:g}, Q2 = {q2[bad[0]]:g}, y = {y[bad[0]]:g}"
            raise InputError(f"the point {point} lies outside the phase space, where 0 < y <= 1")
    return x_min


def table(reaction: Reaction, basis: "PdfBasis", x: np.ndarray, q2: np.ndarray, y: np.ndarray) -> "FkTable":
    """The FK table of the points (x, Q^2, y), at the scale Q. Structure functions do not use ``y``."""
    from pdfscan.theory.fk_tables import FkTable, Linear

    x_min = _check_phase_space(reaction, x, q2, y)
    return FkTable([Linear(fold(reaction, basis, x, q2, np.sqrt(q2), mixture(reaction, x, q2, y)))], x_min)
