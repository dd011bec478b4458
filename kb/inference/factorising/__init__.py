"""From a ground network to the factors of a problem."""
