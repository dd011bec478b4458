"""Exact inference on binary decision diagrams, for problems that are mostly logic."""
