"""Expand a sweep, check it, launch what is missing and summarise from the store."""
