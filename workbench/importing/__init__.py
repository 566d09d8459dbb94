"""Other tools' score files to records."""
