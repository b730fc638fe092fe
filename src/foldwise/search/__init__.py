"""The search for a table: `pipeline.run` reads, checks, splits, plans, compares, assesses, refits and describes."""
