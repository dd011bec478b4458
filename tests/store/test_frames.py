"""A data frame gives the values that it holds, whatever its size and the types of its columns."""

from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from prmkb import PrmkbError
from prmkb.store.file.database import Database
from prmkb.store.tables.inputs import NamedTable
from tests.bases import from_files, from_network

FLU = {
    "Flu": (["yes", "no"], [], [[0.1, 0.9]]),
    "Fever": (["yes", "None"], ["Flu"], [[0.8, 0.2], [0.1, 0.9]]),
}


def cells(frame, first=0):
    with Database() as database, NamedTable("t", frame).open(database, bool) as rows:
        texts = database.execute(f"SELECT COLUMNS('^c') FROM ({rows.relation}) WHERE row > {first} LIMIT 3")
    return rows.names, [list(column) for column in zip(*texts, strict=True)]


@pytest.mark.parametrize(
    ("usual", "odd", "texts"),
    [
        (0, 0.4, ["0", "0.4"]),
        (7, "007", ["7", "007"]),
        ("x", 7.0, ["x", "7"]),
        (True, 2, ["true", "2"]),
        (2**53 + 1, 0.5, [str(2**53 + 1), "0.5"]),
        (1, 2**130, ["1", str(2**130)]),
        (None, "x", [None, "x"]),
        (pd.NA, True, [None, "true"]),
        (np.nan, 2**40, [None, str(2**40)]),
        (Decimal("1.0"), Decimal("0.125"), ["1", "0.125"]),
        (np.float32(0.4), 1, ["0.4", "1"]),
        (np.float32(0.4), 0.5, ["0.4", "0.5"]),
        (date(2026, 3, 1), pd.Timestamp("2026-03-01 07:00"), ["2026-03-01", "2026-03-01 07:00:00"]),
    ],
)
def test_one_odd_object_among_many_keeps_its_value(usual, odd, texts):
    column = pd.Series([usual] * 7 + [odd] + [usual] * 5000, dtype=object)
    assert cells(pd.DataFrame({"a": column}), 6)[1] == [[*texts, texts[0]]]


def test_every_kind_of_pandas_column():
    columns = {
        "cut": (pd.cut([3, 50, np.nan], [0, 40, 90]), ["(0, 40]", "(40, 90]", None]),
        "intervals": (pd.arrays.IntervalArray.from_breaks(range(4)), ["(0, 1]", "(1, 2]", "(2, 3]"]),
        "integers": (pd.Categorical([1, None, 2]), ["1", None, "2"]),
        "booleans": (pd.Categorical([True, None, False]), ["true", None, "false"]),
        "labels": (pd.Categorical(["a", None, " b"]), ["a", None, "b"]),
        "none": (pd.Categorical([None] * 3), [None] * 3),
        "nullable": (pd.array([2**53 + 1, None, 0], "Int64"), [str(2**53 + 1), None, "0"]),
        "sparse": (pd.arrays.SparseArray([0, 0, 1]), ["0", "0", "1"]),
        "half": (np.array([0.4, np.nan, 1], np.float16), ["0.4", None, "1"]),
        "days": (pd.PeriodIndex(["2026-03-01", None, None], freq="D"), ["2026-03-01", None, None]),
        "arrow": (pd.array([0.5, None, 1], "double[pyarrow]"), ["0.5", None, "1"]),
        7: ([b"a", b"b", None], ["a", "b", None]),
    }
    frame = pd.DataFrame({name: column for name, (column, _) in columns.items()}).set_axis([5, 5, 1])
    assert cells(frame) == (list(map(str, columns)), [texts for _, texts in columns.values()])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_keep_names_that_differ_only_in_case(make):
    assert cells(make({"a": [1], "A": [2]})) == (["a", "A"], [["1"], ["2"]])


def test_parquet_keeps_such_names_too(tmp_path):
    pq.write_table(pa.table({"a": [[{"x": 1}]], "A": [2]}), tmp_path / "t.parquet")
    assert cells(tmp_path / "t.parquet")[0] == ["a", "A"]


def test_a_series_is_a_table_of_one_column(tmp_path):
    with from_files(tmp_path, "class S { boolean b { [0.9, 0.1] }; }", S="id 1 2") as kb:
        kb.observe(S=pd.Series([True], pd.Index([2], name="id"), name="b"))
        assert kb.query("S.b").probs[1::2] == pytest.approx([0.1, 1])
        assert kb.load(S=pl.Series("id", ["x"])).instances.added == 1
        with pytest.raises(PrmkbError, match="the Series has no name"):
            kb.load(S=pd.Series([True], pd.Index([2], name="id")))
        with pytest.raises(PrmkbError, match="two columns named 'b'"):
            kb.load(S=pd.DataFrame([[1, True, False]], columns=["id", "b", "b"]))
        with pytest.raises(PrmkbError, match="no column named id"):
            kb.load(S=pa.chunked_array([[1]]))


def test_a_row_of_a_frame_is_findings_and_its_gaps_say_nothing(tmp_path):
    with from_network(tmp_path, FLU) as kb:
        row = pd.DataFrame({"Flu": [None, "no"], "Fever": "yes"}).iloc[0]
        assert kb.query("Flu", given=row)["Flu"]["yes"] == pytest.approx(0.08 / 0.17)
        assert kb.query("Flu", given={"Fever": None})["Flu"]["yes"] == pytest.approx(0.1)
        assert kb.observe(row).findings.added == 1
        answers = kb.batch(pd.Series(["yes", None], name="Fever"), "Flu").to_numpy()
        assert answers["Flu=yes"].tolist() == pytest.approx([0.08 / 0.17] * 2)
