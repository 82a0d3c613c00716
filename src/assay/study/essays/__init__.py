"""Studies of essay completion and of judging, whose runs are in the journal."""
