"""From a question about a ground network to a plan: which reductions and which solver, chosen by cost."""
