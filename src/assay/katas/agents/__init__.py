"""Coding agents: a harness, a folder of instructions and a model, and one attempt of theirs at a kata."""
