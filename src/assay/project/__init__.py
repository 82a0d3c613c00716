"""Setting a project up, and checking that it is in working order."""
