"""Turn the settings of ``lm_scan`` into analyses that are ready to run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from pdfscan.analysis import correlations, scans, surveys
from pdfscan.analysis.correlations import Series
from pdfscan.analysis.curves import CurveValues, PdfValues
from pdfscan.analysis.qcd_valley import preferences
from pdfscan.analysis.range_ends import cut_warnings, cutting
from pdfscan.analysis.results.findings import Findings
from pdfscan.analysis.surface import Surface
from pdfscan.config import Config
from pdfscan.config.build import mass_steps
from pdfscan.config.build.curves import curve_values
from pdfscan.config.build.formulas import Formulas
from pdfscan.config.build.model import build_tolerance
from pdfscan.config.build.pdf_sets import load_set
from pdfscan.config.build.published import require_hadron
from pdfscan.config.stages.scans import Bands, Curves, RatioMap
from pdfscan.errors import naming
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.theory.expressions import Formula
from pdfscan.theory.processes.luminosity import Luminosity
from pdfscan.theory.terms import Definition

#: The observables that are scanned in one batch. A batch is also the unit of work that a shard takes.
SCANS_PER_BATCH = 48


@dataclass(frozen=True)
class Task:
    """One unit of work. ``kind`` is the key under which its time is reported."""

    kind: str
    run: Callable[[], Findings]


class Analyses:
    """The analyses of a ``surface`` that a configuration asks for, with its observables and its tolerance."""

    def __init__(self, config: Config, surface: Surface) -> None:
        self.config, self.surface = config, surface
        learned = surface.surrogate.observables if surface.surrogate else {}
        self.formulas = Formulas(config, surface.model, config.all_observables, learned=learned)

    def tolerance(self, confidence: float | None = None) -> Tolerance:
        """That of scans: at ``confidence``, or else at ``lm_scan.confidence``, or else as configured."""
        configured = build_tolerance(self.config)
        with naming("confidence"):
            tolerance = configured.at(confidence or self.config.lm_scan.confidence)
        mass_steps.require_accurate(self.config, self._deviations, tolerance)
        return tolerance

    @cached_property
    def _deviations(self) -> list[mass_steps.Deviation]:
        return mass_steps.deviations(self.config, self.surface.model, self.surface.minimum)

    def warnings(self, found: Findings, tolerance: Tolerance) -> list[str]:
        """Those about the ``tolerance``, and about any range that cuts short ``found`` or the Hessian's errors."""
        model = self.surface.model
        names = cutting(model, self.surface.eigenvectors(tolerance).members) if model.free_ranges else []
        return tolerance.warnings + cut_warnings(model, [*names, *found.cut_by_range])

    def _curves(self, settings: Curves) -> CurveValues:
        def build(one: Luminosity) -> list[Formula]:
            return Formulas(self.config, self.surface.model, {one.luminosity: one}, "lm_scan").all(
                one.luminosity
            )

        return curve_values(settings, self.surface.model.evolution.qcd, build)

    def _ratios(self, settings: RatioMap) -> PdfValues:
        return PdfValues(settings.flavours, settings.x, settings.q or self.surface.model.evolution.qcd.q0)

    def bands(self, settings: Bands) -> Findings:
        with naming("lm_scan.bands.overlay"):
            overlays = [load_set(entry) for entry in settings.overlay]
            for pdf_set in overlays:
                require_hadron(pdf_set, self.config)
        ends_of = [self.formulas.quantity(name) for name in settings.ends_of]
        tolerance = self.tolerance(settings.confidence)
        return surveys.bands(self.surface, self._curves(settings), tolerance, overlays, ends_of)

    def _series(self, name: str) -> Series:
        """An observable, or else a data set, with the centres of its bins if its process has bins of its own."""
        definition: Definition | None
        if name in self.formulas.definitions:
            definition, formulas = self.formulas.definitions[name], self.formulas.all(name)
            series, rows = Series(name, definition.label or name, formulas), np.arange(len(formulas))
        else:
            definition, dataset = self.config.datasets[name].theory, self.surface.model.datasets[name]
            series, rows = (
                Series(name, name + " (pseudo-data)" * dataset.pseudodata),
                dataset.measurement.rows,
            )
        bins = definition.spectrum() if definition else None
        if bins is None or bins.centres is None or rows.max() >= len(bins.centres):
            return series
        return replace(series, variable=bins.variable, centres=bins.centres[rows])

    def scanned_names(self) -> list[str]:
        """Those under ``lm_scan.observables``, or by default all ``single_names``."""
        names = self.config.lm_scan.observables
        return self.single_names() if names is None else names

    def single_names(self) -> list[str]:
        """Every observable that is a single number, and every free theory parameter."""
        fixed = set(self.config.theory_parameters) - set(self.surface.form.parameters.names)
        return [
            name
            for name in self.formulas.definitions
            if len(self.formulas.all(name)) == 1 and name not in fixed
        ]

    def tasks(self) -> Iterator[Task]:
        """All units of work. Listing them checks every observable, before any scan starts."""
        settings, surface, tolerance = self.config.lm_scan, self.surface, self.tolerance()
        quantities = [self.formulas.quantity(name) for name in self.scanned_names()]
        for name in settings.export:
            self.formulas.single(name)
        for start in range(0, len(quantities), SCANS_PER_BATCH):
            batch = quantities[start : start + SCANS_PER_BATCH]
            yield Task("scans", partial(scans.scan, surface, batch, settings.points, tolerance))
        for name, ends in self.config.qcd_ranges.items():
            if name in surface.form.parameters.names and name in self.scanned_names():
                yield Task("preferences", partial(preferences, surface, name, ends))
        for bands in settings.bands:
            yield Task("bands", partial(self.bands, bands))
        if removed := [self.formulas.quantity(name) for name in settings.removal]:
            yield Task("removal", partial(scans.removal, surface, removed, tolerance))
        for names in settings.contours:
            pair = [self.formulas.quantity(name) for name in names]
            yield Task("contours", partial(scans.contour, surface, pair, settings.contour_rays, tolerance))
        for curves in settings.sensitivities:
            values = self._curves(curves)
            yield Task("sensitivities", partial(correlations.sensitivities, surface, values, tolerance))
        for kind, analysis in (
            ("correlations", correlations.correlations),
            ("spectra", correlations.spectra),
        ):
            for group in getattr(settings, kind):
                yield Task(
                    kind, partial(analysis, surface, [self._series(name) for name in group], tolerance)
                )
        if settings.ratio_map:
            values = self._ratios(settings.ratio_map)
            for pairs in surveys.ratio_batches(values):
                yield Task("ratio_map", partial(surveys.scan_ratios, surface, values, pairs, tolerance))

    def completed(self, found: Findings) -> Findings:
        """The findings of all tasks, with the scanned ratios put together as their map."""
        if not (settings := self.config.lm_scan.ratio_map):
            return found
        ratios = surveys.ratio_map(self.surface, self._ratios(settings), found.ratio_ends, self.tolerance())
        return replace(found, ratio_ends=[], ratio_map=ratios)
