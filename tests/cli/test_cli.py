"""The command as a whole: formats, exit codes, the terminal, help and examples."""

import csv
import json
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress

import pyarrow.parquet as pq
import pytest
from typer.main import get_command

import prmkb
from prmkb.cli.main import application
from tests.commands import DATACENTER, UMBRELLA, names_in, run, succeed

COMMANDS = get_command(application()).commands
CONFLICT = ["--given", "Service[web].available=true", "--given", "Server.state=down"]
QUESTIONS = {
    "query": [],
    "query --joint": ["Rack.dark"],
    "query --select": ["SELECT *, 1 / 0 AS infinite, NULL AS nothing FROM result"],
    "explain --sql": [],
    "mpe": [],
    "sample": [],
    "batch": [DATACENTER.parent / "whatif.csv", "Site.outage"],
    "check": CONFLICT,
    "sql": ["FROM instances"],
    "info": [],
}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    succeed("load", path := tmp_path_factory.mktemp("base") / "dc.duckdb", DATACENTER)
    return path


def strict_json(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def assert_prints_every_format(*call):
    assert succeed(*call).strip()
    assert strict_json(succeed(*call, "--format", "json"))
    rows = list(csv.reader(succeed(*call, "--format", "csv").splitlines(keepends=True)))
    assert len(rows) > 1 and len(set(map(len, rows))) == 1
    return rows


@pytest.mark.parametrize("question", QUESTIONS)
def test_every_format_of_a_question(question, base, tmp_path):
    verb, *flags = question.split()
    call = [verb, base, *flags, *QUESTIONS[question]]
    header, *rows = assert_prints_every_format(*call)
    assert succeed(*call, "--out", tmp_path / "out.parquet") == ""
    table = pq.read_table(tmp_path / "out.parquet")
    assert (table.column_names, len(table), names_in(tmp_path)) == (header, len(rows), ["out.parquet"])


@pytest.mark.parametrize(
    "call",
    [
        ["load", DATACENTER],
        ["observe", "Server[7].ping=true"],
        ["remove", "Server[7]"],
        ["mine"],
        ["fit", "--only", "Server.ping"],
    ],
)
def test_every_format_of_a_dry_run(call, base):
    before = base.read_bytes()
    assert_prints_every_format(call[0], base, *call[1:], "--dry-run")
    assert base.read_bytes() == before


def test_every_format_over_time(tmp_path):
    (tmp_path / "day.o3prm").write_text(UMBRELLA)
    succeed("load", base := tmp_path / "kb", tmp_path / "day.o3prm", "--step", "1h", "--start", "2025-01-01")
    succeed("observe", base, "umbrella@2=true")
    for verb, *rest in (
        ["advance"],
        ["mpe"],
        ["query", "rain", "rain", "--at", "0..3"],
        ["explain"],
        ["info"],
    ):
        assert_prints_every_format(verb, base, *rest)


def test_a_piped_table_is_aligned_whole_and_harmless(base):
    select = "FROM (VALUES ('é,\"', NULL), (NULL, NULL), (chr(27) || '[2J', 'a  b')) AS t(x, \"long name\")"
    assert succeed("sql", base, select) == 'x     long name\né,"\n\n?[2J  a  b\n'
    assert succeed("sql", base, "FROM instances LIMIT 0") == "class  id\n"
    assert succeed("sql", base, "FROM range(5000)").split() == ["range", *map(str, range(5000))]
    assert "\x1b" not in run("query", base, "Server[\x1b[2J].state").err


def test_check_says_when_all_is_well(base):
    assert succeed("check", base) == "No conflicts were found.\n"
    assert succeed("check", base, "--format", "csv") == "conflict,target,finding\n"
    assert strict_json(succeed("check", base, "--format", "json")) == []


@pytest.mark.parametrize(
    ("status", "call"),
    [
        (1, "query KB nonsense"),
        (1, "query missing.duckdb"),
        (1, "query KB --out answer.txt"),
        (1, "query KB --out nowhere/answer.csv"),
        (1, f"query KB {' '.join(CONFLICT)}"),
        (1, f"observe KB Server[7].ping={'x' * 300}"),
        (1, "example nonsense"),
        (2, "nonsense"),
        (2, "query"),
        (2, "query KB --format xml"),
        (2, "query KB --workers 0"),
        (2, "query KB --overwrite"),
        (2, "query KB Site.outage --joint --save"),
        (2, "check KB --workers 2"),
        (2, "observe KB"),
        (3, "fit KB --iterations 1 --dry-run"),
    ],
)
def test_exit_codes(status, call, base):
    outcome = run(*(base if word == "KB" else word for word in call.split()))
    assert (outcome.status, bool(outcome.out), bool(outcome.err)) == (status, status == 3, True)


def test_a_warning_comes_once(base, tmp_path):
    (tmp_path / "Server.csv").write_text("id,ping,note\n7,false,x\n")
    outcome = run("query", base, *["--given", tmp_path / "Server.csv"] * 2)
    assert (outcome.status, outcome.err.count("warning: ")) == (0, 1)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_progress_bars_and_a_cut_table(base):
    screen, terminal = os.openpty()
    script = """
import sys, time, prmkb
from prmkb.cli import main, terminal
terminal.QUIET_SECONDS, query = 0, prmkb.KnowledgeBase.query
prmkb.KnowledgeBase.query = lambda *a, **k: time.sleep(0.1) or query(*a, **k)
main.main(sys.argv[1:])
"""
    environment, shown = os.environ | {"TERM": "xterm", "PYTHONUTF8": "1"}, b""
    with subprocess.Popen(
        [sys.executable, "-c", script, "query", base], stdout=terminal, stderr=terminal, env=environment
    ):
        os.close(terminal)
        with suppress(OSError):
            while chunk := os.read(screen, 1 << 16):
                shown += chunk
    os.close(screen)
    progress, table = shown.decode().split("variable ", 1)
    assert "0:00:0" in progress and "\x1b" not in table
    assert "█" * 24 in table and "the first 60 of 62 rows" in table


def test_no_summary_of_a_command_is_cut_short():
    assert "..." not in succeed("--help").partition("Commands:")[2]


def test_version_and_completion(monkeypatch):
    assert succeed("--version").startswith("prmkb 0.")
    for name, value in {
        "_PRMKB_COMPLETE": "complete_bash",
        "COMP_WORDS": "prmkb ob",
        "COMP_CWORD": "1",
    }.items():
        monkeypatch.setenv(name, value)
    assert succeed().split() == ["observe"]


@pytest.mark.parametrize("verb", [verb for verb in COMMANDS if verb != "serve"])  # which never ends
def test_the_example_in_the_help_runs(verb, base, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(DATACENTER.parent, "fixtures")
    shutil.copy(base, "dc.duckdb")
    if verb == "advance":
        (tmp_path / "day.o3prm").write_text(UMBRELLA)
        succeed("load", "fleet.duckdb", "day.o3prm")
    (example,) = [line for line in succeed(verb, "--help").splitlines() if "Example:" in line]
    _, program, *arguments = shlex.split(example)
    assert (program, arguments[0], run(*arguments).status) == ("prmkb", verb, 0)


@pytest.mark.parametrize("name", prmkb.example_names())
def test_an_example_is_copied_whole_and_over_nothing(name, tmp_path):
    assert name in succeed("example").split()
    succeed("example", name, tmp_path / "copy")
    assert names_in(tmp_path / "copy") == names_in(DATACENTER.parent / name)
    assert "not an empty folder" in run("example", name, tmp_path / "copy").err


def test_a_small_query_imports_nothing_heavy(base):
    script = """if True:
        import sys
        from prmkb.cli.main import main
        try:
            main(sys.argv[1:])
        finally:
            print(*sys.modules, file=sys.stderr)"""
    done = subprocess.run(
        [sys.executable, "-c", script, "query", base], capture_output=True, text=True, check=True
    )
    heavy = {
        "charset_normalizer",
        "matplotlib",
        "networkx",
        "numpy.random",
        "pandas",
        "polars",
        "starlette",
        "uvicorn",
        "pyarrow",
        "python_calamine",
        "rich",
        "scipy",
    }
    assert "probability" in done.stdout and "duckdb" in done.stderr.split()
    assert not heavy & set(done.stderr.split())
