"""The table of verbs, and what is made from it: the methods, the reference pages and a new verb."""

import doctest
import inspect
import os
import pydoc
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Literal, get_origin

import pytest

import prmkb
from docs import make_reference
from prmkb.knowledge_base import VERBS
from tests.conftest import ROOT


@pytest.mark.parametrize("page", make_reference.PAGES, ids=lambda page: page.name)
def test_a_reference_page_is_up_to_date(page):
    assert page.read_text(encoding="utf-8") == make_reference.up_to_date(page), "run docs/make_reference.py"


def test_every_generated_part_is_on_a_page():
    text = "".join(page.read_text(encoding="utf-8") for page in make_reference.PAGES)
    assert sorted(part["name"] for part in make_reference.PART.finditer(text)) == sorted(
        make_reference.parts()
    )


@pytest.mark.parametrize("name", VERBS)
def test_a_verb_is_declared_in_full(name):
    verb = VERBS[name]
    signature = inspect.signature(verb.function).parameters
    assert verb.name == name and verb.summary.endswith(".")
    assert [each.name for each in verb.own] == [each for each in signature if each not in ("self", "options")]
    assert bool(verb.shared) == ("options" in signature)
    assert verb.writes == ("dry_run" in signature)
    positions = [position for position, each in enumerate(verb.own) if each.is_argument]
    assert positions == list(range(len(positions)))
    for each in verb.parameters:
        assert each.kind in (str, bool, int, float, Path) or get_origin(each.kind) is Literal


@pytest.mark.parametrize("name", VERBS)
def test_an_option_that_takes_a_path_says_that_it_names_a_file(name):
    for each in VERBS[name].own:
        if "Path" in str(VERBS[name].function.__annotations__[each.name]):
            assert each.option.reads_file or each.option.writes_file, each.name


def test_help_shows_plain_types_and_every_option():
    text = pydoc.render_doc(prmkb.KnowledgeBase.mpe, renderer=pydoc.plaintext)
    assert "*targets: str, top: int | None = None" in text
    assert "top: Give the K most probable." in text and "max_table: The largest table" in text


@pytest.mark.slow
def test_the_new_verb_of_the_guide_is_a_command_and_a_method(tmp_path):
    section = (
        (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8").split("## Add a verb")[1].split("\n## ")[0]
    )
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```$", section, re.M | re.S))
    package = shutil.copytree(Path(prmkb.__file__).parent, tmp_path / "prmkb")
    (package / "verbs" / "entropy.py").write_text(blocks["python"], encoding="utf-8")
    table = (package / "knowledge_base.py").read_text(encoding="utf-8")
    table = table.replace("from prmkb.verbs import ", "from prmkb.verbs import entropy, ")
    table = table.replace("    load = ", blocks["py"] + "    load = ")
    (package / "knowledge_base.py").write_text(table, encoding="utf-8")
    shutil.copytree(ROOT / "fixtures" / "datacenter", tmp_path / "fixtures" / "datacenter")

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    command, shown = blocks["shell"].removeprefix("$ prmkb ").split("\n", 1)
    printed = python("-m", "prmkb.cli", *shlex.split(command))
    assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed
    (tmp_path / "session.txt").write_text(blocks["pycon"], encoding="utf-8")
    assert "2 passed" in python("-m", "doctest", "-v", "session.txt")
