"""Parfactors and wide aggregates: against every combination written out, and at large sizes against closed
forms."""

import functools
import math
import os
import random

import numpy as np
import pandas as pd
import pytest
from scipy.special import gammaln, logsumexp
from scipy.stats import binom

import prmkb
from prmkb.inference.settings import Strategy
from prmkb.lifted.counting import forest
from prmkb.lifted.counting.tallies import pair_sum
from prmkb.verbs.options import query_of
from tests.bases import from_case
from tests.generator.cases import random_case
from tests.generator.writing import write_model
from tests.oracle.comparison import cells, close, close_in_logs

CONVOLVED = {"strategy": Strategy(least_counted=1)}


@pytest.mark.parametrize("seed", range(int(os.environ.get("PRMKB_SEEDS", "8"))))
def test_a_random_town_and_its_derivatives_even_at_zeros(seed, tmp_path):
    case = random_case(seed, counting=True, factors=True, zeros=True, linked=False)
    kb, options = from_case(tmp_path, case), case.options | CONVOLVED
    result = kb.query(**options)
    assert cells(result) == close(cells(case.truth.marginals()))
    assert result.log_evidence == close_in_logs(case.truth.log_evidence)

    query = query_of(options, gradients=True, need_log_z=True, outputs="none")
    ((_, compiled),) = kb._run(lambda pipeline: list(pipeline.plans()), query)
    probs = compiled.tables.probs
    solution = compiled.run(probs)
    slopes = np.exp(solution.gradients) if len(solution.gradients) else 0 * probs

    for cell in [*random.Random(seed).sample(range(len(probs)), 4), *np.flatnonzero(probs == 0)]:
        step = 1e-7 * (np.arange(len(probs)) == cell)
        slope = math.expm1(compiled.run(probs + step).log_z - solution.log_z) / 1e-7
        assert slopes[cell] == pytest.approx(slope, rel=2e-5, abs=2e-5)


PEERS = """type many int(0, {n});
class Person {{ Town town; param real p default 0.3; boolean smokes {{ ["1 - p", "p"] }};
  boolean coughs dependson smokes {{ false: 0.9, 0.1; true: 0.4, 0.6; }}; }}
class Town {{ Person[] people inverse town; many smokers = count(people.smokes, true);
  factor peers on people.smokes, people.smokes {{ {weights} }}; }}"""


def opened(folder, text, **tables):
    (folder / "m.o3prm").write_text(text)
    kb = prmkb.open()
    kb.load(folder / "m.o3prm", **{name: pd.DataFrame(rows) for name, rows in tables.items()})
    return kb


def log_pairs(n, k, weights):
    w = np.log(weights)
    return (n - k) * (n - k - 1) * w[0] + k * (n - k) * (w[1] + w[2]) + k * (k - 1) * w[3]


def test_a_factor_that_tilts_a_count_into_its_far_tail(tmp_path):
    """Alone, the count would lie near 450. With the factor it lies where its own chance is under e^-1000."""
    n, weights, p = 1500, [1, 1, 1, 1.003], np.random.default_rng(0).uniform(0.1, 0.5, 1500)
    kb = opened(
        tmp_path,
        PEERS.format(n=n, weights=weights),
        Town={"id": [0]},
        Person={"id": range(n), "town": 0, "p": p},
    )
    others = np.zeros(1)
    for each in p[1:]:
        others = np.logaddexp(
            np.append(others + math.log1p(-each), -np.inf), np.append(-np.inf, others + math.log(each))
        )
    k = np.arange(n)
    first = [
        math.log1p(-p[0]) + others + log_pairs(n, k, weights),
        math.log(p[0]) + others + log_pairs(n, k + 1, weights),
    ]
    counts, log_z = np.logaddexp(np.append(first[0], -np.inf), np.append(-np.inf, first[1])), logsumexp(first)

    result = kb.query()
    found = np.array(list(result["Town[0].smokers"].values()))
    assert result.log_evidence == close(log_z)
    assert math.log(result["Person[0].smokes"]["false"]) == close(logsumexp(first[0]) - log_z)
    assert np.log(found[counts - log_z > -600]) == close((counts - log_z)[counts - log_z > -600])
    assert kb.query("Town.smokers", given="Town[0].smokers=3", log_evidence=True).log_evidence == close(
        counts[3]
    )
    assert [stage.stage for stage in kb.explain().stages] == ["parfactors", "counting", "rounds"]


def test_people_by_workshops_match_the_closed_form(tmp_path):
    n, m, w = 3000, 200, 1.0001
    text = f"""class Person {{ Town town; param real p default 0.3; boolean attends {{ ["1 - p", "p"] }}; }}
      class Workshop {{ Town town; boolean hot {{ [0.8, 0.2] }}; }}
      class Town {{ Person[] people inverse town; Workshop[] workshops inverse town;
        factor draw on people.attends, workshops.hot {{ [1, 1, 1, {w}] }}; }}"""
    p, k = 0.1 + 0.1 * (np.arange(n) % 5), np.arange(m + 1)
    kb = opened(
        tmp_path,
        text,
        Town={"id": [0]},
        Person={"id": range(n), "town": 0, "p": p},
        Workshop={"id": range(m), "town": 0},
    )
    logs = binom.logpmf(k, m, 0.2) + np.log(1 - p + p * w ** k[:, None]).sum(axis=1)
    posterior = np.exp(logs - logsumexp(logs))

    result = kb.query()
    assert result.log_evidence == close(logsumexp(logs))
    assert result["Workshop[7].hot"]["true"] == close(posterior @ k / m)
    assert result["Person[2].attends"]["true"] == close(posterior @ (p[2] * w**k / (1 - p[2] + p[2] * w**k)))


@pytest.mark.parametrize("spread", [0, 1e-13], ids=["equal", "each their own"])
def test_a_wide_median_and_sum_match_closed_forms(tmp_path, spread):
    n = 121
    text = f"""type v int(0, 2); type all int(0, {2 * n});
      class N {{ H hub; param real p default 0.3; v x {{ ["p", 0.5, "0.5 - p"] }}; }}
      class H {{ N[] kids inverse hub; v middle = median(kids.x); all total = sum(kids.x); }}"""
    kb = opened(
        tmp_path, text, H={"id": [0]}, N={"id": range(n), "hub": 0, "p": 0.25 + spread * np.arange(n) / n}
    )

    middle, total = (kb.query(name, memory="200MB")[name] for name in ("H[0].middle", "H[0].total"))
    assert math.log(middle["2"]) == close(binom.logsf(n // 2, n, 0.25))
    assert np.log(list(total.values())) == close(binom.logpmf(np.arange(2 * n + 1), 2 * n, 0.5))


def test_counts_of_districts_and_of_their_town_are_bundled_in_turn(tmp_path):
    text = """type some int(0, 50); type all int(0, 400);
      class Person { District home; boolean ill dependson home.damp { false: 0.9, 0.1; true: 0.5, 0.5; }; }
      class District { Town town; Person[] people inverse home; some cases = count(people.ill, true);
        boolean damp dependson town.wet { false: 0.8, 0.2; true: 0.3, 0.7; }; }
      class Town { District[] districts inverse town; boolean wet { [0.6, 0.4] };
        all cases = count(districts.people.ill, true); boolean any = exists(districts.people.ill, true); }"""
    kb = opened(
        tmp_path,
        text,
        Town={"id": [0]},
        District={"id": range(8), "town": 0},
        Person={"id": range(400), "home": np.arange(400) // 50},
    )
    k, whole = np.arange(51), 0
    for prior, damp in ((0.6, 0.2), (0.4, 0.7)):
        district = (1 - damp) * binom.pmf(k, 50, 0.1) + damp * binom.pmf(k, 50, 0.5)
        whole += prior * functools.reduce(np.convolve, [district * (k == 20), *[district] * 7])

    result = kb.query(given="District[3].cases=20", memory="100MB")
    assert np.log(list(result["Town[0].cases"].values())[20:371]) == close(
        np.log(whole[20:371] / whole.sum())
    )


@pytest.mark.parametrize(
    "n, seen", [(5, [0, 1, 1, 2, 3, 4, 4, 5]), (1000, [200, 235, 228, 181, 222, 230, 193, 206])]
)
def test_fit_learns_a_factor_on_pairs(tmp_path, n, seen):
    """At the optimum, the model expects as many pairs of each kind as the towns have."""
    text = """class Person { Town town; boolean smokes; }
      class Town { Person[] people inverse town; factor peers on people.smokes, people.smokes { ? }; }"""
    town, rank = np.divmod(np.arange(8 * n), n)
    people = {"id": range(8 * n), "town": town, "smokes": rank < np.repeat(seen, n)}
    kb = opened(tmp_path, text, Town={"id": range(8)}, Person=people)
    kb.fit(prior=0)

    cells = "SELECT probability FROM cpt_entries WHERE state = '' ORDER BY parent_states"
    weights = [weight for (weight,) in kb.sql(cells)]
    k = np.arange(n + 1)
    logs = log_pairs(n, k, weights) - gammaln(k + 1) - gammaln(n + 1 - k)
    probs = np.exp(logs - logsumexp(logs))
    assert probs @ k == pytest.approx(np.mean(seen), rel=1e-3)
    assert probs @ (k - probs @ k) ** 2 == pytest.approx(np.var(seen), rel=1e-2)


def test_too_many_histograms_are_refused_or_sampled_within_their_margins(tmp_path):
    """The population tips to one of its four states, each as likely as the others but for one person's
    finding."""
    n, weights = 60, 1 + 0.05 * np.eye(4)
    text = f"""type v int(0, 3); class Person {{ Town town; v x {{ [0.25, 0.25, 0.25, 0.25] }}; }}
      class Town {{ Person[] people inverse town;
        factor f on people.x, people.x {{ {weights.ravel().tolist()} }}; }}"""
    kb = opened(tmp_path, text, Town={"id": [0]}, Person={"id": range(n), "town": 0})
    options = {"given": "Person[0].x=2", "max_table": 1000}
    with pytest.raises(prmkb.PrmkbError, match=r"a table of 37,820 cells.*Town\[0\].f"):
        kb.query(**options)

    exact, sampled = kb.query(given="Person[0].x=2"), kb.query(approximate=True, seconds=0.5, **options)
    assert not sampled.exact
    assert sampled.log_evidence == pytest.approx(exact.log_evidence, abs=0.01)
    for name in ("Person[1].x", "Person[30].x"):
        assert sampled.margins[name] < 0.05
        assert sampled[name] == pytest.approx(exact[name], abs=sampled.margins[name])
    best = kb.mpe(approximate=True, seconds=0.1, **options)
    assert best.log_probability == close(kb.mpe(given="Person[0].x=2").log_probability)


def test_a_flat_export_writes_out_the_combinations(tmp_path):
    case = random_case(1, counting=True, factors=True, linked=False)
    prmkb.open(write_model(case.model, tmp_path / "town")).export(tmp_path / "town.uai")
    result = prmkb.open(tmp_path / "town.uai").query()
    assert result.log_evidence == close_in_logs(case.truth.but(given={}).log_evidence)


def test_atleast_is_convolved_like_a_count(tmp_path):
    text = """class Rack { boolean dark { [0.99, 0.01] }; }
    class Server { Hall hall; Rack rack; boolean down dependson rack.dark { false: 0.9, 0.1; true: 0, 1; }; }
    class Hall { Server[] servers inverse hall; boolean lost = atleast(1000, servers.down); }"""
    servers = {"id": range(2000), "hall": 0, "rack": np.arange(2000) // 100}
    kb = opened(tmp_path, text, Hall={"id": [0]}, Rack={"id": range(20)}, Server=servers)

    dark = np.arange(21)
    expected = binom.pmf(dark, 20, 0.01) @ binom.sf(999 - 100 * dark, 2000 - 100 * dark, 0.1)
    lost = kb.query("Hall.lost", memory="500MB")["Hall[0].lost"]["true"]
    assert math.log(lost) == close(math.log(expected))


def test_a_long_chain_of_histograms_is_refused_near_its_start(tmp_path, monkeypatch):
    text = """class Person { Town town; param real p default 0.1;
      labels(a, b, c) vote { ["p", "0.5 - p", 0.5] }; }
    class Town { Person[] people inverse town;
      factor f on people.vote, people.vote { *, *: 1; a, a: 2; }; }"""
    people = {"id": range(300), "town": 0, "p": np.linspace(0.1, 0.4, 300)}
    kb, joins = opened(tmp_path, text, Town={"id": [0]}, Person=people), []
    monkeypatch.setattr(forest, "pair_sum", lambda *args: joins.append(args) or pair_sum(*args))

    with pytest.raises(prmkb.TooWideError, match="seconds"):
        kb.query(seconds=0.2)
    assert max(len(left) for _, left, _ in joins) < math.comb(150 + 2, 2)
