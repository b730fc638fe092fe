"""The model families. Each scores its candidates in every contest, and fits the one that wins."""
