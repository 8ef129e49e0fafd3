"""Check the interpolation in a quark mass, where the mass can pass the scale of a data point.

The number of active flavours at that point then changes, so its prediction has a kink in the mass and, at NNLO, a
step. No polynomial follows those. How much that matters depends on the data, so it is measured: tables are made at a
few further values, and their chi2 is compared with the interpolated one for the PDFs that are fitted there.

Let T be the tolerance, and D the rise of chi2 at a value. An error e there moves a parabolic profile sideways by
e / (2 sqrt(T D)) of the interval's half-width. A fit is refused if e exceeds a share of sqrt(T max(T, D)).
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pdfscan.analysis.best_fit import Minimum
from pdfscan.analysis.qcd_valley import fits_at
from pdfscan.config import Config
from pdfscan.config.build.datasets import build_theories, read_datasets
from pdfscan.config.references import first_present, plain
from pdfscan.data.measurement import Measurement
from pdfscan.dual import Dual
from pdfscan.errors import InputError
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.likelihood.total import Likelihood
from pdfscan.model import FitModel
from pdfscan.pdfsets.evolved import Mixture
from pdfscan.qcd.evolution import Evolution
from pdfscan.qcd.variation import VariedEvolution
from pdfscan.storage import Arrays, cached
from pdfscan.tensors import array, tensor
from pdfscan.theory.predictor import Components
from pdfscan.theory.strips import StripMatrix

#: The share of sqrt(T max(T, D)) by which chi2 may be off. That moves an end by 5% of its distance from the best fit.
_ALLOWED = 0.1
#: Besides the best fit, a mass is checked at these shares of its range, which lie midway between four nodes.
_SHARES = (0.15, 0.5, 0.85)
#: The checked values are rounded to so many decimals, so that similar fits share their tables.
_DECIMALS = {"alpha_s": 3, "mc": 2, "mb": 2}
#: Kinematic columns with a mass, its square, or a transverse momentum, such as m_ll, m_z2 and ptlow.
_MASS, _SQUARED_MASS, _MOMENTUM = map(re.compile, (r"q|m|mass|m_[a-z]+", r"m(_[a-z]+)?2", r"pt\w*"))
#: The scale of a hadronic process is taken to be at least this share of such a column.
_LOWEST_SHARE = 0.5
#: An error of chi2 that is allowed gets a warning if it is larger than this.
_WORTH_A_WARNING = 0.5


@dataclass(frozen=True)
class Deviation:
    """The ``error`` of the interpolated chi2 at a ``value`` of the ``mass``, where chi2 has risen by ``rise``.

    It is that of the total or of the worst ``dataset``, whichever is larger.
    """

    mass: str
    value: float
    rise: float
    error: float
    dataset: str

    def excess(self, tolerance: Tolerance) -> float:
        """The error over what is allowed."""
        level = tolerance.delta_chi2
        return float(self.error / (_ALLOWED * np.sqrt(level * max(level, self.rise))))

    def __str__(self) -> str:
        return (
            f"theory_parameters.{self.mass}: the interpolated chi2 is off by {self.error:.2g} at {self.mass} = "
            f"{self.value:g} GeV, most of all for {self.dataset}, since predictions have a step where the mass "
            "passes their scale"
        )


def _may_be_passed(config: Config, data: Measurement, low: float, high: float) -> bool:
    """Whether a scale of ``data`` may lie between ``low`` and ``high``. Without kinematics to tell, it may."""
    factors = np.array([1.0, config.theory.mu_f, config.theory.mu_r])
    if "q2" in data.kinematics and "x" in data.kinematics:
        scales = np.outer(np.sqrt(data.kinematics["q2"]), factors)
        return bool(((low <= scales) & (scales <= high)).any())
    lowest = [
        np.abs(column).min() ** (0.5 if _SQUARED_MASS.fullmatch(key) else 1)
        for key, column in data.kinematics.items()
        if any(pattern.fullmatch(key) for pattern in (_MASS, _SQUARED_MASS, _MOMENTUM))
    ]
    return not _LOWEST_SHARE * min(lowest, default=0.0) * factors.min() > high


def _checked_fits(likelihood: Likelihood, best: Tensor, mass: str, config: Config) -> Tensor:
    """The fits (row, par) at the values at which ``mass`` is checked. Any other of the three stays near its best."""
    free, ranges, start = likelihood.form.parameters, config.qcd_ranges, best.clone()
    for place in free.qcd:
        name = free.names[place]
        start[place] = float(np.clip(round(float(start[place]), _DECIMALS[name]), *ranges[name]))
    starts = start[None]
    if mass in free.names:
        starts, (low, high) = starts.repeat(1 + len(_SHARES), 1), ranges[mass]
        values = (low + (high - low) * np.array(_SHARES)).round(_DECIMALS[mass])
        starts[1:, free.names.index(mass)] = tensor(values.clip(low, high))
    return fits_at(likelihood, starts, ranges) if free.qcd else starts


def _compared(config: Config, model: FitModel, minimum: Minimum, mass: str) -> Arrays:
    """For each checked ``value``: the ``rise`` of chi2, and its errors ``total`` and ``sets`` (row, set)."""
    varied, ends = model.evolution, config.qcd_ranges[mass]
    assert isinstance(varied, VariedEvolution)
    if not (names := [n for n, data in model.measurements.items() if _may_be_passed(config, data, *ends)]):
        return {key: np.zeros(0) for key in ("value", "rise", "total", "sets")}
    likelihood = minimum.likelihood or model.likelihood(minimum.t0)
    fits, covariance = (
        _checked_fits(likelihood, minimum.parameters, mass, config),
        model.covariance(minimum.t0),
    )
    values = array(model.form.at(Dual(fits)).parameter(varied.names).value)
    selected = {name: own for name, own in read_datasets(config).items() if name in names}
    spans = dict(zip(model.names, covariance.spans))
    points = np.concatenate([np.arange(len(minimum.t0))[spans[name]] for name in selected])
    direct = (interpolated := model.predictions(fits)).copy()
    for row, own in enumerate(values):
        theories = build_theories(config, selected, Evolution(varied.qcd_at(own)))
        predictor = model.predictor_for(model.form.mixing, list(theories.values()))
        direct[row, points] = array(predictor.predictions(model.form.at(Dual(fits[row, None]))).value[0])
    given = Components(lambda state: state.grid, StripMatrix.identities(len(minimum.t0)))
    data = model.data_term(covariance, predictor=model.direct_predictor(given, model.names))
    (total, sets), (true_total, true_sets) = (
        map(array, data.chi2(Mixture(Dual(tensor(own))), None)) for own in (interpolated, direct)
    )
    chi2 = array(likelihood.chi2(torch.cat([minimum.parameters[None], fits])).total)
    return {
        "value": values[:, varied.names.index(mass)],
        "rise": chi2[1:] - chi2[0] + np.minimum(true_total - total, 0),
        "total": total - true_total,
        "sets": sets - true_sets,
    }


def deviations(config: Config, model: FitModel, minimum: Minimum | None) -> list[Deviation]:
    """The errors of the interpolation in each mass that may pass a scale of the data. They are cached."""
    masses, found = [name for name in config.qcd_ranges if name != "alpha_s"], list[Deviation]()
    if not masses or minimum is None:
        return found
    targets = {name: first_present(sets) for name, sets in config.targets.items()}
    fit = [plain(config.fit_sections | {"targets": targets}, True), array(minimum.parameters)]
    for mass in masses:
        own = cached("fits", [*fit, mass], partial(_compared, config, model, minimum, mass))
        for value, rise, total, sets in zip(own["value"], own["rise"], abs(own["total"]), abs(own["sets"])):
            worst = model.names[sets.argmax()]
            found.append(Deviation(mass, float(value), float(rise), float(max(total, sets.max())), worst))
    return found


def require_accurate(config: Config, found: Sequence[Deviation], tolerance: Tolerance) -> None:
    """Refuse results at a ``tolerance`` for which the deviations that were ``found`` are too large."""
    if (worst := max(found, key=lambda one: one.excess(tolerance), default=None)) is None:
        return
    if worst.excess(tolerance) > 1:
        low, high = config.qcd_ranges[worst.mass]
        raise InputError(
            f"{worst}. That is too much for Delta chi2 = {tolerance.delta_chi2:.4g}. Cut the points with Q, mu_F or "
            f"mu_R between {low:g} and {high:g} GeV, narrow its 'range', or make a separate fit for each "
            f"theory.{worst.mass}"
        )


def step_warnings(found: Sequence[Deviation]) -> list[str]:
    """A line with the largest of the deviations that were ``found``, unless it is negligible."""
    worst = max(found, key=lambda one: one.error, default=None)
    return [str(worst)] if worst and worst.error > _WORTH_A_WARNING else []
