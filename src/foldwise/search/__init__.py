"""Candidates, choice and findings for a table."""
