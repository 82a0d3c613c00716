"""Reads the rows of an eval from files, folders, data sets and Python objects."""
