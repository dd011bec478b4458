"""Rules with their names resolved against a model, their strata, and rewritings that save work."""
