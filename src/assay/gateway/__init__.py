"""A loopback server through which outside programs reach models, so that their calls are recorded.

Each run has its own port and token. A request becomes a step of that run, so it is journaled,
priced and capped like any other, and the program gets its reply only once that is committed.
"""
