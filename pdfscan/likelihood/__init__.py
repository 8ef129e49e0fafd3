"""Covariances, chi2, priors and tolerance criteria."""
