"""Histograms through time: against every person written out, and at large sizes against a chain on the
count."""

import os
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp
from scipy.stats import binom

import prmkb
from prmkb.inference.settings import Strategy
from prmkb.verbs.options import query_of
from tests.bases import from_case
from tests.commands import run
from tests.generator.cases import random_case
from tests.generator.skeletons import LAST
from tests.oracle.comparison import close, close_in_logs
from tests.oracle.description import up_to
from tests.oracle.elimination import log_best, log_weight

COUNTED = {"strategy": Strategy(time="histograms")}
STEPS = LAST + 1


class Town:
    def __init__(self, seed, folder):
        self.case = case = random_case(
            seed, time=True, counting=True, zeros=seed % 2 == 1, repairs=seed == 4, linked=False
        )
        self.findings, self.kb = case.truth.given, from_case(folder, case)
        self.kb.observe(*case.texts(self.findings))
        self.truth = self.solved(STEPS)

    def solved(self, horizon):
        return self.case.truth.but(given=up_to(self.findings, horizon), horizon=horizon).distribution


@pytest.fixture(scope="module", params=range(int(os.environ.get("PRMKB_SEEDS", "5"))))
def town(request, tmp_path_factory):
    return Town(request.param, tmp_path_factory.mktemp("town"))


def agree(result, truth):
    for name in result:
        assert list(result[name].values()) == close(truth.marginals[name]), name


def test_hindsight_and_prediction(town):
    result = town.kb.query(at=f"0..{STEPS}", **COUNTED)

    assert set(result) == set(town.truth.marginals)
    agree(result, town.truth)
    assert result.log_evidence == close_in_logs(town.truth.log_total)
    assert town.kb.explain(**COUNTED).stages[0].stage == "histograms"


def test_filtering_and_those_who_return_unasked(town):
    agree(town.kb.query("Person.ill", "Town.level", at=2, filter=True, **COUNTED), town.solved(2))
    agree(town.kb.query("Town.cases", "Person[p0].test@1", at=f"0..{STEPS}", **COUNTED), town.truth)


def test_the_best_course(town):
    best, factors = town.kb.mpe(**COUNTED), town.case.truth.factors
    found = log_weight(
        factors, {name: town.case.labels[name].index(state) for name, state in best.states.items()}
    )
    assert [best.log_probability, found] == close([log_best(factors)] * 2)


def test_derivatives_match_finite_differences(town):
    query = query_of(COUNTED, gradients=True, need_log_z=True, outputs="none")

    def check(pipeline):
        ((_, compiled),) = pipeline.plans()
        probs = compiled.tables.probs
        solution, direction = compiled.run(probs), np.random.default_rng(0).normal(size=len(probs))
        slope = (compiled.run(probs * np.exp(1e-7 * direction)).log_z - solution.log_z) / 1e-7
        assert solution.log_z == close_in_logs(town.truth.log_total)
        assert np.exp(solution.gradients) * probs @ direction == pytest.approx(slope, abs=1e-4)

    town.kb._run(check, query)


@pytest.mark.parametrize(
    "options", [{"tame": 0.01}, {"tame": 1e-6, "max_table": 1500}], ids=["near", "forced"]
)
def test_tamed_answers_lie_within_their_margins(town, options):
    for when in ({"at": f"{LAST}..{STEPS}"}, {"at": f"0..{LAST}"}):
        result = town.kb.query(**when, **options, **COUNTED)
        truth = np.concatenate([town.truth.marginals[name] for name in result])
        assert (abs(result.probs - truth) <= result.rows().to_numpy()["margin"] + 1e-12).all()


def test_a_checkpoint_is_split_by_later_findings(town, tmp_path):
    with from_case(tmp_path, replace(town.case, stored={})) as kb:
        if early := up_to(town.findings, 1):
            kb.observe(*town.case.texts(early))
        kb.advance(to=1, **COUNTED)
        kb.observe(*town.case.texts({name: one for name, one in town.findings.items() if name not in early}))

        assert kb.explain().time.first_step == 2
        agree(result := kb.query("Person.ill", "Town.cases", at=f"2..{STEPS}", log_evidence=True), town.truth)
        assert result.log_evidence == close_in_logs(town.truth.log_total)
        both = kb.joint("Town[t].level@3", "Person[p0].ill@3").probs
        assert both.sum(axis=0) == close(town.truth.marginals["Person[p0].ill@3"])


VILLAGE = """type tally int(0, {n});
class Town {{ Person[] people inverse town; tally sick = count(people.ill, true);
  tally calls = count(people.phones, true); }}
class Person {{ Town town;
  boolean ill dependson prev.ill, prev.town.sick {{ {catching} true, *: 0.2, 0.8; }}
    initially {{ [0.99, 0.01] }};
  boolean phones dependson ill {{ false: 0.99, 0.01; true: 0.7, 0.3; }};
  boolean test dependson ill {{ false: 0.9, 0.1; true: 0.2, 0.8; }}; }}"""


def village(folder, n, calls):
    catches = 0.001 + 0.4 * np.arange(n + 1) / n
    rules = " ".join(f"false, {k}: {1 - p}, {p};" for k, p in enumerate(catches.tolist()))
    (folder / "m.o3prm").write_text(VILLAGE.format(n=n, catching=rules))
    kb, days = prmkb.open(), pd.DataFrame({"id": "t", "time": list(calls), "calls": list(calls.values())})
    kb.load(folder / "m.o3prm", Town=days, Person=pd.DataFrame({"id": range(n), "town": "t"}))
    return kb, catches


def log_sums_of_binomials(n, if_ill, if_well):
    """Row k is the distribution of Binomial(k, if_ill) + Binomial(n - k, if_well[k])."""
    k = np.arange(n + 1)
    ill, well = binom.logpmf(k, k[:, None], if_ill), binom.logpmf(k, n - k[:, None], if_well[:, None])
    table = np.full((n + 1, n + 1), -np.inf)
    for j in range(n + 1):
        table[:, j:] = np.logaddexp(table[:, j:], ill[:, j, None] + well[:, : n + 1 - j])
    return table


@pytest.mark.slow
def test_a_village_advances_across_a_cure(tmp_path):
    """Before any news, the cure takes one person's chance out of the expected count."""
    kb, _ = village(tmp_path, 60, {0: 0})
    ill = kb.query("Person[0].ill@1")["Person[0].ill@1"]["true"]
    kb.observe(do="Person[0].ill@1=false")
    assert kb.advance().exact
    assert kb.query("Town.sick@1").probs @ np.arange(61) == close(59 * ill)
    assert kb.explain(at=2).time.first_step == 2


def test_a_village_matches_a_chain_on_the_count_far_into_its_tails(tmp_path):
    """The 150 calls of step 2 have a chance of under e^-300."""
    n, calls = 200, {0: 3, 2: 150, 3: 40, 5: 45}
    kb, catches = village(tmp_path, n, calls)
    moves, rings = log_sums_of_binomials(n, 0.8, catches), log_sums_of_binomials(n, 0.3, np.full(n + 1, 0.01))
    seen = [rings[:, calls[step]] if step in calls else 0 for step in range(6)]
    forward, backward = [binom.logpmf(range(n + 1), n, 0.01) + seen[0]], [np.zeros(n + 1)]
    for step in range(1, 6):
        forward.append(logsumexp(forward[-1][:, None] + moves, axis=0) + seen[step])
        backward.insert(0, logsumexp(moves + seen[6 - step] + backward[0], axis=1))
    log_z = logsumexp(forward[-1])

    result = kb.query("Town.sick", "Town.calls@4", "Person[7].ill", at="0..5", log_evidence=True)
    assert result.log_evidence == close(log_z)
    for step in range(6):
        logs, found = forward[step] + backward[step] - log_z, result[f"Town[t].sick@{step}"]
        assert np.log(np.array(list(found.values()))[logs > -600]) == close(logs[logs > -600])
        assert result[f"Person[7].ill@{step}"]["true"] == close(np.exp(logs) @ np.arange(n + 1) / n)
    unseen = logsumexp((forward[4] + backward[4] - log_z)[:, None] + rings, axis=0)
    assert np.log(list(result["Town[t].calls@4"].values())) == close(unseen)


def test_those_who_were_tested_stand_apart_only_while_it_matters(tmp_path):
    kb, _ = village(tmp_path, 60, {0: 1, 9: 4})
    kb.observe(*(f"Person[{k}].test@{k}=true" for k in range(1, 9)))

    assert kb.explain("Town.sick").time.counted == {"Person.ill": [60]}
    assert kb.explain("Person[3].ill").time.counted == {"Person.ill": [59, 1]}
    assert kb.explain("Town.sick", until=5).time.counted == {"Person.ill": [55, 4, 1]}
    with pytest.raises(prmkb.PrmkbError, match=r"too wide.*of Person\.ill"):
        kb.query("Person.ill", max_table=100_000)


def test_fit_over_histograms_matches_fit_over_the_unrolled_town(tmp_path):
    learned = []
    for way in ("histograms", "windows"):
        kb, _ = village(tmp_path, 5, {0: 1, 1: 3, 3: 2})
        kb.observe("Person[0].test@1=true", "Person[1].phones@3=false")
        kb.fit(iterations=2, strategy=Strategy(time=way))
        cells = kb.sql('SELECT attribute, "initially", parent_states, state, probability FROM cpt_entries')
        learned.append([row[-1] for row in sorted(cells)])
    assert learned[0] == close(learned[1])


def test_a_count_of_individuals_without_a_memory_needs_no_histogram_of_them(tmp_path):
    (tmp_path / "m.o3prm").write_text("""type tally int(0, 40);
      class Bird { Wood wood; boolean sings dependson wood.warm { false: 0.9, 0.1; true: 0.5, 0.5; }; }
      class Wood { Bird[] birds inverse wood; tally songs = count(birds.sings, true);
        boolean warm dependson prev.warm { false: 0.7, 0.3; true: 0.2, 0.8; } initially { [0.5, 0.5] }; }""")
    kb, songs = prmkb.open(), pd.DataFrame({"id": "w", "time": [0, 1], "songs": [9, 12]})
    kb.load(tmp_path / "m.o3prm", Wood=songs, Bird=pd.DataFrame({"id": range(40), "wood": "w"}))
    belief = (0.5 * binom.pmf(9, 40, [0.1, 0.5])) @ [[0.7, 0.3], [0.2, 0.8]] * binom.pmf(12, 40, [0.1, 0.5])

    result = kb.query("Wood.warm", "Bird[0].sings", log_evidence=True, **COUNTED)
    assert result.log_evidence == close(np.log(belief.sum()))
    assert result["Bird[0].sings@1"]["true"] == close(12 / 40)


def test_a_refusal_names_taming_and_a_tamed_answer_gives_advice_of_its_own(tmp_path):
    kb, _ = village(tmp_path, 60, {0: 1, 9: 4})
    kb.observe(*(f"Person[{k}].test@{k}=true" for k in range(1, 9)))
    kb.export(base := tmp_path / "village.duckdb")

    assert "--tame" in run("query", base, "Person.ill", "--memory", "20MB").err
    tamed = run("query", base, "Person.ill", "--memory", "20MB", "--tame", 1e-6).out
    assert "always within the margin" in tamed
    assert "a smaller --tame" in tamed
    assert "--seconds" not in tamed


def test_a_conflict_in_a_counted_town_is_named(tmp_path):
    kb, _ = village(tmp_path, 60, {0: 1, 9: 4})

    with pytest.raises(prmkb.ImpossibleEvidenceError, match=r"sick@3=0.*Person\[1\]\.ill@3|ill@3.*sick@3"):
        kb.query("Town.sick", given=["Town[t].sick@3=0", "Person[1].ill@3=true"])
