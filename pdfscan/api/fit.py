"""The ``Fit`` object, which answers questions about one fit."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pdfscan.analysis.results import scans
from pdfscan.api.origins import InRun, Origin
from pdfscan.api.results import Bands, BestFit, Chi2, Comparison, Scan
from pdfscan.config.load import validate_observable, validate_section
from pdfscan.config.references import require_files
from pdfscan.config.stages.scans import MAX_SCAN_POINTS
from pdfscan.config.stages.scans import Bands as BandsSettings
from pdfscan.errors import InputError
from pdfscan.qcd import flavours
from pdfscan.report.stamp import marking_pseudodata
from pdfscan.theory import expressions

if TYPE_CHECKING:
    from torch import Tensor

    from pdfscan.analysis.scans import Quantity
    from pdfscan.analysis.surface import Surface
    from pdfscan.config.build.analyses import Analyses

#: An expression in PDFs, the name of an observable, a definition as in the YAML, or a function of a ``Pdf``.
What = str | Mapping[str, Any] | Callable[[Any], Any]


def _names_observables(text: str, named: Mapping[str, Any]) -> bool:
    """Whether ``text``, with no x and q beside it, is arithmetic on the ``named`` observables, such as "mb - mc"."""
    bare: list[str] = []

    def note(name: str, arguments: tuple[float, ...]) -> str:
        bare.extend([] if arguments else [name])
        return name

    expressions.parse(text, note)
    return any(name in named for name in bare)


def _definition(what: What, x: float | None, q: float | None, named: Mapping[str, Any]) -> Any:
    """The settings of an observable, completed by the ``x`` and ``q`` that were given beside it.

    An ``x`` or ``q`` that would have no effect is refused.
    """
    given = {key: value for key, value in (("x", x), ("q", q)) if value is not None}
    if not isinstance(what, str | Mapping):
        raise InputError("the observable must be an expression in PDFs, a name, a mapping or a function")
    if isinstance(what, str) and what in named and what.lower() not in flavours.combinations("proton"):
        raise InputError(f"'{what}' is a configured observable, and takes no x or q beside it")
    if isinstance(what, str) and not given and _names_observables(what, named):
        return validate_observable({"expression": what})
    definition = {"pdf": what} if isinstance(what, str) else dict(what)
    own = set(definition)
    if given and isinstance(definition.get("pdf"), str):
        brackets: list[int] = []

        def parton(name: str, arguments: tuple[float, ...]) -> str:
            brackets.append(len(arguments))
            return name

        expressions.parse(definition["pdf"], parton)
        own.update(("x", "q")[: min(brackets)])
    if twice := [key for key in given if key in own]:
        raise InputError(f"{twice[0]}: is given both in the observable and beside it")
    return validate_observable(definition | given)


def _quantity(
    analyses: "Analyses", what: What, x: float | None, q: float | None
) -> tuple["Quantity", Mapping[str, Any]]:
    """What is to be scanned, and by name the definitions that it rests on, whose approximations it shares."""
    from pdfscan.analysis.scans import Quantity
    from pdfscan.analysis.user_function import as_observable

    formulas, surface = analyses.formulas, analyses.surface
    if isinstance(what, type):
        raise InputError(
            f"give a process in a mapping, with its settings: {{'process': {what.__name__}, ...}}"
        )
    if callable(what):
        if x is not None or q is not None:
            raise InputError("a function chooses its own x and q, and takes none beside it")
        name = getattr(what, "__name__", type(what).__name__).replace("<lambda>", "function")
        return Quantity(name, name, as_observable(what, surface.model, surface.best)), {}
    if isinstance(what, str) and what in formulas.definitions and x is None and q is None:
        return formulas.quantity(what), formulas.behind(what, formulas.definitions[what])
    definition = _definition(what, x, q, formulas.definitions)
    require_files(definition, "CONFIG")
    return formulas.unnamed(definition), formulas.behind(definition.default_name(), definition)


def _parameters(surface: "Surface", given: Any) -> np.ndarray:
    """The free parameters, (par,) or (row, par), from an array or from changes to the best fit by name.

    Whatever has keys is read by name, so the columns of a pandas DataFrame may come in any order.
    """
    best = surface.form.parameters.named(surface.best)
    named = {} if given is None else dict(given) if hasattr(given, "keys") else None
    if unknown := [name for name in named or () if name not in best]:
        raise InputError(f"there is no free parameter '{unknown[0]}'")
    try:
        if named is not None:
            given = np.stack(np.broadcast_arrays(*(best | named).values()), -1)
        found = np.array(given, dtype=float)
    except (TypeError, ValueError):
        raise InputError(
            "parameters must be an array of numbers, or a mapping of names to numbers or to arrays of one length"
        ) from None
    if found.ndim > 2 or np.atleast_2d(found).shape[1] != len(best):
        raise InputError(f"parameters need the shape (n, {len(best)}), not {np.atleast_2d(found).shape}")
    return found


def _rows(surface: "Surface", given: Any) -> "Tensor":
    """The same as a batch, (row, par)."""
    from pdfscan.dual import Dual
    from pdfscan.tensors import tensor

    rows = tensor(np.atleast_2d(_parameters(surface, given)))
    surface.model.require_tabulated(surface.form.at(Dual(rows)))
    return rows


def _with_sum_rules(surface: "Surface", given: Any) -> "Tensor":
    """The same, if all rows describe PDFs. Where a sum rule diverges, the normalisations mean nothing."""
    from pdfscan.dual import Dual

    rows = _rows(surface, given)
    if len(bad := (~surface.form.at(Dual(rows)).integrable()).nonzero()):
        raise InputError(f"parameters: the sum rules diverge in row {int(bad[0])}, so it has no PDFs")
    return rows


class Fit:
    """A best fit, and the questions that can be asked of it. ``pdfscan.fit``, ``run`` and ``load`` return one.

    Wherever a method takes ``parameters``, they are an array (n, free parameters), or a mapping of changes to the
    best fit, such as the ``parameters`` at an end of a scan. A mapping to arrays, or a DataFrame, gives n rows.

    >>> fit = pdfscan.load("default")
    >>> scan = fit.scan("gluon")
    >>> at_end = fit.chi2(scan.upper.parameters)
    >>> round(float(at_end.total[0] - fit.best_fit.chi2 + at_end.penalty[0]))
    100
    """

    def __init__(self, origin: Origin) -> None:
        self._origin = origin

    def __repr__(self) -> str:
        config = self._origin.config
        return f"<pdfscan.Fit '{config.name}' of {len(config.datasets)} data sets; see .best_fit and .scan()>"

    @property
    def best_fit(self) -> BestFit:
        """The minimum of chi2, with each data set's share. It is that of the full fit, without ``lm_scan.weights``.

        >>> fit.best_fit.datasets["HERA"].points
        1120
        """
        return self._origin.best_fit()

    @property
    def parameters(self) -> dict[str, float]:
        """The free parameters at the minimum that scans start from, by name.

        >>> "g_a1" in fit.parameters
        True
        """
        config = self._origin.config
        # With weights, or with a truth from outside, the minimum is not the stored one and has to be found.
        if config.has_theory and not config.lm_scan.weights and not config.compute_truth.external:
            return dict(self.best_fit.parameters)
        with self._origin.machine.active():
            surface = self._origin.without_training().surface
            return surface.form.parameters.named(surface.best)

    def summary(self, stage: str) -> Any:
        """What a stage of a run has found: a result whose entries are those of its ``summary.json``.

        >>> validation = pdfscan.load("default").summary("validate")
        >>> validation.passed, validation["passed"]
        (True, True)
        """
        return self._origin.summary(stage)

    def xf(self, flavour: str, x: Any, q: Any, parameters: Any = None) -> np.ndarray:
        """x times the PDF of ``flavour``, such as "g", "ubar" or "uv", at the scale ``q`` in GeV.

        ``x`` and ``q`` are numbers or arrays that broadcast together, and the result has their shape.
        An array of ``parameters`` (n, free parameters) puts an axis of length n in front.

        >>> fit.xf("g", np.geomspace(1e-4, 0.5, 50), [[10], [100]]).shape
        (2, 50)
        """
        from pdfscan.analysis import pdf_values
        from pdfscan.tensors import array

        x, q = pdf_values.as_points(x, q)
        with self._origin.machine.active():
            surface = self._origin.without_training().surface
            given = _parameters(surface, parameters)
            values = pdf_values.xf(
                surface.model, _with_sum_rules(surface, given), str(flavour), x.ravel(), q.ravel()
            )
        by_row = array(values).reshape(len(values), *x.shape)
        return by_row if given.ndim == 2 else by_row[0]

    def values(
        self, what: What, parameters: Any = None, *, x: float | None = None, q: float | None = None
    ) -> np.ndarray:
        """A quantity (n,) at the best fit, or at other ``parameters``. ``what`` is as for ``scan``.

        >>> fit.values({"moment": "singlet + gluon", "q": 2}).round(3)
        array([1.])
        """
        from pdfscan.dual import Dual
        from pdfscan.tensors import array

        with self._origin.machine.active():
            analyses = self._origin.without_training()
            model = analyses.surface.model
            observables = model.observables([_quantity(analyses, what, x, q)[0].formula])
            rows = _with_sum_rules(analyses.surface, parameters)
            return array(observables(model.form.at(Dual(rows))).value[:, 0])

    def chi2(self, parameters: Any = None, surrogate: bool = False) -> Chi2:
        """chi2 and its parts, at the best fit or at other ``parameters``; with ``surrogate``, by the networks.

        >>> bool(fit.chi2({"g_a1": 0.6}).total > fit.chi2().total)
        True
        """
        from pdfscan.config.build.model import build_tolerance
        from pdfscan.tensors import array

        with self._origin.machine.active():
            surface = (
                self._origin.with_surrogate() if surrogate else self._origin.without_training()
            ).surface
            likelihood = (surface.learned if surrogate else None) or surface.final
            chi2, best = likelihood.chi2(_rows(surface, parameters)), likelihood.chi2(surface.best[None])
            penalty = build_tolerance(self._origin.config).penalty(best, chi2 - best, likelihood.points(None))
            return Chi2(
                total=array(chi2.total),
                priors=array(chi2.priors),
                penalty=array(penalty),
                datasets=dict(zip(surface.names, array(chi2.datasets).T)),
            )

    def scan(
        self,
        what: What,
        *,
        x: float | None = None,
        q: float | None = None,
        points: int | None = None,
        confidence: float | None = None,
        label: str | None = None,
    ) -> Scan:
        """The Lagrange-multiplier scan of one quantity: its interval, and its profile on about ``points`` points.

        ``what`` is an expression in PDFs, which ``x`` and ``q`` complete; the name of a configured observable; a
        definition as in the YAML; or a PyTorch function of a ``Pdf`` that returns one number for each PDF of
        the batch. ``confidence`` is in per cent, and scales the tolerance. ``label`` is the title in figures.

        >>> by_text = fit.scan("d / u", x=0.3, q=100)
        >>> by_function = fit.scan(lambda pdf: pdf.xf("d", 0.3, 100) / pdf.xf("u", 0.3, 100))
        >>> abs(by_function.upper.value - by_text.upper.value) < 1e-3
        True
        """
        from dataclasses import replace

        from pdfscan.analysis.scans import scan
        from pdfscan.config.build.approximations import scan_approximations

        config = self._origin.config
        if points is not None and not 3 <= points <= MAX_SCAN_POINTS:
            raise InputError(f"points: must be between 3 and {MAX_SCAN_POINTS}")
        if confidence is not None and not 10 <= confidence < 100:
            raise InputError("confidence: is in per cent, and must be at least 10 and below 100")
        with self._origin.machine.active():
            analyses = self._origin.for_scans()
            tolerance, (quantity, definitions) = (
                analyses.tolerance(confidence),
                _quantity(analyses, what, x, q),
            )
            quantity = replace(quantity, label=str(label or quantity.label))
            found = scan(analyses.surface, [quantity], points or config.lm_scan.points, tolerance)
            warnings = analyses.warnings(found, tolerance)
        return Scan(
            **found.scans[quantity.name],
            lower_minimum=found.lower_minimum,
            warnings=warnings,
            approximations=scan_approximations(config, definitions),
        )

    def bands(self, flavours: str | Sequence[str] = flavours.SIX, **options: Any) -> Bands:
        """The uncertainty bands of some ``flavours``: a scan at each x, and the Hessian's band beside it.

        ``options`` are the keys of ``lm_scan.bands``: q, x_min, x_max, points, confidence, overlay and ends_of.

        >>> fit.bands(["u", "d"], q=10, x_min=0.01, x_max=0.3, points=2).x
        [0.01, 0.3]
        """
        from pdfscan.config.build.approximations import scan_approximations

        config, names = self._origin.config, [flavours] if isinstance(flavours, str) else list(flavours)
        wanted = validate_section(BandsSettings, {"flavours": names, **options})
        require_files(wanted, "CONFIG")
        with self._origin.machine.active():
            analyses = self._origin.for_scans()
            for name in wanted.ends_of:
                analyses.formulas.known(name, ())
            found = analyses.bands(wanted)
            warnings = analyses.warnings(found, analyses.tolerance(wanted.confidence))
        return Bands(
            **found.bands[0],
            lower_minimum=found.lower_minimum,
            warnings=warnings,
            approximations=scan_approximations(config, {}),
        )

    def compare(
        self, what: What | None = None, *, x: float | None = None, q: float | None = None
    ) -> Comparison:
        """The 68% interval of a quantity by the Hessian, a scan, and the run's stored replicas and posterior.

        ``what`` is as for ``scan``. Without it, the observables of ``lm-scan`` are compared.

        >>> run = pdfscan.run("default", settings={"replicas.count": 10}, until="replicas")
        >>> run.compare("d / u", x=0.3, q=100).tolerance
        'Delta chi2 = 1, 68.3% CL'
        """
        from dataclasses import replace

        from pdfscan.config.build.approximations import scan_approximations
        from pdfscan.workflow.comparison import compare_methods

        if not isinstance(self._origin, InRun):
            raise InputError("a fit in memory has no replicas and no posterior; use pdfscan.run")
        if what is None and (x, q) != (None, None):
            raise InputError("x and q complete an expression in PDFs, and none is given")
        with self._origin.machine.active():
            analyses, definitions = self._origin.for_scans(), None
            if what is None:
                quantities = [analyses.formulas.quantity(name) for name in analyses.scanned_names()]
            else:
                quantity, definitions = _quantity(analyses, what, x, q)
                quantities = [quantity]
            found = compare_methods(self._origin.pipeline, analyses.surface, quantities)
        return Comparison(
            **replace(found, approximations=scan_approximations(self._origin.config, definitions))
        )

    def plot(self, scan: Mapping[str, Any], path: str | Path) -> None:
        """Save the figure of a scan, also of a stored one, as ``path`` with the endings .png, .pdf and .csv.

        >>> fit.plot(fit.scan("gluon"), "gluon")
        """
        from pdfscan.report.scan_plots import scan_figure
        from pdfscan.report.style import save

        path = Path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        with marking_pseudodata(bool(self._origin.config.pseudodata_sets)):
            figure = scan_figure(scans.Scan.from_json(dict(scan)))
        save(figure, path.with_suffix("") if path.suffix in (".png", ".pdf") else path)
