"""Tasks that start from existing code, and evals of coding agents on them. See docs/tasks.md."""
