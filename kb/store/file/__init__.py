"""The DuckDB file: opening it, locking it, and writing it whole or not at all."""
