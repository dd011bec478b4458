"""Every verb, under every strategy, on random cases with every feature, against the oracle."""
