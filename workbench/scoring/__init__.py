"""Cases and predictions to records."""
