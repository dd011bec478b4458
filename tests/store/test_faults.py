"""Kills, Ctrl-C, full disks, closed pipes and crowds: a knowledge base is whole, and the message is clear."""

import ctypes
import gzip
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from importlib import import_module

import duckdb
import pytest

import prmkb
from prmkb.store.file.database import Database
from tests.commands import DATACENTER, UMBRELLA, forks, names_in, run_forked, succeed

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses the signals and limits of Linux")

WRITES = {
    "create": (None, "load", DATACENTER),
    "load": ("datacenter", "load", "Server.csv", "--sync"),
    "observe": ("datacenter", "observe", "Server.ping=false", "Rack[0].dark=true"),
    "repair": ("umbrella", "observe", "--do", "rain@3=true", "--retract", "umbrella@0..9"),
    "late": ("umbrella", "observe", "umbrella@2026-03-10T20:00=true", "--step", "1d"),
    "rejects": ("datacenter", "observe", "Rack.csv", "--rejects", "bad.csv"),
    "remove": ("datacenter", "remove", "Server[7]", "Server[1]"),
    "mine": ("random", "mine"),
    "advance": ("umbrella", "advance", "--every", "2"),
    "fit": ("datacenter", "fit", "--only", "Server.ping"),
    "draft": (None, "draft", DATACENTER / "Server.csv"),
    "structure": ("couriers", "fit", "--structure", "--target", "late"),
    "rules": ("backbone", "load", "up.dl"),
    "no rules": ("backbone", "remove", "supply.dl"),
    "dated": ("stations", "load", "Pump.csv"),
    "no longer dated": ("moved", "remove", "Pump[p1].station@2026-03-03"),
    "candidates": ("feeders", "load", DATACENTER.parent / "feeders" / "doubts" / "Meter.feeder.csv"),
    "migrate": ("format 2", "info"),
    "save": ("datacenter", "query", "--save"),
}
REPEATABLE = "COLUMNS(lambda c: c NOT IN ('saved_at', 'revision', 'structure_revision', 'rules_revision'))"
MOVE = "id,time,station\np1,2026-03-03,south\n"
ENDLESS = "WITH RECURSIVE r(n) AS (SELECT 0 UNION ALL SELECT n FROM r) SELECT max(n) id, 0 replicas FROM r"


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bases")
    (folder / "umbrella.o3prm").write_text(UMBRELLA)
    prmkb.generate(folder / "model", instances=30, attributes=4, classes=2)
    succeed("load", folder / "datacenter", DATACENTER)
    succeed("draft", folder / "couriers", DATACENTER.parent / "couriers" / "raw" / "deliveries.csv")
    succeed("load", folder / "backbone", DATACENTER.parent / "backbone")
    (folder / "format 2").write_bytes(
        gzip.decompress((DATACENTER.parent / "format-2-static.duckdb.gz").read_bytes())
    )
    succeed("load", folder / "random", folder / "model")
    succeed("load", folder / "umbrella", folder / "umbrella.o3prm")
    succeed("observe", folder / "umbrella", "umbrella@5=true")
    succeed(
        "load", folder / "stations", DATACENTER.parent / "stations", "--step", "1d", "--start", "2026-03-01"
    )
    shutil.copy(folder / "stations", folder / "moved")
    (folder / "Pump.csv").write_text(MOVE)
    succeed("load", folder / "moved", folder / "Pump.csv")
    succeed("advance", folder / "moved", "--to", "5", "--every", "1")
    succeed("advance", folder / "stations", "--to", "5", "--every", "1")
    succeed("load", folder / "feeders", DATACENTER.parent / "feeders")
    return folder


@pytest.fixture
def base(bases, tmp_path):
    (tmp_path / "home").mkdir()
    return shutil.copy(bases / "datacenter", tmp_path / "home" / "kb.duckdb")


def contents(path):
    """Every table's rows, read by a stock client."""
    if not path.exists():
        return None
    with duckdb.connect(path, read_only=True) as client:
        tables = client.execute("SELECT table_name FROM duckdb_tables()").fetchall()
        return {
            name: sorted(
                map(
                    str,
                    client.execute(f'SELECT {REPEATABLE} FROM "{name}"').fetchall(),
                )
            )
            for (name,) in tables
        }


def listing_statements(path):
    fetch = Database.fetch

    def listed(self, text, /, *rest, **inputs):
        with path.open("a") as file:
            print(text.split()[0], file=file)
        return fetch(self, text, *rest, **inputs)

    Database.fetch = listed


def signalling(sign, moment, delay=0.0):
    """Signal this process at its statement number `moment`, or `delay` seconds into it."""
    fetch, numbers = Database.fetch, iter(range(10**9))

    def counted(*arguments, **inputs):
        if next(numbers) == moment:
            send = partial(os.kill, os.getpid(), sign)
            threading.Timer(delay, send).start() if delay else send()
        return fetch(*arguments, **inputs)

    Database.fetch = counted


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.slow
def test_a_killed_or_interrupted_write_leaves_the_state_before_or_after(write, bases, tmp_path):
    start, verb, *rest = WRITES[write]
    (tmp_path / "Server.csv").write_text("id,rack,ping\n0,1,false\n99,2,true\n")
    (tmp_path / "Rack.csv").write_text("id,dark\n0,true\n99,true\n")
    (tmp_path / "up.dl").write_text("Site.served(S) :- Link.a(L, S), Link.up(L).")
    (tmp_path / "Pump.csv").write_text(MOVE)
    rest = [tmp_path / word if str(word).endswith(".csv") or word == "up.dl" else word for word in rest]

    def attempt(name, prepare):
        (folder := tmp_path / name).mkdir()
        if start:
            shutil.copy(bases / start, folder / "kb")
        return run_forked(tmp_path, prepare, verb, folder / "kb", *rest), contents(folder / "kb")

    before = start and contents(bases / start)
    whole, after = attempt("whole", partial(listing_statements, tmp_path / "statements"))
    assert (whole.status, after != before) == (0, True), whole.err
    words = (tmp_path / "statements").read_text().split()
    commits = [k for k, word in enumerate(words) if word == "COMMIT"]
    commit = commits[0] if start else commits[1]  # a new file first commits its views

    killed, state = attempt("before", partial(signalling, signal.SIGKILL, commit))
    assert (killed.status, state) == (-signal.SIGKILL, before)
    for moment, delay in ((commit, 0.001), (commit + 1, 0.002)):
        _, state = attempt(f"during {moment} {delay}", partial(signalling, signal.SIGKILL, moment, delay))
        assert state in (before, after)
    interrupted, state = attempt("interrupted", partial(signalling, signal.SIGINT, commit - 1))
    assert (interrupted.status, interrupted.err.strip(), state) == (130, "", before)
    assert names_in(tmp_path / "interrupted") == ["kb"] * bool(start)


def test_the_draft_of_a_killed_load_is_harmless(tmp_path):
    folder = shutil.copytree(DATACENTER, tmp_path / "dc")
    run_forked(tmp_path, partial(signalling, signal.SIGKILL, 20), "load", folder / "kb", folder)
    assert list(folder.glob(".prmkb-*"))
    assert "19 added" in succeed("load", folder / "kb", folder)
    assert not list(folder.glob(".*"))


def test_a_killed_draft_leaves_no_model_and_a_killed_evaluation_no_change(base, tmp_path):
    before, model = contents(base), tmp_path / "m.o3prm"
    for call in (
        ("draft", base, DATACENTER / "Server.csv", "--replace", "--out", model),
        ("evaluate", base, "Server.ping"),
    ):
        assert run_forked(tmp_path, partial(signalling, signal.SIGKILL, 70), *call).status == -signal.SIGKILL
        assert (contents(base), model.exists()) == (before, False)


def dying_at_a_rename():
    os.replace = os.rename = os.link = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize(
    "call", ["report Rack[1].dark=true --out out.html", "importance Rack[1].dark=true --out out.csv"]
)
def test_a_killed_result_leaves_the_earlier_file(call, base, tmp_path):
    verb, *rest, name = call.split()
    (out := base.with_name(name)).write_text("earlier")
    call = verb, base, *rest, out, "--overwrite"
    assert run_forked(tmp_path, dying_at_a_rename, *call).status == -signal.SIGKILL
    assert out.read_text() == "earlier"
    succeed(*call)
    assert ("outage" in out.read_text(), names_in(base.parent)) == (True, ["kb.duckdb", name])


def interrupting_the_endless():
    fetch = Database.fetch

    def watched(self, text, /, *rest, **inputs):
        if text.startswith("CREATE") and inputs.get("text") == ENDLESS:
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        return fetch(self, text, *rest, **inputs)

    Database.fetch = watched


@pytest.mark.parametrize("inside", ["sql", "rule"])
def test_ctrl_c_inside_duckdb(inside, base, tmp_path):
    rule, before = tmp_path / "Service.replicas.sql", contents(base)
    rule.write_text(ENDLESS)
    call = (
        ["sql", base, ENDLESS]
        if inside == "sql"
        else ["load", base, DATACENTER / "model.o3prm", rule, "--replace"]
    )
    outcome = run_forked(tmp_path, interrupting_the_endless, *call)
    assert (outcome.status, outcome.err.strip(), contents(base)) == (130, "", before)


def assert_refused(outcome, cause):
    assert outcome.status == 1 and cause in outcome.err and "Traceback" not in outcome.err, outcome.err


def writing_calls(base):
    return [
        ("load", base.with_name("new.duckdb"), DATACENTER),
        ("observe", base, "Server.ping=false"),
        ("query", base, "--out", base.with_name("answer.csv")),
    ]


@pytest.mark.parametrize("room", [100, 400])
def test_a_full_disk(room, base, tmp_path):
    before, limit = contents(base), partial(resource.setrlimit, resource.RLIMIT_FSIZE, (room, room))
    for call in writing_calls(base):
        assert_refused(run_forked(tmp_path, limit, *call), "File too large")
    assert contents(base) == before
    assert set(names_in(base.parent)) <= {"kb.duckdb", "kb.duckdb.wal"}
    assert "changed" in succeed("observe", base, "Server.ping=false")


def obeying_permissions():
    """Give up the capabilities by which root may write anywhere."""
    assert ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()) == 0


def test_a_read_only_folder(base, tmp_path):
    before = contents(base)
    base.parent.chmod(0o555)
    for call in writing_calls(base):
        assert_refused(run_forked(tmp_path, obeying_permissions, *call), "Permission denied")
    assert "Rack[1].dark" in run_forked(tmp_path, obeying_permissions, "query", base).out
    assert contents(base) == before


def running_out_of_memory():
    import_module("prmkb.tasks.after_write").after_load = lambda *_: bytearray(1 << 60)


def test_running_out_of_memory(base, tmp_path):
    before = contents(base)
    assert_refused(run_forked(tmp_path, running_out_of_memory, "remove", base, "Server[7]"), "memory ran out")
    assert contents(base) == before


@pytest.mark.parametrize("call", [["info"], ["query", "--format", "json"]])
def test_a_closed_pipe_is_quiet_and_leaves_no_temporary_files(call, base, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    (tmp_path / "tmp").mkdir()
    with os.fdopen(writer) as pipe:
        done = subprocess.run(
            [sys.executable, "-m", "prmkb.cli", *call, base],
            stdout=pipe,
            stderr=subprocess.PIPE,
            env=os.environ | {"TMPDIR": str(tmp_path / "tmp")},
        )
    assert (done.returncode, done.stderr, names_in(tmp_path / "tmp")) == (1, b"", [])


def test_a_full_stdout(base):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = subprocess.run(
            [sys.executable, "-m", "prmkb.cli", "info", base], stdout=full, stderr=subprocess.PIPE
        )
    assert (done.returncode, done.stderr) == (1, b"error: No space left on device\n")


def hammer(base, state):
    """Give all servers one reading, or see that they all have the same."""
    with prmkb.open(base) as kb:
        for _ in range(4):
            if state:
                kb.observe(f"Server.ping={state}")
            assert len({cells["true"] for cells in kb.query("Server.ping").values()}) == 1


@pytest.mark.parametrize("workers", ["processes", "threads"])
def test_readers_and_writers_see_whole_states(workers, base):
    succeed("observe", base, "Server.ping=true")
    with ProcessPoolExecutor(4, forks) if workers == "processes" else ThreadPoolExecutor(4) as pool:
        list(pool.map(partial(hammer, base), ["true", "false", None, None]))
    assert prmkb.open(base).info().findings == 12


def test_a_held_file_names_its_holder_and_is_waited_for(base, tmp_path):
    with duckdb.connect(base) as client:
        refused = run_forked(tmp_path, tuple, "info", base, "--wait", "0.05")
        assert refused.status == 75 and f"PID {os.getpid()}" in refused.err
        threading.Timer(0.5, client.close).start()
        assert run_forked(tmp_path, tuple, "info", base).status == 0


def test_an_open_base_and_its_results_block_no_writer(base, tmp_path):
    with prmkb.open(base) as kb:
        rows, answer = kb.sql("FROM instances WHERE class = 'Server'"), kb.query("Server.state")
        assert run_forked(tmp_path, tuple, "remove", base, "Server[7]", "--wait", "0").status == 0
        assert len(kb.query("Server.state")) == 11
    assert (len(list(rows)), len(dict(answer))) == (12, 12)
