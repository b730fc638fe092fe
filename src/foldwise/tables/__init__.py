"""Rows that can be read again, from memory or files, with one map-and-merge."""
