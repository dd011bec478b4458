"""A file that another DuckDB client has edited is refused, and never crashes a compiled loop."""

import shutil

import duckdb
import pytest

import prmkb
from tests.commands import run_forked
from tests.conftest import ROOT

EDITS = {
    "datacenter": [
        "UPDATE finding SET state = 100000000",
        "UPDATE finding SET state = NULL",
        "UPDATE finding SET weight = -1",
        "INSERT INTO finding FROM finding",
        "UPDATE entry SET cell = cell + 1000000",
        "UPDATE entry SET probability = 'nan'",
        "DELETE FROM entry WHERE cell = 1",
        "UPDATE arc SET parent = 100000000",
        "UPDATE arc SET parent = child",
        "UPDATE arc SET chain = 9999",
        "UPDATE arc SET conversion = 7",
        "DELETE FROM arc WHERE chain = 0",
        "UPDATE variable SET attribute = 9999",
        "UPDATE variable SET cpt = 0",
        "UPDATE definition SET attribute = attribute + 1",
        "UPDATE definition SET state = -5 WHERE state IS NOT NULL",
        "UPDATE cpt SET cells = NULL",
        "UPDATE placement SET first_variable = first_variable + 100000",
    ],
    "fleet": [
        "UPDATE finding_0 SET state = 100000000",
        "UPDATE finding_0 SET step = 100000000",
        "DELETE FROM shape_0 WHERE cell = 0",
        "UPDATE variable SET first_cpt = 9999",
    ],
}
TARGETS = {"datacenter": ["Rack.dark", "Service.available"], "fleet": ["Machine.health", "--at", "+1"]}


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    for name in EDITS:
        with prmkb.open(folder / f"{name}.duckdb") as kb:
            clock = {"step": "1d", "start": "2026-03-02"} if name == "fleet" else {}
            kb.load(ROOT / "fixtures" / name, **clock)
            if name == "fleet":
                kb.observe("Machine[press].scrap@1=true")
                kb.advance()
                kb.observe("Machine[press].scrap@2=true")
    return folder


def nothing():
    pass


@pytest.mark.parametrize(("name", "edit"), [(name, edit) for name in EDITS for edit in EDITS[name]])
def test_an_edit_by_hand_is_named(bases, name, edit, tmp_path):
    path = shutil.copy(bases / f"{name}.duckdb", tmp_path)
    with duckdb.connect(path) as client:
        client.execute(edit)
    outcome = run_forked(tmp_path, nothing, "query", path, *TARGETS[name])
    assert (outcome.status, outcome.out) == (1, "") and "is damaged: its table" in outcome.err
