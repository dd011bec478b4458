"""A knowledge base for probabilistic relational models."""
