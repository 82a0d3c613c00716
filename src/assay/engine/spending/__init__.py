"""Money: the cap that a command runs under, and its bill."""
