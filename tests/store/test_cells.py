"""Missing values, numbers and times in cells, in every verb that reads a table."""

import pandas as pd
import polars as pl
import pytest

import prmkb
from prmkb import PrmkbError
from prmkb.formats.tables.cells import MISSING_WORDS, plain_number
from prmkb.store.file.database import Database
from tests.bases import from_files, from_network
from tests.commands import UMBRELLA
from tests.store.test_workbooks import book_of

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")

MODEL = """
type zone labels(EU, NA);
type heat real(0, 50, 2000);
class Rack { boolean dark { [0.9, 0.1] }; }
class S {
  Rack rack;
  param real p default 0.1;
  boolean b { ["1 - p", "p"] };
  zone z { [0.5, 0.5] };
  heat t { [0.5, 0.5] };
}
class T extends S { boolean own { [0.5, 0.5] }; }
"""
FLU = {"Flu": (["yes", "no"], [], [[0.1, 0.9]]), "Fever": (["yes", "no"], ["Flu"], [[0.8, 0.2], [0.1, 0.9]])}
NUMBERS = {
    **dict.fromkeys(["1250.5", "1250,5", "1,250.5", "1.250,5", "1 250,5", "1\u202f250.5", "1'250.5"], 1250.5),
    **dict.fromkeys(["1,250,000", "1.250.000", "1\xa0250\xa0000", "1,25e6"], 1_250_000),
    **dict.fromkeys(["1,250", "12,50.5", "1,2,3", "1.250.5", "1 25", "0,250.5", ".", "-", "inf"], None),
    **{"1.250": 1.25, "0,250": 0.25, "\u22121 000": -1000, ",5": 0.5, "5.": 5},
}


@pytest.fixture(scope="module")
def kb(tmp_path_factory):
    with from_files(tmp_path_factory.mktemp("cells"), MODEL, Rack="id NULL", S="id 1") as kb:
        yield kb


def saved(folder, text, name="S.csv"):
    (folder / name).write_text(text)
    return folder / name


def test_sql_and_python_read_cells_alike():
    with Database() as database:
        database.run("load/cells")
        select = "SELECT list_transform($texts, lambda text: as_number(text)), missing_words()"
        assert database.execute(select, texts=list(NUMBERS)) == [([*NUMBERS.values()], [*MISSING_WORDS])]
    assert {text: (number := plain_number(text)) and float(number) for text in NUMBERS} == NUMBERS


def test_a_word_for_missing_is_empty_unless_it_is_a_label_an_id_or_a_property(tmp_path):
    rows = " ".join(",".join([word] * 9) for word in ("NA", "N/A", "NaN", "NULL"))
    with from_files(tmp_path, MODEL, Rack="id NULL", S=f"id,class,rack,p,b,z,t,own,note {rows}") as kb:
        assert list(kb.sql("SELECT instance, attribute, state FROM evidence")) == [("NA", "z", "NA")]
        assert list(kb.sql("SELECT id, target_id FROM links")) == [("NULL", "NULL")]
        assert list(kb.sql("SELECT count(*) FROM properties WHERE name = 'note' AND value = id")) == [(4,)]
        assert kb.query("S.b").probs[1::2] == pytest.approx([0.1] * 4)
        path = saved(tmp_path, "id,b,z\nNA,NA,NULL\nNaN,true,NA\n")
        assert kb.observe(path).findings.added == 2
        assert kb.observe(retract=path).findings.removed == 2


def test_missing_words_in_batch_fit_and_json(tmp_path):
    path = saved(tmp_path, "id,Fever\na,NA\nb,yes\nc,NaN\n", "cases.csv")
    with from_network(tmp_path, FLU) as kb:
        for text in ('{"Fever": null}', '{"Fever": NaN}', '{"Fever": "NA"}'):
            assert kb.query("Flu", given=saved(tmp_path, text, "x.json"))["Flu"]["yes"] == pytest.approx(0.1)
        kb.observe("Fever=no")
        expected = [0.02 / 0.83, 0.08 / 0.17, 0.02 / 0.83]
        assert kb.batch(path, "Flu").to_numpy()["Flu=yes"].tolist() == pytest.approx(expected)
        kb.observe(retract="Fever")
        kb.fit(saved(tmp_path, "Flu,Fever\nyes,NA\nno,NULL\nno,no\n", "cases.csv"))
        assert kb.query("Flu")["Flu"]["yes"] == pytest.approx(2 / 5)


def test_numbers_in_findings_and_cases(kb, tmp_path):
    for given in ("S[1].t=1,250.5", saved(tmp_path, "id;t\n1;1.250,5\n")):
        assert kb.query("S[1].t", given=given).probs.tolist() == [0, 1]
    cells = ["1,250.5", "49,9", "50", "2000", "0", "[0;50[", "NaN", "2500", "1,250"]
    answers = kb.batch(pd.DataFrame({"S[1].t": cells}), "S[1].b").to_pandas()
    assert answers["error"].isna().tolist() == [True] * 7 + [False] * 2
    assert "2500 is out of range" in answers["error"][7]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,t\n1,2500\n", "2500 is out of range for .*t, whose intervals are"),
        ('id,t\n1,"(0, 50]"\n', "does not lie within one interval"),
        ('id,t\n1,"1,250"\n', "may mark thousands or decimals"),
        ("id;t;p\n1;1.250;0,5\n", "csv:2: error: the point in '1.250' may mark thousands"),
        ("id,t\n1,1.250\n2,1.250.000\n3,0.5\n", "csv:2: error: the point .* also has '1.250.000'"),
        ("id\tt\tw\n1\t1.250\t3,5\n", "csv:2: error: the point .* also has '3,5'"),
        ('id,t,w\n1,1.250,"3,5"\n', "csv:2: error: the point .* also has '3,5'"),
        ("id;t\n1;900\n2;1.250\n", "csv:3: error: the point .* semicolons"),
    ],
)
def test_a_number_that_does_not_fit_is_refused_with_the_cause(text, message, kb, tmp_path):
    with pytest.raises(PrmkbError, match=message):
        kb.load(saved(tmp_path, text))


@pytest.mark.parametrize(
    "text",
    [
        "id,t\n1,1.250\n",
        "id;t\n1;1.2500\n",
        "id;t;p\n1;1.250;0.5\n",
        "id;t;w\n1;1.250;3,5\n2;0.125;\n",
        "id;t;w\n1;1,25;1.250\n",
        "id,t,host\n1,1.250,192.168.100.200\n",
        'id,t,w\n1,1.250,"1,000"\n',
    ],
)
def test_a_point_that_is_not_in_doubt_marks_decimals(text, kb, tmp_path):
    assert kb.load(saved(tmp_path, text), dry_run=True).findings.added == text.count("\n") - 1


def test_a_point_in_an_id_is_no_mark(kb, tmp_path):
    racks, servers = saved(tmp_path, "id\n1.250\n", "Rack.csv"), saved(tmp_path, "id;rack\n2.500;1.250\n")
    assert kb.load(racks, servers, dry_run=True).links.added == 1


def test_in_a_sheet_only_text_can_have_two_marks(kb, tmp_path):
    book_of([["id", "t"], [1, 1.125], [2, "3,5"]]).save(path := tmp_path / "S.xlsx")
    assert kb.load(path, dry_run=True).findings.added == 2
    book_of([["id", "t"], [1, "1.125"], [2, "3,5"]]).save(path)
    with pytest.raises(PrmkbError, match=":2: error: the point"):
        kb.load(path)


def test_zero_and_one_are_false_and_true(kb, tmp_path):
    for number, probs in (0, [1, 0]), (1, [0, 1]):
        frames = [{"S": pl.LazyFrame({"id": [1], "b": [number]})}, {"S[1].b": float(number)}]
        for given in (f"S[1].b={number}", saved(tmp_path, f"id,b\n1,{number}\n"), *frames):
            assert kb.query("S[1].b", given=given).probs.tolist() == probs
    assert kb.batch(pl.LazyFrame({"S[1].b": [0, 1]}), "S[1].z").to_pandas()["error"].isna().all()
    with (
        from_network(tmp_path, {"a": (["true", "false"], [], [[0.5, 0.5]])}) as reverse,
        pytest.raises(PrmkbError, match="no state '0'"),  # as a position, it would be true
    ):
        reverse.observe("a=0")


def test_empty_text_and_a_spreadsheet_s_word_for_missing_say_nothing(kb, tmp_path):
    assert kb.query("S[1].b", given={"S[1].b": ""}).probs == pytest.approx([0.9, 0.1])
    assert not kb.load(saved(tmp_path, "id,p,b\n1,#N/A,#N/A\n"), dry_run=True)


def test_a_column_from_pandas_cut(kb, tmp_path):
    heat = pd.DataFrame({"id": 1, "t": pd.cut([70], [0, 50, 2000], right=False)})
    assert kb.query("S[1].t", given={"S": heat}).probs.tolist() == [0, 1]
    network = {
        "Age": (["(0, 40]", "(40, 90]"], [], [[0.6, 0.4]]),
        "Ill": (["y", "n"], ["Age"], [[1, 0], [0, 1]]),
    }
    with from_network(tmp_path, network) as flat:
        ages = pd.cut(pd.Series([40, 41, None], name="Age"), [0.0, 40, 90])
        assert flat.batch(ages, "Ill").to_numpy()["Ill=y"].tolist() == pytest.approx([1, 0, 0.6])


def test_a_spreadsheet_s_day_number_is_no_step(tmp_path):
    with prmkb.open() as kb:
        table = saved(tmp_path, "id,time,umbrella,last_step\na,0,true,NA\nb,NA,NA,NA\n", "Day.csv")
        kb.load(saved(tmp_path, UMBRELLA, "day.o3prm"), table, step="1h", start="2026-03-01")
        for times in (["46083"], ["2026-03-01", "46083"], ["3", "46083.5"], [33000]):
            with pytest.raises(PrmkbError, match="looks like a spreadsheet's number for a date"):
                kb.observe(Day=pd.DataFrame({"id": "a", "time": times, "umbrella": True}))
        steps = pd.DataFrame({"id": "a", "time": [20_000, 30_000], "umbrella": True})
        steps[1:].to_parquet(tmp_path / "Day.parquet")
        assert kb.observe(Day=steps, dry_run=True).findings.added == 2
        assert kb.observe(tmp_path / "Day.parquet", dry_run=True).findings.added == 1
