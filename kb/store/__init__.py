"""The DuckDB side of a knowledge base: its file, loading, grounding, names and evidence.

A verb reads through a `snapshot.Snapshot`, and writes through `load.loading.Load` or `evidence.store`.
"""
