"""Sending requests: retries, rate limits, the prompt cache and batch APIs."""
