"""Simulated networks, tissue and experiments."""
