"""`prmkb serve`: the verbs as JSON over HTTP, and a live page."""
