"""Measurements, cuts and the readers of their files."""
