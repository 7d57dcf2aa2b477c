"""The original release: its configs and weights translated into ours, and the paper's figures."""
