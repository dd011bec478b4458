"""The public verbs, grouped by the user's job. Each builds a `Query` or a write."""
