"""prmkb measured beside pyAgrum, and against its own targets. Run `python -m benchmarks --help`."""
