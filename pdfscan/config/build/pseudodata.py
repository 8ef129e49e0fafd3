"""Make pseudo-data: predictions that get the errors of a real or a projected measurement, and random noise."""

from dataclasses import replace

import numpy as np

from pdfscan.config.build.theory_errors import with_theory_error
from pdfscan.config.dataset import TheoryError
from pdfscan.config.pseudodata import Pseudodata
from pdfscan.data.measurement import Measurement, from_sources
from pdfscan.errors import InputError
from pdfscan.likelihood.noise import noise
from pdfscan.theory.process import known_widths

_FB_PER_PB = 1000


def with_known_errors(data: Measurement, theory: np.ndarray) -> Measurement:
    """Pseudo-data for xFitter's chi2, with their uncorrelated errors fixed at the size that they were drawn with.

    That chi2 normally scales the variance of a statistical error with theory over data, T / D, and adds ln(T /
    D) to make up for it. The logarithm has a slope at T = D, so it would pull a fit away from the very PDFs
    that the pseudo-data were made from. ``theory`` (point,) holds the predictions of those PDFs.
    """
    own = data.shared == ""
    return replace(
        data,
        errors=np.where(own, data.errors_at(theory), data.errors),
        multiplicative=data.multiplicative & ~own,
        scaling=np.where(own, "constant", data.scaling),
    )


def _projected(settings: Pseudodata, theory: np.ndarray, widths: np.ndarray) -> Measurement:
    """A future measurement of the cross sections ``theory`` (point,), in pb per unit of the bins' ``widths``.

    A bin expects N = cross section x width x luminosity x acceptance events, and has the relative statistical
    error 1 / sqrt(N).
    """
    widths = known_widths(widths, "a luminosity")
    events = theory * widths * _FB_PER_PB * (settings.luminosity or 0) * settings.acceptance
    if events.min() <= 0:
        raise InputError(f"bin {events.argmin()} expects no events")
    sources = [
        ("stat", "", False, theory / np.sqrt(events)),
        ("uncor", "", False, settings.uncorrelated * theory),
    ]
    sources += [
        (label, f"pseudodata/{label}", True, size * theory) for label, size in settings.correlated.items()
    ]
    return from_sources(theory, sources, {})


def pseudodata(
    name: str,
    settings: Pseudodata,
    real: Measurement | None,
    theory: np.ndarray,
    widths: np.ndarray,
    theory_error: TheoryError | None = None,
) -> Measurement:
    """Pseudo-data around the predictions ``theory`` (point,), in bins of ``widths`` (point,).

    They have the errors of the ``real`` measurement if there is one, and otherwise those of the luminosity and the
    ``theory_error``, which a real measurement holds already. The noise includes theory errors, so that data minus
    theory scatters as the fit assumes.
    """
    if real is None:
        every = np.ones(len(theory), dtype=bool)
        data = with_theory_error(name, theory_error, _projected(settings, theory, widths), every)
    else:
        data = real.with_values(theory)
    if not settings.fluctuate:
        return data
    values = theory + noise(name, data, [settings.seed], 1)[0]
    # Multiplicative and Poisson errors are restated at the new values, as an experiment would publish them. The
    # others keep their expected size: smaller errors on points that fluctuate down would bias the fit downwards.
    return replace(data, values=values, errors=data.errors_at(values))
