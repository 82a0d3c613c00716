"""Sets a project up, and checks that it works."""
