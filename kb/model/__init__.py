"""Types, classes and tables as frozen records, and their checks. No SQL."""
