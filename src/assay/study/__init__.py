"""Studies: a question, as factors and outcomes, taken from missing runs to findings. See docs/studies.md.

A `Study` is what its README declares. Its `Task` knows the pool of runs: which belong to each cell,
and what would fill the gaps. Everything after that, from `Results` on, is the same for every task.
"""
