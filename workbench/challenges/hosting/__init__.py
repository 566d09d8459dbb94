"""Continuous evaluation: hidden references, weekly submissions and a public board."""
