"""Studies of coding agents on katas. Each run is a folder under experiments/runs."""
