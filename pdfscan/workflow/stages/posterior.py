"""The ``posterior`` stage: samples of exp(-chi2 / 2) from Markov chains, written as an LHAPDF 6 set."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from torch import Tensor

from pdfscan.analysis.experiments import known_minima
from pdfscan.analysis.results.sampling import PosteriorSummary, SampledParameter, Valley
from pdfscan.analysis.surface import Surface
from pdfscan.config.stages.sampling import CHAINS_PER_UNIT, Posterior
from pdfscan.inference.posterior import Convergence, Sampler, tuned_sampler
from pdfscan.inference.transport import nearest
from pdfscan.storage import Arrays, load_arrays, save_arrays
from pdfscan.tensors import tensor
from pdfscan.workflow import sampled
from pdfscan.workflow.pipeline import Job
from pdfscan.workflow.stored_fit import load_surface


def _chains(job: Job, settings: Posterior, surface: Surface) -> tuple[np.ndarray, float]:
    """The samples (chain, draw, par) of all units, and the share of draws that the exact likelihood accepted.

    Every shard repeats the same warm-up. Units that needed more draws than the shortest are thinned to its length.
    """
    groups = np.array_split(range(settings.chains), -(-settings.chains // CHAINS_PER_UNIT))

    @cache
    def sampler() -> Sampler:
        generator = np.random.default_rng(sampled.seed_of(job, "warmup"))
        minima, temperature = known_minima(surface), settings.inflate**2
        return tuned_sampler(surface.final, surface.guide, minima, temperature, settings.warmup, generator)

    def unit(index: int) -> Arrays:
        count, generator = len(groups[index]), np.random.default_rng(sampled.seed_of(job, "chains", index))
        ess = settings.ess * count / settings.chains
        samples, accepted = sampler().sample(count, settings.draws, ess, settings.r_hat, generator)
        return {"samples": samples, "accepted": np.array(accepted)}

    units = [load_arrays(path) for path in job.work.units("chains", len(groups), unit)]
    draws = min(one["samples"].shape[1] for one in units)
    thinned = [one["samples"][:, np.arange(draws) * one["samples"].shape[1] // draws] for one in units]
    return np.concatenate(thinned), float(np.mean([one["accepted"] for one in units]))


def _failure(settings: Posterior, found: Convergence, names: Sequence[str], accepted: float) -> str | None:
    if found.reaches(settings.ess, settings.r_hat):
        return None
    worst, slowest = int(found.r_hat.argmax()), int(found.ess.argmin())
    advice = (
        "set 'posterior.likelihood: exact'" if accepted < 0.5 else "raise posterior.draws or posterior.warmup"
    )
    return (
        f"the chains have not converged: R-hat is {found.r_hat.max():.4f} for {names[worst]} (below "
        f"{settings.r_hat:g} is needed), and {names[slowest]} has {found.ess.min():.0f} effective samples "
        f"({settings.ess:g} are needed); {advice}, or narrow the priors"
    )


def _valleys(surface: Surface, samples: Tensor) -> list[Valley]:
    minima = known_minima(surface)
    chi2, counts = surface.final.chi2(minima).total, nearest(minima, samples).bincount(minlength=len(minima))
    return [
        Valley(delta_chi2=rise, share=count / len(samples))
        for rise, count in zip((chi2 - chi2[0]).tolist(), counts.tolist())
    ]


def run(job: Job) -> PosteriorSummary:
    settings, surface = job.config.posterior or Posterior(), load_surface(job.config, job.inputs)
    sampled.require_accurate_masses(job, surface, settings)
    quantities, names = sampled.configured_quantities(job, surface), surface.form.parameters.names
    chains, accepted = _chains(job, settings, surface)
    save_arrays(job.folder / "samples.npz", {"names": np.array(names), "parameters": chains})
    found, samples = Convergence.of(chains), tensor(chains).flatten(0, 1)
    failure = _failure(settings, found, names, accepted)
    columns = zip(samples.mean(0).tolist(), samples.std(0).tolist(), found.ess.tolist(), found.r_hat.tolist())
    return PosteriorSummary(
        **sampled.sampled_fields(job, "posterior", settings, surface, quantities, samples, failure),
        ess_min=float(found.ess.min()),
        r_hat_max=float(found.r_hat.max()),
        chains=chains.shape[0],
        draws=chains.shape[1],
        checked=surface.checked,
        accepted=accepted,
        valleys=_valleys(surface, samples),
        parameters={
            name: SampledParameter(mean=mean, std=std, ess=ess, r_hat=r_hat)
            for name, (mean, std, ess, r_hat) in zip(names, columns)
        },
    )
