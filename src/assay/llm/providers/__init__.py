"""What is known of providers and their models: addresses and keys, what they accept, and what they cost."""
