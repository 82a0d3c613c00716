"""Providers and prices: how a request is written, sent, read and billed. Only the engine sends."""
