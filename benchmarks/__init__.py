"""Measures speed and memory. docs/results.md gives the method and the figures."""
