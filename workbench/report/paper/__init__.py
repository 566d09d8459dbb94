"""Documents whose tables, figures and numbers are written from the records."""
