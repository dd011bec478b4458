"""The nodes that a decision diagram may take."""

from prmkb.inference import cost
from prmkb.inference.budget import Budget

CAPACITIES = (1 << 18, 1 << 21, 1 << 25, 1 << 28)
"""The nodes that each round of tries may make. The last is only for a user who gives the time for it."""


def capacities_within(budget: Budget) -> list[int]:
    """Return the nodes that each round of tries may make within a budget, fewest first."""
    capacities = CAPACITIES if budget.wait else CAPACITIES[:-1]
    return sorted({min(nodes, most_nodes(budget)) for nodes in capacities})


def most_nodes(budget: Budget) -> int:
    return int(min(budget.max_table, budget.table_bytes / cost.BYTES_PER_NODE))
