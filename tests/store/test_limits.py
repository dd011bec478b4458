"""Input past a limit is refused quickly, in a process with little memory and time."""

import gzip
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest

from prmkb.loading import sql_rules
from tests.commands import UMBRELLA, forks, run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses the limits of Linux")

MAX_BYTES, MAX_CPU_SECONDS = 1 << 30, 15
DEEP = 100_000
COIN = "class A { A[] peers; boolean x { [0.5, 0.5] }; }"
ROOTS = [f"p{k}" for k in range(40)]
COUNTING = "WITH RECURSIVE r(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM r)"
PAST = {
    "values.o3prm": ("type t int(0, 999999999999);", "values of int types; the limit"),
    "cells.o3prm": (
        f"class A {{ {''.join(f'boolean {p} {{ [0.5, 0.5] }};' for p in ROOTS)}"
        f"boolean x dependson {','.join(ROOTS)} {{ {'*,' * 39} *: 0.5, 0.5; }}; }}",
        "table cells; the limit",
    ),
    "ancestors.o3prm": (
        "class C0 {}" + "".join(f"class C{k + 1} extends C{k} {{}}" for k in range(1100)),
        "ancestors; the limit",
    ),
    "formula.o3prm": (
        f'class A {{ boolean x {{ ["{"(" * DEEP}1{")" * DEEP}", 0] }}; }}',
        "characters; the limit",
    ),
    "array.o3prm": (COIN + "system S { A[999999999999] a; }", "instances; the limit"),
    "links.o3prm": (COIN + "system S { A[5000] a; a.peers += a; }", "links; the limit"),
    "cells.bif": (
        "".join(f"variable {p} {{ type discrete [2] {{ a, b }}; }}" for p in ROOTS)
        + f"probability (p0 | {','.join(ROOTS[1:])}) {{ default 0.5, 0.5; }}",
        "table cells; the limit",
    ),
    "states.uai": ("MARKOV 1 999999999999 0", "states; the limit"),
    "nested.xml": ("<BIF>" + "<a>" * DEEP + "</a>" * DEEP + "</BIF>", "depth"),
    "nested.net": ("net {} node a { states = " + "(" * DEEP + ")" * DEEP + "; }", "nested.net:1: error"),
    "packed.bif.gz": (gzip.compress(bytes(1 << 22)) * 257, "unpacks to more than 1 GiB"),
    "nested.json": ('{"x": ' + "[" * DEEP + "]" * DEEP + "}", "nested too deeply"),
    "Day.csv": ("id,time,umbrella\na,1800000000,true\n", "limit of 10,000,000 steps"),
    "nested/A.peers.sql": (f"SELECT {'abs(' * 600}1{')' * 600} AS id, 1 AS peers", "nested too deeply"),
    "long/A.peers.sql": (f"{COUNTING} SELECT max(n) AS id, 0 AS peers FROM r", "did not end within"),
    "large/A.peers.sql": ("SELECT 1 AS id, 1 AS peers FROM range(999999999999)", "did not end within"),
}


def capped(*arguments):
    used = resource.getrusage(resource.RUSAGE_SELF)
    seconds = int(used.ru_utime + used.ru_stime) + MAX_CPU_SECONDS
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, resource.RLIM_INFINITY))
    sql_rules.MAX_SECONDS = 0.2 if "long" in arguments[-1].parts else 30
    sql_rules.MAX_ROWS = 100_000
    return run(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10


@pytest.fixture(scope="module")
def child():
    # Thread stacks count towards this cap without being used, so it is looser than what is asserted.
    cap = (resource.RLIMIT_DATA, (4 * MAX_BYTES, 4 * MAX_BYTES))
    with ProcessPoolExecutor(1, forks, resource.setrlimit, cap) as pool:
        yield pool


@pytest.mark.parametrize("name", PAST)
def test_past_a_limit(name, child, tmp_path):
    (data, cause), path, model = PAST[name], tmp_path / name, tmp_path / "model.o3prm"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    model.write_text(UMBRELLA if name == "Day.csv" else COIN)
    loading = ["load", tmp_path / "kb", model]
    call = {".json": ["query", model, "--given"], ".csv": loading, ".sql": loading}.get(path.suffix, ["info"])
    outcome, peak = child.submit(capped, *call, path).result()
    assert outcome.status == 1 and cause in outcome.err, outcome.err[:500]
    assert peak < MAX_BYTES
