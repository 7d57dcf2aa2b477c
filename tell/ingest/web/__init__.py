"""Fetching pages and photos, and the sources that need it."""
