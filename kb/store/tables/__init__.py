"""Users' tables on their way into DuckDB."""
