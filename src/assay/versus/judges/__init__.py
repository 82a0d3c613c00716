"""Workflows that compare two continuations."""
