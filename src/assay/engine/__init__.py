"""Workflows, the journal that records them, and the guards on what they spend. See docs/architecture.md."""
