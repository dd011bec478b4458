"""Running O3PRMR request files."""

import json

import pytest

import prmkb
from prmkb.cli.options import Output
from prmkb.cli.showing import run_requests
from tests.conftest import ROOT

REQUESTS = ROOT / "fixtures/requests/garden.o3prmr"


def test_a_query_sees_the_observations_so_far():
    found = [
        (each.request, each.marginals["sky.rain"]["true"]) for each in prmkb.run_requests(REQUESTS).queries
    ]
    assert found == [("Morning", pytest.approx(0.18 / 0.26)), ("Evening", pytest.approx(0.2))]


def test_each_format_names_the_requests(capsysbinary, tmp_path):
    run_requests(REQUESTS, None, Output("table"))
    assert b"request Evening, line 10\n" in capsysbinary.readouterr().out
    run_requests(REQUESTS, None, Output("json"))
    [query] = json.loads(capsysbinary.readouterr().out)["requests"]["Evening"]
    assert query["marginals"]["lawn.wet"]["true"] == pytest.approx(0.26)
    run_requests(REQUESTS, None, Output(out=tmp_path / "out.csv"))
    header, first, *_ = (tmp_path / "out.csv").read_text().splitlines()
    assert header == "request,line,system,variable,state,probability"
    assert first.startswith("Morning,5,Garden,sky.rain,false,0.30769")


def test_a_fault_names_its_line(tmp_path):
    (tmp_path / "ask.o3prmr").write_text("import garden;\nrequest R {\n  lawn.wet = damp;\n}")
    with pytest.raises(prmkb.PrmkbError, match=r"ask.o3prmr:3: error: .* no state 'damp'"):
        prmkb.run_requests(tmp_path / "ask.o3prmr", [REQUESTS.parent])
