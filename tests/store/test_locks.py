"""Threads and processes take turns: nothing that was reported as stored is lost, and nobody starves."""

import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import duckdb
import pytest

import prmkb
from prmkb.store.file.claims import WorkFolder
from prmkb.store.file.locks import ThreadLock, turn
from prmkb.store.file.storage import File
from tests.commands import forks, names_in, run_forked
from tests.store.test_faults import signalling

MODEL = "class S { boolean a { [0.5, 0.5] }; boolean b dependson a { false: 0.9, 0.1; true: 0.1, 0.9; }; }"
STOCK_CLIENT = "import duckdb, sys; duckdb.connect(sys.argv[1], read_only=sys.argv[2] == 'reads')"
linux = pytest.mark.skipif(sys.platform != "linux", reason="uses the locks and signals of Linux")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locks")
    (folder / "model.o3prm").write_text(MODEL)
    (folder / "S.csv").write_text("id\n" + "".join(f"{k}\n" for k in range(24)))
    prmkb.open(folder / "kb.duckdb").load(folder)
    return folder


@pytest.fixture
def base(folder, tmp_path):
    (tmp_path / "home").mkdir()
    return shutil.copy(folder / "kb.duckdb", tmp_path / "home" / "kb.duckdb")


def observe_and_ask(kb, k):
    """Store a finding, and return what the knowledge base then says of it."""
    added = kb.observe(f"S[{k}].b={'true' if k % 2 else 'false'}").findings.added
    return k, added, round(kb.query(f"S[{k}].a")[f"S[{k}].a"]["true"], 9), kb.info().findings > 0


def in_threads(path, ids):
    """Threads share one object, or have their own, while others open and close the file."""
    shared = prmkb.open(path)

    def work(k):
        path.read_bytes()
        return observe_and_ask(shared if k % 3 else prmkb.open(path), k)

    with ThreadPoolExecutor(3) as pool:
        return list(pool.map(work, ids))


def assert_all_stored(kb, told):
    assert sorted(told) == [(k, 1, 0.9 if k % 2 else 0.1, True) for k in range(24)]
    stored = kb.sql("SELECT instance::INTEGER, state FROM evidence ORDER BY ALL")
    assert list(stored) == [(k, "true" if k % 2 else "false") for k in range(24)]


def test_threads_share_a_base_in_memory(folder):
    kb = prmkb.open(folder)
    with ThreadPoolExecutor(4) as pool:
        assert_all_stored(kb, list(pool.map(partial(observe_and_ask, kb), range(24))))


@pytest.mark.slow
def test_threads_and_processes_lose_no_write(base):
    (link := base.parent.with_name("link.duckdb")).symlink_to(base)
    with ProcessPoolExecutor(2, forks) as pool:
        others = [pool.submit(in_threads, path, range(k, 24, 3)) for k, path in enumerate([base, link], 1)]
        told = in_threads(base, range(0, 24, 3)) + [row for other in others for row in other.result()]
    assert_all_stored(prmkb.open(base), told)
    assert names_in(base.parent) == ["kb.duckdb"]


def test_threads_read_one_result(base):
    kb = prmkb.open(base)
    rows, answer = kb.sql("SELECT id::INTEGER FROM instances ORDER BY ALL"), kb.query("S.a")

    def read(_):
        return len(rows), list(rows), len(answer.rows()), answer["S[3].a"]["true"]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read, range(24))) == [(24, [(k,) for k in range(24)], 48, 0.5)] * 24


@linux
@pytest.mark.parametrize("verb", ["reading", "writing"])
def test_the_lock_outlasts_whatever_else_the_process_opens(verb, base, tmp_path):
    with getattr(File(base, 0), verb)():
        base.read_bytes()
        with suppress(duckdb.Error):
            duckdb.connect(base, read_only=True).close()
        with suppress(prmkb.BusyError):
            prmkb.open(base, wait=0).info()
        assert run_forked(tmp_path, tuple, "observe", base, "S[1].a=true", "--wait", 0).status == 75
        client = [sys.executable, "-c", STOCK_CLIENT, base, "reads" if verb == "writing" else "writes"]
        assert b"Could not set lock" in subprocess.run(client, capture_output=True).stderr
    assert run_forked(tmp_path, tuple, "observe", base, "S[1].a=true", "--wait", 0).status == 0


def test_turns_go_in_the_order_of_arrival(tmp_path):
    path, order = tmp_path / "kb", []

    def visit(name):
        with turn(path, name.startswith("writer"), time.monotonic() + 20, None):
            order.append(name)

    with ThreadPoolExecutor(4) as pool, turn(path, False, 0, None):
        pool.submit(visit, "early reader").result()
        for tickets, name in enumerate(["writer 1", "reader", "writer 2"], 2):
            pool.submit(visit, name)
            while len(names_in(tmp_path / ".kb.queue")) < tickets:
                time.sleep(0.001)
        time.sleep(0.02)
        assert order == ["early reader"]
    assert (order[1:], names_in(tmp_path)) == (["writer 1", "reader", "writer 2"], [])


def test_a_thread_that_keeps_asking_lets_another_in():
    lock, done, turns = ThreadLock(), threading.Event(), []

    def keep_asking():
        while not done.is_set():
            with lock, lock:
                turns.append(time.sleep(0.01))

    (thread := threading.Thread(target=keep_asking)).start()
    before = len(turns)
    with lock:
        done.set()
        assert len(turns) - before <= 5
    thread.join()


def test_a_thread_waits_for_a_file_no_longer_than_a_process_would(base):
    storage = File(base, 0.05)
    kb = prmkb.KnowledgeBase(storage)
    with storage.reading(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(kb.info).result().instances == 24
        with pytest.raises(prmkb.BusyError, match="another thread"):
            pool.submit(kb.observe, "S[1].a=true").result()


@linux
def test_the_next_run_clears_what_a_killed_one_left_but_nothing_in_use(folder, base, tmp_path):
    new, kill = base.with_name("new.duckdb"), partial(signalling, signal.SIGKILL, 20)
    assert run_forked(tmp_path, kill, "load", new, folder).status == -signal.SIGKILL
    (left,) = (tmp_path / "tmp").iterdir()
    (left / "spilled").write_text("much")
    assert len(names_in(base.parent)) == 3
    (tmp_path / "tmp" / "prmkb-notes").mkdir()
    with WorkFolder(tmp_path / "tmp", "prmkb-") as in_use:
        assert run_forked(tmp_path, tuple, "load", new, folder, "--wait", 0).status == 0
        assert not left.exists() and in_use.exists() and (tmp_path / "tmp" / "prmkb-notes").exists()
    assert names_in(base.parent) == ["kb.duckdb", "new.duckdb"]
