"""Two masks in, numbers out. Nothing here reads a file."""
