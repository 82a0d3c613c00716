"""One research call: its type, its context, its tools, and the review that closes it."""
