"""Reads and writes users' files: text, JSON, YAML, TOML, tables and, in `documents`, articles."""

from assay.files.text import nearby, read_bytes, read_end, read_text, write_bytes, write_text

__all__ = ["nearby", "read_bytes", "read_end", "read_text", "write_bytes", "write_text"]
