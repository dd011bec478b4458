"""A sheet gives what its cells show."""

import zipfile
from datetime import datetime

import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from prmkb import PrmkbError, PrmkbWarning
from prmkb.formats.tables import workbooks
from tests.bases import from_files

MODEL = """
class Rack { boolean dark { [0.9, 0.1] }; }
class S {
  Rack rack;
  boolean down dependson rack.dark { false: 0.9, 0.1; true: 0.01, 0.99; } otherwise { [0.9, 0.1] };
}
"""


def book_of(rows, *merged):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    return book


def read(book, folder, *changes):
    """Return the lines of the table. Each change replaces some text in the saved XML."""
    book.save(folder / "draft.xlsx")
    with zipfile.ZipFile(folder / "draft.xlsx") as draft, zipfile.ZipFile(folder / "t.xlsx", "w") as archive:
        for name in draft.namelist():
            text = draft.read(name).decode()
            for old, new in changes:
                text = text.replace(old, new)
            archive.writestr(name, text)
    sheet = workbooks.clean_copy(folder / "t.xlsx", "S", folder / "t.csv", {"id", "a", "b"}.__contains__)
    return [",".join(sheet.names), *(folder / "t.csv").read_text().replace('"', "").splitlines()]


def test_every_row_of_a_merged_cell_is_linked(tmp_path):
    book_of([["id", "rack"], [1, "A"], [2], [3], [4]], "B2:B4").save(tmp_path / "S.xlsx")
    with from_files(tmp_path, MODEL, Rack="id,dark A,true") as kb:
        assert kb.query("S.down").probs[1::2] == pytest.approx([0.99, 0.99, 0.99, 0.1])


@pytest.mark.parametrize(
    ("rows", "merged", "lines"),
    [
        ([["id", "a", "b"], [1, "x"], [2]], ["B2:C3"], ["id,a,b", "1,x,x", "2,x,x"]),
        ([["id", "a"], [1, "x"], [None, "y"]], ["A2:A3"], ["id,a", "1,x", "1,y"]),
        ([["Title"], ["id", "a"], [1, "x"]], ["A1:B1", "D7:E9"], ["id,a", "1,x"]),
        ([["id", "Readings"], [None, "a", "b"], [1, "x", "y"]], ["A1:A2", "B1:C1"], ["id,a,b", "1,x,y"]),
        ([["id", "a", None, "b"], [1, "x", None, "y"]], ["B1:C1", "B2:C2"], ["id,a,,b", "1,x,,y"]),
    ],
)
def test_merged_cells(rows, merged, lines, tmp_path):
    assert read(book_of(rows, *merged), tmp_path) == lines


def test_what_is_hidden_or_filtered_out_is_read_but_for_another_sheet(tmp_path):
    book = book_of([["id", "a"], [1, "x"], [2, "y"]])
    book.active.auto_filter.ref = "A1:B3"
    book.active.auto_filter.add_filter_column(1, ["y"])
    book.active.row_dimensions[2].hidden = book.active.column_dimensions["B"].hidden = True
    book.create_sheet("Choices").append(["x", "y"])
    book["Choices"].sheet_state = "hidden"
    assert read(book, tmp_path) == ["id,a", "1,x", "2,y"]


def test_a_sheet_of_notes_is_passed_over_unless_it_is_named_for_a_class(tmp_path):
    book = book_of([["id", "rack"], [1, "A"]])
    book.create_sheet("Read me", 0).append(["Exported on Monday"])
    for row in (["id", "dark"], ["A", True]):
        (book["Rack"] if "Rack" in book else book.create_sheet("Rack")).append(row)
    book["Rack"].sheet_state = "hidden"
    book.save(tmp_path / "S.xlsx")
    with pytest.warns(PrmkbWarning, match=r"\[Read me\].*passed over"), from_files(tmp_path, MODEL) as kb:
        assert kb.query("S.down").probs[1] == pytest.approx(0.99)
        assert kb.remove(S=tmp_path / "S.xlsx").instances.removed == 1


def test_dates_count_from_the_workbook_s_own_epoch(tmp_path):
    book = book_of([["id", "a", "b"], [1, datetime(2026, 3, 2), datetime(2026, 3, 2, 7)]])
    book.epoch = CALENDAR_MAC_1904
    assert read(book, tmp_path)[1] == "1,2026-03-02,2026-03-02 07:00:00"


def test_a_formula_counts_as_its_saved_value(tmp_path):
    book, computed = book_of([["id", "a"], [1, "=0.1*3"]]), (' fullCalcOnLoad="1"', "")
    assert read(book, tmp_path, ("</f><v></v>", "</f><v>0.30000000000000004</v>"))[1] == "1,0.3"
    assert read(book, tmp_path, ("</f><v></v>", "</f><v>0</v>"), computed)[1] == "1,0"
    with pytest.raises(PrmkbError, match=":2: error: the cell B2 holds a formula"):
        read(book, tmp_path, ("</f><v></v>", "</f><v>0</v>"))  # as XlsxWriter saves any formula


def test_an_error_matters_only_in_the_table(tmp_path):
    assert read(book_of([["#REF!"], ["id", "a"], [1, "x"]]), tmp_path) == ["id,a", "1,x"]
    with pytest.raises(PrmkbError, match="the cell AB2 holds the error #DIV/0!"):
        read(book_of([["id"], {"A": 1, "AB": "#DIV/0!"}]), tmp_path)


def test_a_repeated_header_is_no_row(tmp_path):
    with pytest.raises(PrmkbError, match=":3: error: this row repeats the header"):
        read(book_of([["id", "note"], [1, "x"], ["id", "note"]]), tmp_path)


def test_a_note_merged_across_the_ids_is_no_row(tmp_path):
    with pytest.raises(PrmkbError, match=":3: error: 'Source: ERP' is merged across"):
        read(book_of([["id", "note"], [1, "x"], ["Source: ERP"]], "A3:B3"), tmp_path)
    wide = book_of([["id", None, "a"], [1, None, "x"]], "A1:B1", "A2:B2")
    assert read(wide, tmp_path) == ["id,,a", "1,,x"]
