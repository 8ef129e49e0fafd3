"""Find the results that the range of a fitted alpha_s or mass has cut short.

The tables end there, so a fit stops at that value while the PDFs go on. The end of any observable's interval may then
reach the tolerance, and still lie closer to the best fit than it would with a wider range.
"""

from collections.abc import Iterable
from dataclasses import replace

from torch import Tensor

from pdfscan.dual import Dual
from pdfscan.inference.hessian import Eigenvectors
from pdfscan.model import FitModel
from pdfscan.qcd.variation import VariedEvolution

#: A value is at the end of its range if it is closer than this share of the range's width.
_AT_THE_END = 5e-4
#: Samples are cut short if a range ends within so many of their standard deviations from their mean.
_SAMPLES_REACH = 3.0


def range_ends(model: FitModel, parameters: Tensor) -> list[list[str]]:
    """For each row of ``parameters`` (row, par), the names of the free ones that are at an end of their tables."""
    found: list[list[str]] = [[] for _ in parameters]
    for place, (low, high) in model.free_ranges.items():
        room = (parameters[:, place] - low).minimum(high - parameters[:, place])
        for row in (room < _AT_THE_END * (high - low)).nonzero()[:, 0].tolist():
            found[row].append(model.form.parameters.names[place])
    return found


def cutting(model: FitModel, parameters: Tensor) -> list[str]:
    """The names of ``range_ends`` in any row."""
    return list(dict.fromkeys(name for own in range_ends(model, parameters) for name in own))


def cutting_samples(model: FitModel, samples: Tensor) -> list[str]:
    """The parameters whose range does not hold the tails of ``samples`` (row, par)."""
    if len(samples) < 2:
        return []
    mean, reach = samples.mean(0), _SAMPLES_REACH * samples.std(0)
    return cutting(model, mean + reach * samples.new_tensor([[-1], [1]]))


def within_ranges(model: FitModel, found: Eigenvectors) -> Eigenvectors:
    """``found`` with the members that lean on the end of a range put exactly there, and marked ``at_limit``."""
    if not isinstance(varied := model.evolution, VariedEvolution):
        return found
    members, names = found.members.clone(), model.form.parameters.names
    values = varied.clamped(model.form.at(Dual(members)).parameter(varied.names).value)
    for place in model.free_ranges:
        members[1:, place] = values[1:, varied.names.index(names[place])]
    cut = range_ends(model, members[1:])
    status = ["at_limit" if own and old == "ok" else old for old, own in zip(found.status, cut)]
    return replace(found, members=members, status=status)


def cut_warnings(model: FitModel, names: Iterable[str]) -> list[str]:
    """What to do about each parameter of ``names``, whose range has cut a result short."""
    lines, names = [], set(names)
    for place, (low, high) in model.free_ranges.items():
        if (name := model.form.parameters.names[place]) in names:
            at_q0 = name == "mc" and low <= model.evolution.qcd.q0
            lines.append(
                f"{name} reaches an end of its tables, which cover {low:g} to {high:g}, so errors that depend on it "
                f"are too small; widen theory_parameters.{name}.range"
                + ", and lower theory.q0 with it"
                * at_q0
            )
    return lines
