"""Connections, group commit and migrations. Each package above declares and queries its own tables."""
