"""`memory` and `seconds` cover the grounding of rules: what does not fit is refused before it is stored."""

import tracemalloc
from contextlib import contextmanager
from itertools import count

import pytest

import prmkb
from prmkb.rules import allowance
from tests.bases import from_files
from tests.commands import run
from tests.oracle.comparison import close

MEMORY = 20_000_000
NODES = "class Node { boolean up { [0.5, 0.5] };  boolean reached; }"
PAIRS = "Node.reached(A) :- Node.up(A), Node.up(B), A != B."
LINKS = "class Link { Node a;  Node b;  boolean up { [0.1, 0.9] }; }"
REACHING = """
Node.reached(X) :- Node(X), X = 0.
Node.reached(Y) :- Node.reached(X), Link.a(L, X), Link.b(L, Y), Link.up(L).
Node.reached(Y) :- Node.reached(X), Link.b(L, X), Link.a(L, Y), Link.up(L).
"""


def ids(number):
    return " ".join(["id", *map(str, range(number))])


@contextmanager
def refused_within_memory(cause):
    tracemalloc.start()
    try:
        with pytest.raises(prmkb.TooWideError, match=f"(?s){cause}"):
            yield
        assert tracemalloc.get_traced_memory()[1] < MEMORY
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    kb = from_files(tmp_path_factory.mktemp("nodes"), NODES, Node=ids(1500))
    assert len(list(kb.ask("?- Node.up(A)."))) == 1500  # this also imports what the tests need
    return kb


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    folder, side = tmp_path_factory.mktemp("mesh"), 24
    ends = [(k, k + 1) for k in range(side**2) if (k + 1) % side]
    ends += [(k, k + side) for k in range(side**2 - side)]
    (folder / "reaching.dl").write_text(REACHING)
    links = " ".join(["id,a,b", *(f"{k},{a},{b}" for k, (a, b) in enumerate(ends))])
    return from_files(folder, NODES + LINKS, Node=ids(side**2), Link=links)


@pytest.mark.parametrize(
    "goal",
    [
        "?- Node.up(A), Node.up(B).",
        f"{PAIRS} ?- Node.reached(3).",
        "?- count(A : Node.up(A)) = N, count(B : Node.up(B, false)) = M.",
        "?- count(A : Node.up(A)) = N, Node.up(0).",
        "?- Node(A), A < 150, count(B : Node.up(B), B != A) > 2.",
        "?- Node.up(A), Node.up(B), A < 20.",
        "p(A, A) :- Node.up(A).  p(A, B) :- p(A, 0), Node.up(B).  p(A, 0) :- p(A, A).  ?- p(A, B).",
    ],
)
def test_a_goal_past_the_memory_is_refused(nodes, goal):
    with refused_within_memory("<goal>:1.*too large: the memory.*raise memory="):
        nodes.ask(goal, memory=MEMORY)


@pytest.mark.parametrize("approximate", [False, True])
@pytest.mark.parametrize("goal", ["?- Node.up(A), Node.up(B), Node.up(C).", "?- Node(A), Node(B), Node(C)."])
def test_a_goal_past_the_seconds_is_refused_by_its_count_of_rows(nodes, goal, approximate, monkeypatch):
    monkeypatch.setattr(allowance, "monotonic", lambda: 0.0)
    messages = set()
    for _ in range(2):
        with pytest.raises(prmkb.TooWideError, match=r"(?s)the time that is left.*raise seconds=") as refusal:
            nodes.ask(goal, seconds=3, approximate=approximate)
        messages.add(str(refusal.value))
    assert len(messages) == 1


def test_comparisons_count_even_if_no_row_passes_them(nodes, monkeypatch):
    monkeypatch.setattr(allowance, "monotonic", lambda: 0.0)
    with pytest.raises(prmkb.TooWideError, match=r"allows [\d,]+ comparisons"):
        nodes.ask("?- Node(A), Node(B), Node(C), A < B, B < C, C < A.", seconds=1)


def test_the_clock_stops_statements_that_are_slower_than_their_rows_say(nodes, monkeypatch):
    monkeypatch.setattr(allowance, "monotonic", count(step=4).__next__)
    with pytest.raises(prmkb.TooWideError, match=r"(?s)did not end within 5 seconds.*raise seconds="):
        nodes.ask("p(A) :- Node(A).  q(A) :- p(A).  ?- q(A).", seconds=5)


def test_a_goal_that_fits_is_answered(nodes):
    rows = nodes.ask("?- Node.up(A), Node.up(B), A < 9, B < 9, A != B.", memory=MEMORY, seconds=5)
    assert [row[2] for row in rows] == close([0.25] * 72)


def test_a_load_of_rules_past_the_memory_stores_nothing(nodes, tmp_path):
    (tmp_path / "pairs.dl").write_text(PAIRS)
    with refused_within_memory("pairs.dl:1.*too large: the memory"):
        nodes.load(tmp_path / "pairs.dl", memory=MEMORY)
    assert nodes.info().rules == 0


@pytest.mark.parametrize("option", [["--memory", "20MB"], ["--seconds", "1"]])
def test_the_limits_of_a_command_cover_the_rules_of_its_folder(option, tmp_path):
    from_files(tmp_path, NODES, Node=ids(1500))
    (tmp_path / "pairs.dl").write_text(PAIRS)
    result = run("query", tmp_path, "Node.reached", *option)
    assert result.status == 1
    assert "pairs.dl:1: error: the grounding of the rule is too large" in result.err
    assert f"raise {option[0]}" in result.err


def test_a_wide_recursion_past_the_memory_is_refused(mesh):
    with refused_within_memory("of memory.*the limit is 20 MB"):
        mesh.query("Node[575].reached", memory=MEMORY)


def test_a_wide_recursion_past_the_seconds_is_refused(mesh):
    with pytest.raises(prmkb.TooWideError, match=r"too wide.*the limit is 0.3 seconds"):
        mesh.query("Node[575].reached", seconds=0.3)


def test_a_recursion_joins_each_condition_to_an_earlier_one():
    """In the order written, each round would pair all its new atoms with all of `open`."""
    rules = "open(2). step(1, 2). at(1). at(B) :- open(B), at(A), step(A, B). ?- at(X)."
    sql = prmkb.open().ask(rules, sql=True)
    recursion = sql[sql.index("WITH RECURSIVE") :]
    assert recursion.index(': open"') < recursion.index(': step"') < recursion.index(" r AS t")
