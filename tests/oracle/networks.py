"""Flat Bayesian networks written as BIF."""

from itertools import product


def bif_text(network, arrange=list):
    """Return BIF for {name: (states, parents, rows)}.

    There is a row for each combination of the parents' states, the last parent varying fastest.
    `arrange` may reorder the lines of each table.
    """
    lines = ["network test { }"]
    for name, (states, _, _) in network.items():
        lines.append(f"variable {name} {{ type discrete [ {len(states)} ] {{ {', '.join(states)} }}; }}")
    for name, (_, parents, rows) in network.items():
        combinations = product(*(network[parent][0] for parent in parents))
        heads = [f"({', '.join(labels)})" for labels in combinations] if parents else ["table"]
        table = [f"  {head} {', '.join(map(str, row))};" for head, row in zip(heads, rows, strict=True)]
        scope = f"{name} | {', '.join(parents)}" if parents else name
        lines += [f"probability ( {scope} ) {{", *arrange(table), "}"]
    return "\n".join(lines) + "\n"
