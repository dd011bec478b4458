"""The DuckDB side of a knowledge base: loading, grounding, evidence and pruning."""
