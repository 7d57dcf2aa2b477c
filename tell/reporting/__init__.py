"""What people read: a page of runs side by side, and the statistics of a corpus."""
