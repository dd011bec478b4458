"""The O3PRM language: from text to syntax records, and from those to a checked model. See `reader`."""
