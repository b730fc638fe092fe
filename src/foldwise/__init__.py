"""Regression with an honest estimate of error."""

__version__ = "0.1.0"
