"""Columns such as `topic~a` and `fit --weight`, against Bayes' rule worked out by hand in NumPy."""

import numpy as np
import pandas as pd
import pytest

import prmkb
from prmkb import PrmkbError
from tests.bases import from_files
from tests.commands import UMBRELLA, succeed

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")

MODEL = """
type kind labels(a, b, c);
class Paper {
  kind topic { [0.5, 0.3, 0.2] };
  boolean cited dependson topic { a: 0.9, 0.1; b: 0.4, 0.6; c: 0.2, 0.8; };
}
"""
PRIOR, CITED = np.array([0.5, 0.3, 0.2]), np.array([0.1, 0.6, 0.8])
COLUMNS = ["topic~a", "topic~b", "topic~c"]
BAD_ROWS = {
    ",1,,1": "topic~b is blank, but",
    ",1,1,-2": "topic~c is negative",
    ",high,1,1": "topic~a is not a number",
    ",1,inf,1": "topic~b is not a number",
    ",0,0,0": "are all zero",
    "a,1,2,3": "both a state and likelihoods",
}


def shares(weights):
    return weights / weights.sum(axis=-1, keepdims=True)


def drawn(count):
    """Return likelihoods, among them zeros, extremes and a blank row, and the table that says so."""
    weights = np.random.default_rng(0).random((count, 3))
    weights[:5] = [[1, 1, 1], [0, 1, 0], [0, 0.5, 0], [1e-300, 3e-300, 0], [1e300, 1e299, 5e300]]
    table = pd.DataFrame(weights.copy(), columns=COLUMNS)
    table.loc[0] = np.nan
    return weights, table[COLUMNS[::-1]]


def learned(kb):
    return kb.sql("SELECT probability FROM cpt_entries WHERE attribute = 'topic' ORDER BY state").to_numpy()[
        "probability"
    ]


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    with from_files(tmp_path_factory.mktemp("flat"), MODEL) as kb:
        yield kb


def test_a_load_stores_likelihoods_and_a_table_retracts_them(tmp_path, monkeypatch):
    monkeypatch.setattr("prmkb.store.tables.likelihood_arrays.SLAB_CELLS", 24)
    monkeypatch.setattr("prmkb.store.evidence.stored_findings.SLAB_KEYS", 8)
    weights, table = drawn(12)
    table = table.assign(id=range(12), **{"topic=a": 0.5})
    table.rename(columns={"topic~a": "TOPIC ~ A"}).to_csv(
        tmp_path / "Paper.csv", index=False, sep=";", decimal=",", na_rep="NA"
    )
    with from_files(tmp_path, MODEL) as kb:
        answers = kb.query("Paper.cited")
        assert [answers[f"Paper[{k}].cited"]["true"] for k in range(12)] == pytest.approx(
            shares(weights * PRIOR) @ CITED
        )
        assert kb.sql("SELECT DISTINCT name FROM properties").to_numpy()["name"].tolist() == ["topic=a"]
        assert not kb.observe("Paper[1].topic=b", Paper=pd.concat([table, table])).findings
        with pytest.raises(PrmkbError, match="two different findings"):
            kb.observe("Paper[3].topic~1,2,3", Paper=table)
        assert kb.observe(retract={"Paper": table}).findings.removed == 11


def test_each_subclass_takes_the_columns_of_its_own_type(tmp_path):
    model = """type coarse labels(ok, bad); type fine extends coarse (ok: ok, worn: bad, dead: bad);
    class Part { coarse health { [0.5, 0.5] }; }
    class Pump extends Part { fine health { [0.5, 0.25, 0.25] }; }"""
    header = "id,class,health~ok,health~bad,health~worn,health~dead"
    with from_files(tmp_path, model, Part=f"{header} 1,Part,1,3,, 2,Pump,1,,2,4") as kb:
        assert kb.query("Part[1].health")["Part[1].health"]["ok"] == pytest.approx(0.25)
        assert kb.query("Pump[2].health")["Pump[2].health"]["dead"] == pytest.approx(0.5)


def test_a_batch_weighs_each_row_and_leaves_a_target_its_own_cells_out(flat):
    weights, table = drawn(40)
    table = table.assign(topic=None)
    table.loc[5, [*COLUMNS, "topic"]], weights[5] = [np.nan, np.nan, np.nan, "c"], [0, 0, 1]
    weights[0] = [1, 2, 3]
    answers = flat.batch(table, "cited", given="topic~1,2,3").to_numpy()
    assert answers["cited=true"] == pytest.approx(shares(weights * PRIOR) @ CITED)
    assert answers["log_evidence"] == pytest.approx(np.log(weights @ PRIOR))
    assert flat.batch(table, "topic").to_numpy()["topic=a"] == pytest.approx(np.full(40, 0.5))
    imputed = flat.batch(table[1:], "topic", impute=True).to_numpy()["topic=a"]
    assert imputed == pytest.approx(shares(weights * PRIOR)[1:, 0])


def test_a_bad_row_is_refused_with_its_line_and_in_a_batch_stops_no_other(flat, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("\n".join([",".join(["topic", *COLUMNS]), *BAD_ROWS, ",1,0,1"]))
    answers = flat.batch(path, "cited").to_pandas()
    assert all(fault in error for fault, error in zip(BAD_ROWS.values(), answers["error"][:-1], strict=True))
    assert answers["cited=true"].fillna(-1).tolist() == pytest.approx([-1] * 6 + [0.3])
    with pytest.raises(PrmkbError, match=r"rows.csv:2: .*topic~b is blank"):
        flat.fit(path)
    rows = [f"{k},{row}" for k, row in enumerate(BAD_ROWS)]
    with pytest.raises(PrmkbError) as refusal:
        from_files(tmp_path / "kb", MODEL, Paper=" ".join([",".join(["id", "topic", *COLUMNS]), *rows]))
    for line, fault in enumerate(BAD_ROWS.values(), 2):
        assert refusal.match(rf"Paper.csv:{line}: .*{fault}")


@pytest.mark.parametrize(
    ("states", "message"), [("ab", "no column topic~c"), ("abd", "names no state"), ("abcA", "two columns")]
)
def test_there_is_one_column_for_each_state(states, message, flat):
    table = pd.DataFrame({f"topic~{state}": [1.0] for state in states})
    with pytest.raises(PrmkbError, match=message):
        flat.batch(table, "cited")
    with pytest.raises(PrmkbError, match=message):
        flat.query("cited", given={"Paper": table})


def test_likelihoods_have_steps(tmp_path):
    first = shares(np.array([0.2, 0.6]))
    expected = shares(first @ [[0.7, 0.3], [0.3, 0.7]] * [5, 1])[1]
    readings = pd.DataFrame({"id": "x", "time": [0, 1], "rain~false": [0.2, 5], "rain~true": [0.6, 1]})
    cells = {"0~false": 0.2, "0~true": 0.6, "1~true": 1, "1~false": 5, "0=true": 0.1}
    cases = pd.DataFrame({f"Day[x].rain@{name}": [cell] for name, cell in cells.items()})
    with from_files(tmp_path, UMBRELLA, Day="id x") as kb:
        answers = kb.query("Day[x].rain@1", given={"Day": readings}).to_pandas()
        assert answers["probability"].tolist() == pytest.approx([1 - expected, expected])
        answers = kb.batch(cases, "Day[x].rain@1", impute=True).to_numpy()
        assert answers["Day[x].rain@1=true"] == pytest.approx([expected])


@pytest.mark.parametrize("memory", ["1GB", "1MB"])
def test_a_step_of_em_weighs_likelihoods_and_cases(memory, tmp_path):
    weights, table = drawn(6000)
    times = np.random.default_rng(1).integers(0, 8, 6000) / 4
    table = table.assign(n=times)
    with from_files(tmp_path, MODEL) as kb:
        fitted = kb.fit(table[:-9], table[-9:], weight="n", prior=0, iterations=1, memory=memory)
        expected = shares(times @ shares(weights * PRIOR))
        assert learned(kb) == pytest.approx(expected)
        assert fitted.log_likelihood == pytest.approx(times @ np.log(weights @ expected))


def test_weighted_cases_are_counted(tmp_path):
    (tmp_path / "m.o3prm").write_text(MODEL)
    (tmp_path / "d.csv").write_text("topic,Count\na,4\nb,1.5\n,\nmisspelt,0\nc,0.5\na,2\n")
    succeed("load", tmp_path / "kb.duckdb", tmp_path / "m.o3prm")
    assert "counting" in succeed(
        "fit", tmp_path / "kb.duckdb", tmp_path / "d.csv", "--weight", "count", "--prior", 0
    )
    with prmkb.open(tmp_path / "kb.duckdb") as kb:
        assert learned(kb) == pytest.approx(np.array([6, 1.5, 0.5]) / 8)


def test_bad_weights_are_refused(flat, tmp_path):
    (path := tmp_path / "d.csv").write_text('topic,n\na,1\na,-1\nb,\nc,many\na,"1,250"\n')
    with pytest.raises(PrmkbError, match=r"(?s)d.csv:3: .*'-1'.*:4: .*blank.*:5: .*'many'.*:6: "):
        flat.fit(path, weight="n")
    for cases, weight, message in [
        ([path], "m", "no column"),
        ([path], "topic", "holds"),
        ([], "n", "table of cases"),
    ]:
        with pytest.raises(PrmkbError, match=message):
            flat.fit(*cases, weight=weight)
