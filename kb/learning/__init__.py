"""Learning tables from data: by counting where it is complete, and by EM where it is not."""
