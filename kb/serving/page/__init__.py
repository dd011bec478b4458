"""The parts of the live page. Each is HTML that is made here, and that the script only puts in its place."""
