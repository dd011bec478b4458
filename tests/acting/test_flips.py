"""Actions on the inputs of random logic, by walking two diagrams side by side, against enumeration."""

import os

import numpy as np
import pytest
from pytest import approx

from prmkb.tasks import importance
from tests.acting.conftest import records, side_by_side
from tests.oracle import acting as oracle
from tests.oracle.acting import Node
from tests.oracle.comparison import DIAGRAMS

MODELS = int(os.environ.get("PRMKB_SEEDS", 12))
INPUTS = ["v0", "v1", "v2"]


def random_logic(rng):
    """Three inputs, of which one may be certain; a root of three states; three gates; and a sensor."""
    priors = [rng.dirichlet([1, 1]), rng.dirichlet([1, 1]), [[0.3, 0.7], [1.0, 0.0]][rng.integers(2)]]
    model = {name: Node(2, (), np.array(prior)) for name, prior in zip(INPUTS, priors, strict=True)}
    model["v3"] = Node(3, (), rng.dirichlet([1, 1, 1]))
    for name in ("v4", "v5", "v6"):
        parents, states = tuple(rng.permutation(list(model))[:3].tolist()), int(rng.integers(2, 4))
        shape = [model[parent].states for parent in parents]
        model[name] = Node(states, parents, np.eye(states)[rng.integers(states, size=shape)])
    model["v7"] = Node(2, ("v5",), rng.dirichlet([1, 1], model["v5"].states))
    return model


@pytest.fixture(scope="module")
def logic(tmp_path_factory):
    models = [random_logic(np.random.default_rng(seed)) for seed in range(MODELS)]
    return side_by_side(tmp_path_factory.mktemp("logic"), models), models


@pytest.mark.parametrize("k", range(MODELS))
def test_each_input_is_forced_after_the_findings(logic, k, monkeypatch):
    (kb, models), rng = logic, np.random.default_rng(k)
    model, do, goal = models[k], {"v3": 1} if k % 3 == 0 else {}, [("v6", 0)]
    worlds = oracle.worlds(model)
    world = worlds[rng.integers(len(worlds))][0]
    seen = ["v7", *rng.permutation(["v0", "v3", "v4", "v6"])[:2].tolist()]
    given = {name: np.eye(model[name].states)[world[name]].tolist() for name in seen}
    monkeypatch.delattr(importance._Candidates, "by_dials")
    actions = kb.importance(
        f"m{k}.v6=s0",
        [f"m{k}.{name}" for name in INPUTS],
        given={f"m{k}.{name}": weights for name, weights in given.items()},
        do={f"m{k}.{name}": f"s{state}" for name, state in do.items()},
        **DIAGRAMS,
    )
    found = oracle.worlds(model, given, do)
    now = oracle.value(found, goal)
    assert actions.goal.value == approx(now, abs=1e-13)
    for row in records(actions):
        name = row["variable"].partition(".")[2]
        if_not, if_so = (oracle.value(oracle.worlds(model, given, do | {name: s}), goal) for s in (0, 1))
        assert (row["if_so"], row["if_not"]) == approx((if_so, if_not), rel=1e-10, abs=0)
        if now:
            assert row["criticality"] == approx((if_so - if_not) * oracle.value(found, [(name, 1)]) / now)
