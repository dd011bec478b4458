"""The server: small questions through the API, clicks on the page, and many clients for a long time."""

import json
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from typing import Any
from urllib.parse import urlencode, urlsplit

import numpy as np
import psutil

import prmkb
from benchmarks import browser
from benchmarks.harness import ROOT, BenchmarkError, Cost, best, check_same, repeats, timed
from benchmarks.report import Row, Rows, at_least, at_most, verdict
from benchmarks.setting import Setting
from benchmarks.suite import real_meshes

QUESTIONS, MACHINES, CLICKS, CLIENTS = 2000, 300, 7, 32
EARLIER_MILLISECONDS = 60
"""What a question about one machine of the fleet took in release 0.3, on two cores."""
ENDLESS = "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n FROM t) SELECT count(*) FROM t"
_CLICK = """
const [key, parts, done] = arguments;
const waiting = new Set(parts);
const start = performance.now();
document.addEventListener("shown", function note({ target }) {
  if (!waiting.delete(target.id) || waiting.size > 0) return;
  document.removeEventListener("shown", note);
  requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
});
[...document.querySelectorAll(".state")].find((state) => state.dataset.key === key).click();
"""


@dataclass(frozen=True)
class Server:
    address: str
    process: psutil.Process

    def connect(self) -> HTTPConnection:
        return HTTPConnection(urlsplit(self.address).netloc, timeout=120)


@contextmanager
def served(kb: Path) -> Iterator[Server]:
    command = [sys.executable, "-m", "prmkb.cli", "serve", str(kb), "--port", "0"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            if not (address := process.stdout.readline().strip()):
                raise BenchmarkError(f"{' '.join(command)} did not start")
            yield Server(address, psutil.Process(process.pid))
        finally:
            process.terminate()


def _send(connection: HTTPConnection, path: str, body: object = None) -> tuple[int, Any]:
    if body is None:
        connection.request("GET", path)
    else:
        connection.request("POST", path, json.dumps(body).encode())
    response = connection.getresponse()
    return response.status, json.loads(response.read())


def _each(connection: HTTPConnection, path: str, bodies: Sequence[object]) -> list[Any]:
    replies = [_send(connection, path, body) for body in bodies]
    if failed := [reply for status, reply in replies if status != 200]:
        raise BenchmarkError(f"{path} failed: {failed[0]}")
    return [reply for _, reply in replies]


def first_page(kb: Path) -> tuple[Cost, Cost]:
    """Return the time until a new server listens, and from then until it has sent all of its first page."""

    def open_page() -> None:
        _each(connection, "/page/clock", [{}])
        if _each(connection, "/page/view", [{}])[0]["data"]:
            _each(connection, "/page/geometry", [{}])
        while _each(connection, "/page/suspects", [{}])[0]["done"] < 1:
            pass

    with ExitStack() as stack:
        started, server = timed(lambda: stack.enter_context(served(kb)))
        connection = stack.enter_context(closing(server.connect()))
        return started, timed(open_page)[0]


def _check(kb: Path, questions: Sequence[dict[str, Any]], replies: Sequence[Any]) -> None:
    """Compare the last few answers with those of a knowledge base that has kept nothing."""
    for question, reply in list(zip(questions, replies, strict=True))[-3:]:
        with prmkb.open(kb) as fresh:
            expected = fresh.query(*question["targets"], given=question["given"]).probs
        check_same(np.array([p for probs in reply["marginals"].values() for p in probs.values()]), expected)


def api(setting: Setting) -> Rows:
    """Small questions through the API, on one connection, each with another finding"""
    kb = ROOT / "fixtures" / "datacenter"
    questions: list[dict[str, Any]] = [
        {"targets": ["Rack[1].dark"], "given": {f"Server[{k % 12}].ping": k % 5 < 2}}
        for k in range(QUESTIONS)
    ]
    with served(kb) as server, closing(server.connect()) as connection:
        _check(kb, questions[:100], _each(connection, "/api/query", questions[:100]))
        health = best(timed(partial(_each, connection, "/health", [None] * QUESTIONS))[0] for _ in repeats())
        asking = best(timed(partial(_each, connection, "/api/query", questions))[0] for _ in repeats())
    rate = QUESTIONS / asking.seconds
    yield {"Figure": "`/health`, a second", "Measured": f"{QUESTIONS / health.seconds:,.0f}", "Target": ""}
    met = verdict("at least 1,000", rate >= 1000)
    yield {"Figure": "Questions, a second", "Measured": f"{rate:,.0f}", "Target": met}
    yield at_least("Their rate beside that of `/health`", health.seconds / asking.seconds, 0.25)

    fleet, costs = setting.base("machines", 10_000), []
    machines = iter(np.random.default_rng(0).permutation(10_000).tolist())
    with served(fleet) as server, closing(server.connect()) as connection:
        for _ in range(4):  # the first round reads the fleet
            questions = [
                {"targets": [f"Machine[{k}].health"], "given": {f"Machine[{k}].vibration@49": True}}
                for _, k in zip(range(MACHINES), machines, strict=False)
            ]
            cost, replies = timed(partial(_each, connection, "/api/query", questions))
            costs.append(cost)
    _check(fleet, questions, replies)
    figure = "One of 10,000 machines over 50 steps, another each time"
    yield at_most(figure, 1000 * best(costs).seconds / MACHINES, EARLIER_MILLISECONDS / 10, " ms")


def _click_milliseconds(kb: Path, keys: Sequence[str], parts: Sequence[str], **parameters: str) -> float:
    """Return the median time from a click on a state until some parts of the page are drawn anew."""
    with served(kb) as server, browser.chromium() as chrome:
        browser.resize(chrome, 1440)
        chrome.get(f"{server.address}?{urlencode(parameters)}")
        times = []
        for key in keys:
            chrome.execute_async_script(browser.UNTIL_IDLE)
            times.append(chrome.execute_async_script(_CLICK, key, parts))
    return median(times)


def _flips(names: Sequence[str]) -> list[str]:
    return [f"{name}={state}" for state in ("true", "false") for name in names][:CLICKS]


def clicks(setting: Setting) -> Rows:
    """From a click on a state to the new picture and the new suspects, in Chromium"""
    keys = _flips([f"Pump[{pump}].rattles" for pump in "ABCD"])
    found = _click_milliseconds(ROOT / "fixtures" / "waterworks", keys, ["view", "suspects"])
    yield at_most("`waterworks`", found, 100, " ms")


def clicks_million(setting: Setting) -> Rows:
    """The same on the page of one rack among a million instances, with its servers"""
    keys = [f"Server[{77 * 12 + server}].state=down" for server in range(CLICKS)]
    parts = ["instance", "suspects", "neighbours"]
    found = _click_milliseconds(setting.base("datacenter", 1_000_000), keys, parts, about="Rack[77]")
    yield at_most("One rack", found, 200, " ms")


def clicks_water(setting: Setting) -> Rows:
    """The same on the map of a water network"""
    kb, site = real_meshes.base(setting, real_meshes.WATER), "Site[J-140]"
    keys = [f"{site}.alarm=true", f"{site}.served=false", f"{site}.alarm=false"]
    found = _click_milliseconds(kb, keys, ["instance", "view", "suspects"], about=site)
    with prmkb.open(kb) as opened:
        query = 1000 * median(timed(partial(opened.query, given=key))[0].seconds for key in keys)
    yield {"Figure": "The query itself", "Measured": f"{query:.0f} ms", "Target": ""}
    yield at_most("A click, beyond that", found - query, 1000, " ms")


class _Soak:
    """A writer gives one stored finding one version after another. An answer is right if it is that of a
    version which was stored at some time during its request."""

    TARGET, CHANGING, VERSIONS = "Rack[2].dark", "Server[10].ping", 16
    BAD = (
        ("/api/query", {"targets": ["Rack[9].dark"]}, 400),
        ("/api/query", {"given": ["Server.csv"]}, 403),
        ("/api/query", {"targets": 7}, 400),
        ("/api/query", {"max_table": 1}, 422),
        ("/api/sql", {"statement": "DROP TABLE finding"}, 403),
        ("/api/ask", {"rules": "?- Rack("}, 400),
        ("/page/instance", {"about": ["Rack[9]"]}, 400),
    )

    def __init__(self, path: Path) -> None:
        self._kb = prmkb.open(path)
        self._kb.load(ROOT / "fixtures" / "datacenter")
        self._givens = [{f"Server[{server}].ping": state} for server in (8, 9, 11) for state in (True, False)]
        self._expected = [
            [
                self._kb.query(self.TARGET, given=given | self._version(k)).probs[1]
                for k in range(self.VERSIONS)
            ]
            for given in self._givens
        ]
        self._kb.observe(self._version(0))
        self.begun = self.stored = 0
        self.is_over = False

    def _version(self, number: int) -> dict[str, Any]:
        return {self.CHANGING: [1 + number % self.VERSIONS, 4]}

    def write(self) -> None:
        while not self.is_over:
            self.begun += 1
            self._kb.observe(self._version(self.begun))
            self.stored = self.begun
            time.sleep(0.25)

    def ask(self, server: Server, seed: int) -> Counter[str]:
        rng, counts = random.Random(seed), Counter[str]()
        with closing(server.connect()) as connection:
            while not self.is_over:
                counts[self._one(server, connection, rng)] += 1
        return counts

    def _one(self, server: Server, connection: HTTPConnection, rng: random.Random) -> str:
        kind, case = rng.random(), rng.randrange(len(self._givens))
        question = {"targets": [self.TARGET], "given": self._givens[case]}
        if kind < 0.02:
            with closing(server.connect()) as other:
                if kind < 0.001:
                    other.request("POST", "/api/sql", json.dumps({"statement": ENDLESS}))
                    time.sleep(0.1)
                else:  # half of these promise more than they send
                    body = json.dumps(question)
                    other.request("POST", "/api/query", body, {"Content-Length": str(len(body) + case % 2)})
            return "dropped"
        if kind < 0.07:
            path, bad, expected = rng.choice(self.BAD)
            return "refused" if _send(connection, path, bad)[0] == expected else "failed"
        if kind < 0.08:
            return "answered" if _send(connection, "/page/suspects", {"rank": ["0"]})[0] == 200 else "failed"
        earliest = self.stored
        status, reply = _send(connection, "/api/query", question)
        if status != 200:
            return "failed"
        allowed = [self._expected[case][k % self.VERSIONS] for k in range(earliest, self.begun + 1)]
        found = reply["marginals"][self.TARGET]["true"]
        return "answered" if np.isclose(found, allowed, rtol=1e-9, atol=0).any() else "wrong"


def soak(setting: Setting) -> Rows:
    """32 clients for --soak seconds, with a writer, bad requests and dropped connections"""
    run, memory = _Soak(path := setting.scratch / "soak.duckdb"), []
    with served(path) as server, ThreadPoolExecutor(CLIENTS + 1) as pool:
        writer = pool.submit(run.write)
        clients = [pool.submit(run.ask, server, seed) for seed in range(CLIENTS)]
        try:
            for _ in range(30):
                time.sleep(setting.soak_seconds / 30)
                memory.append(server.process.memory_info().rss / 1e6)
        finally:
            run.is_over = True
        counts = sum((client.result() for client in clients), Counter[str]())
        writer.result()

    def plain(figure: str, measured: str) -> Row:
        return {"Figure": figure, "Measured": measured, "Target": ""}

    yield plain(
        "Answered, refused, dropped", "; ".join(f"{counts[k]:,}" for k in ("answered", "refused", "dropped"))
    )
    yield plain("Writes", f"{run.stored:,}")
    yield at_most("Wrong or stale answers", counts["wrong"], 0, "")
    yield at_most("Unexpected statuses, such as 500", counts["failed"], 0, "")
    yield plain("Memory at the end", f"{memory[-1]:.0f} MB")
    yield at_most(
        "Its peak in the last third, beside that in the second", max(memory[20:]) / max(memory[10:20]), 1.05
    )
