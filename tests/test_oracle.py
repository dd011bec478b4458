"""The oracle is itself checked, against brute force and published values. prmkb plays no part."""

import math
import random
from itertools import product

import numpy as np
import pytest

from tests.oracle.comparison import close
from tests.oracle.description import (
    BOOLEAN,
    PREV,
    Aggregate,
    Class,
    Instance,
    Life,
    Model,
    Noisy,
    Parent,
    Rule,
    Slot,
    Table,
    Weights,
)
from tests.oracle.elimination import Distribution, Impossible, log_best, log_weight
from tests.oracle.grounding import Ground
from tests.oracle.truth import Truth, flat, over_time

FALSE, TRUE = (1, 0), (0, 1)


def parent(*path):
    return Parent(path[:-1], path[-1], BOOLEAN, cast=False)


def table(*chances, of=None):
    """Return P(true) as a table, with no parent or for each state of one."""
    patterns = [("false",), ("true",)] if of else [()]
    rules = [Rule(labels, [1 - chance, chance]) for labels, chance in zip(patterns, chances, strict=True)]
    return Table([of] if of else [], rules, raw=True)


def boolean_class(name, definitions, **members):
    return Class(name, types=dict.fromkeys(definitions, BOOLEAN), definitions=definitions, **members)


def unroll(horizon, *instances, static=()):
    return Ground(Model([BOOLEAN], [], list(instances), True, True, set(static)), horizon)


def chances(unrolled, findings, steps):
    return {name: probs["true"] for name, probs in over_time(unrolled, findings, steps)[0].items()}


@pytest.mark.parametrize("seed", range(12))
def test_elimination_equals_brute_force(seed):
    rng = random.Random(seed)
    sizes = {name: rng.randint(2, 3) for name in "abcdef"}
    scopes = [[name] for name in sizes] + [rng.choices(list(sizes), k=rng.randint(2, 3)) for _ in range(5)]
    shapes = [[sizes[name] for name in scope] for scope in scopes]
    tables = [np.reshape(rng.choices(range(20), k=math.prod(shape)), shape) for shape in shapes]
    factors = list(zip(scopes, tables, strict=True))
    worlds = [dict(zip(sizes, states, strict=True)) for states in product(*map(range, sizes.values()))]
    weights = np.exp([log_weight(factors, world) for world in worlds])

    distribution = Distribution(factors)
    assert distribution.log_total == close(math.log(weights.sum()))
    assert log_best(factors) == close(math.log(weights.max()))
    assert log_weight(factors, distribution.draw(rng)) > -math.inf
    for name in sizes:
        expected = np.bincount([world[name] for world in worlds], weights) / weights.sum()
        assert distribution.marginals[name] == close(expected)
    joint = weights.reshape(*sizes.values()).sum(axis=(1, 3, 4)).transpose(2, 0, 1) / weights.sum()
    assert distribution.joint(["f", "a", "c"]) == close(joint)


def test_elimination_notices_that_no_world_is_possible():
    with pytest.raises(Impossible):
        Distribution([(["a"], np.array(TRUE)), (["b"], np.array(FALSE)), (["a", "b"], np.eye(2))])


def test_the_umbrella_world():
    definitions = {
        "rain": [table(0.3, 0.7, of=parent(PREV, "rain"))],
        "umbrella": [table(0.2, 0.9, of=parent("rain"))],
    }
    unrolled = unroll(
        1, Instance("x", boolean_class("Day", definitions, initially={"rain": table(0.5)}), {}, {})
    )
    findings = {"x.umbrella@0": TRUE, "x.umbrella@1": TRUE}

    assert chances(unrolled, findings, [1])["x.rain@1"] == close(621 / 703)
    assert Truth(unrolled, findings).log_evidence == close(math.log(0.3515))


def test_an_input_counts_only_while_its_instance_lives():
    lamp = boolean_class("Lamp", {"on": [table(0.5)]})
    definitions = {
        "lit": Noisy(
            "noisy_or", {parent("lamps", "on"): np.array([[1, 0], [0.6, 0.4]])}, np.array([0.9, 0.1])
        ),
        "warm": Aggregate("or", [parent(PREV, "lamps", "on")], None),
    }
    room = boolean_class("Room", definitions, slots={"lamps": Slot(lamp, multiple=True)})
    brief = Instance("l", lamp, {}, {}, Life(1, 1))
    unrolled = unroll(2, brief, Instance("r", room, {"lamps": [brief]}, {}))

    lit = {"r.lit@0": 0.1, "r.lit@1": 1 - 0.9 * 0.8, "r.lit@2": 0.1}
    warm = {"r.warm@0": 0, "r.warm@1": 0, "r.warm@2": 0.5}
    assert chances(unrolled, {}, range(3)) == close(lit | warm | {"l.on@1": 0.5})


def test_each_kind_of_parfactor_applies_at_its_own_steps():
    scopes = {2: parent("kind"), 3: parent("on"), 5: parent(PREV, "on"), 7: parent("unset", "on")}
    factors = {weight: Weights([one], np.full(2, weight)) for weight, one in scopes.items()}
    class_ = boolean_class("Lamp", {"kind": [], "on": [table(0.5)]}, factors=factors)
    unrolled = unroll(3, Instance("l", class_, {"unset": []}, {}, Life(1, 2)), static=["kind"])

    totals = [math.exp(Truth(unrolled, horizon=horizon).log_evidence) for horizon in range(4)]
    assert totals == close([4, 4 * 3, 4 * 3 * 15, 4 * 3 * 15])


def test_an_action_keeps_a_state_as_often_as_it_can():
    """The pump stood still, so it was worn 6 times in 7. Mending it leaves it still 1 time in 6."""
    ground = flat({"worn": ([], [0.5, 0.5]), "still": (["worn"], [[0.9, 0.1], [0.4, 0.6]])})

    assert Truth(ground, {"still": TRUE}, {"worn": 0}).marginal("still")[1] == close(1 / 7 + 6 / 7 / 6)
    assert Truth(ground, {}, {"worn": 0}).marginal("still")[1] == close(0.1)
