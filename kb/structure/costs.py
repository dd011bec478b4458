"""What work costs, in visits to a table cell of about 5 ns. Measured with `python -m benchmarks sharing`."""

VARIABLE = 800
"""Ordering and laying out one variable."""
TABLE_VISITS = 6
"""How often a query for all marginals reads each cell of a factor, at least."""
SIGNATURE = 250
"""Finding the signatures, for each factor."""
EMBEDDING = 1500
"""Finding and appraising one embedding of a pattern."""
SQL_TERM = 20
SQL_PLAN = 20_000_000
"""Running even the smallest plan in SQL, or mining the smallest graph."""
