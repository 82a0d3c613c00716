"""Size, complexity and smells of an agent's code, from syntax trees. docs/measures.md defines each figure."""
