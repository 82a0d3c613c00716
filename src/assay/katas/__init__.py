"""Coding agents on katas: run in a sandbox, then verified and measured."""
