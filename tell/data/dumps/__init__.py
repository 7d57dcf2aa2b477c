"""The MongoDB databases that the paper's authors released, and their conversion to a corpus."""
