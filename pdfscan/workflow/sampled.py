"""What the stages ``replicas``, ``posterior`` and ``closure`` share: their units of work, and their LHAPDF sets."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from pdfscan.analysis.range_ends import cut_warnings, cutting_samples
from pdfscan.analysis.samples import spreads, tolerance_of
from pdfscan.analysis.scans import Quantity
from pdfscan.analysis.surface import Surface
from pdfscan.config.build.analyses import Analyses
from pdfscan.config.build.approximations import approximations
from pdfscan.config.build.mass_steps import deviations, require_accurate
from pdfscan.config.build.written_sets import hessian_set
from pdfscan.config.stages.sampling import Sampling
from pdfscan.errors import InputError, StageError
from pdfscan.pdfsets.lhapdf_write import write_info, write_members
from pdfscan.pdfsets.pdfset import PdfSet
from pdfscan.progress import progress
from pdfscan.report.tables_out import write_csv
from pdfscan.results import Table
from pdfscan.storage import Arrays, load_arrays, slug
from pdfscan.workflow.pipeline import Job
from pdfscan.workflow.sharing import in_processes
from pdfscan.workflow.stored_fit import load_surface

#: So many experiments share a likelihood, whose preparation then takes a small part of their time.
_EXPERIMENTS_PER_UNIT = 125
#: Fits that do not converge are left out. If they are more than this share, the rest may be a biased selection.
_MOST_LOST = 0.02
#: So many members of a set are in memory at once.
_MEMBERS_AT_ONCE = 50


def refittable_surface(job: Job, stage: str) -> Surface:
    """The stored fit, if its data can be drawn anew."""
    if not job.config.has_theory or not (surface := load_surface(job.config, job.inputs)).checked:
        raise InputError(f"{stage}: needs pdfscan's own theory for every data set, and no chi2 from outside")
    return surface


def require_accurate_masses(job: Job, surface: Surface, settings: Sampling) -> None:
    """Samples resolve a far smaller Delta chi2 than the usual tolerance, so they ask more of the interpolation."""
    found = deviations(job.config, surface.model, surface.minimum)
    require_accurate(job.config, found, tolerance_of(settings.inflate))


def experiments_in_units(
    job: Job, stage: str, count: int, compute: Callable[[Sequence[int], int], Arrays]
) -> Arrays:
    """The arrays of ``count`` experiments. ``compute`` gets the seed of a unit, and its number of experiments."""
    sizes = np.diff([*range(0, count, _EXPERIMENTS_PER_UNIT), count]).tolist()
    paths = job.work.units(
        stage, len(sizes), lambda unit: compute(seed_of(job, stage, unit), sizes[unit]), share=in_processes
    )
    units = [load_arrays(path) for path in paths]
    return {key: np.concatenate([one[key] for one in units]) for key in units[0]}


def seed_of(job: Job, stream: str, unit: int = 0) -> list[int]:
    """Random numbers that depend on the unit, and not on the shard that computes it."""
    return [job.config.seed, unit, *stream.encode()]


def lost_fits(converged: np.ndarray, what: str) -> tuple[str | None, list[str]]:
    """The stage's failure, if too few experiments have ``converged`` (experiment,), and its warnings."""
    message = f"the fits of {(~converged).sum()} of {len(converged)} {what} did not converge"
    advice = "narrower priors or fewer free parameters may help"
    if converged.sum() < 2:
        raise StageError(f"{message}; {advice}")
    if (~converged).mean() > _MOST_LOST:
        return f"{message}; {advice}", []
    return None, [f"{message}, and are left out"] * (not converged.all())


def configured_quantities(job: Job, surface: Surface) -> list[Quantity]:
    """Every observable that is a single number. Building them finds their faults before the long work."""
    analyses = Analyses(job.config, surface)
    return [analyses.formulas.quantity(name) for name in analyses.single_names()]


def _write_replicas(folder: Path, members: Tensor, tabulated: Callable[[Tensor], PdfSet]) -> None:
    """A set of replicas in ``folder``. As LHAPDF expects, its member 0 is the mean of the ``members`` (member, par)."""
    # The mean parameters give member 0 its knots and metadata, which matter if alpha_s or a mass is fitted.
    centre = replace(tabulated(members.mean(0, keepdim=True)), error_type="replicas")
    write_info(folder, centre, 1 + len(members))
    sums = [np.zeros_like(grid.xf) for grid in centre.groups[0]]
    for first in progress(range(0, len(members), _MEMBERS_AT_ONCE), folder.name):
        part = tabulated(members[first : first + _MEMBERS_AT_ONCE])
        write_members(folder, part, centre.info, 1 + first, "replica")
        for grids in part.groups:
            sums = [total + grid.xf.sum(0) for total, grid in zip(sums, grids)]
    mean = [replace(grid, xf=total / len(members)) for total, grid in zip(sums, centre.groups[0])]
    write_members(folder, replace(centre, groups=[mean]), centre.info, 0, "central")


def _write_set(
    job: Job, stage: str, settings: Sampling, surface: Surface, samples: Tensor
) -> tuple[str, int]:
    """Write evenly spaced ``samples`` (row, par) as a set. Returns its name and its number of members."""
    config, model, count = job.config, surface.model, min(settings.members, len(samples))
    name, members = (
        settings.name or f"{slug(config.name)}_{stage}",
        samples[np.arange(count) * len(samples) // count],
    )
    kind = "Monte Carlo replicas" if stage == "replicas" else "Posterior samples"
    description, tolerance = f"{kind} of the fit '{config.name}'", tolerance_of(settings.inflate)
    _write_replicas(
        job.folder / name,
        members,
        lambda part: hessian_set(config, model, part, tolerance, name, description),
    )
    rows = [[member, *values] for member, values in enumerate(members.tolist(), 1)]
    write_csv(job.folder / "members.csv", Table(["member", *model.form.parameters.names], rows))
    return name, 1 + count


def sampled_fields(
    job: Job,
    stage: str,
    settings: Sampling,
    surface: Surface,
    quantities: Sequence[Quantity],
    samples: Tensor,
    failure: str | None,
    warnings: Sequence[str] = (),
) -> dict[str, Any]:
    """Write the set of ``samples`` (row, par), unless there is a ``failure``. Returns a ``SampledSummary``'s fields."""
    name, members = (None, 0) if failure else _write_set(job, stage, settings, surface, samples)
    observables = spreads(surface.model, quantities, samples)
    cut = cut_warnings(surface.model, cutting_samples(surface.model, samples))
    undefined = [key for key, one in observables.items() if not np.isfinite(one.std)]
    return {
        "set": name,
        "members": members,
        "observables": observables,
        "inflate": settings.inflate,
        "failure": failure,
        "warnings": [
            *warnings,
            *cut,
            *(f"observables.{key}: is not finite on every sample" for key in undefined),
        ],
        "approximations": approximations(job.config, observables=True),
    }
