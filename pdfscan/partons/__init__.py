"""Flavours, the x grid, parametrisations with their sum rules, and evolution."""
