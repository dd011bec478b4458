"""The full joint distribution of a model, one cell for each possible world."""

import math
from itertools import product

import numpy as np

from tests.oracle.description import FORMULAS, Aggregate


def joint_shape(model):
    """Return one axis for each attribute with a table. An aggregate is a function of those."""
    return [
        len(instance.of.all("types")[attribute].labels)
        for instance in model.instances
        for attribute, definition in instance.of.all("definitions").items()
        if not isinstance(definition, Aggregate)
    ]


class Joint:
    """`probs` holds the probability of each world, and `states[name]` a variable's position in each."""

    def __init__(self, model):
        self.model = model
        self.probs = np.ones(joint_shape(model))
        self.states, self.labels = {}, {}
        axes = iter(np.indices(self.probs.shape, sparse=True))
        for instance in model.instances:
            for attribute, type_ in instance.of.all("types").items():
                definition = instance.of.all("definitions")[attribute]
                if isinstance(definition, Aggregate):
                    states = aggregate(definition, self._inputs(instance, definition.inputs), type_)
                else:
                    states = next(axes)
                    self.probs *= self._conditional(instance, definition, states)
                name = model.name(instance, attribute)
                self.states[name], self.labels[name] = np.broadcast_to(states, self.probs.shape), type_.labels

    def weights(self, findings):
        """Return P(world, findings) for each world."""
        weights = self.probs
        for name, label in findings.items():
            weights = weights * (self.states[name] == self.labels[name].index(label))
        return weights

    def log_probability(self, findings):
        return math.log(self.weights(findings).sum())

    def marginals(self, findings):
        """Return P(variable = label | findings) by name and label."""
        weights = self.weights(findings).ravel()
        marginals = {}
        for name, labels in self.labels.items():
            probs = np.bincount(self.states[name].ravel(), weights, len(labels)) / weights.sum()
            marginals[name] = dict(zip(labels, probs.tolist(), strict=True))
        return marginals

    def _conditional(self, instance, tables, states):
        table = next(one for one in tables if all(instance.follow(parent.chain) for parent in one.parents))
        given = [self._inputs(instance, [parent])[0] for parent in table.parents]
        return tabulate(table, instance.of.all("defaults") | instance.parameters)[(*given, states)]

    def _inputs(self, instance, parents):
        """Return the states of the distinct variables that `parents` lead to, after casts."""
        inputs = {}
        for parent in parents:
            for owner in instance.follow(parent.chain):
                name = self.model.name(owner, parent.attribute)
                inputs[name] = cast(self.states[name], owner.of.all("types")[parent.attribute], parent.type)
        return list(inputs.values())


def cast(states, own_type, wanted_type):
    if own_type == wanted_type:
        return states
    return cast(np.array(own_type.upward)[states], own_type.parent, wanted_type)


def tabulate(table, parameters):
    """Return the table as an array with an axis for each parent, and a last one for the attribute."""
    domains = [parent.type.labels for parent in table.parents]
    rules = [[rule for rule in table.rules if matches(rule, labels)][-1] for labels in product(*domains)]
    return np.reshape([distribution(rule, parameters) for rule in rules], (*map(len, domains), -1))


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
