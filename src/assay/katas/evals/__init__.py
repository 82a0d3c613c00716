"""`assay eval run TASKS --agent A`: a task is a sample, an agent is a candidate, and hidden tests are the judge."""
