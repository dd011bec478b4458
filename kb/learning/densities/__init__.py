"""Learning the densities of numeric attributes, beside the tables."""
