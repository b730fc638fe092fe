"""From columns to a design matrix, stored as plain data."""
