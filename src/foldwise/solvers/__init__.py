"""Solvers, which score penalties on held-out rows and fit, and the inference for their fits.

`choice` is the one place that picks a solver. The search and the estimators both start there.
"""
