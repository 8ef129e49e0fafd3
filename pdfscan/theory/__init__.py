"""Coefficient tables, their folding with evolution, and observables."""
