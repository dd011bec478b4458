"""Tables of cases, as `batch` and `fit` read them."""
