"""Coding agents on katas: one folder for each run, under experiments/runs."""
