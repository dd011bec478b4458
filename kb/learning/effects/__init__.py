"""Learning the effects of `logistic` and `ordinal` attributes, and searching for their inputs."""
