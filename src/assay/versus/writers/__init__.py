"""Workflows that continue an opening."""
