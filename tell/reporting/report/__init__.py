"""`tell report`: scores, loss curves and captions side by side, in one HTML file."""
