"""What the author of a workflow sees: workflows, runs, prompts, tools and jobs, and the identity of each."""
