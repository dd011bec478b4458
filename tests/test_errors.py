"""A message names an option as its reader would write it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import prmkb
from prmkb.errors import PrmkbError, PrmkbWarning, ignoring_warnings, naming_flags, warn, warnings_to
from tests.commands import DATACENTER, run


@pytest.mark.parametrize(
    ("written", "in_python"),
    [
        ("raise --memory, or use --approximate.", "raise memory=, or use approximate=True."),
        ("--max-table must be positive", "max_table= must be positive"),
        ("give --step 1d --start 2026-01-31.", "give step='1d' start='2026-01-31'."),
        ("try --workers 4 (or --dry-run)", "try workers=4 (or dry_run=True)"),
        ("start afresh with `load --replace`.", "start afresh with `load(replace=True)`."),
        ("choose one, as in --system plant.", "choose one, as in system='plant'."),
        ("run `prmkb mine` first", "run `mine()` first"),
        ("the table's rows need --sync, the rule's not", "the table's rows need sync=True, the rule's not"),
        ("no state 'a --b c' in x--y.csv or --z.csv", "no state 'a --b c' in x--y.csv or --z.csv"),
    ],
)
def test_flags_become_keywords_in_python_only(written, in_python):
    error = PrmkbError(written, hint=written)
    assert str(error) == f"error: {in_python}\n  hint: {in_python}"
    with naming_flags():
        assert str(error) == f"error: {written}\n  hint: {written}"
    with pytest.warns(PrmkbWarning) as caught:
        warn(written)
    assert str(caught[0].message) == f"warning: {in_python}"


def test_one_fault_is_worded_for_each_reader(tmp_path):
    (mine := tmp_path / "mine.bif").write_text("my own")
    assert "allow it with --overwrite." in run("export", DATACENTER, mine).err
    with pytest.raises(PrmkbError, match="allow it with overwrite=True"):
        prmkb.open(DATACENTER).export(mine)


def test_warnings_belong_to_the_call_of_each_thread():
    both_listen = threading.Barrier(2)

    def call(name):
        heard = []
        with warnings_to(heard.append), ignoring_warnings("idle"):
            both_listen.wait(10)
            warn(f"from {name}")
            warn("an idle remark")
            both_listen.wait(10)
        return [problem.message for problem in heard]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(call, "ab")) == [["from a"], ["from b"]]
    with pytest.warns(PrmkbWarning, match="no listener"):
        warn("with no listener")
