"""Turn the settings of ``meta_combine`` into combined PDF sets, with the description that says how they were made."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pdfscan.analysis.results.sets import CombinedInput
from pdfscan.config import Config
from pdfscan.config.build.approximations import approximations
from pdfscan.config.build.pdf_sets import load_set
from pdfscan.config.fit import PdfInput
from pdfscan.config.references import RESERVED
from pdfscan.errors import InputError, naming
from pdfscan.pdfsets import combination
from pdfscan.pdfsets.combination import Input, Recipe
from pdfscan.pdfsets.pdfset import PdfSet
from pdfscan.pdfsets.replicas import Sampler
from pdfscan.pdfsets.results import ReductionReport
from pdfscan.storage import digest, slug

_METHOD = "an uncertainty-weighted SVD of the grid values, in place of META's refit to a common form"
_PICKED = "Explored forms: metamorphs of equal weights, with errors along the eigenvectors of the Gauss-Newton matrix"
_POOLED = (
    "Explored forms: metamorphs, weighted by a rule of thumb, not a posterior probability; each fit has the errors "
    "of its form's best fit, along the eigenvectors of the Gauss-Newton matrix"
)
_OWN_ALPHA_S = (
    "Each member has its own alpha_s, since it varies in the inputs: compute each with that, or the error of a cross "
    "section lacks that of alpha_s and its correlation with the PDFs"
)
#: An input's errors count as rescaled if their width changes by more than this share. 68% and 68.27% CL do not.
_SAME_WIDTH = 0.01
#: All named inputs are in memory together, and the largest needs up to three times its size while it is pooled.
#: This many bytes of them keep that within 3.5 GB. They are about 2,000 members of a set like CT18NNLO.
_MOST_BYTES = 1e9
_ANTIPARTICLES = {"pion": "negative pion", "proton": "antiproton"}


def _distinct(inputs: list[Input]) -> list[Input]:
    """Sets that share a name get a hash of some of their values added to it, since names seed the replicas."""
    counts = Counter(one.pdf_set.name for one in inputs)

    def renamed(pdf_set: PdfSet) -> PdfSet:
        return replace(pdf_set, name=f"{pdf_set.name}-{digest(pdf_set.groups[0][0].xf[-1, ::7, 0])[:6]}")

    return [
        one if counts[one.pdf_set.name] == 1 else replace(one, pdf_set=renamed(one.pdf_set)) for one in inputs
    ]


def build_recipe(config: Config) -> Recipe:
    settings = config.meta_combine
    return Recipe(
        directions=settings.directions,
        sampler=Sampler(settings.replicas, settings.sampling, settings.shift),
        seed=config.seed,
        scales=settings.scales,
        recentre=bool(settings.nuclear and settings.nuclear.recentre),
    )


def as_explored(config: Config) -> Config:
    """``config`` as it describes the explored forms, which are metamorphs whatever the run's own form is."""
    return config.model_copy(
        update={"parametrisation": config.parametrisation.model_copy(update={"form": "metamorph"})}
    )


def _load(entries: Sequence[PdfInput]) -> list[Input]:
    """The sets that ``entries`` name, unless they are too large to hold together."""
    inputs, size = [], 0
    for entry in entries:
        inputs.append(Input(pdf_set := load_set(entry), entry.weight))
        size += sum(grid.xf.nbytes for group in pdf_set.groups for grid in group)
        if size > _MOST_BYTES:
            raise InputError(
                f"with {pdf_set.name}, the sets hold more than {_MOST_BYTES / 1e9:g} GB of values; "
                "combine them in groups, or lower 'members'"
            )
    return inputs


def _require_hadron(others: Sequence[PdfSet], hadron: str) -> None:
    for one in others:
        if (found := one.hadron()) != hadron:
            raise InputError(
                f"meta_combine.compare: by its valence sums {one.name} is a {found}, not a {hadron}"
            )


class Pooling:
    """The inputs of a combination: this configuration's ``own`` fits, then the LHAPDF sets that it names."""

    def __init__(self, config: Config, own: Sequence[Input]) -> None:
        settings = config.meta_combine
        with naming("meta_combine.inputs"):
            named = _load([one for one in settings.inputs if one.set not in RESERVED])
            self._inputs = _distinct([*own, *named])
            self.sets = sets = [one.pdf_set for one in self._inputs]
            self.hadron = combination.common_hadron(sets)
            self.knots = combination.common_knots(sets, settings.x_min, settings.q_min or 0.0, settings.q_max)
        self._name = settings.name or f"{slug(config.name)}_meta"
        self._recipe = build_recipe(config)
        # Sets of antiparticles are conjugated on reading. If all inputs are such, the result is conjugated back.
        self._antiparticle = all(one.conjugated for one in sets)
        described = config if settings.uses("self") else as_explored(config)
        self.approximations = [f"Reduction: {_METHOD}", *(approximations(described) if own else [])]
        self.approximations += self._notes_on_inputs()
        if settings.uses("explored"):
            self.approximations.append(_PICKED if settings.explore.picks_forms else _POOLED)

    def _notes_on_inputs(self) -> list[str]:
        hessian = [one for one in self.sets if one.error_type != "replicas"]
        rescaled = ", ".join(one.name for one in hessian if abs(one.sigmas - 1) > _SAME_WIDTH)
        notes = [f"Errors rescaled to 68% CL as if they were Gaussian: {rescaled}"] if rescaled else []
        conjugated = [one for one in self.sets if one.conjugated and not self._antiparticle]
        return notes + [f"{one.name} is charge-conjugated" for one in conjugated]

    @property
    def described_inputs(self) -> list[CombinedInput]:
        return [
            CombinedInput(name=one.pdf_set.name, members=len(one.pdf_set), weight=one.weight)
            for one in self._inputs
        ]

    @property
    def written_hadron(self) -> str:
        return _ANTIPARTICLES.get(self.hadron, "antibaryon") if self._antiparticle else self.hadron

    def as_written(self, combined: PdfSet) -> PdfSet:
        """A combined set for the hadron that the inputs' files describe."""
        return combined.conjugate() if self._antiparticle else combined

    def comparable(self, others: Sequence[PdfSet]) -> list[PdfSet]:
        """``others``, which must describe the same hadron, under names that differ from the results'."""
        _require_hadron(others, self.hadron)
        taken = (self._name, f"{self._name}_nuclear")
        return [replace(one, name=f"other {one.name}") if one.name in taken else one for one in others]

    def _combine(self, inputs: Sequence[Input], name: str, remark: str) -> tuple[PdfSet, ReductionReport]:
        with naming("meta_combine"):
            combined, report = combination.combine(inputs, self.knots, self._recipe)
        if combined.member_info and _OWN_ALPHA_S not in self.approximations:
            self.approximations.append(_OWN_ALPHA_S)
        text = (
            f"pdfscan: combination of {', '.join(sorted(one.name for one in self.sets))}{remark}, at 68% CL"
        )
        info = combined.info | {"SetDesc": ". ".join([text, *self.approximations])}
        if (particle := combination.particle(self.sets, self.hadron, self._antiparticle)) is not None:
            info["Particle"] = particle
        return replace(combined, name=name, info=info), report

    def combined(self) -> tuple[PdfSet, ReductionReport]:
        return self._combine(self._inputs, self._name, "")

    def combined_with_refits(self, own: Sequence[Input], target: str) -> tuple[PdfSet, ReductionReport]:
        """The same with the uncertainty of ``target``, which ``own`` has added to this configuration's own fits."""
        renamed = [
            replace(one, pdf_set=replace(one.pdf_set, name=before.name))
            for one, before in zip(own, self.sets)
        ]
        inputs = renamed + self._inputs[len(own) :]
        return self._combine(inputs, f"{self._name}_nuclear", f" with the uncertainty of {target}")


def compared_sets(config: Config) -> list[PdfSet]:
    """The sets of ``meta_combine.compare``, each under a name of its own."""
    with naming("meta_combine.compare"):
        if reserved := [one.set for one in config.meta_combine.compare if one.set in RESERVED]:
            raise InputError(f"'{reserved[0]}' is no LHAPDF set or run folder")
        others = [one.pdf_set for one in _distinct(_load(config.meta_combine.compare))]
    if config.meta_combine.uses("explored"):  # The hadron is then known before the long work.
        _require_hadron(others, config.parametrisation.hadron)
    return others
