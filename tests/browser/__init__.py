"""A package, so that its browser closes after its last test: no asynchronous test can run while one is open."""
