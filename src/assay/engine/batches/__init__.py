"""Requests sent through a provider's batch API, wave by wave."""
