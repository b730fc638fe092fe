"""The fits behind the interactive page on overfitting."""
