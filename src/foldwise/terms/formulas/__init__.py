"""Formulas such as log(wage) ~ education*gender | state: parsed, never run, and turned into terms."""
