"""The array classes, which follow the conventions of scikit-learn."""
