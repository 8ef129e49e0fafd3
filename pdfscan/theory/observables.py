"""Evaluate observables, with their derivatives, for a batch of PDFs.

An observable is a formula (see ``expressions``) with three kinds of leaf: a ``Density``, which is a PDF value or a
moment; ``Rows`` of an FK table; and a ``Function`` of the fit's state. A *state* is a batch of PDFs, one for each row.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pdfscan.dual import Dual, concatenate
from pdfscan.factored import mapped
from pdfscan.parametrisations.protocol import State
from pdfscan.pdfsets.evolved import SetBasis
from pdfscan.qcd import xgrid
from pdfscan.qcd.evolution import SAME_SCALE, PdfBasis
from pdfscan.tensors import indices, tensor, zeros
from pdfscan.theory.blocks import check_points
from pdfscan.theory.expressions import Formula, leaves, substitute, subtracts
from pdfscan.theory.fk_tables import FkTable, Linear
from pdfscan.theory.interpolated import table_over
from pdfscan.theory.predictor import exact_components, table_mixing
from pdfscan.theory.strips import StripMatrix


@dataclass(frozen=True)
class Density:
    """xf(x, q) or, without ``x``, the moment: the integral of x^power f(x, q) from ``x_min`` to 1.

    ``flavours`` has the weight of each of the eleven partons in f.
    """

    flavours: tuple[float, ...]
    q: float
    x: float | None = None
    power: float = 1.0
    x_min: float = xgrid.X_MIN

    @property
    def reach(self) -> float:
        """The smallest x that matters. A moment with a power of 1 or more hardly depends on small x, and gives 1."""
        return self.x or (self.x_min if self.power < 1 else 1.0)


@dataclass(frozen=True)
class Rows:
    """A weighted sum of a table's rows, as pairs (row, weight)."""

    table: FkTable
    weights: tuple[tuple[int, float], ...]


@dataclass(frozen=True)
class Function:
    """Any other function of the state, such as a parameter or a trained network. It returns (row, 1)."""

    evaluate: Callable[[State], Dual]


def _signed(formula: Formula) -> bool:
    return subtracts(formula) or any(
        isinstance(leaf, Function) or (isinstance(leaf, Density) and min(leaf.flavours) < 0)
        for leaf in leaves(formula)
    )


def _densities(basis: PdfBasis, atoms: Sequence[Density]) -> Linear:
    """One row for each of ``atoms``. A published set is read at the point itself, exactly as LHAPDF would."""
    nodes = [xgrid.weights(np.array(a.x)) if a.x else xgrid.moment_weights(a.power, a.x_min) for a in atoms]
    weights = tensor(np.array([np.outer(atom.flavours, own) for atom, own in zip(atoms, nodes)]))
    scales = np.array([atom.q for atom in atoms])
    if not isinstance(basis, SetBasis):
        return Linear(basis.pull_back(weights, scales))
    rows = [
        tensor(atom.flavours) @ basis.operator(atom.q, np.array([atom.x]))[:, 0]
        if atom.x
        else basis.pull_back(weights[k : k + 1], scales[k : k + 1])[0]
        for k, atom in enumerate(atoms)
    ]
    return Linear(torch.stack(rows))


class Observables:
    """A list of ``formulas``, prepared so that all are evaluated in a few matrix products.

    ``mixing`` (flavour, shape) says how the independent shapes of the states make up the flavours at Q0. It may be None
    if the states are sums of a PDF set's members, and ``basis`` is that set.

    Formulas that differ only in their leaves, such as d / u at many values of x, share a *template*. Its arithmetic is
    done once for all of them.
    """

    def __init__(self, formulas: Sequence[Formula], basis: PdfBasis, mixing: Tensor | None) -> None:
        self.formulas, self._basis, self._mixing = formulas, basis, mixing
        #: For each observable, whether it can change its sign even where all PDFs are positive.
        self.signed = indices([_signed(formula) for formula in formulas]).bool()
        self._parts: list[Callable[[State], Dual]] = []
        self.x_min = 1.0
        place = {
            leaf: k
            for k, leaf in enumerate(self._prepare([*dict.fromkeys(a for f in formulas for a in leaves(f))]))
        }
        groups = defaultdict(list)
        for k, formula in enumerate(formulas):
            groups[substitute(formula, lambda _: None, False)].append(k)
        self._group = indices([0] * len(formulas))
        self._templates = []
        self._harmless: dict[int, list[float]] = {}
        for group, (template, members) in enumerate(groups.items()):
            own = indices([[place[leaf] for leaf in leaves(formulas[k])] for k in members])
            # Every template is evaluated for every observable, and the right result is picked afterwards. Observables
            # of other templates borrow the first member's leaves.
            slots = own[0].repeat(len(formulas), 1)
            slots[members], self._group[members] = own, group
            self._templates.append((template, slots))

    def __len__(self) -> int:
        return len(self.formulas)

    def _prepare(self, atoms: list[Hashable]) -> list[Hashable]:
        """Set up the functions that compute all leaves, and return the leaves in the order of those functions' columns.

        A PDF value at Q0 comes straight from the form, without interpolation. Other values and moments become rows of a
        linear FK table.
        """
        densities = [atom for atom in atoms if isinstance(atom, Density)]
        self.x_min = min((atom.reach for atom in densities), default=1.0)
        at_q0 = self._mixing is not None
        direct = {
            a: a.x for a in densities if at_q0 and a.x and abs(a.q / self._basis.qcd.q0 - 1) < SAME_SCALE
        }
        evolved = [atom for atom in densities if atom not in direct]
        rows = [atom for atom in atoms if isinstance(atom, Rows)]
        functions = [atom for atom in atoms if isinstance(atom, Function)]
        if direct and self._mixing is not None:
            x = tuple(dict.fromkeys(direct.values()))
            matrix = zeros(self._mixing.shape[1], len(x), len(direct))
            for column, (atom, at) in enumerate(direct.items()):
                matrix[:, x.index(at), column] = tensor(atom.flavours) @ self._mixing
            by_shapes, none = matrix.flatten(0, 1), zeros(len(direct))
            self._parts.append(lambda state: mapped(state.shapes(x), by_shapes, none))
        if evolved:
            check_points(np.array([atom.x or xgrid.X_MIN for atom in evolved]))
            table = table_over(self._basis, lambda basis: FkTable([_densities(basis, evolved)], self.x_min))
            self._add_rows([Rows(table, ((k, 1.0),)) for k in range(len(evolved))])
        if rows:
            self._add_rows(rows)
        self._parts += [atom.evaluate for atom in functions]
        return [*direct, *evolved, *rows, *functions]

    def _add_rows(self, atoms: list[Rows]) -> None:
        """Add one function for all ``atoms``. It computes only the rows of their tables that they use."""
        sums = {
            table: np.zeros((len(table), len(atoms))) for table in dict.fromkeys(atom.table for atom in atoms)
        }
        for column, atom in enumerate(atoms):
            for row, weight in atom.weights:
                sums[atom.table][row, column] += weight
        table = FkTable.concatenate(
            [table.select(np.abs(matrix).sum(1) > 0) for table, matrix in sums.items()]
        )
        mixing = None if self._mixing is None else table_mixing(self._basis, self._mixing)
        components = exact_components(table, mixing)
        weights = tensor(np.concatenate([matrix[matrix.any(1)] for matrix in sums.values()]))
        readout = (components.readout @ StripMatrix.of(weights)).dense()
        none = zeros(len(atoms))
        self._parts.append(lambda state: mapped(components.hidden(state), readout, none))
        self.x_min = min(self.x_min, table.x_min)

    def __call__(self, state: State, which: Tensor | None = None) -> Dual:
        """All observables (row, observable), or (row, k) if ``which`` (row, k) gives each row its own indices."""
        which = torch.arange(len(self))[None] if which is None else which
        atoms = concatenate([part(state) for part in self._parts])
        values = [self._of_template(group, atoms, which) for group in range(len(self._templates))]
        if len(values) == 1:
            return values[0]
        return concatenate(values)[self._group[which] * which.shape[1] + torch.arange(which.shape[1])]

    def _of_template(self, group: int, atoms: Dual, which: Tensor) -> Dual:
        """One template's arithmetic (row, k) on the leaves ``atoms``, also where ``which`` asks for another's.

        A scan of another observable may go where this one has no value, as for the root of a negative number. That
        NaN would enter the scan's derivatives, even with the weight zero. There the leaves are held at values for
        which the template was finite before.
        """
        template, slots = self._templates[group]
        own = [atoms[columns] for columns in slots[which].unbind(-1)]

        def evaluated(given: list[Dual]) -> Dual:
            waiting = iter(given)
            result: Dual = substitute(template, lambda _: next(waiting), True)
            return result

        result = evaluated(own)
        if len(self._templates) == 1 or not result.value.numel():
            return result
        finite = result.value.isfinite()
        if group not in self._harmless and finite[0, 0]:
            self._harmless[group] = [float(leaf.value[0, 0]) for leaf in own]
        if group not in self._harmless or not (held := ~finite & (self._group[which] != group)).any():
            return result
        return evaluated([leaf * ~held + at * tensor(held) for leaf, at in zip(own, self._harmless[group])])
