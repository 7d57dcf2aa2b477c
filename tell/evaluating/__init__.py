"""From a saved model to its captions of a split, and their scores."""
