"""From jobs to a plan: what is still to do, why, and what it should cost. Nothing here sends or writes."""
