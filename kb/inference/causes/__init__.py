"""A search over the sets of rare causes that are present, with a proved bound on the sets that it skips."""
