"""Lifting before grounding: an instance, or a match of a pattern, is one row with a table on its boundary."""
