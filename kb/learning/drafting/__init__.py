"""`draft`: a first model of some raw tables, without any arcs."""
