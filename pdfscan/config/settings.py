"""``Config``, which holds the whole configuration, and the checks that involve several of its sections."""

from collections.abc import Collection, Iterator
from typing import Annotated, Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from pdfscan.config import fit, qcd_parameters, terms
from pdfscan.config.dataset import Cuts, Dataset
from pdfscan.config.known_theory import complete_dataset
from pdfscan.config.parametrisation import Parametrisation
from pdfscan.config.pseudodata import Pseudodata
from pdfscan.config.qcd import QcdSettings
from pdfscan.config.stages.combination import MetaCombine
from pdfscan.config.stages.hessian import Hessian
from pdfscan.config.stages.sampling import Closure, Posterior, Replicas
from pdfscan.config.stages.scans import LmScan
from pdfscan.config.stages.submit import Submit
from pdfscan.config.stages.training import ComputeTruth, Sample, Train, Validate
from pdfscan.sections import (
    QCD_PARAMETERS,
    Index,
    Many,
    Name,
    Section,
    refuse,
    suggestion,
)

MAX_OBSERVABLES = 5000
#: An unused name counts as a misspelling if it is this similar to a used one, on difflib's scale from 0 to 1.
#: That is stricter than for a hint in a message, since here the similarity alone makes the error.
_MISSPELT = 0.8
#: The sections that define the fit itself, as opposed to what is asked of it. A fit also depends on `targets`,
#: which is handled apart because only the first PDF set that is present there counts.
FIT_SECTIONS = (
    "seed",
    "theory",
    "parametrisation",
    "cuts",
    "datasets",
    "theory_parameters",
    "likelihood",
    "pseudodata",
)


class Config(Section):
    """A pdfscan configuration: the fit, the observables to study, and the settings of each stage. Energies are
    in GeV.
    """

    name: Name = "run"
    """Names the run folder and the PDF sets that are written. By default it is the name of the file."""
    seed: Index = 1
    """The seed of all random numbers, except those of pseudo-data, which have their own."""
    theory: QcdSettings = QcdSettings()
    parametrisation: Parametrisation = Parametrisation()
    cuts: Cuts = Cuts()
    datasets: dict[Name, Dataset] = {}
    """The data sets of the fit, by name. For many sets of nnpdf-data, `NAME: {}` is enough."""
    targets: dict[Name, Annotated[Many[fit.PdfSource], Field(min_length=1)]] = {}
    """LHAPDF sets of hadrons that are not fitted, such as the tungsten target of a pion beam, by the name that
    a theory's `target` uses. Of a list of sets, the first that is present is used."""
    theory_parameters: dict[Name, fit.TheoryParameter] = {}
    """Parameters of the theory that are fitted with the PDFs: alpha_s, mc, mb, or your own, such as a Wilson
    coefficient. Each can be scanned under its name."""
    likelihood: fit.LikelihoodSettings = fit.LikelihoodSettings()
    pseudodata: Pseudodata | None = None
    """Replace the values of every data set by the predictions of the fit to the real data: a closure test."""
    tolerance: fit.ToleranceSettings = fit.ToleranceSettings()
    observables: Annotated[dict[Name, terms.Observable], Field(max_length=MAX_OBSERVABLES)] = {}
    """The quantities whose uncertainties are wanted, by name: PDFs, moments, cross sections, or expressions in
    those."""
    sample: Sample = Sample()
    compute_truth: ComputeTruth = ComputeTruth()
    train: Train = Train()
    validation: Validate = Validate()
    lm_scan: LmScan = Field(LmScan(), validate_default=True)
    hessian: Hessian = Field(Hessian(), validate_default=True)
    replicas: Replicas | None = None
    """With this section, even as {}, `run` and `submit` include the stage. Its own command needs none."""
    posterior: Posterior | None = None
    """Likewise."""
    closure: Closure | None = None
    """Likewise."""
    meta_combine: MetaCombine = Field({}, validate_default=True)  # type: ignore[assignment]
    submit: Submit = Submit()

    @field_validator("datasets", mode="before")
    @classmethod
    def _fill(cls, entries: Any, info: ValidationInfo) -> Any:
        """Complete each data set with its built-in theory and cuts. The cuts depend on the order in ``theory``."""
        if not isinstance(entries, dict):
            return entries
        qcd = info.data.get("theory", QcdSettings())
        return {name: complete_dataset(str(name), entry, qcd) for name, entry in entries.items()}

    @field_validator("theory_parameters")
    @classmethod
    def _complete(
        cls, entries: dict[str, fit.TheoryParameter], info: ValidationInfo
    ) -> dict[str, fit.TheoryParameter]:
        qcd = info.data.get("theory", QcdSettings())
        return {name: qcd_parameters.completed(name, entry, qcd) for name, entry in entries.items()}

    @field_validator("tolerance")
    @classmethod
    def _fixed_if_published(cls, rule: fit.ToleranceSettings, info: ValidationInfo) -> fit.ToleranceSettings:
        published = info.data.get("parametrisation", Parametrisation()).set is not None
        unstated = "kind" not in rule.model_fields_set
        return rule.model_copy(update={"kind": "fixed"}) if published and unstated else rule

    @field_validator("lm_scan", "hessian")
    @classmethod
    def _exact_if_published(cls, stage: LmScan | Hessian, info: ValidationInfo) -> LmScan | Hessian:
        """The tables of a published set are small, so by default its scans and its Hessian need no training."""
        published = info.data.get("parametrisation", Parametrisation()).set is not None
        outside = info.data.get("compute_truth", ComputeTruth()).external
        if not published or outside or "likelihood" in stage.model_fields_set:
            return stage
        return stage.model_copy(update={"likelihood": "exact"})

    @property
    def qcd_ranges(self) -> dict[str, tuple[float, float]]:
        """The range of each of alpha_s, mc and mb that is a theory parameter."""
        given = self.theory_parameters
        return {name: own for name in QCD_PARAMETERS if name in given and (own := given[name].range)}

    @property
    def fit_sections(self) -> dict[str, Any]:
        """The settings of ``FIT_SECTIONS``. For a published set the tolerance is one, since it sets the priors."""
        keys = (*FIT_SECTIONS, "tolerance") if self.parametrisation.set else FIT_SECTIONS
        return {key: getattr(self, key) for key in keys}

    @property
    def has_theory(self) -> bool:
        """Whether there are data, and pdfscan can predict all of them without an outside program."""
        return bool(self.datasets) and not any(dataset.external for dataset in self.datasets.values())

    @property
    def pseudodata_sets(self) -> list[str]:
        """The names of the data sets whose values are simulated."""
        return [name for name, dataset in self.datasets.items() if dataset.pseudodata or self.pseudodata]

    @property
    def all_observables(self) -> dict[str, terms.Observable]:
        """The observables, and each theory parameter under its own name."""
        return {name: terms.Parameter(parameter=name) for name in self.theory_parameters} | self.observables

    def _references(self) -> Iterator[tuple[str, Collection[str], Collection[str]]]:
        """Every setting that refers to other entries by name, as (its key, the names it uses, the names that exist)."""
        scan, observables = self.lm_scan, self.all_observables
        yield "lm_scan.observables", scan.observables or [], observables
        yield "lm_scan.export", scan.export, observables if scan.observables is None else scan.observables
        yield "lm_scan.removal", scan.removal, observables
        yield "lm_scan.contours", [name for pair in scan.contours for name in pair], observables
        yield "lm_scan.bands", [name for bands in scan.bands for name in bands.ends_of], observables
        for key in ("correlations", "spectra"):
            yield (
                f"lm_scan.{key}",
                [name for group in getattr(scan, key) for name in group],
                [*observables, *self.datasets],
            )
        if not self.compute_truth.external:
            yield "lm_scan.weights", scan.weights, self.datasets
        if self.closure:
            yield "closure.datasets", self.closure.datasets, self.datasets
        for name, parameter in self.theory_parameters.items():
            yield f"theory_parameters.{name}.datasets", parameter.datasets, self.datasets
        theories = {f"datasets.{name}.theory": dataset.theory for name, dataset in self.datasets.items()}
        for key, definition in (
            theories | {f"observables.{name}": one for name, one in observables.items()}
        ).items():
            processes = definition.processes() if definition else ()
            targets = [target for process in processes if (target := process.target_name())]
            yield f"{key}.target", targets, self.targets
        if self.meta_combine.nuclear:
            yield "meta_combine.nuclear.target", [self.meta_combine.nuclear.target], self.targets

    def _check_idle_entries(self) -> None:
        """Refuse an unused target or theory parameter whose name is close to that of a used one.

        It is probably a misspelt attempt to change an inherited entry. That would otherwise add a new entry
        without any effect, and leave the fit as it was.
        """
        targets = {
            name for _, names, entries in self._references() if entries is self.targets for name in names
        }
        acting = {*QCD_PARAMETERS, *(name for name, one in self.theory_parameters.items() if one.datasets)}
        for key, used in (("targets", targets), ("theory_parameters", acting)):
            for name in getattr(self, key):
                if name not in used and (hint := suggestion(name, sorted(used), closeness=_MISSPELT)):
                    raise refuse(f"{key}.{name}", f"no data set uses it{hint}")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        """The checks that involve more than one section."""
        for key, names, entries in self._references():
            if unknown := [name for name in names if name not in entries]:
                raise refuse(key, f"'{unknown[0]}' is not defined{suggestion(unknown[0], entries)}")
        self._check_idle_entries()
        if self.qcd_ranges and (self.parametrisation.set or self.sample.sets):
            raise refuse(
                f"theory_parameters.{next(iter(self.qcd_ranges))}",
                "cannot be varied for a published set, which has its own",
            )
        for value in self.hessian.refitted:
            key = "hessian.alpha_s" if value in (self.hessian.alpha_s or ()) else "hessian.alpha_s_series"
            if self.parametrisation.set:
                raise refuse(key, "cannot be varied for a published set, which has its own")
            if not (ends := self.qcd_ranges.get("alpha_s", (value, value)))[0] <= value <= ends[1]:
                raise refuse(
                    key, f"{value:g} is outside theory_parameters.alpha_s.range, {ends[0]:g} to {ends[1]:g}"
                )
        if self.parametrisation.set and self.sample.sets:
            raise refuse("sample.sets", "does not go with 'form: published'")
        if self.compute_truth.command and self.compute_truth.table:
            raise refuse("compute_truth.table", "cannot stand beside 'command'")
        if self.compute_truth.external and self.sample.sets:
            raise refuse("sample.sets", "needs pdfscan's own truth")
        if self.pseudodata and self.pseudodata.luminosity:
            raise refuse("pseudodata.luminosity", "belongs to a single data set")
        if self.meta_combine.nuclear and not (
            self.meta_combine.uses("self") or self.meta_combine.uses("explored")
        ):
            raise refuse("meta_combine.nuclear", "needs 'self' or 'explored' among the inputs")
        return self
