"""Leaderboards, continuous evaluation and the XPRESS score."""
