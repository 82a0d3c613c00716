"""Decides which calls to make: the planner, the loop of waves, and the policies that steer it."""
