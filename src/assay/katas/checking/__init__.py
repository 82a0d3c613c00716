"""Runs what an agent wrote: its own tests, the kata's hidden suite, and mutants of its code.

All of it happens in the sandbox, on copies, without a network. `scaffolds/` holds the project that an
agent starts from. `probes/` holds the scripts that measure it, which the agent never sees: each runs a
language's tools and prints one JSON document, of the same form for every language.
"""

from assay.katas.checking.checks import check

__all__ = ["check"]
