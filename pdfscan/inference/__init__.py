"""Minimiser, Lagrange scans and Hessian sets. They see only a likelihood and observables."""
