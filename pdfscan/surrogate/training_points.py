"""The training points: the PDFs at which the truth is computed, and from which the surrogate learns.

arXiv:2201.06586 calls them replicas, and so do our files. They are no fits to fluctuated data, and their spread is
no uncertainty. They only have to cover the region that scans will visit.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pdfscan.dual import Dual
from pdfscan.errors import InputError
from pdfscan.parametrisations.protocol import Parametrisation, State
from pdfscan.pdfsets import replicas
from pdfscan.pdfsets.evolved import Mixture
from pdfscan.pdfsets.pdfset import PdfSet
from pdfscan.qcd import flavours
from pdfscan.results import Table
from pdfscan.surrogate import inputs
from pdfscan.surrogate.roles import CHECK, ROLES, TEST, TRAIN
from pdfscan.tensors import array, tensor

#: Each of the user's extra points gives this many training points, spread over this share of the usual width.
_EXTRA_COPIES, _EXTRA_SPREAD = 20, 0.5
#: The same share for points along a valley. The directions are those of its centre, and far from there a full step
#: along them would climb the valley's walls.
_VALLEY_SPREAD = 0.25
#: The form is evaluated at so many points at once, which bounds the memory.
POINTS_AT_ONCE = 2000


@dataclass(frozen=True)
class TrainingPoints:
    """Every array has a row for each point. Points come from a form, or are sums of the members of LHAPDF sets."""

    #: The number under which the point was drawn. It stays when others are dropped.
    number: np.ndarray
    #: An index into ROLES.
    role: np.ndarray
    #: The LHAPDF set that the point was drawn from; 0 for a form.
    origin: np.ndarray
    #: The row of the central PDF that the point was drawn around.
    centre: np.ndarray
    #: For a form: its free parameters (point, par).
    parameters: np.ndarray | None = None
    #: For LHAPDF sets: the weight (point, member) of each member, and the networks' inputs (point, input).
    weights: np.ndarray | None = None
    inputs: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.number)

    @property
    def from_sets(self) -> bool:
        return self.parameters is None

    @property
    def counts(self) -> dict[str, int]:
        return {role: int((self.role == k).sum()) for k, role in enumerate(ROLES)}

    def state(self, form: Parametrisation, rows: np.ndarray) -> State:
        """The PDFs of some ``rows``. For points from LHAPDF sets, the state holds only the networks' inputs."""
        if self.parameters is None:
            assert self.inputs is not None
            return Mixture(Dual(tensor(self.inputs[rows])))
        return form.at(Dual(tensor(self.parameters[rows])))

    def prior_chi2(self, form: Parametrisation) -> np.ndarray:
        """What the form's priors add to chi2 at each point."""
        if self.parameters is None:
            return np.zeros(len(self))
        pulls = (tensor(self.parameters) - form.parameters.centre) * form.parameters.precision
        return array(pulls.square().sum(1))

    def table(self, form: Parametrisation) -> Table:
        """The parameters of each point. ``member`` is its place in an LHAPDF set whose member 0 is the centre."""
        assert self.parameters is not None
        points = enumerate(zip(self.number.tolist(), self.role, self.parameters.tolist()), 1)
        rows = [[number, ROLES[role], member, *values] for member, (number, role, values) in points]
        return Table(["replica", "role", "member", *form.parameters.names], rows)


def _normals(seed: int, first: int, count: int, size: int) -> np.ndarray:
    """Standard normal numbers (point, size). Those of point k depend only on the seed and on k."""
    return np.array(
        [np.random.default_rng([seed, k]).standard_normal(size) for k in range(first, first + count)]
    )


def _reflected(values: Tensor, low: float, high: float) -> Tensor:
    """``values`` folded back between ``low`` and ``high``. Unlike clipping, that piles up no points at the ends."""
    folded = high - ((values - low) % (2 * (high - low)) - (high - low)).abs()
    return values.where((low <= values) & (values <= high), folded.clamp(low, high))


def around_members(
    form: Parametrisation,
    members: Tensor,
    train: int,
    test: int,
    seed: int,
    extra: Sequence[Tensor] = (),
    valley: Tensor | None = None,
    ranges: Mapping[int, tuple[float, float]] | None = None,
) -> tuple[TrainingPoints, list[int]]:
    """Draw points by Eq. (18) of arXiv:2201.06586: a = a_0 + sum_j r_j (a_j+ - a_j-) / 2.

    ``members`` (1 + 2 N, par) are the centre a_0, then the two ends of each of N directions. As in that paper, the
    r_j are Gaussian with the variance 1 / sqrt(N). The members and the points halfway to them follow as checks,
    and then a small cloud of training points around each row of the ``extra`` tables (row, par).

    Half as many training and test points again are drawn around the rows of a ``valley`` (row, par).
    A parameter whose place is in ``ranges`` is reflected at the ends of its range, where the tables end.

    Points whose sum-rule integrals diverge are dropped. Their numbers are returned too.
    """
    centre, steps, count = members[0], (members[1::2] - members[2::2]) / 2, train + test
    steps = steps * len(steps) ** -0.25
    checks = torch.cat([members, (centre + members[1:]) / 2])
    parts = [centre + tensor(_normals(seed, 0, count, len(steps))) @ steps, checks]
    for table in extra:
        copies = table.repeat_interleave(_EXTRA_COPIES, 0)
        moves = tensor(_normals(seed, sum(map(len, parts)), len(copies), len(steps))) @ steps
        moves[::_EXTRA_COPIES] = 0  # The user's point itself is among them.
        parts.append(copies + _EXTRA_SPREAD * moves)
    role = np.repeat([TRAIN, TEST, CHECK, TRAIN], [train, test, len(checks), sum(map(len, parts[2:]))])
    if valley is not None:
        further = np.repeat([TRAIN, TEST], [train // 2, test // 2])
        moves = tensor(_normals(seed, len(role), len(further), len(steps))) @ steps
        parts.append(valley[torch.arange(len(further)) % len(valley)] + _VALLEY_SPREAD * moves)
        role = np.concatenate([role, further])
    parameters = torch.cat(parts)
    for place, ends in (ranges or {}).items():
        parameters[:, place] = _reflected(parameters[:, place], *ends)
    keep = array(torch.cat([form.at(Dual(batch)).integrable() for batch in parameters.split(POINTS_AT_ONCE)]))
    if not keep[role == CHECK].all():
        raise InputError("sample: the sum rules do not exist for the centre or for an eigenvector set")
    points = TrainingPoints(
        number=np.flatnonzero(keep),
        role=role[keep],
        origin=np.zeros(keep.sum(), dtype=int),
        centre=np.full(keep.sum(), keep[:count].sum()),
        parameters=array(parameters)[keep],
    )
    return points, np.flatnonzero(~keep).tolist()


def set_inputs(pdf_set: PdfSet, hadron: str, q: float) -> np.ndarray:
    """The networks' inputs (member, input) for a set: nine flavours at the scale ``q``, each at the fixed x."""
    if len(pdf_set) < 3 or pdf_set.hadron() != hadron:
        raise InputError(f"{pdf_set.name} must be a {hadron} set with error members")
    xf = pdf_set.xf(np.array(inputs.X), np.array([q]))[:, :, 0].mT
    return xf[:, [flavours.INDEX[name] for name in inputs.NINE]].reshape(len(xf), -1)


def from_sets(
    sets: Sequence[PdfSet], member_inputs: Sequence[np.ndarray], train: int, test: int, seed: int
) -> TrainingPoints:
    """Draw points from the Gaussian errors of several ``sets`` in turn (Appendix A of arXiv:2201.06586).

    ``member_inputs`` are the ``set_inputs`` of each. Every set's centre and the ends of its directions follow as
    checks.
    """
    count, sizes = train + test, [replicas.directions(one.error_type, len(one)) for one in sets]
    checks, draws = [1 + 2 * size for size in sizes], _normals(seed, 0, count, max(sizes))
    origin = np.concatenate([np.arange(count) % len(sets), np.repeat(np.arange(len(sets)), checks)])
    weights = np.zeros((len(origin), max(map(len, sets))))
    values = np.zeros((len(origin), member_inputs[0].shape[1]))
    for k, (pdf_set, size) in enumerate(zip(sets, sizes)):
        steps = pdf_set.sigmas * np.eye(size)
        moves = np.vstack([draws[k :: len(sets), :size], np.zeros(size), steps, -steps])
        own = replicas.member_weights(pdf_set.error_type, pdf_set.confidence, moves, "symmetric")
        weights[origin == k, : len(pdf_set)] = own
        values[origin == k] = own @ member_inputs[k]
    return TrainingPoints(
        number=np.arange(len(origin)),
        role=np.repeat([TRAIN, TEST, CHECK], [train, test, sum(checks)]),
        origin=origin,
        centre=(count + np.cumsum([0, *checks]))[origin],
        weights=weights,
        inputs=values,
    )
