"""Gauges: instances with numeric attributes, which the oracle takes for tables over a few of their values."""

import math
from itertools import product

from tests.generator.parts import attach
from tests.oracle.description import Class, Instance, Measured, Rule, Table, Type

VALUES = (0, 3, 4, 9)
SAMPLED = Type("sampled", (*map(str, VALUES), "other"))


def density(family, row, value):
    if family == "poisson":
        return row[0] ** value * math.exp(-row[0]) / math.factorial(value)
    mean, sd = row
    return math.exp(-(((value - mean) / sd) ** 2) / 2) / sd / math.sqrt(2 * math.pi)


def add_gauges(definer):
    """The densities are flat enough for those of the values to add up to under one."""
    rng = definer.rng
    gauge = Class("Gauge", types={"level": SAMPLED, "drift": SAMPLED, "ticks": SAMPLED})
    outside = attach(definer, gauge, [Instance(f"g{k}", gauge) for k in range(rng.randint(1, 2))])
    parents = definer.some(outside, 1, 2)
    for name, family in (("level", "normal"), ("drift", "normal"), ("ticks", "poisson")):
        parents = parents if rng.random() < 0.6 else definer.some(outside, 0, 2)
        rows, rules = [], []
        for labels in product(*(parent.type.labels for parent in parents)):
            rows.append([rng.randint(1, 90) / 10, rng.randint(17, 40) / 10][: 2 if family == "normal" else 1])
            densities = [density(family, rows[-1], value) for value in VALUES]
            rules.append(Rule(labels, [*densities, 1 - sum(densities)]))
        gauge.definitions[name] = Measured(Table(parents, rules, raw=True), family, rows)


def gauge_names(labels):
    return [name for name, own in labels.items() if own == SAMPLED.labels]


def measure(rng, names):
    """Return findings on about half of some numeric variables."""
    chosen = {name: rng.randrange(len(VALUES)) for name in names if rng.random() < 0.5}
    return {
        name: tuple(int(k == state) for k in range(len(SAMPLED.labels))) for name, state in chosen.items()
    }
