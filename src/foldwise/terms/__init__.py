"""Terms: what the columns of a table become in a design matrix, as plain data."""
