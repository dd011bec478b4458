"""One rule for blanks in every verb that reads a table, and `--missing`, which names more."""

import pandas as pd
import pytest

import prmkb
from prmkb import PrmkbError
from prmkb.formats.tables.cells import MISSING_WORDS
from tests.bases import from_files, from_network
from tests.commands import succeed
from tests.store.test_workbooks import book_of

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")

MODEL = """
class Farm { }
class Cow {
  Farm farm;
  param real age default 3;
  labels(brown, unknown) coat { [0.5, 0.5] };
  boolean ill { [0.9, 0.1] };
  real(-inf, 39, inf) heat dependson ill { false: 0.8, 0.2; true: 0.1, 0.9; };
}
"""
FLU = {"Flu": (["yes", "no"], [], [[0.1, 0.9]]), "Fever": (["yes", "no"], ["Flu"], [[0.8, 0.2], [0.1, 0.9]])}
BLANKS = [
    *((word, None) for word in ("NA", "\\N", "<NA>")),
    ("?", "?"),
    ("-999", -999),
    ("-999.0", "-999"),
    ("-999", ["-999.00", "none"]),
]


@pytest.fixture
def kb(tmp_path):
    return from_files(tmp_path, MODEL, Farm="id 0 1", Cow="id a b")


def saved(path, *lines):
    path.write_text("\n".join([*lines, ""]))
    return path


@pytest.mark.parametrize(("cell", "missing"), BLANKS)
def test_a_blank_is_one_in_every_reader(cell, missing, kb, tmp_path):
    cows = saved(tmp_path / "Cow.csv", "id,heat,ill", f"a,{cell},{cell}", "b,40,")
    assert kb.observe(cows, missing=missing, dry_run=True).findings.added == 1
    assert kb.query("Cow[a].ill", given=cows, missing=missing).probs == pytest.approx([0.9, 0.1])
    whole = saved(tmp_path / "whole.csv", "id,farm,age,heat", f"a,{cell},{cell},{cell}")
    assert not kb.load(Cow=whole, missing=missing)

    header = "Cow[a].heat,Cow[b].ill~false,Cow[b].ill~true"
    cases = saved(tmp_path / "cases.csv", header, f"{cell},{cell},{cell}", "40,1,1")
    answers = kb.batch(cases, "Cow[a].ill", missing=missing).to_numpy()
    assert answers["Cow[a].ill=true"].tolist() == pytest.approx([0.1, 1 / 3])

    tables = {"milk": saved(tmp_path / "milk.csv", "cow,litres", f"a,{cell}", "b,25")}
    total = kb.sql("SELECT count(litres), sum(litres) FROM milk", tables, missing=missing)
    assert list(total) == [(1, 25)]
    few = kb.ask("?- milk(C, L), L < 30.", tables=tables, missing=missing)
    assert [row[0] for row in few] == ["b"]


@pytest.mark.parametrize(("cell", "missing"), BLANKS[1::3])
def test_a_blank_is_one_in_learning(cell, missing, tmp_path):
    kb = from_network(tmp_path, FLU)
    rows = ["yes,yes", "no,no"] * 3
    cases = saved(tmp_path / "cases.csv", "Flu,Fever", *rows, f"no,{cell}", f"no,{cell}")
    assert kb.evaluate("Fever", cases, folds=2, missing=missing).cases == 6
    kb.fit(cases, missing=missing)
    assert kb.query("Flu")["Flu"]["yes"] == pytest.approx(4 / 10)
    with pytest.raises(PrmkbError, match="names the blanks of a table of cases"):
        kb.fit(missing="?")


def test_a_named_blank_is_no_blank_where_it_is_a_label_or_an_id(kb, tmp_path):
    rows = ["0,0,0,unknown,unknown,unknown", "7,7,7,0,0.0,NA"]
    kb.load(saved(tmp_path / "Cow.csv", "id,farm,age,coat,ill,note", *rows), missing=["0", "7", "unknown"])
    found = kb.sql("SELECT id, farm, age, coat, ill, note FROM Cow WHERE id IN ('0', '7') ORDER BY id")
    assert list(found) == [("0", "0", 3, "unknown", None, None), ("7", None, 3, None, None, "NA")]


def test_what_a_load_is_told_holds_for_that_load_alone(kb):
    kb.load(Cow=pd.DataFrame({"id": ["a"], "heat": [0.0]}), missing=0)
    assert kb.load(Cow=pd.DataFrame({"id": ["a"], "heat": [0.0]})).findings.added == 1


def test_what_draft_is_told_holds_for_later_tables_and_is_in_the_model(tmp_path):
    depths = [-999, "-999.0", "n.d.", *(k / 2 for k in range(60))]
    wells = saved(tmp_path / "wells.csv", "id,depth,dry", *(f"{k},{x},{k % 2}" for k, x in enumerate(depths)))
    base, model = tmp_path / "kb.duckdb", tmp_path / "wells.o3prm"
    printed = succeed("draft", base, wells, "--missing", "-999", "--missing", "n.d.", "--out", model)
    assert "over 0 to 29.5" in printed and "unsure" not in printed
    (again := prmkb.open()).load(model, wells)
    later = pd.DataFrame({"id": [100, 101], "depth": [-999.0, 4]})
    for kb in (prmkb.open(base), again):
        assert kb.load(wells=later).findings.added == 1
        assert not kb.observe(wells=later)
        assert list(kb.sql("SELECT count(depth), (SELECT count(*) FROM properties) FROM wells")) == [(61, 0)]
    again.fit()
    cases = pd.DataFrame({"wells[100].depth": [-999, None, -5]})
    weights = again.batch(cases, "wells[100].dry").to_numpy()["log_evidence"]
    assert weights[0] == weights[1] > weights[2]


@pytest.mark.parametrize("word", MISSING_WORDS)
def test_a_column_of_numbers_is_drafted_as_one_however_many_blanks_it_has(word):
    laps = pd.DataFrame({"id": range(90), "time": [word, word, "{}.5"] * 30})
    laps["time"] = [text.format(k) for k, text in enumerate(laps["time"])]
    report = prmkb.open().draft(laps=laps)
    assert report.columns[1].detail == "3 intervals, over 2.5 to 89.5; 67% blank"


def test_among_texts_a_word_such_as_na_stays_in_a_table_of_your_own(kb, tmp_path):
    lands = saved(tmp_path / "lands.csv", "id,code,area,rank", "NA,NA,824,NA", "7,ZA,NA,NULL", "8,BW,7,NA")
    assert list(kb.sql("FROM t", {"t": lands})) == [
        ("NA", "NA", 824, None),
        ("7", "ZA", None, None),
        ("8", "BW", 7, None),
    ]
    assert list(kb.sql("SELECT count(id), count(code) FROM t", {"t": lands}, missing="NA")) == [(3, 2)]
    assert [row[0] for row in kb.ask('?- t(_, "NA", A, _).', tables={"t": lands})] == ["824"]
    assert not len(kb.ask("?- t(I, _, _, R), R > 0.", tables={"t": lands}))
    kb.load(Farm=pd.DataFrame({"id": ["NA"]}))
    assert len(kb.ask("?- t(F), Farm(F).", tables={"t": pd.DataFrame({"farm": ["NA"]})})) == 1


def test_typed_tables_of_your_own_have_blanks_too(kb):
    frame = pd.DataFrame({"x": [1.5, -999, float("nan")], "n": [-999, 2, 3]})
    assert list(kb.sql("SELECT sum(x), sum(n) FROM t", {"t": frame}, missing=-999)) == [(1.5, 5)]


def test_a_formula_s_error_can_be_named_as_a_blank(kb, tmp_path):
    book_of([["id", "heat"], ["a", "#DIV/0!"], ["b", 40]]).save(path := tmp_path / "Cow.xlsx")
    with pytest.raises(PrmkbError, match="holds the error #DIV/0!"):
        kb.load(path)
    assert kb.load(path, missing="#DIV/0!").findings.added == 1


def test_each_command_that_reads_a_table_takes_the_option(tmp_path):
    from_network(tmp_path, FLU)
    base, option = tmp_path / "kb.duckdb", ("--missing", "?")
    cases = saved(tmp_path / "cases.csv", "Flu,Fever", *["yes,yes", "no,no", "no,?"] * 2)
    one = saved(tmp_path / "one.csv", "Flu,Fever", "no,?")
    table = ("--table", f"t={saved(tmp_path / 't.csv', 'a,x', 'p,5', 'q,?')}")
    assert "findings  1 added" in succeed("load", base, tmp_path / "network.bif", one, *option)
    assert "nothing changed" in succeed("observe", base, one, *option)
    succeed("observe", base, "--retract", one, *option)
    assert "no state" not in succeed("batch", base, cases, "Flu", *option)
    assert "4 findings" in succeed("evaluate", base, "Fever", cases, "--folds", 2, *option)
    succeed("fit", base, cases, *option)
    assert succeed("sql", base, "SELECT sum(x) FROM t", *table, *option).split()[-1] == "5"
    assert succeed("query", base, "--select", "SELECT sum(x) FROM t", *table, *option).split()[-1] == "5"
    assert succeed("ask", base, "?- t(A, X), X > 1.", *table, *option).split()[4:6] == ["p", "5"]


@pytest.mark.parametrize(
    ("lines", "answers"),
    [
        (["name,Fever", "Ann,yes", ",", "Bob,", ",no", ",", " , "], 3),
        (["Fever,ward,name", "yes,,", ",,", ",2,"], 2),
        (["Fever,Flu", "yes,", ",", ","], 3),
        (["Fever,Flu,", "yes,,", ",,", "no,,"], 3),
    ],
)
def test_an_empty_row_is_padding_only_where_a_column_is_passed_through(lines, answers, tmp_path):
    assert len(from_network(tmp_path, FLU).batch(saved(tmp_path / "cases.csv", *lines), "Flu")) == answers


@pytest.mark.parametrize("word", MISSING_WORDS)
def test_a_stored_property_that_is_blank_passes_no_comparison(word, kb):
    kb.load(Cow=pd.DataFrame({"id": ["a", "b"], "litres": [word, "25"]}))
    for test in ("L > 20", "L < 30"):
        assert [row[0] for row in kb.ask(f"?- Cow.litres(C, L), {test}.")] == ["b"]
    assert [row[0] for row in kb.ask("?- Cow.litres(C, L), L != 25.")] == ["a"]
    kb.load(Cow=pd.DataFrame({"id": ["a"], "litres": ["plenty"]}))
    with pytest.raises(PrmkbError, match="'plenty' is not a number"):
        kb.ask("?- Cow.litres(C, L), L > 20.")


@pytest.mark.parametrize(
    "question",
    [
        ("query", "Cow[a].ill", "Cow[b].ill", "--joint"),
        ("mpe",),
        ("sample", "--seed", 1),
        ("explain",),
        ("check",),
        ("why", "Cow[b].ill=true"),
        ("sensitivity", "Cow[b].ill=true"),
        ("importance", "Cow[a].heat=40"),
        ("voi", "Cow[a].ill"),
    ],
)
def test_every_question_takes_named_blanks_in_a_given_table(question, kb, tmp_path):
    marked = saved(tmp_path / "marked.csv", "id,ill,heat", "a,?,", "b,,40")
    clean = saved(tmp_path / "clean.csv", "id,ill,heat", "a,,", "b,,40")
    verb, *arguments = question
    kb.export(base := tmp_path / "herd.duckdb")
    expected = succeed(verb, base, *arguments, "--given", f"Cow={clean}")
    assert succeed(verb, base, *arguments, "--given", f"Cow={marked}", "--missing", "?") == expected


def test_named_blanks_hold_in_the_tables_of_actions_too(kb):
    cows = {"Cow": pd.DataFrame({"id": ["a", "b"], "ill": ["?", "true"]})}
    for option in ("do", "then"):
        assert kb.query("Cow.ill", **{option: cows}, missing="?").probs == pytest.approx([0.9, 0.1, 0, 1])
    kb.observe("Cow.ill=true")
    assert kb.query("Cow.ill", ignore=cows, missing="?").probs == pytest.approx([0, 1, 0.9, 0.1])
