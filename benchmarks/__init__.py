"""Measures speed and memory. docs/performance.md gives the method and the figures."""
