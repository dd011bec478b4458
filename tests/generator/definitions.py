"""Random tables, aggregates, noisy attributes and factors for the classes of a model."""

import math
from itertools import pairwise, product

import numpy as np

from tests.generator.skeletons import BACK
from tests.oracle.description import (
    BOOLEAN,
    FORMULAS,
    PREV,
    Aggregate,
    Noisy,
    Parent,
    Rule,
    Scored,
    Table,
    Weights,
)

TINY = (1e-12, 1e-17, 1e-30)


class Definer:
    def __init__(self, rng, model, switches):
        self.rng, self.model, self.switches = rng, model, switches

    def define_class(self, class_):
        """Over time, `a0` mostly remembers its own past."""
        rng, model = self.rng, self.model
        for name, type_ in class_.types.items():
            singles, multiples = self.readable(class_, name)
            class_.initially[name] = None
            if model.is_temporal and name == "a0" and (class_ is model.classes[1] or rng.random() < 0.5):
                self.define(class_, name, [Parent((PREV,), name, type_), *self.some(singles, 0, 2)], singles)
            elif (singles or multiples) and rng.random() < (0.75 if multiples else 0.25):
                combine = self.noisy if rng.random() < 0.35 else self.aggregate
                class_.definitions[name] = combine(type_, singles, multiples)
            elif self.switches.factors and rng.random() < 0.2:
                class_.definitions[name] = []
                class_.factors[f"on_{name}"] = self.factor([Parent((), name, type_)])
            else:
                self.define(class_, name, self.some(singles, 1, 3), singles)
        if self.switches.factors:
            choices = self.readable(class_)[0]
            for number in range(rng.choice([0, 1, 1, 2])):
                class_.factors[f"f{number}"] = self.factor(self.some(choices, 1, 3))

    def members(self, class_):
        return [instance for instance in self.model.instances if instance.of.is_a(class_)]

    def readable(self, class_, name=None):
        """Return the parents that an attribute, or a factor, may have: by single and by multiple chains."""
        model, members, names = self.model, self.members(class_), list(class_.all("types"))
        routes = [((), class_, False), *chains(class_, 2 if model.is_temporal else 3)]
        singles, multiples = [], []
        for chain, target, is_multiple in routes:
            # The more instances a chain reaches, the more often it is listed, and so drawn.
            weight = min(sum(len(member.follow(chain)) for member in members), 5) ** 2 if chain else 4
            for other, type_ in target.all("types").items():
                found = []
                if BACK not in chain and (chain or not name or names.index(other) < names.index(name)):
                    found.append(Parent(chain, other, type_))
                if not model.is_static(other) and len(chain) < 2:
                    found.append(Parent((PREV, *chain), other, type_))
                if model.is_static(other) or not (name and model.is_static(name)):
                    (multiples if is_multiple else singles).extend(found * (weight + (len(chain) == 1)))
        return singles, multiples

    def some(self, choices, fewest, most):
        """Draw parents, each read as its type or as an ancestor of that."""
        drawn = self.rng.choices(choices, k=self.rng.randint(fewest, most)) if choices else []
        return list(dict.fromkeys(read_as(one, self.rng.choice(one.type.lineage)) for one in drawn))

    def define(self, class_, name, parents, at_first=()):
        """Give an attribute a table, `otherwise` tables until every instance has one, and `initially`."""
        members = self.members(class_)

        def is_always_found(parent):
            return all(member.follow(parent.chain) for member in members)

        tables = class_.definitions[name] = [self.table(class_, name, list(dict.fromkeys(parents)))]
        inputs = list({(one.chain, one.attribute): one for one in parents if is_always_found(one)}.values())
        if self.switches.effects and inputs and self.rng.random() < 0.7:
            tables[0] = self.scored(class_, name, inputs)
        while missing := [parent for parent in tables[-1].parents if not is_always_found(parent)]:
            lost = self.rng.choice(missing).chain
            tables.append(self.table(class_, name, [one for one in tables[-1].parents if one.chain != lost]))
        if any(one.looks_back for one in parents) or (
            not self.model.is_static(name) and self.rng.random() < 0.1
        ):
            present = [parent for parent in at_first if is_always_found(parent) and not parent.looks_back]
            class_.initially[name] = self.table(class_, name, self.some(present, 0, 1))

    def table(self, class_, name, parents):
        rng, size = self.rng, len(class_.all("types")[name].labels)
        raw = not parents or rng.random() < 0.5
        if raw:
            patterns = list(product(*(parent.type.labels for parent in parents)))
        else:
            patterns = [("*",) * len(parents), *(random_pattern(rng, parents) for _ in range(4))]
        formulas = [None, *FORMULAS] if class_.all("defaults") and rng.random() < 0.6 else [None]
        rules = []
        for labels in patterns:
            formula = rng.choice(formulas)
            rules.append(Rule(labels, self.row(size), formula, self.row(size) if formula else None))
        return Table(parents, rules, raw)

    def scored(self, class_, name, parents):
        rng, size = self.rng, len(class_.all("types")[name].labels)
        link = rng.choice(["logistic", "ordinal"])

        def effect():
            return [rng.randint(-15, 15) / 10 for _ in range(1 if link == "ordinal" else size - 1)]

        base = sorted((each / 10 for each in rng.sample(range(-20, 20), size - 1)), reverse=True)
        levels = [[effect() for _ in parent.type.labels] for parent in parents]
        slope = effect() if class_.all("defaults") and math.prod(map(len, levels)) <= 256 else None
        return Scored(
            parents, [], False, link, base, levels, slope, {at: effect() for at in (0.25, 0.4, 0.7)}
        )

    def row(self, size):
        """Return hundredths that add up to one. With the switches, some have a zero or a tiny number."""
        rng, odd = self.rng, []
        if self.switches.zeros and rng.random() < 0.25:
            odd = [0.0]
        elif self.switches.tiny and rng.random() < 0.3:
            odd = [rng.choice(TINY)]
        cuts = [0, *sorted(rng.sample(range(1, 100), size - len(odd) - 1)), 100]
        return rng.sample([(high - low) / 100 for low, high in pairwise(cuts)] + odd, size)

    def aggregate(self, result, singles, multiples):
        rng = self.rng
        first = rng.choice(multiples or singles)
        type_ = rng.choice(first.type.lineage)
        alike = [parent for parent in singles + multiples if type_ in parent.type.lineage]
        inputs = dict.fromkeys(
            read_as(one, type_) for one in [first, *rng.choices(alike, k=rng.randint(0, 3))]
        )
        function = rng.choice(fitting_functions(type_, result))
        label = rng.choice(type_.labels) if function in ("exists", "forall", "count") else None
        return Aggregate(function, list(inputs), rng.randint(1, 3) if function == "atleast" else label)

    def noisy(self, result, singles, multiples):
        size, causes = len(result.labels), self.some(multiples or singles, 1, 1) + self.some(singles, 0, 2)
        causes = list({(cause.chain, cause.attribute): cause for cause in causes}.values())
        if result == BOOLEAN and all(cause.type == BOOLEAN for cause in causes):
            rows = {cause: np.array([[1, 0], complete(self.row(2)[1])]) for cause in causes}
            return Noisy("noisy_or", rows, np.array(complete(self.row(2)[1])))
        rows = {cause: np.array([self.row(size) for _ in cause.type.labels]) for cause in causes}
        return Noisy(self.rng.choice(["noisy_max", "noisy_min"]), rows, np.array(self.row(size)))

    def factor(self, scope):
        shape = [len(parent.type.labels) for parent in scope]
        weights = self.rng.choices([0.5, 0.8, 1.0, 1.3, 2.0], k=math.prod(shape))
        if self.rng.random() < 0.4:
            odd = [0.0] * self.switches.zeros + [1e-12] * self.switches.tiny
            weights[self.rng.randrange(len(weights))] = self.rng.choice(odd or [3.5])
        return Weights(scope, np.reshape(weights, shape))


def chains(class_, longest):
    """Yield (slots, the class at their end, whether any of them is multiple)."""
    for name, slot in class_.all("slots").items() if longest else ():
        yield (name,), slot.target, slot.multiple
        for rest, target, is_multiple in chains(slot.target, longest - 1):
            yield (name, *rest), target, slot.multiple or is_multiple


def read_as(parent, type_):
    return Parent(parent.chain, parent.attribute, type_, cast=type_ != parent.type)


def complete(prob):
    return [1 - prob, prob]


def fitting_functions(input_type, result):
    """Return the aggregates that lead from one type to the other without a warning."""
    arithmetic = ["sum", "min", "max", "median", "amplitude"]
    if input_type.bounds:
        return arithmetic
    if result == BOOLEAN:
        return ["or", "and", "xor", "atleast"] if input_type == BOOLEAN else ["exists", "forall"]
    return arithmetic if result.values and result.values[0] != 0 else [*arithmetic, "count"]


def random_pattern(rng, parents):
    """A rule cannot spell an interval, so a real parent always gets `*`."""
    types = [parent.type for parent in parents]
    return tuple("*" if type_.bounds else rng.choice(["*", *type_.labels]) for type_ in types)
