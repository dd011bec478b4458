"""The files of flat networks: one reader for each format, and the writers."""
