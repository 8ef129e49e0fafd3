"""The ``replicas`` stage: Monte Carlo fits to fluctuated data, written as an LHAPDF 6 set."""

import numpy as np

from pdfscan.analysis.experiments import Experiments
from pdfscan.analysis.results.sampling import ReplicasSummary
from pdfscan.config.stages.sampling import Replicas
from pdfscan.storage import save_arrays
from pdfscan.tensors import tensor
from pdfscan.workflow import sampled
from pdfscan.workflow.pipeline import Job


def run(job: Job) -> ReplicasSummary:
    settings, surface = job.config.replicas or Replicas(), sampled.refittable_surface(job, "replicas")
    sampled.require_accurate_masses(job, surface, settings)
    quantities, experiments = (
        sampled.configured_quantities(job, surface),
        Experiments.replicas(surface, settings.inflate),
    )
    fits = sampled.experiments_in_units(job, "replicas", settings.count, experiments.fitted)
    failure, warnings = sampled.lost_fits(kept := fits["converged"], "replicas")
    samples, names = fits["parameters"][kept], np.array(surface.form.parameters.names)
    save_arrays(job.folder / "samples.npz", {"names": names, "parameters": samples})
    return ReplicasSummary(
        **sampled.sampled_fields(
            job, "replicas", settings, surface, quantities, tensor(samples), failure, warnings
        ),
        replicas=len(samples),
        not_converged=settings.count - len(samples),
        in_other_valleys=int(fits["elsewhere"][kept].sum()),
    )
