"""`batch` against enumeration and unrolling."""

import math
import random

import duckdb
import numpy as np
import pytest

import prmkb
from prmkb.inference.settings import Strategy
from prmkb.results import output
from prmkb.tasks import batch as batching
from tests.bases import from_case, from_network, from_temporal_case, grid, write_table
from tests.conftest import ROOT, SHARED, needs_shared
from tests.oracle.cases import random_case
from tests.oracle.comparison import close
from tests.oracle.elimination import Impossible
from tests.oracle.temporal.cases import random_temporal_case
from tests.oracle.temporal.description import last_step, step_of
from tests.oracle.temporal.families import FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning", "error::RuntimeWarning")

ASIA = ROOT / "benchmarks" / "asia.bif"
WAYS = [
    (Strategy("lanes", 4), "numpy"),
    (Strategy("lanes", 1024), "numpy"),
    (Strategy("copies"), "numpy"),
    (Strategy("lanes", 16), "sql"),
    (Strategy("copies"), "sql"),
]


def records(rows):
    return [dict(zip(rows.columns, row, strict=True)) for row in rows]


def random_rows(rng, columns, labels):
    """Return rows of blanks, states and pairs of states, among them a repeated and an empty one."""
    rows = [
        ["|".join(rng.choices(labels[name], k=rng.choice([0, 1, 1, 2]))) for name in columns]
        for _ in range(10)
    ]
    return [*rows, rows[0], [""] * len(columns)]


def check_ways(seed, kb, path, targets, expected):
    """`expected` has for each row its probabilities and log evidence, or None."""
    for strategy, engine in WAYS[: 5 if seed % 4 == 0 else 3]:
        rows = kb.batch(path, *targets, impute=True, engine=engine, strategy=strategy)
        for row, numbers in zip(records(rows), expected, strict=True):
            assert row["error"] == (None if numbers else batching.IMPOSSIBLE)
            if numbers:
                assert {name: row[name] for name in numbers} == close(numbers)
            else:
                assert row["log_evidence"] is None


@pytest.mark.parametrize("seed", range(1, 7))
def test_rows_equal_enumeration(seed, tmp_path):
    case, rng = random_case(seed), random.Random(seed)
    joint = case.joint
    columns = list(dict.fromkeys([*rng.sample(list(joint.labels), 3), *list(case.findings)[:1]]))
    targets = list(dict.fromkeys([*case.targets, columns[0], *list(case.findings)[-1:]]))
    rows, expected = random_rows(rng, columns, joint.labels), []
    for row in rows:
        weights = joint.probs
        for name, cell in (case.findings | {n: c for n, c in zip(columns, row, strict=True) if c}).items():
            weights = weights * np.isin(joint.labels[name], cell.split("|"))[joint.states[name]]
        numbers = {
            f"{name}={label}": weights[joint.states[name] == k].sum() / (weights.sum() or 1)
            for name in targets
            for k, label in enumerate(joint.labels[name])
        }
        expected.append(numbers | {"log_evidence": math.log(weights.sum())} if weights.any() else None)

    with from_case(tmp_path, case) as kb:
        check_ways(seed, kb, write_table(tmp_path / "in.csv", columns, rows), targets, expected)


@pytest.mark.parametrize(("seed", "family"), list(enumerate(FAMILIES, 1)))
def test_rows_over_time_equal_the_unrolled_model(family, seed, tmp_path):
    case, rng = random_temporal_case(family, seed), random.Random(seed)
    labels, last = case.unrolled.labels, last_step(case.stored)
    names = [name for name in labels if (step_of(name) or 0) <= last]
    soft = [name for name, weights in case.stored.items() if sum(map(bool, weights)) > 1]
    columns, targets = list(dict.fromkeys([*rng.sample(names, 3), *soft[:2]])), rng.sample(names, 3)
    rows, expected = random_rows(rng, columns, labels), []
    for row in rows:
        cells = {n: tuple(np.isin(labels[n], c.split("|"))) for n, c in zip(columns, row, strict=True) if c}
        try:
            truth = case.unrolled.distribution(case.stored | cells, last)
        except Impossible:
            expected.append(None)
            continue
        numbers = {
            f"{n}={label}": truth.marginals[n][k] for n in targets for k, label in enumerate(labels[n])
        }
        expected.append(numbers | {"log_evidence": truth.log_total})

    with from_temporal_case(tmp_path, case) as kb:
        check_ways(seed, kb, write_table(tmp_path / "in.csv", columns, rows), targets, expected)


def test_blanks_are_summed_out_and_only_faulty_rows_are_flagged(tmp_path):
    rows = [["yes", "", "", ""], ["yes", "yes", "", ""], [""] * 4, ["", "", "yes", "no"], ["yse", "", "", ""]]
    path = write_table(tmp_path / "in.csv", ["xray", "dysp", "tub", "either"], [*rows, rows[3]])
    with prmkb.open(ASIA) as kb, pytest.warns(prmkb.PrmkbWarning, match="3 rows have no answer"):
        answers = records(kb.batch(path, "lung"))

    assert [row["lung=yes"] for row in answers[:3]] == pytest.approx([0.488711, 0.621253, 0.055], abs=1e-6)
    assert [row["lung=yes"] for row in answers[3:]] == [None] * 3
    assert answers[3]["error"] == batching.IMPOSSIBLE
    assert "xray has no state 'yse'" in answers[4]["error"]


def test_a_table_without_rows_keeps_its_columns(tmp_path):
    with prmkb.open(ASIA) as kb:
        rows = kb.batch(write_table(tmp_path / "in.csv", ["xray"], []), "lung")

        assert rows.columns == ["xray", "lung=yes", "lung=no", "log_evidence", "exact", "error"]
        assert list(rows) == []


def test_one_state_and_labels_that_differ_in_case(tmp_path):
    network = {"u": (["only"], [], [[1]]), "x": (["a", "A"], ["u"], [[0.3, 0.7]])}
    path = write_table(tmp_path / "in.csv", ["u", "x"], [["only", "A"], ["", "a"], ["only", ""]])
    with from_network(tmp_path, network) as kb, pytest.warns(prmkb.PrmkbWarning, match="only in case"):
        rows = kb.batch(path, "x", "u", impute=True)
        output.write(rows, tmp_path / "out.csv")

    written = np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1, usecols=(2, 3, 4))
    assert written == close(np.array([[0, 1, 1], [1, 0, 1], [0.3, 0.7, 1]]))


def test_a_row_that_is_too_wide_leaves_the_others_their_answers(tmp_path):
    network = grid(16)
    rows = [["", *["on"] * 255], [*[""] * 255, "on"], ["", "on", *[""] * 254]]
    with from_network(tmp_path, network) as kb:
        answers = records(kb.batch(write_table(tmp_path / "in.csv", network, rows), "g0", memory="200kB"))

    assert [row["error"] for row in answers] == [None, prmkb.errors.worded(batching.TOO_WIDE), None]
    assert answers[0]["g0=on"] == close(0.3 * 0.36 / (0.3 * 0.36 + 0.7 * 0.09))
    assert answers[2]["g0=on"] == close(0.3 * 0.6 / (0.3 * 0.6 + 0.7 * 0.3))


@needs_shared
def test_many_parquet_rows_keep_their_order_and_types(tmp_path):
    cases, out = tmp_path / "in.parquet", tmp_path / "out.parquet"
    duckdb.sql(
        """SELECT (k * 7919 % 300007)::INTEGER AS id, DATE '2020-01-01' + (k % 9)::INTEGER AS day,
        ['LOW', 'HIGH', NULL][k % 3 + 1] AS BP, ['LOW', NULL][k % 2 + 1] AS CVP FROM range(300000) AS t(k)"""
    ).write_parquet(str(cases))
    with prmkb.open(SHARED / "corpus" / "bn" / "alarm.bif.gz") as kb:
        output.write(kb.batch(cases, "LVFAILURE"), out)
        before, after = duckdb.read_parquet(str(cases)), duckdb.read_parquet(str(out))
        first = after.select("BP, CVP").limit(6).fetchall()
        givens = [
            {name: cell for name, cell in zip(("BP", "CVP"), row, strict=True) if cell} for row in first
        ]
        singles = [kb.query("LVFAILURE", given=given)["LVFAILURE"]["TRUE"] for given in givens]

    assert after.types[:4] == before.types
    assert np.array_equal(after.fetchnumpy()["id"], before.fetchnumpy()["id"])
    assert np.abs(after.fetchnumpy()["LVFAILURE=TRUE"] - np.resize(singles, 300_000)).max() < 1e-9


@pytest.mark.parametrize("cut", [{"at": 2, "until": 2}, {"at": 2, "filter": True}, {"at": 7, "until": 2}])
def test_columns_after_the_last_step_that_counts_are_ignored(cut, tmp_path):
    name, cells = "Machine[drill].scrap@{}".format, [("true", "false"), ("false", "true"), ("true", "")]
    table = write_table(tmp_path / "cases.csv", [name(6), name(1)], cells)
    with prmkb.open() as kb:
        kb.load(ROOT / "fixtures/fleet", step="1d")
        answers = kb.batch(table, "Machine[drill].health", **cut)
        for row, (_, early) in zip(answers, cells, strict=True):
            single = kb.query("Machine[drill].health", given={name(1): early} if early else {}, **cut)
            assert row[2:5] == pytest.approx(single.probs.tolist(), abs=1e-12)


def test_a_target_is_predicted_without_its_own_cell_unless_it_is_to_be_imputed(tmp_path):
    network = {"ill": (["y", "n"], [], [(0.2, 0.8)]), "hot": (["y", "n"], ["ill"], [(0.9, 0.1), (0.3, 0.7)])}
    cases = write_table(tmp_path / "cases.csv", ["ill", "hot"], [["y", "y"], ["n", "y"], ["", "y"]])
    with from_network(tmp_path, network) as kb:
        predicted, imputed = records(kb.batch(cases, "ill")), records(kb.batch(cases, "ill", impute=True))

    assert [row["ill=y"] for row in predicted] == close([0.18 / 0.42] * 3)
    assert [row["ill=y"] for row in imputed] == close([1, 0, 0.18 / 0.42])
    assert [row["log_evidence"] for row in predicted] == close(np.log([0.18, 0.24, 0.42]))
