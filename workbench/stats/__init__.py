"""Pure functions on matrices of seeds by cases."""
