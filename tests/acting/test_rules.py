"""Acting and explaining where rules define the variables, against the least model in every world."""

import math
import os
import random
from itertools import product

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tests.acting.conftest import records
from tests.bases import from_files
from tests.oracle.comparison import DIAGRAMS
from tests.oracle.datalog import MODEL, NODES, Graph, Worlds, program_text, random_strata

SEEDS = range(int(os.environ.get("PRMKB_SEEDS", 3)))
LIT = [f"Node[{node}].lit" for node in NODES]
SPREADS = [
    (("Node.lit", ["X"]), [("Node.state", ["X", "dead"])]),
    *(
        (
            ("Node.lit", ["Y"]),
            [("Node.lit", ["X"]), (near, ["E", "X"]), (far, ["E", "Y"]), ("Edge.up", ["E"])],
        )
        for near, far in [("Edge.a", "Edge.b"), ("Edge.b", "Edge.a")]
    ),
]

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")


class Program:
    """Something is seen of Node[n1].lit, which lies on a cycle in the first program and in many others."""

    def __init__(self, seed, folder):
        rng = random.Random(seed)
        self.graph, self.strata = Graph.random(rng), random_strata(rng)
        if seed % 2 == 0:
            self.strata[0] = [rule for rule in self.strata[0] if rule[0][0] != "Node.lit" or seed] + SPREADS
            self.graph.ends |= {"e0": ("n0", "n1"), "e1": ("n1", "n2")}
        (folder / "rules.dl").write_text(program_text(self.strata))
        self.kb, self.worlds = from_files(folder, MODEL, **self.graph.tables()), self.after({})
        holds = self.worlds.holds("Node.lit", "n1")
        seen = bool(holds.all())
        self.given, self.likelihood = {LIT[1]: seen}, holds == seen

    def after(self, forced):
        return Worlds(self.graph, self.strata, forced)

    def chance(self, worlds, node="n0"):
        return worlds.chance(worlds.holds("Node.lit", node), self.likelihood)


@pytest.fixture(scope="module", params=SEEDS)
def program(request, tmp_path_factory):
    return Program(request.param, tmp_path_factory.mktemp("program"))


@pytest.mark.parametrize("observed", [False, True])
def test_importance_forces_each_atom_and_each_link(program, observed):
    given, likelihood = (program.given, program.likelihood) if observed else ({}, 1.0)
    rows = records(program.kb.importance("Node.lit=true", ["Node.lit", "Edge[e1].up"], given=given))
    assert len(rows) == 4
    for row in rows:
        cls, name, attribute = row["variable"].replace("]", "[").replace(".", "").split("[")
        for column, value in (("if_so", True), ("if_not", False)):
            after = program.after({(f"{cls}.{attribute}", name): value})
            assert row[column] == approx(
                sum(after.chance(after.holds("Node.lit", n), likelihood) for n in NODES)
            )


@pytest.mark.parametrize("options", [{}, DIAGRAMS], ids=["dials", "flips"])
def test_importance_repairs_each_link_after_an_outage(program, options):
    rows = records(program.kb.importance("Node.lit=true", "Edge.up", given=program.given, **options))
    for row in rows:
        for column, value in (("if_so", True), ("if_not", False)):
            after = program.after({("Edge.up", row["variable"][5:7]): value})
            assert row[column] == approx(sum(program.chance(after, node) for node in NODES))


def test_each_verb_sees_the_least_model_after_the_action(program):
    kb, after = program.kb, program.after({("Node.lit", "n2"): True})
    options = {"given": program.given, "do": {LIT[2]: True}}
    assert kb.query(*LIT, **options).probs[1::2] == approx([program.chance(after, node) for node in NODES])
    assert kb.sensitivity(f"{LIT[0]}=true", **options).goal.value == approx(program.chance(after))
    drawn = kb.sample(2000, 1, **options).rows().to_numpy()
    assert np.mean(drawn[LIT[0]] == "true") == approx(program.chance(after), abs=0.04)
    (row,) = records(kb.batch(pd.DataFrame([program.given]), LIT[0], do=options["do"], best=True))
    assert row[f"{LIT[0]}=true"] == approx(program.chance(after))

    lit, weights = [after.holds("Node.lit", node) for node in NODES[:2]], after.weights * program.likelihood
    joint = [weights[(lit[0] == a) & (lit[1] == b)].sum() for a, b in product([False, True], repeat=2)]
    ranked = kb.mpe(*LIT[:2], top=4, **options)
    assert [math.exp(each.log_probability) for each in ranked] == approx(sorted(filter(None, joint))[::-1])
    assert kb.mpe(*LIT[:2], **options).log_probability == approx(math.log(max(joint)))


def test_why_and_voi_show_no_gate(program):
    kb, worlds = program.kb, program.worlds
    goal = worlds.holds("Node.lit", "n0")
    reasons = kb.why(f"{LIT[0]}=true", given=program.given)
    assert reasons.goal.value == approx(program.chance(worlds))
    assert [row["without"] for row in records(reasons)] == approx([worlds.chance(goal)] * len(reasons))
    assert len(reasons) or reasons.goal.value == approx(worlds.chance(goal))

    bits = dict(kb.voi(LIT[0], given=program.given))
    assert all(name.startswith(("Node[", "Edge[", "Sky[")) and "rule" not in name for name in bits)
    other = worlds.holds("Node.lit", "n2")
    joint = np.array(
        [[worlds.chance((goal == a) & (other == b), program.likelihood) for a in (0, 1)] for b in (0, 1)]
    )
    apart = (joint.sum(axis=0) * joint.sum(axis=1, keepdims=True))[joint > 0]
    assert bits.get(LIT[2], 0) == approx(
        (joint[joint > 0] * np.log2(joint[joint > 0] / apart)).sum(), abs=1e-12
    )


def test_sensitivity_has_only_written_numbers(program):
    worlds, rows = program.worlds, records(program.kb.sensitivity(f"{LIT[0]}=true", given=program.given))
    assert {row["attribute"] for row in rows} == {"storm", "state", "alarm", "up"}
    # The first half of the worlds are calm. Moving weight to the storm scales each half.
    storm = np.arange(len(worlds.weights)) >= len(worlds.weights) // 2
    nudged = program.likelihood * np.where(storm, 1 + 1e-7 / 0.3, 1 - 1e-7 / 0.7)
    slope = (worlds.chance(worlds.holds("Node.lit", "n0"), nudged) - program.chance(worlds)) / 1e-7
    (row,) = [row for row in rows if (row["attribute"], row["state"]) == ("storm", "true")]
    assert row["derivative"] == approx(slope, abs=1e-6)


RING = """class Site { boolean served; boolean feeds { [0.6, 0.4] };
  utility worth dependson served { [0, 10] }; }
class Link { Site a; Site b; param real price default 1; boolean sound { [0.5, 0.5] };
  decision boolean double dependson sound; utility cost dependson double { false: 0; true: "-price"; };
  boolean up = or([sound, double]); }"""
SUPPLY = """Site.served(S) :- Site.feeds(S).
Site.served(B) :- Site.served(A), Link.a(L, A), Link.b(L, B), Link.up(L).
"""


def test_decisions_that_act_through_a_cycle_are_the_best_of_all(tmp_path):
    (tmp_path / "supply.dl").write_text(SUPPLY)
    prices = [2, 2.9, 8]
    links = " ".join(f"{k},{k},{(k + 1) % 3},{price}" for k, price in enumerate(prices))
    kb = from_files(tmp_path, RING, Site="id 0 1 2", Link=f"id,a,b,price {links}")

    def worth(policies):
        total = 0.0
        for feeds, sound in product(product([0, 1], repeat=3), repeat=2):
            double, served = [policy[seen] for policy, seen in zip(policies, sound, strict=True)], list(feeds)
            for k in [0, 1, 2] * 2:
                served[(k + 1) % 3] |= served[k] & (sound[k] | double[k])
            total += np.where(feeds, 0.4, 0.6).prod() / 8 * (10 * sum(served) - np.dot(double, prices))
        return total

    decisions = kb.decide()
    assert decisions.expected_utility == approx(max(map(worth, product([(0, 0), (1, 0)], repeat=3))))
    chosen = np.array([rule["state"] == "true" for rule in decisions.policies], int).reshape(3, 2)
    assert worth(chosen) == approx(decisions.expected_utility) and chosen.any() and not chosen[:, 0].all()


def test_what_follows_from_the_targets_does_not_widen_their_best_state(tmp_path):
    (tmp_path / "supply.dl").write_text(SUPPLY.replace("Site.feeds(S)", "Site(S), S = s0"))
    model = "class Site { boolean served; } class Link { Site a; Site b; boolean up { [0.1, 0.9] }; }"
    sites, links = (
        " ".join(form.format(k, (k + 1) % 40) for k in range(40)) for form in ("s{}", "{0},s{0},s{1}")
    )
    kb = from_files(tmp_path, model, Site=f"id {sites}", Link=f"id,a,b {links}")
    best = kb.mpe("Link.up", given=["Site[s38].served=true", "Site[s39].served=false"], max_table=1000)
    assert [name for name, state in best.states.items() if state == "false"] == ["Link[38].up"]
    assert best.log_probability == approx(math.log(0.9**39 * 0.1))
