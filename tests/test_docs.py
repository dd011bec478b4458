"""Every example in the manual runs, and prints what the manual shows.

The blocks of a page run in order, in a folder that holds a copy of `fixtures`:

- `console`: lines that start with `$ ` are shell commands, and the lines below each are all that it prints.
  A command goes on after a backslash or within double quotes. In what it prints, `...` stands for any text.
- `python`: a doctest if it has `>>>`, and else a script. The blocks of a page share their names.
- any block whose first line is a comment `file: NAME` is saved under that name.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

from prmkb.model.registered_kinds import KINDS
from prmkb.planning import choice
from tests.commands import run
from tests.conftest import ROOT

INDEX = ROOT / "docs" / "README.md"
MANUAL = sorted(set((ROOT / "docs").rglob("*.md")) - {INDEX})
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *MANUAL]
LINK = re.compile(r"\]\((?!https?:)([^)#\s]*)(?:#([^)\s]*))?\)")
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
SAVED = re.compile(r"(?://|--|#|%|<!--) file: (\S+)(?: -->)?\n")
COMMAND = re.compile(r"""^\$ ((?:[^"\n\\]|\\[\s\S]|"(?:[^"\\]|\\[\s\S])*")*)\n((?:(?!\$ ).*\n)*)""", re.M)
LONE_CALL = re.compile(r"""prmkb (?P<arguments>(?:'[^']*'|"[^"]*"|[^'"|&;<>])+)(?P<quiet>> /dev/null)?""")
LOOSE = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def in_a_shell(command):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-c", command],
        env=os.environ | {"PATH": path, "PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    return done.returncode, done.stdout


def in_this_process(command):
    """Spare a lone call of `prmkb` the start of Python. The shell still expands its arguments."""
    if not (call := LONE_CALL.fullmatch(command)):
        return in_a_shell(command)
    _, words = in_a_shell(rf"printf '%s\0' {call['arguments']}")
    outcome = run(*words.split("\0")[:-1], together=not call["quiet"])
    return outcome.status, outcome.err if call["quiet"] else outcome.out


def run_console(block, execute):
    assert not COMMAND.sub("", block)
    for command, shown in COMMAND.findall(block):
        status, printed = execute(command)
        assert doctest.OutputChecker().check_output(shown, printed, LOOSE), f"$ {command}\n{printed}"
        assert (status == 0) == ("error:" not in shown), f"$ {command}\n{printed}"


def run_python(block, names):
    if ">>>" not in block:
        exec(block, names)
        return
    test = doctest.DocTestParser().get_doctest(block, names, "the page", None, 0)
    failed, _ = doctest.DocTestRunner(optionflags=LOOSE).run(test, clear_globs=False)
    assert not failed
    names.update(test.globs)


@patch.dict(KINDS)  # one example registers a kind of attribute
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "fixtures", tmp_path / "fixtures")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(choice, "SOLVERS", [*choice.SOLVERS])  # and one a solver
    names = {}
    for language, block in BLOCK.findall(page.read_text(encoding="utf-8")):
        if saved := SAVED.match(block):
            (tmp_path / saved[1]).parent.mkdir(exist_ok=True)
            (tmp_path / saved[1]).write_text(block[saved.end() :], encoding="utf-8")
        elif language == "console":
            run_console(block, in_a_shell if page.name == "README.md" else in_this_process)
        elif language == "python":
            run_python(block, names)


@pytest.mark.parametrize("page", [*PAGES, INDEX, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for path, anchor in LINK.findall(prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_index_lists_every_page():
    listed = {INDEX.parent / path for path, _ in LINK.findall(INDEX.read_text(encoding="utf-8"))}
    assert [page.name for page in MANUAL if page not in listed] == []


def test_the_files_that_the_architecture_names_exist():
    page = (ROOT / "docs" / "internals" / "architecture.md").read_text(encoding="utf-8")
    files = [path.as_posix() for top in ("kb", "queries") for path in (ROOT / top).rglob("*.*")]
    for name in set(re.findall(r"`([\w/]+\.(?:py|sql))`", page)) - {"setup.py"}:
        assert any(path.endswith(f"/{name}") for path in files), name
