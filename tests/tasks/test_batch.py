"""`batch`: its tables, its faulty rows and its limits."""

import duckdb
import numpy as np
import pytest

import prmkb
from prmkb.results import output
from prmkb.tasks import batch as batching
from tests.bases import from_network, grid, records, write_table
from tests.conftest import ROOT, SHARED, needs_shared
from tests.oracle.comparison import close

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning", "error::RuntimeWarning")

ASIA = ROOT / "benchmarks" / "asia.bif"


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
