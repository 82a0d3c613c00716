"""Deciding which calls to make: one loop, and the policies that steer it."""
