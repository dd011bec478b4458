"""Memory limits, local workers and a Dask cluster on loopback change no answer, and fail cleanly."""

import os
import signal
import socket
import sys
import threading
from functools import cache, partial

import numpy as np
import pytest

import prmkb
from benchmarks import workloads
from prmkb.engine import executors
from prmkb.engine.executors import Executor
from prmkb.inference.budget import free_bytes
from prmkb.inference.settings import Strategy
from prmkb.tasks import batch as batching
from tests.bases import from_files, from_network, grid, write_table
from tests.commands import run_forked, succeed
from tests.conftest import ROOT
from tests.oracle.comparison import cells, close, close_in_logs

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")


def local_cluster(workers, processes=True):
    return pytest.importorskip("distributed").LocalCluster(
        host="127.0.0.1",
        protocol="tcp://",
        n_workers=workers,
        threads_per_worker=1,
        processes=processes,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(2) as cluster:
        yield cluster


@pytest.fixture(params=["workers", "scheduler"])
def parallel(request):
    if request.param == "workers":
        return {"workers": 2}
    return {"scheduler": request.getfixturevalue("cluster").scheduler_address}


@pytest.fixture(scope="module")
def datacenter(tmp_path_factory):
    with prmkb.open(
        workloads.write(workloads.generate("datacenter", 6000), tmp_path_factory.mktemp("dc"))
    ) as kb:
        yield kb


@pytest.mark.slow
def test_chunks_on_workers_give_the_same_marginals(datacenter, parallel):
    whole, parts = datacenter.query(memory="2GB"), datacenter.query(memory="30MB", **parallel)

    expected, found = whole.rows().to_numpy(), parts.rows().to_numpy()
    assert np.array_equal(found["instance"], expected["instance"])
    assert np.abs(found["probability"] - expected["probability"]).max() < 1e-9
    assert parts.log_evidence == close(whole.log_evidence)


@pytest.mark.slow
def test_a_batch_on_workers_gives_the_same_rows(parallel, tmp_path):
    rows = np.random.default_rng(0).choice(["yes", "no", ""], (60, 3))
    path = write_table(tmp_path / "in.csv", ["xray", "dysp", "smoke"], rows)
    with prmkb.open(ROOT / "benchmarks" / "asia.bif") as kb:
        expected = kb.batch(path, "lung").to_numpy()
        found = kb.batch(path, "lung", strategy=Strategy(cases_per_run=4), **parallel).to_numpy()

    assert found["lung=yes"] == close(expected["lung=yes"])
    assert found["log_evidence"] == close_in_logs(expected["log_evidence"])


SMOKERS = """
class Person { Town town;  boolean smokes { [0.7, 0.3] }; }
class Town { Person[] people inverse town;
  factor peers on people.smokes, people.smokes { [1, 1, 1, 1.01] }; }
"""
QUESTIONS = {
    "ask": ("backbone", lambda kb, **how: kb.ask("?- Site.served(S), Link.a(L, S), Link.up(L).", **how)),
    "do": (
        "waterworks",
        lambda kb, **how: kb.query(do="Pump[B].worn=false", then="District[hill].alarm=true", **how),
    ),
    "why": ("waterworks", lambda kb, **how: kb.why("Pump[B].worn=true", **how)),
    "sensitivity": ("waterworks", lambda kb, **how: kb.sensitivity("District.supplied=true", **how)),
    "importance": ("waterworks", lambda kb, **how: kb.importance("District.supplied=true", **how)),
    "voi": ("waterworks", lambda kb, **how: kb.voi("Pump[B].worn", "Pump.rattles", **how)),
    "decide": ("waterworks", lambda kb, **how: [(kb.decide(**how).expected_utility,)]),
    "mpe": ("waterworks", lambda kb, **how: [(kb.mpe("Pump.worn", **how).log_probability,)]),
    "parfactors": ("smokers", lambda kb, **how: kb.query(given="Person[0].smokes=true", **how)),
    "histograms": ("outbreak", lambda kb, **how: kb.query("Town.spread", given="Town.calls@2=3", **how)),
}


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    people = " ".join(["id,town", *(f"{k},{k % 2}" for k in range(50))])
    smokers = from_files(tmp_path_factory.mktemp("smokers"), SMOKERS, Town="id 0 1", Person=people)
    return cache(lambda name: smokers if name == "smokers" else prmkb.open(ROOT / "fixtures" / name))


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.slow
def test_a_verb_answers_alike_on_either_engine_with_workers_and_on_a_cluster(question, examples, cluster):
    name, ask = QUESTIONS[question]

    def answer(**how):
        result = ask(examples(name), **how)
        rows = result.rows() if hasattr(result, "rows") else result
        # Rows that tie may come in any order.
        rows = sorted(rows, key=lambda row: [cell for cell in row if isinstance(cell, str)])
        return [cell for row in rows for cell in row]

    expected = answer(engine="numpy")
    assert any(isinstance(cell, float) and cell not in (0, 1) for cell in expected)
    for how in ({"engine": "sql"}, {"workers": 2}, {"scheduler": cluster.scheduler_address}):
        assert answer(**how) == [close(cell) if isinstance(cell, float) else cell for cell in expected], how


@pytest.mark.slow
def test_a_refusal_from_a_worker_reads_as_a_local_one(cluster, tmp_path):
    messages = []
    with from_network(tmp_path, grid(20)) as kb:
        for scheduler in (None, cluster.scheduler_address):
            with pytest.raises(prmkb.TooWideError, match="approximate=True") as refusal:
                kb.query("g399", memory="1MB", scheduler=scheduler)
            messages.append(str(refusal.value))

    assert messages[0] == messages[1]


def test_a_batch_outlives_a_dask_worker(cluster, tmp_path, monkeypatch):
    def dying(task):
        from prmkb.tasks.batch import _answer

        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return _answer(task)

    path = write_table(tmp_path / "in.csv", ["xray", "dysp"], [["yes", ""], ["yes", "yes"], ["", ""]])
    monkeypatch.setattr(batching, "_answer", dying)
    with prmkb.open(ROOT / "benchmarks" / "asia.bif") as kb:
        found = kb.batch(path, "lung", scheduler=cluster.scheduler_address).to_numpy()

    assert found["lung=yes"] == pytest.approx([0.488711, 0.621253, 0.055], abs=1e-6)
    assert (tmp_path / "died").exists()


def test_an_error_in_a_task_is_not_hidden(parallel):
    with pytest.raises(ValueError, match="seven"):
        list(Executor(**parallel).map(int, [(0, "7"), (1, "seven")]))


def test_an_unreachable_scheduler(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(executors, "CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"

    with pytest.raises(prmkb.PrmkbError, match="cannot reach the scheduler"):
        list(Executor(scheduler=address).map(abs, [(0, 0)]))


def test_a_scheduler_without_workers(monkeypatch):
    monkeypatch.setattr(executors, "CONNECT_SECONDS", 1)
    with local_cluster(0) as cluster, pytest.raises(prmkb.PrmkbError, match="has no workers"):
        list(Executor(scheduler=cluster.scheduler_address).map(abs, [(0, 0)]))


def test_a_scheduler_that_goes_away_in_mid_job(monkeypatch):
    monkeypatch.setattr(executors, "CONNECT_SECONDS", 1)
    with local_cluster(1, processes=False) as cluster:
        results = Executor(scheduler=cluster.scheduler_address).map(abs, ((k, k) for k in range(50)))
        next(results)

    with pytest.raises(prmkb.PrmkbError, match="did not finish"):
        list(results)


@pytest.mark.skipif(sys.platform != "linux", reason="it uses the limits of Linux")
@pytest.mark.slow
def test_a_full_disk_leaves_the_earlier_output(tmp_path):
    import resource

    (home := tmp_path / "home").mkdir()
    cases = write_table(home / "in.csv", ["id", "xray"], [[k, "yes"] for k in range(500)])
    call = "batch", ROOT / "benchmarks" / "asia.bif", cases, "lung", "--out", home / "out.csv"
    succeed(*call)
    before, room = (home / "out.csv").read_bytes(), 2 * cases.stat().st_size
    outcome = run_forked(tmp_path, partial(resource.setrlimit, resource.RLIMIT_FSIZE, (room, room)), *call)

    assert (outcome.status, "File too large" in outcome.err, "Traceback" in outcome.err) == (1, True, False)
    assert (home / "out.csv").read_bytes() == before
    assert sorted(path.name for path in home.iterdir()) == ["in.csv", "out.csv"]


def interrupting_a_worker():
    answer, first = batching._answer, threading.Lock()

    def interrupted(task):
        assert threading.current_thread() is not threading.main_thread()
        if first.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return answer(task)

    batching._answer = interrupted


@pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")
@pytest.mark.slow
def test_ctrl_c_stops_the_workers_and_leaves_no_output(tmp_path):
    (home := tmp_path / "home").mkdir()
    from_network(home, network := grid(9)).close()
    succeed("load", base := home / "kb.duckdb", home / "network.bif")
    before, rows = base.read_bytes(), np.random.default_rng(0).choice(["on", "off"], (5000, 18))
    cases = write_table(home / "in.csv", list(network)[-18:], rows)
    call = "batch", base, cases, "g0", "--workers", "2", "--out", home / "out.csv"
    outcome = run_forked(tmp_path, interrupting_a_worker, *call)

    assert (outcome.status, outcome.err.strip()) == (130, "")
    assert sorted(path.name for path in home.iterdir()) == ["in.csv", "kb.duckdb", "network.bif"]
    assert base.read_bytes() == before


def test_a_plan_beyond_the_memory_is_recomputed_or_runs_in_sql(tmp_path):
    with from_network(tmp_path, grid(8)) as kb:
        expected, engines = kb.query("g0", given="g63=on"), []
        for memory in ("1MB", "40kB", "10kB"):
            engines.append(kb.explain("g0", given="g63=on", memory=memory).engine)
            assert cells(kb.query("g0", given="g63=on", memory=memory)) == close(cells(expected))

    assert engines == ["numpy", "numpy", "sql"]


def test_the_limit_of_a_container_bounds_the_free_memory(tmp_path):
    (tmp_path / "memory.stat").write_text("anon 1000\nfile 500\n")
    (tmp_path / "memory.max").write_text("5000\n")
    assert free_bytes(tmp_path) == 4000

    (tmp_path / "memory.max").write_text("max\n")
    assert free_bytes(tmp_path) > 5000
