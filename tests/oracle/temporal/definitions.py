"""Random tables, aggregates and parfactors for a temporal class.

Its slots have fixed roles. UP and MANY lead to earlier instances, so no step has a cycle. BACK may lead
anywhere, and is read only one step late.
"""

import math

import numpy as np

from tests.oracle.definitions import random_aggregate, random_table
from tests.oracle.description import BOOLEAN, Parent
from tests.oracle.temporal.description import PREV, NoisyOr, Parfactor, looks_back

UP, MANY, BACK = "up", "many", "back"
CHAINS = [(), (UP,), (UP, UP), (MANY,), (PREV,), (PREV, UP), (PREV, BACK), (PREV, MANY)]


def define_class(rng, class_, members, memory, directed):
    """With `memory`, the first temporal attribute reads its own past. Without, none reads a local one."""
    barred = [] if memory else [(PREV,), (PREV, UP)][: rng.choice([1, 2, 2])]
    choices = [one for one in reachable(class_) if one[0].chain not in barred]
    persistent = next(name for name in class_.types if name not in class_.static) if memory else None
    for name, type_ in class_.types.items():
        parents = readable(class_, name, choices)
        singles = [parent for parent in parents if MANY not in parent.chain]
        if name == persistent:
            own_past = Parent((PREV,), name, type_, cast=False)
            define_tables(rng, class_, name, [own_past, *some(rng, singles, 0, 2)], singles, members)
        elif combination := random_combination(rng, type_, singles, parents):
            class_.definitions[name] = combination
        elif not directed and rng.random() < 0.2:
            class_.definitions[name] = []
        else:
            define_tables(rng, class_, name, some(rng, singles, 1, 3), singles, members)
    if not directed:
        add_factors(rng, class_, [one for one in choices if MANY not in one[0].chain])


def reachable(class_):
    """Yield (parent, whether it is static) for each attribute at the end of each chain."""
    for chain in CHAINS:
        target = class_
        for slot in (slot for slot in chain if slot != PREV):
            target = target.slots[slot].target if target and slot in target.slots else None
        for name, type_ in target.types.items() if target else ():
            if not (PREV in chain and name in target.static):
                yield Parent(chain, name, type_, cast=False), name in target.static


def readable(class_, name, choices):
    names = list(class_.types)
    return [
        parent
        for parent, is_static in choices
        if parent.chain or names.index(parent.attribute) < names.index(name)
        if is_static or name not in class_.static
    ]


def some(rng, choices, fewest, most):
    return rng.sample(choices, min(len(choices), rng.randint(fewest, most)))


def random_combination(rng, type_, singles, parents):
    """Return an aggregate, a noisy-OR or nothing."""
    multiples = [parent for parent in parents if parent not in singles]
    if not parents or rng.random() > (0.8 if multiples else 0.25):
        return None
    # Leaving out UP keeps two chains from reaching one cause, which would give it two strengths.
    causes = [one for one in parents if one.type == BOOLEAN and not {UP, BACK} & set(one.chain)]
    if type_ == BOOLEAN and causes and rng.random() < 0.5:
        strengths = {cause: rng.choice([0.2, 0.55, 0.9, 1.0]) for cause in some(rng, causes, 1, 3)}
        return NoisyOr(strengths, leak=rng.choice([0.0, 0.05, 0.3]))
    return random_aggregate(rng, type_, singles, multiples)


def define_tables(rng, class_, name, parents, choices, members):
    def always_found(parent):
        return all(member.follow(parent.chain) for member in members)

    def table(parents):
        return random_table(rng, class_, class_.types[name], list(dict.fromkeys(parents)))

    tables = class_.definitions[name] = [table(parents)]
    while missing := [parent for parent in tables[-1].parents if not always_found(parent)]:
        lost = rng.choice(missing).chain
        tables.append(table(parent for parent in tables[-1].parents if parent.chain != lost))
    if any(map(looks_back, parents)) or (name not in class_.static and rng.random() < 0.15):
        present = [parent for parent in choices if always_found(parent) and not looks_back(parent)]
        class_.initially[name] = table(some(rng, present, 0, 2))


def add_factors(rng, class_, choices):
    """Add a few parfactors, and one for each attribute without a table."""
    parents = [parent for parent, _ in choices]
    statics = [parent for parent, is_static in choices if is_static]
    scopes = [some(rng, parents, 1, 3) for _ in range(rng.choice([0, 0, 1, 2]))]
    if statics and rng.random() < 0.4:
        scopes.append(some(rng, statics, 1, 2))
    for name, type_ in class_.types.items():
        if class_.definitions[name] == []:
            scopes.append(list(dict.fromkeys([Parent((), name, type_, False), *some(rng, parents, 1, 1)])))
    for scope in scopes:
        shape = [len(parent.type.labels) for parent in scope]
        weights = rng.choices([0.0, 0.25, 0.5, 1.0, 2.0, 3.5], [1, 4, 4, 4, 4, 4], k=math.prod(shape))
        class_.factors.append(Parfactor(scope, np.reshape(weights, shape)))
