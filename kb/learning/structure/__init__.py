"""Learning which attributes depend on which: a search that is guided by a score."""
