"""Converts the databases of the original release to a corpus, once."""
