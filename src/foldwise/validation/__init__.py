"""Folds, held-out scores, nesting, and intervals for errors and predictions."""
