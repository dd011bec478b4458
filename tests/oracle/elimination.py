"""Plain variable elimination, which `test_oracle.py` holds to the enumeration of all worlds.

A factor is a pair: the names of its variables, and an array with an axis for each.
"""

import math
from collections import defaultdict
from contextlib import suppress
from functools import cached_property

import numpy as np


class Impossible(Exception):
    """Every world has weight zero."""


def elimination_order(factors):
    """Return {variable: cells of its bucket}, always taking the smallest bucket next."""
    sizes, neighbours = {}, defaultdict(dict)
    for scope, table in factors:
        sizes.update(zip(scope, table.shape, strict=True))
        for name in scope:
            neighbours[name].update(dict.fromkeys(scope))

    def cells(name):
        return math.prod(sizes[other] for other in neighbours[name])

    costs, order = {name: cells(name) for name in sizes}, {}
    while costs:
        name = min(costs, key=costs.get)
        order[name] = costs.pop(name)
        for other in neighbours[name].keys() - {name}:
            neighbours[other].update(neighbours[name])
            del neighbours[other][name]
            costs[other] = cells(other)
    return order


def multiply(factors, scope):
    product, axes = np.ones([1] * len(scope)), range(len(scope))
    for names, table in factors:
        product = np.einsum(product, axes, table, [scope.index(name) for name in names], axes)
    return product


def sum_onto(factor, kept):
    scope, table = factor
    return np.einsum(table, range(len(scope)), [scope.index(name) for name in kept])


def eliminate(factors, reduce):
    """Return ln of `reduce` (np.sum or np.max) over the weights of all worlds, and each bucket's product.

    A bucket's scope is in the order of elimination, so it begins with the bucket's own variable.
    """
    rank = {name: place for place, name in enumerate(elimination_order(factors))}
    waiting, buckets, logs = defaultdict(list), [], []
    for factor in factors:
        waiting[min(factor[0], key=rank.get)].append(factor)
    for name in rank:
        scope = sorted({other for names, _ in waiting[name] for other in names}, key=rank.get)
        product = multiply(waiting[name], scope)
        message = reduce(product, axis=0)
        if not message.any():
            raise Impossible
        buckets.append((scope, product))
        logs.append(math.log(message.max()))
        if scope[1:]:
            waiting[scope[1]].append((scope[1:], message / message.max()))
    return math.fsum(logs), buckets


def log_best(factors):
    """Return ln of the weight of the heaviest world."""
    return eliminate(factors, np.max)[0]


def log_best_few(factors, count):
    """Return the same for the few heaviest, by splitting the worlds on one variable after another."""
    sizes = {name: size for scope, table in factors for name, size in zip(scope, table.shape, strict=True)}
    best = [[]]
    for name, size in sizes.items():
        grown = []
        for chosen in ([*each, ([name], row)] for each in best for row in np.eye(size)):
            with suppress(Impossible):
                grown.append((log_best(factors + chosen), chosen))
        grown = sorted(grown, key=lambda each: -each[0])[:count]
        best = [chosen for _, chosen in grown]
    return [log for log, _ in grown]


def log_weight(factors, world):
    """Return ln of the weight of one world, given as {variable: position of its state}."""
    weights = [table[tuple(world[name] for name in scope)] for scope, table in factors]
    return math.fsum(map(math.log, weights)) if all(weights) else -math.inf


class Distribution:
    """The normalised product of some factors. `log_total` is ln of their total weight."""

    def __init__(self, factors):
        self._factors = factors
        self.log_total, self._buckets = eliminate(factors, np.sum)

    @cached_property
    def _joints(self):
        """Each bucket's probabilities, by P(bucket) = P(variable | the rest) * P(the rest)."""
        joints = {}
        for (name, *rest), product in reversed(self._buckets):
            totals = product.sum(axis=0)
            given = sum_onto(joints[rest[0]], rest) if rest else 1
            joints[name] = [name, *rest], product / np.where(totals > 0, totals, 1) * given
        return joints

    @cached_property
    def marginals(self):
        return {name: sum_onto(joint, [name]) for name, joint in self._joints.items()}

    def joint(self, names):
        """Return a table with an axis for each of some distinct variables."""
        ones = np.ones([len(self.marginals[name]) for name in names])
        joints = Distribution([*self._factors, (list(names), ones)])._joints
        return sum_onto(next(each for each in joints.values() if set(names) <= set(each[0])), names)

    def draw(self, rng):
        """Return a random world."""
        world = {}
        for (name, *rest), product in reversed(self._buckets):
            weights = product[:, *(world[other] for other in rest)]
            (world[name],) = rng.choices(range(len(weights)), weights.tolist())
        return world
