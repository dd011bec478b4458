"""One reader per file format, from files to records."""
