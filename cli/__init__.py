"""The `prmkb` command: parse, call the library, print."""
