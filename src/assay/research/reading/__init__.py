"""Reading a graph back. None of this calls a model."""
