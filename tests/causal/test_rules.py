"""Deciding and maximising where the variables lie on a cycle of rules."""

import math
from itertools import product

import numpy as np
import pytest
from pytest import approx

from tests.bases import from_files

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")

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
