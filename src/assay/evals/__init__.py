"""Evals: samples, candidates, scorers and comparisons."""
