"""Tables as people save them give what a clean one gives."""

import csv
import gzip
import json
import zipfile
from datetime import datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import prmkb
from prmkb import PrmkbError
from tests.commands import DATACENTER, UMBRELLA, run, succeed

MODEL = """
class Pump {
  param real wear default 0.1;
  boolean broken { ["1 - wear", "wear"] };
  boolean noisy dependson broken { false: 0.9, 0.1; true: 0.2, 0.8; };
}
"""
CLEAN = "id,wear,noisy\nZoë €,0.5,true\n#2,0.25,\n'3',,false\n"
EXPECTED = {"Zoë €": 8 / 9, "#2": 0.25, "'3'": 0.02 / 0.83}
SEMICOLONS = CLEAN.replace(",", ";")
SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS.replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "cp1252": CLEAN.encode("cp1252"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 1).replace("true\n", "true\r").rstrip(),
    "title": "Pumps, all sites,\n\n" + CLEAN,
    "empty rows": CLEAN.replace("true\n", "true\n\n,,\n") + "\n\n",
    "rows of spaces": CLEAN.replace("true\n", "true\n  \n,\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "empty columns in the header only": CLEAN.replace("\n", ",,\n", 1),
    "empty columns in the rows only": CLEAN.replace("\n", ",,\n").replace(",,\n", "\n", 1),
    "spaces": CLEAN.replace(",", " ,  "),
    "spaces around quotes": CLEAN.replace(",true", ',  "true" '),
    "letter case": CLEAN.replace("id,wear,noisy", "ID,Wear,NOISY").replace("true", "TRUE"),
}
ODD_IDS = [
    'a"b',
    "it's",
    "x[1]",
    "a.b",
    "k=v",
    "=1+1",
    "'=1",
    "@home",
    "*",
    "0,5",
    "a;b",
    "'); DROP TABLE instance; --",
    "two\nlines",
    "NA",
    "05",
    "a\\",
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    (path := tmp_path_factory.mktemp("model") / "pumps.o3prm").write_text(MODEL)
    return path


@pytest.fixture
def kb(model):
    with prmkb.open(model) as kb:
        yield kb


def broken(kb):
    return {row[1]: row[4] for row in kb.query("Pump.broken").rows() if row[3] == "true"}


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("way", SAVED)
def test_a_table_saved_another_way_means_the_same(way, kb, tmp_path):
    (path := tmp_path / "pump.CSV").write_bytes(
        SAVED[way] if isinstance(SAVED[way], bytes) else SAVED[way].encode()
    )
    kb.load(path)
    assert broken(kb) == pytest.approx(EXPECTED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,noisy\n1,true\n2,true,false\n", "csv:3: error: the row has 3 cells"),
        ("id,wear,noisy\n1,true\n2,,true\n", "csv:2: error: the row has 2 cells"),
        ('id,noisy\n1,true\n"2,true\n', "csv:3: error: the row has a stray or unclosed quote"),
        ("id,noisy,noisy\n1,true,false\n", "two columns named 'noisy'"),
        ('Title\nid,noisy\n"a\nb",true\n\n2,loud\n', "csv:6: error: .*'loud'"),
        ("id,noisy,\n1,true,5\n", "csv:2: error: .*column without a name"),
        ("", "the table is empty"),
    ],
)
def test_no_row_is_dropped_or_changed_silently(text, message, kb, tmp_path):
    (tmp_path / "Pump.csv").write_text(text)
    with pytest.raises(PrmkbError, match=message):
        kb.load(tmp_path / "Pump.csv")


@pytest.mark.parametrize("ending", ["csv", "csv.gz", "parquet", "xlsx"])
def test_an_odd_path_reads_just_that_file(ending, kb, tmp_path):
    (folder := tmp_path / "id=9").mkdir()
    for name, id in (("it's [1]*?", "meant"), ("it's 1xx", "other")):
        frame, path = pd.DataFrame({"id": [id]}), folder / f"{name}.{ending}"
        {"parquet": frame.to_parquet, "xlsx": frame.to_excel}.get(ending, frame.to_csv)(path, index=False)
    kb.load(f"Pump={folder}/it's [1]*?.{ending}")
    assert list(broken(kb)) == ["meant"]


def test_odd_ids_survive_every_way_in_and_out(kb, model, tmp_path):
    kb.load(Pump=pa.table({"id": ODD_IDS}))
    kb.observe(*(f"Pump[{id}].noisy=true" for id in ODD_IDS))
    for result, key in ((kb.query("Pump.noisy"), "marginals"), (kb.mpe(), "states")):
        prmkb.write(result, tmp_path / "out.json")
        assert set(json.loads((tmp_path / "out.json").read_text())[key]) >= {
            f"Pump[{id}].noisy" for id in ODD_IDS
        }
    prmkb.write(kb.sample(), tmp_path / "world")
    with (tmp_path / "world" / "Pump.csv").open() as file:
        assert not any(row[0].startswith(("=", "@")) for row in csv.reader(file))
    with prmkb.open(model) as again:
        again.load(tmp_path / "world")
        assert set(broken(again)) == set(ODD_IDS)


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow", "stream", "parquet"])
def test_typed_tables_in_and_out(kind, kb, tmp_path):
    table = pa.table(
        {
            "noisy": [True, None, False],
            "id": pa.array(list(EXPECTED)).dictionary_encode(),
            "wear": [0.5, 0.25, float("nan")],
        }
    )
    pq.write_table(table, tmp_path / "t.parquet")
    given = {
        "pandas": table.to_pandas(),
        "polars": pl.from_arrow(table),
        "arrow": table,
        "stream": table.to_reader(),
    }
    kb.load(Pump=given.get(kind, tmp_path / "t.parquet"))
    assert broken(kb) == pytest.approx(EXPECTED)
    result = kb.query("Pump.broken")
    for frame in (result.to_pandas(), result.to_polars(), result.to_arrow()):
        assert pa.table(frame)["probability"].to_pylist() == result.probs.tolist()


def test_the_index_of_a_pandas_frame_counts_if_it_has_a_name(kb):
    kb.load(Pump=pd.DataFrame({"id": ["a"], "wear": [0.5]}).set_index("id"))
    assert broken(kb) == pytest.approx({"a": 0.5})


def test_a_batch_goes_to_polars(kb):
    answers = kb.batch(pl.DataFrame({"noisy": [True]}), "broken").to_polars()
    assert answers["broken=true"].to_list() == pytest.approx([0.08 / 0.17])


@pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")
@pytest.mark.parametrize("ids", [[7.0, 2.0**53], [Decimal("7.00"), Decimal(2**53)], [7, 2**53]])
def test_parquet_with_numeric_ids_and_awkward_columns(ids, kb, tmp_path):
    columns = {"id": ids, "row": [2, 1], "c0": [[0.5], []], "r0": [{"a": 1}, None], 'q"': [None, None]}
    pq.write_table(pa.table(columns), tmp_path / "Pump.parquet")
    kb.load(tmp_path / "Pump.parquet")
    assert set(broken(kb)) == {"7", str(2**53)}


@pytest.mark.parametrize("name", ["Pump.parquet", "Pump.xlsx", "Pump.csv.gz"])
@pytest.mark.parametrize(
    "data", [b"", b"id\n1\n", gzip.compress(b"id\n1\n")[:-6]], ids=["empty", "text", "cut"]
)
def test_a_file_that_is_not_what_its_name_says_is_named(name, data, kb, tmp_path):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(PrmkbError, match=f"{name}: error"):
        kb.load(tmp_path / name)


def test_a_workbook_in_a_folder_stands_for_its_sheets(tmp_path):
    (tmp_path / "model.o3prm").write_bytes((DATACENTER / "model.o3prm").read_text().encode("utf-16"))
    (tmp_path / "~$plant.xlsx").write_text("the lock file of a spreadsheet")
    sheets = {path.stem: list(csv.reader(path.read_text().splitlines())) for path in DATACENTER.glob("*.csv")}
    workbook(tmp_path / "plant.xlsx", **sheets)
    assert succeed("query", tmp_path) == succeed("query", DATACENTER)


@pytest.mark.parametrize(
    ("file", "titles", "prefix"),
    [
        ("Pump", ["Tabelle1"], ""),
        ("export", ["pump"], ""),
        ("x", ["data"], "Pump="),
        ("x", ["Notes", "PUMP"], "Pump="),
    ],
)
def test_a_sheet_is_named_by_itself_its_file_or_the_call(file, titles, prefix, kb, tmp_path):
    rows = [
        ["Pumps"],
        [],
        [None, "ID ", "wear", "noisy"],
        [None, "Zoë €", 0.5, True],
        [],
        [None, "#2", "0,25"],
        [None, "'3'", None, False],
    ]
    path = workbook(
        tmp_path / f"{file}.xlsx", **{title: [["read me"]] if title == "Notes" else rows for title in titles}
    )
    kb.load(f"{prefix}{path}")
    assert broken(kb) == pytest.approx(EXPECTED)


def test_workbooks_serve_wherever_tables_do(tmp_path):
    path = workbook(
        tmp_path / "seen.xlsx", Server=[["id", "ping"], [7.0, False]], Rack=[["id", "dark"], [0, True]]
    )
    cases = workbook(tmp_path / "cases.xlsx", any=[["Rack[0].dark"], [True], [False]])
    gone = workbook(tmp_path / "gone.xlsx", Server=[["id"], [7]], Service=[["id"], ["web"]])
    with prmkb.open(DATACENTER) as kb:
        assert kb.query("Rack[0].dark", given=path)["Rack[0].dark"]["true"] == 1
        assert kb.observe(path).findings.added == 2
        assert kb.observe(retract=path).findings.removed == 2
        assert (
            kb.observe(f"Server={path}", select="SELECT id, 'down' AS state FROM input").findings.added == 1
        )
        assert kb.batch(cases, "Rack[0].dark", impute=True).to_numpy()["Rack[0].dark=true"].tolist() == [1, 0]
        with pytest.raises(PrmkbError, match="several sheets"):
            kb.batch(path, "Site.outage")
        assert kb.remove(gone).instances.removed == 2


def test_the_header_of_a_batch_may_have_another_letter_case():
    with prmkb.open(DATACENTER) as kb:
        answers = kb.batch(pa.table({"RACK[0].DARK": [True, False]}), "Rack[0].dark", impute=True)
    assert answers.to_numpy()["Rack[0].dark=true"].tolist() == [1, 0]


def test_a_date_that_became_a_number_is_not_taken_for_a_step(tmp_path):
    (tmp_path / "day.o3prm").write_text(UMBRELLA)
    (tmp_path / "Day.csv").write_text("id,time,umbrella\na,46082,true\n")
    with pytest.raises(PrmkbError, match=r"csv:2: error: the time 46082 looks like"):
        prmkb.open().load(tmp_path, step="1d")


def test_dates_in_a_sheet(tmp_path):
    (tmp_path / "day.o3prm").write_text(UMBRELLA)
    rows = [
        ["id", "time", "umbrella"],
        ["a", datetime(2025, 3, 1), True],
        ["a", datetime(2025, 3, 4, 9, 30), True],
    ]
    workbook(tmp_path / "days.xlsx", Day=rows)
    with prmkb.open() as kb:
        kb.load(tmp_path, step="1d")
        assert list(kb.query("Day.rain")) == ["Day[a].rain@2025-03-04"]


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        (
            {"Pump": [["Title"], [], ["id", "noisy"], ["a\nb"], [], [2, "loud"]]},
            r"\[Pump\]:6: error: .*'loud'",
        ),
        ({"Pump": [["id"], [1], [], [1]]}, r"\[Pump\]:[24]: error"),
        ({"Pump": [["id", "wear"], [1, "#N/A"]]}, r"\[Pump\]:2: error: the cell B2 holds the error #N/A"),
        ({"Pump": [["id"], [1]], "Pumpe": [["id"], [2]]}, r"\[Pumpe\]: error"),
        ({"Pump": [["id"], *[[]] * 7000, {"XFD": 1}]}, "spans over"),
        ({}, "the workbook is empty"),
    ],
)
def test_errors_name_the_sheet_and_the_row(sheets, message, kb, tmp_path):
    with pytest.raises(PrmkbError, match=message):
        kb.load(workbook(tmp_path / "book.xlsx", **sheets))


def test_a_workbook_that_unpacks_to_too_much_is_refused(model, tmp_path, monkeypatch):
    monkeypatch.setattr("prmkb.formats.tables.workbooks.MAX_UNPACKED_BYTES", 100_000)
    with zipfile.ZipFile(
        path := workbook(tmp_path / "Pump.xlsx", a=[["id"], [1]]), "a", zipfile.ZIP_DEFLATED
    ) as archive:
        archive.writestr("padding", bytes(100_000))
    assert "unpacks to more than" in run("load", tmp_path / "kb", model, path).err


def loaded_with(table, folder):
    (folder / "model.o3prm").write_text(MODEL)
    kb = prmkb.open(folder / "model.o3prm")
    kb.load(Pump=table)
    return kb


def test_a_formula_saved_without_its_value_is_refused(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "wear"], [1, None], ["=A2+1", 0.5]):
        book.active.append(row)
    book.active["B2"].number_format = "0.00"
    book.save(tmp_path / "pumps.xlsx")
    with pytest.raises(PrmkbError, match="A3 holds a formula"):
        loaded_with(tmp_path / "pumps.xlsx", tmp_path)


def test_the_header_of_a_second_export_is_no_instance(tmp_path):
    (tmp_path / "pumps.csv").write_text("id,note\n1,a\nid,note\n2,b\n")
    with pytest.raises(PrmkbError, match=r"pumps.csv:3.*repeats the header"):
        loaded_with(tmp_path / "pumps.csv", tmp_path)


def test_one_number_in_two_spellings_is_pointed_out(tmp_path):
    (tmp_path / "pumps.csv").write_text("id\n7\n7.0\n")
    with pytest.warns(prmkb.PrmkbWarning, match=r"both 7 and 7\.0"):
        assert loaded_with(tmp_path / "pumps.csv", tmp_path).info().instances == 2
