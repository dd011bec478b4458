"""Footers and rows of units are refused by their line, and rows that only look like them are loaded."""

import pandas as pd
import pytest

import prmkb
from prmkb import PrmkbError
from tests.bases import from_files
from tests.store.test_headers import saved

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")

NUMBERS, CODES = ["1", "2", "3"], ["db-1", "db-2", "web-1"]
TOWNS, NAMES = ["Oslo", "Rome", "Riga"], ["Ann Lee", "Bo Ray", "Cy de Wit"]


@pytest.fixture(scope="module")
def kb(tmp_path_factory):
    model = "class Site { Site feed; real(0, 2, inf) load { [0.9, 0.1] }; }"
    return from_files(tmp_path_factory.mktemp("sites"), model, Site="id 0")


def table(header, ids, last):
    return "\n".join([f"{header},staff", *(f"{text},{k % 2 + 4}" for k, text in enumerate(ids)), last, ""])


def readers(kb, path):
    frame = {"Site": pd.read_csv(path, dtype=str)} if path.suffix == ".csv" else {"Site": path}
    return [
        lambda: kb.load(path, dry_run=True).instances.added,
        lambda: kb.load(**frame, dry_run=True).instances.added,
        lambda: prmkb.open().draft(path).loaded.instances.added,
        lambda: len(kb.sql("FROM t", {"t": path})),
    ]


@pytest.mark.parametrize(
    ("ids", "footer", "ending"),
    [
        (NUMBERS, "Source: the registry,", "csv"),
        (NUMBERS, "Source: the registry,", "xlsx"),
        (NUMBERS, "Ops team,\nPage 1,", "csv"),
        (NUMBERS, "Average,4.3", "csv"),
        (CODES, "Prepared by ops,", "csv"),
        (CODES, "(3 rows),", "csv"),
        (TOWNS, "* provisional,", "csv"),
        (TOWNS, "All figures are provisional,", "csv"),
        (NAMES, "Exported 2026-03-01,", "csv"),
        (NAMES, "Source: the registry, March", "csv"),
    ],
)
def test_a_footer_needs_no_gap_to_be_refused(ids, footer, ending, kb, tmp_path):
    for read in readers(kb, saved(table("id", ids, footer), tmp_path / f"Site.{ending}")):
        with pytest.raises(PrmkbError, match=r":[45]: error: .* may be a footer"):
            read()


@pytest.mark.parametrize("footer", ["Source: the registry,", ",\nOps team,"])
def test_a_footer_is_found_in_the_first_column_of_a_table_without_id(footer, kb, tmp_path):
    path = saved(table("town", TOWNS, footer), tmp_path / "Site.csv")
    for read in (lambda: kb.load(path, key="Site=town"), lambda: prmkb.open().draft(path)):
        with pytest.raises(PrmkbError, match="may be a footer"):
            read()


@pytest.mark.parametrize(
    ("ids", "last"),
    [
        (NUMBERS, "4,"),
        (NUMBERS, "spare,"),
        (NUMBERS, "old rack,5"),
        (CODES, "spare rack,"),
        (CODES, "urn:rack:4,"),
        (TOWNS, "Rio de Janeiro,"),
        (TOWNS, "Mission: Impossible,5"),
        (TOWNS, "source,"),
        (NAMES, "Ana Maria de la Cruz,"),
        (["Hall: east", "Hall: west", "Yard"], "Hall: north,"),
    ],
)
def test_a_last_row_that_may_be_an_instance_is_one(ids, last, kb, tmp_path):
    for read in readers(kb, saved(table("id", ids, last), tmp_path / "Site.csv")):
        assert read() == 4


@pytest.mark.parametrize(
    ("units", "ending"),
    [
        (",kg,cm", "csv"),
        (",kg,cm", "xlsx"),
        ("-,stone,", "csv"),
        ("text,[kg],", "csv"),
        ("name,stone,feet", "csv"),
    ],
)
def test_a_row_of_units_is_refused(units, ending, kb, tmp_path):
    path = saved(f"id,mass,span\n{units}\na,70.5,180\nb,NA,171\nc,64,165\n", tmp_path / f"Site.{ending}")
    for read in readers(kb, path):
        with pytest.raises(PrmkbError, match=r":[12]: error: .* may be a row of units"):
            read()


@pytest.mark.parametrize("first", ["z,unknown,", "z,?,-", "z,NA,NA", "z,heavy,175", "z,tbd,tbd", "z,,"])
def test_a_first_row_with_gaps_or_a_stray_word_is_an_instance(first, kb, tmp_path):
    path = saved(f"id,mass,span\n{first}\na,70.5,180\nb,NA,171\nc,64,165\n", tmp_path / "Site.csv")
    for read in readers(kb, path):
        assert read() == 4


def test_words_in_ids_and_slots_are_no_units(kb, tmp_path):
    path = saved("id,feed\nmains,grid\n1,0\n2,1\n3,1\n4,1\n5,1\n6,1\n", tmp_path / "Site.csv")
    assert kb.load(path, dangling="create", dry_run=True).instances.added == 8


def test_a_select_can_leave_such_rows_out(kb, tmp_path):
    path = saved("id,mass\n-,kg\n1,70\n2,64\n3,81\nSource: the registry,\n", tmp_path / "Site.csv")
    with pytest.raises(PrmkbError, match="may be a footer"):
        kb.load(path, select="FROM input")
    select = "FROM input WHERE try_cast(id AS INT) IS NOT NULL"
    assert kb.load(path, select=select, dry_run=True).instances.added == 3


@pytest.mark.parametrize("as_parquet", [False, True])
def test_a_point_that_may_mark_thousands_is_refused_in_the_text_of_a_typed_table(as_parquet, kb, tmp_path):
    def load(**columns):
        frame = pd.DataFrame({"id": ["a", "b"], **columns})
        frame.to_parquet(tmp_path / "Site.parquet")
        return kb.load(Site=tmp_path / "Site.parquet" if as_parquet else frame, dry_run=True)

    with pytest.raises(PrmkbError, match=r":1: error: the point in '1.250' may mark thousands"):
        load(load=["1.250", "3,5"])
    assert load(load=["1.250", "3.5"]).findings.added == 2
    assert load(load=[1.125, 3.0], note=["3,5", "2.500"]).findings.added == 2
