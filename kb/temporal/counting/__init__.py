"""The lifted dynamic junction tree: messages that hold a histogram for each group of individuals."""
