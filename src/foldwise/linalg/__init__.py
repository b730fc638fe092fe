"""Moments, factorisations and refinement: arrays in, arrays out."""
