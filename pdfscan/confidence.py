"""Confidence levels, in per cent, and what they mean for a Gaussian."""

from statistics import NormalDist

ONE_SIGMA = 68.268949


def exact_sigmas(confidence: float) -> float:
    """Half the width of a Gaussian interval at a confidence level.

    This is how LHAPDF reads a set's ``ErrorConfLevel``: 68 is 0.9945 standard deviations.
    """
    return 1.0 if confidence == ONE_SIGMA else NormalDist().inv_cdf(0.5 + confidence / 200)


def exact_level(confidence: float) -> float:
    """The confidence level that a setting means. In settings and labels, 68 stands for one sigma."""
    return ONE_SIGMA if 68 <= confidence < 68.4 else confidence


def sigmas(confidence: float) -> float:
    """Half the width of the Gaussian interval that a setting's confidence level means."""
    return exact_sigmas(exact_level(confidence))


def rescaled(delta_chi2: float, confidence: float, new_confidence: float) -> float:
    """The rise of a parabolic chi2 at ``new_confidence``, if ``delta_chi2`` stands for ``confidence``."""
    return delta_chi2 * (sigmas(new_confidence) / sigmas(confidence)) ** 2
