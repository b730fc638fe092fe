"""The model families and their inference."""
