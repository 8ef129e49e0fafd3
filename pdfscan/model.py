"""The fit model: a parametrisation, its evolution and the data sets, from which predictions and chi2 follow.

A model is made of plain objects. It knows neither the settings that described them nor any folder, so a test or a
notebook can put one together directly, and ``dataclasses.replace`` gives the same data with another form.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from torch import Tensor

from pdfscan.data.measurement import Measurement
from pdfscan.dual import Dual
from pdfscan.errors import InputError
from pdfscan.likelihood.covariance import Covariance
from pdfscan.likelihood.gaussian import Gaussian
from pdfscan.likelihood.total import DataTerm, Likelihood
from pdfscan.likelihood.xfitter_chi2 import XFitterChi2
from pdfscan.parametrisations.protocol import Parametrisation, State
from pdfscan.pdfsets.evolved import SetBasis
from pdfscan.qcd import flavours, xgrid
from pdfscan.qcd.evolution import SAME_SCALE, Evolution
from pdfscan.qcd.variation import VariedEvolution
from pdfscan.tensors import array
from pdfscan.theory.blocks import check_points
from pdfscan.theory.expressions import Formula
from pdfscan.theory.observables import Density, Observables
from pdfscan.theory.predictor import (
    Components,
    FoldedTheory,
    Operation,
    Predictor,
    exact_predictor,
    table_mixing,
)


@dataclass(frozen=True)
class DataSet:
    """A measurement after its cuts, and the ``theory`` of its points.

    ``theory`` is None if only an outside program can compute it. ``weight`` multiplies the set's chi2.
    """

    measurement: Measurement
    theory: FoldedTheory | None
    weight: float = 1.0
    pseudodata: bool = False


@dataclass(frozen=True)
class FitModel:
    """Predictions and likelihoods of ``datasets``, as functions of the parameters of ``form``.

    ``evolution`` takes the PDFs to every scale. For a published set that is its own grid, and nothing is evolved.
    ``definition`` says how multiplicative errors enter chi2: scaled to fixed predictions t0 (arXiv:0912.2276),
    as published, or scaled to the running prediction as xFitter does. Arrays over *points* run through all
    data sets in turn.
    """

    form: Parametrisation
    evolution: Evolution | SetBasis
    datasets: Mapping[str, DataSet] = field(default_factory=dict)
    definition: Literal["t0", "experimental", "xfitter"] = "t0"

    @property
    def names(self) -> list[str]:
        return list(self.datasets)

    @property
    def measurements(self) -> dict[str, Measurement]:
        return {name: dataset.measurement for name, dataset in self.datasets.items()}

    @property
    def theories(self) -> dict[str, FoldedTheory]:
        """The theory of every data set. It is an error if one has none."""
        if external := [name for name, dataset in self.datasets.items() if dataset.theory is None]:
            raise InputError(f"datasets.{external[0]}.theory: is external, so pdfscan cannot compute it")
        return {name: dataset.theory for name, dataset in self.datasets.items() if dataset.theory}

    @cached_property
    def predictor(self) -> Predictor:
        """The exact predictions for the form's PDFs."""
        return self.predictor_for(self.form.mixing)

    def predictor_for(self, mixing: Tensor, theories: Sequence[FoldedTheory] = ()) -> Predictor:
        """The exact predictions of all data sets, or of ``theories``, for PDFs whose shapes have this ``mixing``."""
        return exact_predictor(theories or list(self.theories.values()), table_mixing(self.evolution, mixing))

    @property
    def free_ranges(self) -> dict[int, tuple[float, float]]:
        """The tables' range for each free one of alpha_s, mc and mb, by its place among the parameters."""
        if not isinstance(self.evolution, VariedEvolution):
            return {}
        names = self.form.parameters.names
        return {names.index(name): ends for name, ends in self.evolution.ranges.items() if name in names}

    def require_tabulated(self, state: State) -> None:
        """Refuse values of alpha_s or a mass outside the range that the tables cover."""
        if isinstance(self.evolution, VariedEvolution):
            self.evolution.require_inside(state.parameter(self.evolution.names).value)

    def direct_predictor(self, components: Components, names: Sequence[str]) -> Predictor:
        """For ``components`` that are already the predictions of the sets ``names``, as an outside program's are."""
        return Predictor(components, [Operation(len(self.measurements[name])) for name in names])

    def predictions(self, parameters: Tensor) -> np.ndarray:
        """Shapes: parameters (row, par) -> (row, point)."""
        return array(self.predictor.predictions(self.form.at(Dual(parameters))).value)

    @cached_property
    def _last_covariance(self) -> dict[tuple[bytes, tuple[str, ...]], Covariance]:
        """The one that was asked for last, so that its users share the matrices that it has factorised."""
        return {}

    def covariance(self, t0: np.ndarray, names: Sequence[str] | None = None) -> Covariance:
        """That of all data sets, or of ``names``. ``t0`` (point,) only matters for the t0 definition."""
        measurements = {name: self.datasets[name].measurement for name in names or self.names}
        if (key := (t0.tobytes(), tuple(measurements))) not in (last := self._last_covariance):
            last.clear()
            last[key] = Covariance(measurements, t0.copy() if self.definition == "t0" else None)
        return last[key]

    def weights(self, names: Sequence[str], extra: Mapping[str, float] | None = None) -> np.ndarray:
        """The sets' own weights (1, set), times any ``extra`` ones. A set that the model lacks has the weight 1."""
        own = {name: dataset.weight for name, dataset in self.datasets.items()}
        return np.array([[own.get(name, 1.0) * (extra or {}).get(name, 1.0) for name in names]])

    def data_term(
        self, covariance: Covariance, weights: np.ndarray | None = None, predictor: Predictor | None = None
    ) -> DataTerm:
        """The data's chi2, by default with the sets' own weights and the exact predictions.

        Each row of ``weights`` (variant, set) is one variant of the fit, such as the fit without one set.
        """
        kind = XFitterChi2 if self.definition == "xfitter" else Gaussian
        weights = self.weights(covariance.names) if weights is None else weights
        return kind(predictor or self.predictor, covariance, weights)

    def likelihood(self, t0: np.ndarray, weights: np.ndarray | None = None) -> Likelihood:
        """The exact chi2 with the priors and bounds of the form."""
        return Likelihood(self.form, self.data_term(self.covariance(t0), weights))

    def density(self, flavour: str, q: float, x: float | None = None, power: float = 1.0) -> Density:
        """The formula for xf(x, q) of a named parton or, without ``x``, for the integral of x^power f."""
        partons = flavours.combinations(self.form.hadron)
        if flavour.lower() not in partons:
            raise InputError(f"'{flavour}' is no parton; use {', '.join(partons)}")
        if x is not None and not xgrid.X_MIN <= x < 1:
            raise InputError(f"x = {x:g} is outside {xgrid.X_MIN:g} <= x < 1")
        self.evolution.check_range(np.array([q]))
        if x is not None and abs(q / self.evolution.qcd.q0 - 1) >= SAME_SCALE:
            check_points(x)
        if isinstance(self.evolution, VariedEvolution):
            self.evolution.check_smooth(q)
        return Density(tuple(partons[flavour.lower()].tolist()), q, x, power)

    def observables(self, formulas: Sequence[Formula]) -> Observables:
        """``formulas`` prepared for the form's PDFs."""
        prepared = Observables(formulas, self.evolution, self.form.mixing)
        self.form.check_x(prepared.x_min)
        return prepared
