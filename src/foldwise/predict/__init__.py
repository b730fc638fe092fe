"""Predictions for new rows, with their intervals, flags and explanations."""
