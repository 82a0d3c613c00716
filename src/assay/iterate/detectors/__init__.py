"""Checks that cost nothing, and say the same of a run every time."""
