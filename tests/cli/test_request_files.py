"""Running O3PRMR request files."""

import json

import pytest

import prmkb
from tests.commands import run, succeed
from tests.conftest import ROOT

REQUESTS = ROOT / "fixtures/requests/garden.o3prmr"


def test_a_query_sees_the_observations_so_far():
    found = [
        (each.request, each.marginals["sky.rain"]["true"]) for each in prmkb.run_requests(REQUESTS).queries
    ]
    assert found == [("Morning", pytest.approx(0.18 / 0.26)), ("Evening", pytest.approx(0.2))]


@pytest.mark.slow
def test_each_format_names_the_requests(tmp_path):
    assert "request Evening, line 10\n" in succeed("query", REQUESTS)
    [query] = json.loads(succeed("query", REQUESTS, "--format", "json"))["requests"]["Evening"]
    assert query["marginals"]["lawn.wet"]["true"] == pytest.approx(0.26)
    for name in ["out.csv", "out.json"] * 2:
        succeed("query", REQUESTS, "--out", tmp_path / name)
    header, first, *_ = (tmp_path / "out.csv").read_text().splitlines()
    assert header == "request,line,system,variable,state,probability"
    assert first.startswith("Morning,5,Garden,sky.rain,false,0.30769")


def test_an_option_that_requests_would_ignore_is_refused():
    assert run("query", REQUESTS, "--given", "sky.rain=true").status == 2


def test_a_fault_names_its_line(tmp_path):
    (tmp_path / "ask.o3prmr").write_text("import garden;\nrequest R {\n  lawn.wet = damp;\n}")
    with pytest.raises(prmkb.PrmkbError, match=r"ask.o3prmr:3: error: .* no state 'damp'"):
        prmkb.run_requests(tmp_path / "ask.o3prmr", [REQUESTS.parent])
