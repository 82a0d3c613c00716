"""A loopback server through which outside programs reach models, on the record."""
