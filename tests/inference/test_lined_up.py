"""The order that the trees of aggregates were shaped for."""

import math
from dataclasses import replace

import numpy as np
import pytest

import prmkb
from benchmarks import workloads
from prmkb.graph.factors import Scopes
from prmkb.inference.factorising.lined_up import LinedUp
from prmkb.inference.factorising.pairing_kernels import bucket_cells


@pytest.mark.parametrize("seed", range(10))
def test_the_cells_of_an_order_are_those_of_eliminating_sets(seed):
    rng = np.random.default_rng(seed)
    sizes, order, eliminated = rng.integers(2, 5, 15), rng.permutation(15), int(rng.integers(10, 16))
    members = np.array([rng.choice(15, 2, replace=False) for _ in range(12)] + [[k, k] for k in range(15)])
    left, expected = list(map(set, members.tolist())), []
    for variable in order[:eliminated].tolist():
        bucket = set().union(*(scope for scope in left if variable in scope))
        left = [scope for scope in left if variable not in scope] + [bucket - {variable}]
        expected.append(math.prod(sizes[list(bucket)]))

    scopes = Scopes(np.arange(0, members.size + 1, 2), members.ravel())
    assert bucket_cells(scopes, sizes, np.argsort(order), eliminated, math.inf).tolist() == expected


@pytest.mark.slow
def test_importance_over_a_class_is_the_same_in_that_order(tmp_path, monkeypatch):
    taken, if_cheaper = [], LinedUp.if_cheaper

    def forced(self, found, *others):
        found = replace(found, cells=found.cells * 1e6)
        taken.append((order := if_cheaper(self, found, *others)) is not found)
        return order

    monkeypatch.setattr(LinedUp, "if_cheaper", forced)
    workloads.write(workloads.generate("datacenter", 341), tmp_path)
    with prmkb.open(tmp_path) as kb:
        rows = kb.importance("Service.available=true").to_numpy()
        after = kb.query("Service.available", do={rows["variable"][0]: rows["state"][0]})
    assert any(taken)
    assert rows["if_so"][0] == pytest.approx(sum(probs["true"] for probs in after.values()), rel=1e-9)
