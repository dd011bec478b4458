"""`fit --structure` and `evaluate` on attributes that Datalog rules define."""

import itertools
import os

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import prmkb
from prmkb import PrmkbError
from tests.learning.test_structure import arcs, bic, parents, table, unknown

MODEL = """
class Site { boolean source { [0.5, 0.5] }; boolean served; boolean dark; boolean crowded;
  boolean calls { ? }; }
class Line { Site a; Site b; boolean up { [0.5, 0.5] }; }
"""
RULES = """
joins(L, A, B) :- Line.a(L, A), Line.b(L, B).
joins(L, A, B) :- Line.a(L, B), Line.b(L, A).
Site.served(S) :- Site.source(S).
Site.served(B) :- Site.served(A), joins(L, A, B), Line.up(L).
Site.dark(S) :- Site(S), not Site.served(S).
Site.crowded(S) :- Site(S), count(L : joins(L, S, _), Line.up(L, false)) >= 2.
"""
SITES = 240


def served(source, a, b, up):
    graph = nx.Graph(zip(a[up], b[up], strict=True))
    graph.add_nodes_from(range(len(source)))
    return np.array([source[list(nx.node_connected_component(graph, k))].any() for k in range(len(source))])


def rings(tmp_path, seed, blank=0.0):
    """Return a base of rings of four sites, whose people call when they are not served, and its columns."""
    rng, a = np.random.default_rng(seed), np.arange(SITES)
    b, source, up = a // 4 * 4 + (a + 1) % 4, rng.random(SITES) < 0.3, rng.random(SITES) < 0.6
    calls = ~served(source, a, b, up) ^ (rng.random(SITES) < 0.05)
    seen = pd.array(up, "boolean")
    seen[rng.random(SITES) < blank] = None
    (tmp_path / "m.o3prm").write_text(MODEL)
    (tmp_path / "m.dl").write_text(RULES)
    (kb := prmkb.open()).load(tmp_path, Site=table(source=source, calls=calls), Line=table(a=a, b=b, up=seen))
    return kb, source, a, b, seen, calls


@pytest.mark.parametrize("seed", range(int(os.environ.get("PRMKB_SEEDS", "1"))))
@pytest.mark.parametrize("parent", ["dark", "crowded"])
def test_a_derived_parent_counts_where_the_findings_settle_it(tmp_path, seed, parent):
    kb, source, a, b, seen, calls = rings(tmp_path, seed, blank=0.2)
    bounds = [seen.to_numpy(bool, na_value=fill) for fill in (False, True)]
    if parent == "crowded":
        low, high = (np.bincount(np.append(a[~up], b[~up]), minlength=SITES) >= 2 for up in bounds)
        calls = low ^ (np.arange(SITES) % 9 == 0)
        kb.load(Site=table(calls=calls))
    else:
        low, high = (served(source, a, b, up) for up in bounds)
    others = {"served", "dark", "crowded", "source", "up"} - {parent}
    fitted = kb.fit(structure=True, only="calls", forbid=[f"{name}->calls" for name in others])
    known = pd.DataFrame({"parent": low, "calls": calls})[low == high]
    assert len(known) < SITES and [arc.parent for arc in fitted.arcs] == [parent]
    gain = bic(known, "calls", ["parent"]) - bic(known, "calls", [])
    assert fitted.arcs[0].gain == pytest.approx(gain, abs=1e-3)


@pytest.mark.slow
def test_rules_get_no_parents_and_close_no_cycle_and_folds_learn_them_again(tmp_path):
    kb, source, a, b, seen, calls = rings(tmp_path, 0)
    kb.load(Site=table(served=served(source, a, b, seen.to_numpy(bool))))
    found = arcs(kb.fit(structure=True))
    assert found & {"served > Site.calls", "dark > Site.calls"}
    assert not any(parents(kb)[name] for name in ("served", "dark", "crowded"))
    for derived, read in itertools.product(("served", "dark"), ("source", "up")):
        assert not any(derived in chain for chain in parents(kb)[read])
    with pytest.raises(PrmkbError, match="cannot be learned"):
        kb.fit(structure=True, target="Site.served")
    right = (calls != served(source, a, b, seen.to_numpy(bool))).mean()
    assert kb.evaluate("Site.calls", folds=2).accuracy == pytest.approx(right)
    assert kb.evaluate("Site.served", folds=2).accuracy == 1


@pytest.mark.slow
def test_rules_apply_to_each_case(tmp_path):
    rng = np.random.default_rng(0)
    a, b, flips = rng.random((3, 400)) < [[0.6], [0.4], [0.05]]
    cases = pd.DataFrame({"n.a": a, "n.b": b, "n.y": (a & ~b) ^ flips})
    (tmp_path / "m.o3prm").write_text(f"class N {{ {unknown('aby')} boolean only_a; }} system S {{ N n; }}")
    (tmp_path / "m.dl").write_text("N.only_a(X) :- N.a(X), not N.b(X).")
    kb = prmkb.open(tmp_path)
    assert arcs(kb.fit(cases, structure=True)) == {"only_a > N.y"}
    assert kb.evaluate("n.y", cases, folds=2).accuracy == pytest.approx(1 - flips.mean())
