"""News image captioning, after Transform and Tell (Tran, Mathews and Xie, CVPR 2020)."""

__version__ = "0.1.0"
