"""The API: every verb that reads, its errors, its guards, and its limits."""

import json
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from pytest import approx

import prmkb
from prmkb import PrmkbError
from prmkb.knowledge_base import METHODS
from prmkb.results import posteriors
from prmkb.serving import calls, lanes
from prmkb.serving.failures import Forbidden
from prmkb.serving.policy import Policy
from tests.commands import DATACENTER, run, succeed
from tests.conftest import ROOT
from tests.serving.client import Client, serving

WATERWORKS = ROOT / "fixtures" / "waterworks"
DRY, WORN = "District[hill].supplied=false", "Pump[A].worn"
ENDLESS = "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n FROM t) SELECT count(*) FROM t"
CALLS = {
    "query": ({"targets": ["Pump.worn"], "given": {"Pump[A].rattles": True}}, ["Pump.worn"]),
    "joint": ({"targets": [WORN, "Pump[B].worn"]}, [WORN, "Pump[B].worn"]),
    "explain": ({"targets": WORN}, [WORN]),
    "mpe": ({"targets": ["Pump.worn"], "top": 2}, ["Pump.worn"]),
    "sample": ({"count": 2, "seed": 1}, []),
    "check": ({"given": ["Pump[A].runs=true", "Station[north].powered=false"]}, []),
    "ask": ({"rules": "?- Pump.worn(P)."}, ["?- Pump.worn(P)."]),
    "why": ({"goal": DRY}, [DRY]),
    "sensitivity": ({"goal": DRY}, [DRY]),
    "importance": ({"goal": {"District[hill].supplied": False}, "among": ["Pump.worn=false"]}, [DRY]),
    "voi": ({"target": WORN, "among": ["Pump.rattles"]}, [WORN]),
    "decide": ({"do": "Pump[B].worn=false"}, []),
    "sql": ({"statement": "FROM instances ORDER BY ALL"}, ["FROM instances ORDER BY ALL"]),
    "info": ({}, []),
}


@pytest.fixture(scope="module")
def waterworks():
    return prmkb.open(WATERWORKS)


@pytest.fixture(scope="module")
def client(waterworks):
    with serving(waterworks) as client:
        yield client


@pytest.fixture(scope="module")
def stored_datacenter(tmp_path_factory):
    prmkb.open(path := tmp_path_factory.mktemp("base") / "dc.duckdb").load(DATACENTER)
    return path


@pytest.fixture
def base(stored_datacenter, tmp_path):
    return shutil.copy(stored_datacenter, tmp_path / "dc.duckdb")


def rounded(text):
    return json.loads(text, parse_float=lambda number: float(f"{float(number):.10g}"))


def test_a_verb_gives_the_json_of_its_method(client, waterworks):
    for name, (keywords, arguments) in CALLS.items():
        own = {each.name for each in METHODS[name].own if each.is_argument}
        options = {key: value for key, value in keywords.items() if key not in own}
        expected = getattr(waterworks, name)(*arguments, **options).to_json()
        assert rounded(json.dumps(client.answer(name, **keywords))) == rounded(expected), name


def test_a_repeated_question_follows_its_findings_and_each_write(base):
    other, target = prmkb.open(base), "Rack[2].dark"
    with serving(prmkb.open(base)) as client:
        for stored in (True, False):
            other.observe({"Server[10].ping": stored})
            for state in (True, False) * 5:
                given = {"Server[11].ping": state}
                found = client.answer("query", targets=target, given=given)["marginals"][target]
                assert found == approx(other.query(target, given=given)[target], rel=1e-9)


def test_the_description_has_every_verb_that_only_reads(client):
    paths = client.request("GET", "/api/openapi.json").body["paths"]
    reading = {name for name, verb in METHODS.items() if not verb.writes} - {"export", "serve"}
    assert {path.removeprefix("/api/") for path in paths} == reading
    body = paths["/api/query"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    assert "given" in body["properties"] and not {"save", "scheduler", "strategy"} & set(body["properties"])


def test_tables_come_as_rows(client, waterworks):
    rows = client.answer("batch", cases=[{"Pump[A].rattles": True}, {"Pump[A].rattles": None}], targets=WORN)
    expected = [waterworks.query(WORN, given=given)[WORN]["true"] for given in ("Pump[A].rattles=true", None)]
    assert [row[f"{WORN}=true"] for row in rows] == approx(expected)
    prices = {"prices": [{"id": "A", "price": 2}, {"id": "B", "price": 3}]}
    assert client.answer("sql", statement="SELECT sum(price) AS total FROM prices", tables=prices) == [
        {"total": 5}
    ]
    reply = client.post("batch", cases=[{"Pump[Z].rattles": True}], targets=WORN)
    assert reply.status == 400 and "prmkb-request" not in json.dumps(reply.body)


def test_findings_come_as_the_rows_of_a_class(client, waterworks):
    rows = [{"id": "A", "rattles": True}, {"id": "B", "rattles": False}]
    found = client.answer("query", targets=WORN, given={"Pump": rows})["marginals"][WORN]
    given = {"Pump[A].rattles": True, "Pump[B].rattles": False}
    assert found == approx(waterworks.query(WORN, given=given)[WORN])
    reply = client.post("query", given={"Pump": [*rows, {"id": "Z", "rattles": True}]})
    assert reply.body["error"].startswith("Pump, row 3: ")


def test_ask_takes_a_goal_with_or_without_rules(client):
    expected = client.answer("ask", rules="?- Pump.worn(P).")
    assert len(expected) == 4 and client.answer("ask", goal="Pump.worn(P)") == expected
    assert client.answer("ask", goal="?- bad(P).", rules="bad(P) :- Pump.worn(P).") == expected


def test_messages_offer_only_what_a_request_can_do(client):
    hint = client.post("query", max_table=1).body["hint"]
    assert "raise 'max_table' to" in hint and hint.endswith("with 'approximate'.")
    assert client.post("query", given="worn").body["hint"].endswith("ping=false'.")
    (row,) = client.answer(
        "batch", cases=[{"Pump[A].rattles": True}], targets="District.supplied", max_table=1
    )
    assert "'max_table'" in row["error"]
    described = json.dumps(client.request("GET", "/api/openapi.json").body["paths"])
    assert "--" not in described and "a file" not in described and ".dl" not in described


@pytest.mark.slow
def test_a_file_that_is_held_makes_the_server_busy_for_a_while(base):
    holding = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with serving(prmkb.open(base, wait=0.05)) as client:
        with subprocess.Popen([sys.executable, "-c", holding, base], **pipes) as holder:
            holder.stdout.readline()
            reply = client.post("info")
        assert (reply.status, reply.body["hint"]) == (503, "let it finish or close it there.")
        assert client.answer("info")["instances"]


@pytest.mark.slow
def test_results_that_are_no_tables(client, base):
    assert DRY in client.answer("report", goal=DRY)["html"]
    assert "<svg" in client.answer("plot", targets=[WORN])["svg"]
    assert "SELECT" in client.answer("ask", rules="?- Pump(P).", sql=True)["sql"]
    assert client.answer("query", targets=WORN, select="SELECT count(*) AS n FROM result") == [{"n": 2}]
    assert len(client.answer("query", targets=[WORN, "Pump[B].worn"], joint=True)["joint"]) == 4
    assert client.answer("cuts", goal="District[hill].safe=false", do="Pump.replace=false")
    with serving(prmkb.open(base)) as other:
        printed = succeed("evaluate", base, "Server.ping", "--no-fit", "--format", "json")
        scores = other.answer("evaluate", target="Server.ping", no_fit=True)
        assert scores["log_loss"] == approx(json.loads(printed)["log_loss"])


def test_python_and_duckdb_write_the_same_json(waterworks, monkeypatch):
    marginals = waterworks.query(approximate=True)
    in_python = marginals.to_json()
    monkeypatch.setattr(posteriors, "MAX_JSON_IN_PYTHON", 0)
    assert json.loads(in_python) == json.loads(marginals.to_json())
    assert in_python.count("\n") == marginals.to_json().count("\n")


def test_an_error_has_its_status_and_a_hint(client):
    for status, words, verb, keywords in [
        (400, "did you mean 'worn'", "query", {"targets": ["Pump[A].wron"]}),
        (400, "did you mean 'targets'", "query", {"target": [WORN]}),
        (400, "must be text", "query", {"targets": [[WORN]]}),
        (400, "at least 1", "mpe", {"top": 0}),
        (400, "whole number", "sample", {"count": 10**30}),
        (400, "not numbers", "query", {"given": {WORN: [10**400, 1]}}),
        (400, "one of auto", "query", {"engine": ["sql"]}),
        (400, "needs the keyword", "sensitivity", {}),
        (400, "syntax error", "sql", {"statement": "SELEC 1"}),
        (404, "did you mean 'query'", "quer", {}),
        (409, "Pump[A].runs=true", "query", CALLS["check"][0]),
        (422, "too wide", "query", {"max_table": 1}),
    ]:
        reply = client.post(verb, **keywords)
        assert (reply.status, list(reply.body)) == (status, ["error", "hint"]), keywords
        assert words in f"{reply.body['error']} {reply.body['hint']}"


def test_a_body_that_is_no_object_is_refused(client):
    repeated, surrogate = '{"given": {"a": "x", "a": "y"}}', r'{"targets": ["\ud800"]}'
    for body in ["{", "[]", b"\xff", "[" * 100_000, '{"seconds": NaN}', repeated, surrogate]:
        assert client.request("POST", "/api/query", body).status == 400
    assert client.request("POST", "/api/query", " " * 1_000_001).status == 413
    assert client.request("POST", "/api/query", " " * 30_000_000, Connection="close").status == 413
    assert client.request("GET", "/api/query").status == 405


def test_no_request_names_a_file_or_writes(client, tmp_path):
    (table := tmp_path / "Pump.csv").write_text("id,rattles\nA,true\n")
    (rules := tmp_path / "goal.dl").write_text("?- Pump(P).")
    out = str(tmp_path / "out")
    for verb, keywords in [
        ("query", {"given": [str(table)]}),
        ("query", {"do": f"Pump={table}"}),
        ("query", {"ignore": [str(table)]}),
        ("query", {"save": True}),
        ("query", {"out": f"{out}.csv"}),
        ("query", {"scheduler": client.address}),
        ("query", {"memory": "1000TB"}),
        ("query", {"workers": 10_000}),
        ("query", {"select": f"FROM read_csv('{table}')"}),
        ("batch", {"cases": str(table), "targets": WORN}),
        ("ask", {"rules": str(rules)}),
        ("sql", {"statement": "FROM t", "tables": {"t": str(table)}}),
        ("sql", {"statement": f"FROM '{table}'"}),
        ("sql", {"statement": f"SELECT (SELECT content FROM read_text('{table}'))"}),
        ("sql", {"statement": "DELETE FROM finding"}),
        ("sql", {"statement": f"SELECT 1; COPY instance TO '{out}.csv'"}),
        ("report", {"goal": DRY, "out": f"{out}.html"}),
        ("export", {"path": out}),
        ("observe", {"findings": ["Pump[A].rattles=true"]}),
        ("load", {"paths": [str(table)]}),
        ("serve", {}),
    ]:
        assert client.post(verb, **keywords).status == 403, keywords
    assert client.post("query", ignore={"Pump": str(table)}).status == 400
    assert "has no attribute" in client.post("query", given=f"Pump.x={table}.bz2").body["error"]
    assert sorted(tmp_path.iterdir()) == [table, rules]


def test_a_foreign_host_or_origin_is_refused(client):
    def status(**headers):
        return client.request("POST", "/api/info", **headers).status

    assert status(Host="localhost:1") == status(Origin=client.address.rstrip("/")) == 200
    for host in ("other.example", "localhost.other.example", "other.example@localhost", "192.0.2.1", "["):
        assert status(Host=host) == 403
    assert status(Origin="http://other.example") == status(Origin="null") == 403
    assert status(Origin="http://127.0.0.1:1") == client.request("GET", "/health", Host="x").status == 403


def test_an_address_beyond_loopback_needs_a_token():
    """A policy opens no socket."""
    for host in ("0.0.0.0", "::", "", "192.0.2.1", "plant.example"):
        with pytest.raises(PrmkbError, match="needs a token"):
            Policy(host=host)
    policy = Policy(host="0.0.0.0", token="secret", names=["Plant.example"])
    for host in ("192.0.2.1:8765", "plant.example"):
        policy.check_place({"host": host, "origin": f"https://{host}"})
    with pytest.raises(Forbidden):
        policy.check_place({"host": "other.example"})


@pytest.mark.slow
def test_a_token_is_asked_for_and_observe_stores(base):
    with serving(prmkb.open(base), token="secret", may_write=True) as client:
        body = json.dumps({"findings": {"Server[7].ping": False}, "retract": ["Server[4].ping"]})
        for shown, status in (("", 403), ("Bearer sécret", 403), ("Bearer secret", 200)):
            reply = client.request("POST", "/api/observe", body, Authorization=shown)
            assert reply.status == status
        assert client.request("GET", "/api/openapi.json").status == 403
        assert client.request("GET", "/health").status == 200
        assert client.request("POST", "/api/fit", Authorization="Bearer secret").status == 403
    assert reply.body["findings"] == {"added": 1, "changed": 0, "removed": 1}
    assert ("7", "false") in list(prmkb.open(base).sql("SELECT instance, state FROM evidence"))


@pytest.mark.slow
def test_threads_get_their_own_answers_and_see_each_write(base):
    other, target = prmkb.open(base), "Rack[2].dark"
    findings = [{f"Server[{server}].ping": state} for server in (8, 9, 11) for state in (True, False)]
    with serving(prmkb.open(base)) as client, ThreadPoolExecutor(6) as pool:

        def ask(given):
            return client.answer("query", targets=target, given=given)["marginals"][target]["true"]

        for state in (True, False):
            other.observe({"Server[10].ping": state})
            expected = [other.query(target, given=given)[target]["true"] for given in findings]
            assert list(pool.map(ask, findings * 3)) == approx(expected * 3, rel=1e-9)


@pytest.mark.slow
def test_warnings_come_with_the_answer(base):
    with serving(prmkb.open(base), may_write=True) as client:
        impossible = [f"Server[{server}].state=down" for server in (0, 4, 8)] + [
            "Service[web].available=true"
        ]
        reply = client.post("observe", findings=impossible)
    assert "impossible" in reply.body["warnings"][0]
    assert json.loads(reply.headers["prmkb-warnings"]) == reply.body["warnings"]


def test_slow_work_holds_nobody_up_and_stops_when_its_client_goes(client):
    connection = client.connect()
    connection.request("POST", "/api/sql", json.dumps({"statement": ENDLESS}))
    client.until_working(1)
    assert client.answer("query", targets=WORN)["exact"]
    connection.close()
    client.until_working(0)


@pytest.mark.slow
def test_the_limits_on_time_size_and_waiting(base, monkeypatch):
    with serving(prmkb.open(base), seconds=0.2) as client:
        for verb, keywords in [
            ("sql", {"statement": ENDLESS}),
            ("ask", {"rules": "n(0). n(M) :- n(N), M is N + 1. ?- n(X)."}),
        ]:
            reply = client.post(verb, **keywords)
            assert reply.status == 422 and "0.2 seconds" in reply.body["error"]
            client.until_working(0)
    with serving(prmkb.open(base)) as client:
        monkeypatch.setattr(calls, "MAX_ANSWER_BYTES", 100)
        assert client.post("query").status == 422
        monkeypatch.setattr(lanes, "MAX_WAITING", 0)
        reply = client.post("info")
        assert (reply.status, reply.headers["retry-after"]) == (503, "1")


@pytest.mark.slow
def test_what_cannot_be_served_is_refused_at_the_start(client, base, tmp_path):
    assert "no such knowledge base" in run("serve", tmp_path / "none.duckdb", "--port", 0).err
    taken = client.address.rstrip("/").rpartition(":")[2]
    assert "cannot listen" in run("serve", base, "--port", taken).err


@pytest.mark.slow
def test_the_command_prints_its_address_and_stops_at_ctrl_c():
    command = [sys.executable, "-m", "prmkb.cli", "serve", WATERWORKS, "--port", "0"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as server:
        try:
            client = Client(server.stdout.readline().strip())
            assert client.answer("info")["instances"] == 9
            client.connect().request("POST", "/api/sql", json.dumps({"statement": ENDLESS}))
        finally:
            server.send_signal(signal.SIGINT)
        assert (server.wait(20), server.stderr.read()) == (130, "")
