"""Records to results."""
