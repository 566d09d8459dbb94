"""One self-contained HTML page of a store's results."""
