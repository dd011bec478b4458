"""Actions and decisions, as edits of the ground network."""
