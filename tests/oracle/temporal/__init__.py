"""Random relational models over time, and their answers by unrolling."""
