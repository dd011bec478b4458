"""The tables that the definitions of a model stand for."""

from itertools import product

import numpy as np

from tests.oracle.description import FORMULAS, Scored


def cast(states, own_type, wanted_type):
    if own_type == wanted_type:
        return states
    return cast(np.array(own_type.upward)[states], own_type.parent, wanted_type)


def tabulate(table, parameters):
    """Return the table as an array with an axis for each parent, and a last one for the attribute."""
    domains = [parent.type.labels for parent in table.parents]
    if isinstance(table, Scored):
        rows = [scored(table, states, parameters) for states in np.ndindex(*map(len, domains))]
        return np.reshape(rows, (*map(len, domains), -1))
    rules = [[rule for rule in table.rules if matches(rule, labels)][-1] for labels in product(*domains)]
    return np.reshape([distribution(rule, parameters) for rule in rules], (*map(len, domains), -1))


def scored(table, states, parameters):
    score = np.array(table.base) + sum(
        np.array(each[k]) for each, k in zip(table.levels, states, strict=True)
    )
    if table.slope:
        score += np.array(table.slope) * parameters["n"]
        score += [
            np.interp(parameters["p"], list(table.curve), own)
            for own in zip(*table.curve.values(), strict=True)
        ]
    if table.link == "ordinal":
        return -np.diff([1, *(1 / (1 + np.exp(-score))), 0])
    return np.exp([0, *score]) / np.exp([0, *score]).sum()


def matches(rule, labels):
    return all(pattern in ("*", label) for pattern, label in zip(rule.labels, labels, strict=True))


def distribution(rule, parameters):
    if rule.formula is None:
        return rule.probs
    share = FORMULAS[rule.formula](**parameters)
    return (1 - share) * np.array(rule.probs) + share * np.array(rule.other_probs)


def aggregate(definition, inputs, result):
    """Return the position in the type `result` that an aggregate takes in each world."""
    function, input_type = definition.function, definition.inputs[0].type
    last = len(result.labels) - 1
    if function in ("xor", "atleast"):
        hits = sum(inputs)
        return np.where(hits % 2 if function == "xor" else hits >= definition.label, 1, 0)
    if function in ("exists", "or", "forall", "and", "count"):
        wanted = input_type.labels.index(definition.label or "true")
        hits = sum(states == wanted for states in inputs)
        if function == "count":
            return np.minimum(hits, last)
        return np.where(hits > 0 if function in ("exists", "or") else hits == len(inputs), 1, 0)
    if not inputs and function in ("min", "max", "median"):
        return last if function == "min" else 0
    by_value = bool(input_type.values and result.values)
    numbers = [np.array(input_type.values)[states] if by_value else states for states in inputs]
    reduce = {"sum": np.sum, "min": np.min, "max": np.max, "median": np.median, "amplitude": np.ptp}[function]
    number = reduce(numbers, axis=0) if inputs else 0
    if by_value and result.bounds:
        return np.searchsorted(result.bounds[1:-1], number, side="right")
    nearest = np.ceil(number - 0.5).astype(int)  # halves go down
    return np.clip(nearest - (result.values[0] if by_value else 0), 0, last)


def strongest(function, draws):
    """Return the distribution of the strongest of some independent draws. Their last axes are the states."""
    pick, (found, *rest) = min if function == "noisy_min" else max, draws
    for draw in rest:
        merged = np.zeros(np.broadcast_shapes(found.shape, draw.shape))
        for one, other in product(range(found.shape[-1]), repeat=2):
            merged[..., pick(one, other)] += found[..., one] * draw[..., other]
        found = merged
    return found
