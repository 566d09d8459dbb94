"""A table of results, and its text in each output language."""
