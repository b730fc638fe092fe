"""From a column's cells to its values: numbers, durations, dates or labels.

Series here have no name, since polars takes some names for patterns.
"""
