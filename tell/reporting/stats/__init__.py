"""`tell stats`: the paper's tables and figures of a data set, for any corpus."""
