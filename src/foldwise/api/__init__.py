"""`fit`, `Fit`, `load` and the model file."""
