"""Scores, and every built-in scorer."""
