"""A class without a key: no new row is lost, and no old one counts twice."""

import gzip

import numpy as np
import pandas as pd
import pytest

import prmkb
from prmkb import PrmkbError
from tests.commands import run, succeed
from tests.conftest import ROOT

VISITS = [f"{'xyz'[door]},{paid}" for door, paid in np.random.default_rng(0).integers(0, (3, 2), (60, 2))]


def saved(path, rows, header="door,paid"):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join([header, *rows, ""]))
    return path


def stored(kb):
    rows = kb.sql("SELECT door, paid = 'true' FROM visits ORDER BY id::INT")
    return [f"{door},{'' if paid is None else int(paid)}" for door, paid in rows]


@pytest.fixture
def kb(tmp_path):
    kb = prmkb.open(tmp_path / "kb.duckdb")
    kb.draft(saved(tmp_path / "visits_2025.csv", VISITS[:40]))
    return kb


def test_equal_rows_in_another_file_or_a_frame_are_new(kb, tmp_path):
    days = [["x,1"], ["x,1"], ["x,1", "y,0"], VISITS[:19], VISITS[:19]]
    paths = [saved(tmp_path / f"visits_2026-02-0{k}.csv", rows) for k, rows in enumerate(days, 1)]
    assert [kb.load(path).instances.added for path in paths] == [1, 1, 2, 19, 19]
    assert not kb.load(*paths, tmp_path / "visits_2025.csv")
    frame = pd.DataFrame({"door": ["x"], "paid": [1]})
    assert [kb.load(visits=frame).instances.added for _ in range(2)] == [1, 1]
    assert stored(kb) == [*VISITS[:40], *(row for day in days for row in day), "x,1", "x,1"]


def test_equal_sheets_of_one_workbook_are_different_tables(kb, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "week.xlsx") as book:
        for day in ("visits 1", "visits 2"):
            pd.DataFrame({"door": ["x"], "paid": [1]}).to_excel(book, sheet_name=day, index=False)
    assert kb.load(path).instances.added == 2
    assert not kb.load(path)


def test_a_file_of_the_same_name_may_grow_or_hold_other_rows(kb, tmp_path):
    assert kb.load(saved(tmp_path / "visits_2025.csv", VISITS[:45])).instances.added == 5
    assert kb.load(saved(tmp_path / "next" / "visits_2025.csv", VISITS[::-1])).instances.added == 60
    days = [["x,1"], ["y,0"], ["x,1", "z,0"], ["x,1", "z,0", "z,1"]]
    assert [kb.load(saved(tmp_path / "visits.csv", rows)).instances.added for rows in days] == [1, 1, 2, 1]


@pytest.mark.parametrize("rows", [40, 50])
@pytest.mark.parametrize("as_frame", [False, True])
def test_a_cumulative_export_is_refused_until_it_is_synced_or_appended(rows, as_frame, kb, tmp_path):
    path = saved(tmp_path / "visits_2026.csv", VISITS[:rows])
    table = pd.read_csv(path) if as_frame else path
    with pytest.raises(PrmkbError, match=r"(?s)all 40 rows of visits_2025.csv.*sync=True.*append=True"):
        kb.load(visits=table)
    assert kb.load(visits=table, append=True, dry_run=True).instances.added == rows
    assert kb.load(visits=table, sync=True).instances.added == rows - 40
    assert stored(kb) == VISITS[:rows]


def test_the_commands_take_append(tmp_path):
    base = tmp_path / "kb.duckdb"
    paths = [saved(tmp_path / f"visits_{year}.csv", VISITS[:20]) for year in (2025, 2026)]
    assert "--append" in run("draft", base, *paths).err
    assert "40 added" in succeed("draft", base, *paths, "--append")
    assert "20 added" in succeed("load", base, paths[0], "--append")
    assert "nothing changed" in succeed("load", base, *paths)


@pytest.mark.parametrize(
    "rows",
    [
        [*VISITS[:3], "x,", *VISITS[4:40]],
        [*VISITS[:3], "x,", *VISITS[4:50]],
        [*VISITS[:30], "x,", *VISITS[31:40]],
        [*VISITS[:3], *VISITS[4:40]],
        [*VISITS[50:], *VISITS[:40]],
        VISITS[:39],
    ],
    ids=["corrected", "corrected and grown", "corrected late", "deleted", "newest first", "cut short"],
)
def test_an_edited_file_is_not_added_a_second_time(rows, kb, tmp_path):
    path = saved(tmp_path / "visits_2025.csv", rows)
    with pytest.raises(PrmkbError, match=r"an edit of the earlier file"):
        kb.load(path)
    kb.load(path, sync=True)
    assert stored(kb) == rows


@pytest.mark.slow
def test_a_sync_keeps_the_findings_of_rows_that_have_not_moved(kb, tmp_path):
    kb.load(saved(path := tmp_path / "visits.csv", ["x,", "y,"]), sync=True)
    kb.observe("visits[2].paid=true")
    kb.load(saved(path, ["x,", "y,", "z,"]), sync=True)
    assert stored(kb) == ["x,", "y,1", "z,"]
    kb.load(saved(path, ["x,", "z,"]), sync=True)
    assert stored(kb) == ["x,", "z,"]


def test_a_sync_of_several_files_keeps_the_rows_of_all(kb, tmp_path):
    paths = [saved(tmp_path / f"visits_{k}.csv", VISITS[k : k + 10]) for k in (40, 50)]
    kb.load(*paths, sync=True)
    assert stored(kb) == VISITS[40:]
    assert not kb.load(*paths)


def test_a_table_that_was_loaded_names_its_own_rows_for_a_removal(kb, tmp_path):
    first, second, other = (saved(tmp_path / f"visits_{k}.csv", ["x,1"]) for k in (1, 2, 3))
    kb.load(first, second)
    with pytest.raises(PrmkbError, match="these are new"):
        kb.remove(other)
    kb.remove(first)
    assert list(kb.sql("SELECT id FROM visits WHERE id::INT > 40")) == [("42",)]


def test_a_base_of_format_3_knows_its_tables_though_not_their_names(tmp_path):
    packed = (ROOT / "fixtures/format-3-drafted.duckdb.gz").read_bytes()
    (tmp_path / "kb.duckdb").write_bytes(gzip.decompress(packed))
    kb = prmkb.open(tmp_path / "kb.duckdb")
    saved_answers = kb.sql("SELECT DISTINCT instance, given, margin FROM posteriors")
    assert list(saved_answers) == [("1", ["sales[3].shop=a"], 0)]
    year = saved(tmp_path / "sales_2025.csv", ["a,0", "b,1", "b,0"] * 10, "shop,ok")
    assert kb.load(year).instances.added == 1  # the one that was removed
    day = saved(tmp_path / "sales_2026-01-02.csv", ["a,1"], "shop,ok")
    with pytest.raises(PrmkbError, match="begins with the row of an earlier one"):
        kb.load(day)
    assert kb.load(day, append=True).instances.added == 1
    kb.export(tmp_path / "out")
    assert not prmkb.open(tmp_path / "out").load(year, day)
