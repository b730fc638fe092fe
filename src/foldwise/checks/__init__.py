"""Checks for common mistakes. Each finding gives the size of the effect and what to do."""
