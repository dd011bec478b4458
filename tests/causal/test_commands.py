"""What the commands print and write."""

import json

import pytest

from tests.commands import run
from tests.conftest import ROOT

GOAL = "Pump[A].worn=true"
COLUMNS = {
    ("why", GOAL): "finding without weight expected",
    ("why",): "finding expected",
    ("importance", "Pump[A].runs=false"): "variable state if_so change if_not birnbaum raw rrw criticality",
    ("sensitivity", GOAL): "class attribute parent_states state probability derivative parameter",
    ("voi", "Pump[A].worn"): "variable bits",
    ("voi",): "variable value",
}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    path = tmp_path_factory.mktemp("waterworks") / "kb.duckdb"
    assert run("load", path, ROOT / "fixtures" / "waterworks").status == 0
    return path


@pytest.mark.parametrize("command", COLUMNS, ids=" ".join)
def test_rows_are_a_list_of_objects_and_replace_their_own_file(base, command, tmp_path):
    rows, names = json.loads(run(command[0], base, *command[1:], "--format", "json").out), COLUMNS[command]
    assert " ".join(rows[0]).startswith(names)
    for _ in range(2):
        assert run(command[0], base, *command[1:], "--out", tmp_path / "rows.csv").status == 0


def test_policies_and_explanations_are_documents(base):
    decisions = json.loads(run("decide", base, "--do", "Pump[A].replace=true", "--format", "json").out)
    assert list(decisions) == ["exact", "expected_utility", "policies", "alternatives"]
    assert decisions["policies"][0] == {"decision": "Pump[B].replace", "given": {}, "state": "false"}
    best = json.loads(run("mpe", base, "Pump.worn", "--top", 2, "--format", "json").out)
    assert (
        best["exact"] and [list(each) for each in best["explanations"]] == [["log_probability", "states"]] * 2
    )


@pytest.mark.parametrize("command", [("why", GOAL), ("decide",), ("mpe", "Pump.worn", "--top", 3)])
def test_a_picture_is_written(base, command, tmp_path):
    assert run(command[0], base, *command[1:], "--out", path := tmp_path / "chart.png").status == 0
    assert path.read_bytes().startswith(b"\x89PNG")
