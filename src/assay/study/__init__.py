"""Studies: a question, as factors and outcomes, taken from missing runs to findings. See docs/studies.md.

A `Study` is what its README declares. Its `RunSource` says which runs belong to each cell, and how to make those
that are missing. `EvalRuns` is the source for any eval; others are registered under the entry point group
`assay.study_tasks`. Everything from `StudyResults` on is the same for every source.
"""
