"""Translates the original release's files into ours."""
