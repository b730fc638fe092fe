"""The model file: its schema, its migrations, and reading and writing it."""
