"""What a process is: settings that turn kinematics and a ``Theory`` into an FK table.

Each built-in process is one module of ``processes/``, and a user's process is a subclass of the same ``Process``.
Checking a configuration imports all of them, so they import PyTorch and SciPy only inside the methods that compute.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, Field, model_validator

from pdfscan.data.files import find_file
from pdfscan.errors import InputError
from pdfscan.sections import ORDERS, Name, Order, choices, refuse
from pdfscan.theory.blocks import Block
from pdfscan.theory.scales import Variation
from pdfscan.theory.terms import KFactor, Term, supplied_orders

if TYPE_CHECKING:
    from pydantic._internal._model_construction import ModelMetaclass

    from pdfscan.pdfsets.pdfset import PdfSet
    from pdfscan.qcd.evolution import PdfBasis, Qcd
    from pdfscan.theory.fk_tables import FkTable
else:
    ModelMetaclass = type(BaseModel)


@dataclass(frozen=True)
class Theory:
    """The QCD that a table is made for: the fit's order, its heavy-quark scheme, alpha_s and the masses in GeV.

    ``basis`` supplies the last two, and the PDFs at every scale that the table is folded with. ``target_mass``
    says whether deep-inelastic scattering is to have target-mass corrections. With a ``variation``, the table is for
    other scales than the process's own. The process still gives its blocks at its own scales, but order by order.

    ``configured`` is the QCD of the section ``theory``, if it is known. That of ``basis`` differs from it for a
    published set, and where alpha_s or a mass is fitted.
    """

    order: Order
    heavy_quarks: str
    basis: "PdfBasis"
    target_mass: bool = True
    variation: Variation | None = None
    configured: "Qcd | None" = None

    @property
    def mc(self) -> float:
        return self.basis.qcd.mc

    @property
    def mb(self) -> float:
        return self.basis.qcd.mb

    @property
    def mz(self) -> float:
        return self.basis.qcd.z_mass

    def alpha_s(self, q: ArrayLike) -> np.ndarray:
        """The strong coupling at the scales ``q`` in GeV, in the shape of ``q``."""
        scales = np.asarray(q, dtype=float)
        return self.basis.alpha_s(scales.ravel()).reshape(scales.shape)


@dataclass(frozen=True)
class Hadrons:
    """What collides. The beam is the ``fitted`` hadron, "proton" or "pion", or else its ``antiparticle``.

    The second hadron, where there is one, is the fitted one too, unless a PDF set is given as a fixed ``target``.
    """

    fitted: str
    target: "PdfSet | None" = None
    antiparticle: bool = False


@dataclass(frozen=True)
class Points:
    """The rows that a table is wanted for. ``keep`` (row,) is true for those that pass the cuts.

    ``kinematics`` are the data's columns at the kept rows, and ``points["x"]`` gives one of them. If scales
    are varied and NNLO comes from a K-factor, ``nnlo_factors`` has that factor at the kept rows.
    """

    keep: np.ndarray
    kinematics: Mapping[str, np.ndarray] = field(default_factory=dict)
    nnlo_factors: np.ndarray | None = None

    def __len__(self) -> int:
        return int(self.keep.sum())

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.kinematics:
            raise InputError(
                f"needs data with the kinematic column '{name}'; they have {sorted(self.kinematics)}"
            )
        return self.kinematics[name]


def folded(
    blocks: Iterable[Block], points: Points, theory: Theory, hadrons: Hadrons, highest: int | None = None
) -> "FkTable":
    """The FK table of ``blocks`` at the scales of ``theory``. ``highest`` is as for ``fold_varied``."""
    from pdfscan.theory.fk_tables import fold, for_hadrons
    from pdfscan.theory.varied_tables import fold_varied

    if theory.variation is None:
        return fold(for_hadrons(blocks, hadrons), len(points), theory.basis, hadrons)
    return fold_varied(for_hadrons(blocks, hadrons), points, theory.basis, theory.variation, hadrons, highest)


@dataclass(frozen=True)
class Bins:
    """The bins of a ``Process`` that has its own, and so needs no data set.

    A prediction times its entry of ``widths`` is the integral over the bin, so a spectrum is given per unit of its
    ``variable``. Figures draw it against the ``centres``. A value at a single point has the width NaN.

    >>> pdfscan.Bins.between([0, 1, 2.5], "rapidity").widths.tolist()
    [1.0, 1.5]
    >>> pdfscan.Bins.total().widths.tolist()
    [1.0]
    """

    widths: np.ndarray
    variable: str = ""
    centres: np.ndarray | None = None

    @staticmethod
    def total() -> "Bins":
        """A single number, such as a total cross section."""
        return Bins(np.ones(1))

    @staticmethod
    def between(edges: ArrayLike, variable: str) -> "Bins":
        """Adjacent bins of ``variable``, between ``edges`` in ascending order."""
        at = np.asarray(edges, dtype=float)
        if at.ndim != 1 or len(at) < 2 or not (np.diff(at) > 0).all():
            raise InputError("the edges of bins must be two or more numbers in ascending order")
        return Bins(np.diff(at), variable, (at[:-1] + at[1:]) / 2)


def known_widths(widths: np.ndarray, purpose: str) -> np.ndarray:
    """The ``widths`` (bin,) for an integral over bins, which values at single points do not have."""
    if np.isnan(widths).any():
        raise InputError(f"{purpose} needs the widths of the bins; give 'edges' in place of 'centres'")
    return widths


@dataclass(frozen=True)
class Part:
    """Rows that are computed and cached as one FK table. ``key`` identifies them, beside the process's settings."""

    process: "Process"
    points: Points
    key: object


@dataclass(frozen=True)
class Layout:
    """How the kept rows of a process are put together from cached tables.

    The ``parts`` follow each other, and their rows are then divided by ``divisors``. ``stored`` marks the kept rows
    among all that the process could give, since a file of K-factors may have a line for each of those.
    """

    parts: Sequence[Part]
    stored: np.ndarray
    divisors: np.ndarray | float = 1.0


class _ShortHelp(ModelMetaclass):
    """Keeps pydantic's own members, which fill hundreds of lines, out of ``help`` and tab completion."""

    def __dir__(cls) -> list[str]:
        return [
            name for name in super().__dir__() if not name.startswith("_") and not hasattr(BaseModel, name)
        ]


class Process(Term, metaclass=_ShortHelp):
    """The base class of a cross section or structure function that you compute yourself.

    Name your subclass wherever a built-in process may stand, as a data set's ``theory`` or as an observable:
    ``{process: my_file.py:ClassName, ...}`` in YAML, or ``{"process": ClassName, ...}`` in Python. pdfscan runs it
    once, folds its weights with the evolution, and then fits and scans it as fast as its own processes.

    Annotated attributes are the settings, which pydantic checks. ``k_factors``, ``factor``, ``bin`` and ``label``
    are there already. Define these methods:

    ``blocks(points, theory)``
        Yields the calculation as ``Block`` objects, row after row. ``points["x"]`` is a kinematic column of the data
        after cuts. ``theory`` has ``alpha_s(q)``, ``mc``, ``mb``, ``mz``, ``order``, ``heavy_quarks`` and
        ``target_mass``.
    ``approximations(theory)``
        A line that names the order and what is left out. It is printed with every result.
    ``own_bins()``
        Only if the process does not take its points from data, as an observable cannot: its ``Bins``. The rows are
        then these bins.

    To offer several orders, declare ``order: Literal["lo", "nlo"] | None = None``. pdfscan then sets ``self.order``
    to the highest one that the fit's order allows and that no K-factor supplies.

    For scale variations, yield each order as blocks of its own, and give them their ``power`` of alpha_s. pdfscan
    derives the logarithms. Without that, other scales are refused.

    Editing your file makes its tables and results stale. Modules that it imports are not followed, and neither are
    files that it opens, unless they are settings of the type ``DataFile``.

    >>> class GluonAt(pdfscan.Process):
    ...     x: float
    ...     def own_bins(self):
    ...         return pdfscan.Bins.total()
    ...     def approximations(self, theory):
    ...         return ["alpha_s xg at Q = 10 GeV"]
    ...     def blocks(self, points, theory):
    ...         yield pdfscan.Block.one_hadron(0, 10.0, {"g": 1}, self.x, theory.alpha_s(10.0))
    >>> fit.scan({"process": GluonAt, "x": 0.01}).upper.status
    'ok'
    """

    #: The unit of the predictions, which is shown beside an observable's name.
    unit: ClassVar[str] = ""
    #: Whether the table depends on ``theory.heavy_quarks`` or ``theory.target_mass``. If not, one table serves all.
    uses_dis_settings: ClassVar[bool] = True
    #: Whether each row is at the column x, and is computed without regard to the other rows.
    pointwise: ClassVar[bool] = False
    #: Settings that only name, choose or rescale rows, so that changing them needs no new table.
    outside_table: ClassVar[frozenset[str]] = frozenset(
        {"k_factors", "factor", "label", "bin", "vary_scales", "scale_group"}
    )

    vary_scales: bool = True
    """If false, it stays at its own scales whatever `theory.mu_r` and `mu_f` are, and gets no scale errors."""
    scale_group: Annotated[str, Field(pattern=r"^[A-Za-z0-9_+-]+$", max_length=50)] | None = None
    """Processes with the same name here share mu_R in the scale errors. By default it is the kind of process."""

    @abstractmethod
    def approximations(self, theory: Theory) -> list[str]:
        """What the output says about this calculation: its order, and what it leaves out."""

    def own_bins(self) -> Bins | None:
        """The process's own bins, or None if its rows are the points of a data set."""
        return None

    def blocks(self, points: Points, theory: Theory) -> Iterable[Block]:
        """The calculation in ascending order of rows: of all own bins or, without those, of the kept ``points``.

        A process that overrides ``fk_table`` needs no blocks.
        """
        raise NotImplementedError

    def fk_table(self, points: Points, theory: Theory, hadrons: Hadrons) -> "FkTable":
        """One row for each of the kept ``points``, before any factors."""
        if self.own_bins() is None:
            return folded(self.blocks(points, theory), points, theory, hadrons)
        every = Points(np.ones_like(points.keep))
        if points.nnlo_factors is not None:
            factors = np.ones(len(every))
            factors[points.keep] = points.nnlo_factors
            every = replace(every, nnlo_factors=factors)
        table = folded(self.blocks(every, theory), every, theory, hadrons).select(points.keep)
        return replace(table, x_min=max(table.x_min, self._lowest_x()))

    def _lowest_x(self) -> float:
        """The smallest x at which its own bins need PDFs, or 0 if the blocks are to tell.

        Interpolation spreads their weights to lower nodes, which a published set need not reach.
        """
        return 0.0

    def layout(self, points: Points) -> Layout:
        """By default all rows are one table."""
        return Layout([Part(self, points, [dict(points.kinematics), points.keep])], points.keep)

    def cacheable(self) -> bool:
        """Whether the settings identify the calculation, so that its table may be kept on disk."""
        return True

    def target_name(self) -> str | None:
        """The entry of ``targets`` that is the second hadron, if there is one."""
        return None

    def colliding(self, fitted: str, target: "PdfSet | None") -> Hadrons:
        return Hadrons(fitted, target)

    def held_order(self, order: Order) -> int:
        """The order (0 is LO) that a fit at ``order`` gets from this process even if K-factors supply it too."""
        return 0

    def _stops_at_nlo(self, order: Order) -> bool:
        """Whether it is known to be an NLO calculation in a fit at ``order``, once ``at_order`` has been applied."""
        return getattr(self, "order", None) == "nlo"

    def nnlo_factor(self, order: Order) -> KFactor | None:
        """Its own K-factor that takes it from NLO to NNLO, if any. Scale variations treat that as the NNLO term."""
        own = [one for one in self.k_factors if one.order == "nnlo"]
        return own[0] if own and self._stops_at_nlo(order) else None

    def scale_group_name(self) -> str:
        """The kind of process, which shares its renormalisation scale in the scale errors."""
        return self.scale_group or self.default_scale_group()

    def default_scale_group(self) -> str:
        return self.default_name()

    @staticmethod
    def locate(name: str) -> Path:
        """Where the file of a ``DataFile`` setting is."""
        if (path := find_file(name)) is None:
            raise InputError(f"'{name}' was not found")
        return path

    def _below(self, order: Order, factors: Sequence[KFactor]) -> Self:
        """The orders that a process can do are the choices of its setting ``order``, which is filled in here."""
        setting = type(self).model_fields.get("order")
        offered = [one for one in ORDERS if setting and one in choices(setting.annotation)]
        if not offered:
            return self
        wanted = ORDERS.index(getattr(self, "order", None) or order)
        highest = min([wanted, *(one - 1 for one in supplied_orders(factors))])
        if not (possible := [one for one in offered if ORDERS.index(one) <= highest]):
            raise InputError(
                f"order: the process starts at {offered[0].upper()}, but theory.order and its K-factors "
                f"leave it {ORDERS[highest].upper()}"
            )
        return self.model_copy(update={"order": possible[-1]})

    def processes_with_factors(self) -> Iterator[tuple["Process", list[KFactor]]]:
        yield self, self.k_factors

    def default_name(self) -> str:
        return getattr(self, "process", "observable")

    def default_label(self, name: str) -> str:
        return f"{name} [{self.unit}]" if self.unit else name


class TwoHadronProcess(Process):
    """A ``Process`` of two hadrons, of which the second may be a fixed target such as tungsten.

    It has the settings ``target`` and ``antiparticle`` of the built-in Drell-Yan process. A plain ``Process`` may
    yield blocks of two hadrons as well, but both are then always the fitted one.

    >>> class Annihilation(pdfscan.TwoHadronProcess):
    ...     def own_bins(self):
    ...         return pdfscan.Bins.total()
    ...     def approximations(self, theory):
    ...         return ["xu(0.3) times xubar(0.1) at Q = 6 GeV"]
    ...     def blocks(self, points, theory):
    ...         yield pdfscan.Block.two_hadrons(0, 6.0, {("u", "ubar"): 1}, 0.3, 0.1)
    >>> product = fit.xf("u", 0.3, 6) * fit.xf("ubar", 0.1, 6)
    >>> np.allclose(fit.values({"process": Annihilation}), product, rtol=1e-4)
    True
    """

    target: Name | None = None
    """An entry of `targets` as the second hadron. By default both are the fitted one."""
    antiparticle: bool = False
    """Whether the beam is the charge conjugate of the fitted hadron. Needs a target."""

    @model_validator(mode="after")
    def _beam(self) -> Self:
        if self.antiparticle and not self.target:
            raise refuse("antiparticle", "needs a target")
        return self

    def target_name(self) -> str | None:
        return self.target

    def colliding(self, fitted: str, target: "PdfSet | None") -> Hadrons:
        return Hadrons(fitted, target, self.antiparticle)
