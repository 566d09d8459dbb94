"""Records to tables, figures and documents."""
