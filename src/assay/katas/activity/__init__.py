"""What an agent did, as the same events whichever harness ran it, and the TDD outcomes that follow from them."""
