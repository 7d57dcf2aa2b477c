"""What people read: tables of scores, a page of runs side by side, and the statistics of a corpus."""
