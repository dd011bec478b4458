"""Every verb on random models with numeric attributes, against the same models with plain tables."""

import math
import os
import random

import numpy as np
import pytest
from scipy import stats

import prmkb
from tests.bases import from_case, records, write_table
from tests.crossed.conftest import OVER_TIME, STRATEGIES, assert_agrees, every_step
from tests.crossed.conftest import SEEDS as MORE_SEEDS
from tests.generator.cases import observable, random_case
from tests.generator.gauges import VALUES, density, gauge_names
from tests.generator.switches import Switches
from tests.oracle.comparison import assert_fits, close_in_logs
from tests.oracle.grounding import Ground

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning", "error::RuntimeWarning")

FEATURES = ["time", "soft", "factors", "actions", "decisions", "counting", "zeros", "rules"]
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (3, 4))]
if os.environ.get("PRMKB_SEEDS"):
    SEEDS = list(MORE_SEEDS)
WORLDS = 1000


@pytest.fixture(scope="module", params=SEEDS)
def case(request):
    seed = request.param
    features = {FEATURES[seed % len(FEATURES)]: True, "time": seed % 3 == 0}
    return random_case(seed, Switches(numbers=True, **features))


@pytest.fixture(scope="module")
def kb(case, tmp_path_factory):
    with from_case(tmp_path_factory.mktemp("case"), case) as kb:
        yield kb


class Mixture:
    """The distribution of a numeric variable that was not measured."""

    def __init__(self, case, truth, name):
        definition = case.model.classes[-1].definitions[name.partition(".")[2].partition("@")[0]]
        node = truth.ground_after.nodes[name]
        parents = list(dict.fromkeys(node.parents))  # one may be read twice, as different types
        axes = [parents.index(each) for each in node.parents]
        table = np.einsum(node.table, [*axes, len(parents)], list(range(len(parents) + 1)))
        densities = table.reshape(-1, len(VALUES) + 1)
        self.weights = truth.joint(parents).ravel() if parents else np.ones(1)
        written = [rule.probs for rule in definition[0].rules]
        rows = np.array([definition.rows[written.index(list(each))] for each in densities])
        self.rows = stats.norm(*rows.T) if definition.family == "normal" else stats.poisson(rows[:, 0])
        self.is_count = definition.family == "poisson"

    def below(self, value):
        return self.weights @ self.rows.cdf(value)

    def assert_summary(self, found):
        mean = self.weights @ self.rows.mean()
        sd = math.sqrt(self.weights @ (self.rows.var() + (self.rows.mean() - mean) ** 2))
        assert_agrees([found["mean"], found["sd"]], [mean, sd])
        for column, share in (("q05", 0.05), ("q50", 0.5), ("q95", 0.95)):
            if self.is_count:
                assert self.below(found[column] - 1) < share <= self.below(found[column])
            else:
                assert_agrees(self.below(found[column]), share)


def unmeasured(truth):
    return [name for name in gauge_names(truth.labels) if name not in truth.given]


def assert_answers(result, case):
    truth = case.truth
    assert set(result) == set(truth.labels) - set(gauge_names(truth.labels))
    for name in result:
        assert_agrees(list(result[name].values()), truth.marginal(name))
    assert result.log_evidence == close_in_logs(truth.log_evidence)
    for name in gauge_names(truth.labels):
        if name not in truth.given:
            Mixture(case, truth, name).assert_summary(result.numbers[name])
        elif name not in case.ground.descendants(case.do):
            value = VALUES[truth.given[name].index(1)]
            assert list(result.numbers[name].values()) == [value, 0, value, value, value]


def test_marginals_numbers_and_the_weight_of_the_evidence(case, kb):
    names = [name for name in STRATEGIES if case.switches.time or name not in OVER_TIME]
    for name in [None, *random.Random(case.seed).sample(names, 2), *names[-3:-2]]:
        assert_answers(kb.query(**every_step(case), **case.options, **STRATEGIES.get(name, {})), case)


@pytest.mark.slow
def test_an_export_loads_to_the_same_answers(case, kb, tmp_path):
    kb.export(tmp_path / "folder")
    with prmkb.open(tmp_path / "folder") as again:
        assert_answers(again.query(**every_step(case), **case.options), case)


def test_the_likeliest_states_leave_the_numbers_out(case, kb):
    truth, names = case.truth, observable(case.truth)[:3]
    best = kb.mpe(*names, **case.options)
    assert best.log_probability == close_in_logs(math.log(truth.joint(names).max()) + truth.log_evidence)
    if not case.do:
        assert set(kb.mpe(**case.options).states) == set(truth.labels) - set(gauge_names(truth.labels))


def test_samples(case, kb):
    worlds, truth = kb.sample(WORLDS, case.seed, **case.options).rows().to_numpy(), case.truth
    for name in gauge_names(truth.labels):
        if name not in truth.given:
            assert_fits(worlds[name].astype(float) <= 4, Mixture(case, truth, name).below(4))
        elif name not in case.ground.descendants(case.do):
            assert set(worlds[name]) == {str(VALUES[truth.given[name].index(1)])}


def test_why_leaves_out_each_measurement(case, kb):
    truth = case.truth
    measured = [name for name in gauge_names(truth.labels) if name in truth.given]
    goal = next((each for name in measured for each in case.ground.nodes[name].parents), observable(truth)[0])
    rows = {row["finding"]: row for row in records(kb.why({goal: case.labels[goal][0]}, **case.options))}
    for name in measured[:4]:
        without = truth.but(given={other: each for other, each in truth.given.items() if other != name})
        row = rows.get(f"{name}={VALUES[truth.given[name].index(1)]}", {"without": truth.marginal(goal)[0]})
        assert_agrees(row["without"], without.marginal(goal)[0])


def nudging(definition, row, step):
    """Return an edit of the oracle's tables that raises one term of a density."""
    (table,) = definition
    k = [rule.labels for rule in table.rules].index(tuple(row["parent_states"]))
    terms = np.add(
        definition.rows[k], step * (np.arange(len(definition.rows[k])) == (row["parameter"] == "sd"))
    )
    densities = [density(definition.family, terms, value) for value in VALUES]

    def edit(class_, attribute, own, array):
        if own is table:
            array = array.copy()
            array.reshape(-1, len(VALUES) + 1)[k] = [*densities, 1 - sum(densities)]
        return array

    return edit


def test_sensitivity_is_the_slope_by_each_term_of_a_density(case, kb):
    truth, definitions = case.truth, case.model.classes[-1].definitions
    measured = [name for name in gauge_names(truth.labels) if name in truth.given]
    goal = next((each for name in measured for each in case.ground.nodes[name].parents), observable(truth)[0])
    found = records(kb.sensitivity({goal: case.labels[goal][0]}, **case.options))
    rows = [row for row in found if row["class"] == "Gauge"]
    assert len(rows) == sum(np.size(each.rows) for each in definitions.values())
    for term in ("mean", "sd", "rate"):
        row = next(row for row in rows if row["parameter"] == term)
        edits = [nudging(definitions[row["attribute"]], row, step) for step in (1e-5, -1e-5)]
        up, down = (truth.but(ground=Ground(case.model, truth.horizon, edit=each)) for each in edits)
        slope = (up.marginal(goal)[0] - down.marginal(goal)[0]) / 2e-5
        assert row["derivative"] == pytest.approx(slope, rel=1e-6, abs=1e-9)


@pytest.mark.slow
def test_a_batch(case, kb, tmp_path):
    truth, target = case.truth, observable(case.truth)[0]
    free = [
        name
        for name in gauge_names(truth.labels)
        if name not in case.ground.descendants(case.ground.decisions)
    ]
    columns, asked = free[-2:], [name for name in unmeasured(truth) if name not in free[-2:]][:1]
    lines = [[0, 3, 9], [1, "", 0], [2, "", ""]] if columns else []
    table = write_table(
        tmp_path / "cases.csv", ["case", *columns], [line[: 1 + len(columns)] for line in lines]
    )
    answers = records(kb.batch(table, target, *asked, **case.options)) if columns else []
    for answer, line in zip(answers, lines, strict=True):
        cells = {n: np.equal([*VALUES, -1], v) for n, v in zip(columns, line[1:], strict=False) if v != ""}
        own = truth.but(given=truth.given | cells)
        assert_agrees([answer[f"{target}={label}"] for label in case.labels[target]], own.marginal(target))
        assert answer["log_evidence"] == close_in_logs(own.log_evidence)
        for name in asked:
            summary = {key.partition("_")[0]: value for key, value in answer.items() if key.endswith(name)}
            Mixture(case, own, name).assert_summary(summary)
