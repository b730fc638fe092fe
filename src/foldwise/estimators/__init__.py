"""The estimators and transformers that work on arrays. They follow the conventions of scikit-learn."""
