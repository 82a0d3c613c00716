"""One research call: its context, its tools, and the review that closes it."""
