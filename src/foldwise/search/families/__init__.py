"""The models that `--model` can name, and the families of candidates that each one tries."""
