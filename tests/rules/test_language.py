"""What rules may say, and the errors for what they may not."""

import pytest

import prmkb
from prmkb.rules.sql import statements
from tests.bases import from_files
from tests.oracle.comparison import close
from tests.plant import write

MODEL = """
type grade labels(good, "so-so", bad);
class Crate { Fruit[] fruit inverse crate;  Crate next;
  boolean lit;  boolean cold dependson lit { *: 0.5, 0.5; }; }
class Fruit { Crate crate;  param real weight default 2;  grade taste { [0.5, 0.3, 0.2] }; }
class Apple extends Fruit {}
type ripeness extends boolean (green: false, ready: true, soft: true);
class Pear { ripeness ripe { [0.25, 0.6, 0.15] }; }
"""
ODD = "o'); DROP TABLE link; --"


@pytest.fixture(scope="module")
def kb(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orchard")
    write(
        folder,
        {"Crate.csv": f'id,next,note\n1,2,"{ODD}"\n2,,plain', "seen.dl": "noted(C) :- Crate.note(C, _)."},
    )
    return from_files(
        folder, MODEL, Fruit="id,class,crate,weight 1,Apple,1,10 2,Fruit,1, 3,Apple,2,9.5", Pear="id 1"
    )


@pytest.mark.parametrize(
    ("goal", "rows"),
    [
        ("?- Pear.ripe(P).", [("1", 0.75)]),
        ("?- Apple(2).", [(0,)]),
        ("?- not Apple(2).", [(1,)]),
        ("some(X) :- Apple(X). some(2). ?- some(X).", [("1", 1), ("2", 1), ("3", 1)]),
        ("?- count(F : Fruit(F), not Fruit.taste(F, bad)) >= 3.", [(0.512,)]),
        ("?- Apple(F).", [("1", 1), ("3", 1)]),
        ("?- Fruit.weight(F, _W), _W > 9.7.", [("1", 1)]),
        ("?- Fruit.weight(F, 2.0).", [("2", 1)]),
        ('?- Crate.fruit(1, F), Fruit.taste(F, "so-so").', [("1", 0.3), ("2", 0.3)]),
        ("?- Fruit.taste(3, T), T != good.", [("bad", 0.2), ("so-so", 0.3)]),
        ("?- Crate(C), not Crate.next(C, _).", [("2", 1)]),
        ("?- count(F : Fruit.taste(F, bad)) >= 2.", [(3 * 0.04 * 0.8 + 0.008,)]),
        ("?- Crate(C), count(F : Fruit.crate(F, C)) = N.", [("1", "2", 1), ("2", "1", 1)]),
        ("?- Pear.ripe(1), not Pear.ripe(1).", [(0,)]),
        ("?- noted(2), Crate.note(2, other).", [(0,)]),
        (f'?- Crate.note(C, "{ODD}").', [("1", 1)]),
        (
            'any(X) :- Apple(X). any(X) :- Pear(X). ?- any(X), X != "Apple[3]".',
            [("Apple[1]", 1), ("Pear[1]", 1)],
        ),
        ("Crate.lit(C) :- Crate(C), Pear.ripe(_). ?- Crate.lit(2).", [(0.75,)]),
    ],
)
def test_a_goal(kb, goal, rows):
    assert sorted(row[:-1] for row in kb.ask(goal)) == [(*row[:-1], close(row[-1])) for row in rows]


@pytest.mark.parametrize(
    ("rule", "cause", "fix"),
    [
        ("p(X, Y) :- Pear(X).", "unsafe: Y", "bind it"),
        ("p(X) :- Pear(X), not Fruit.crate(Y, 1).", "unsafe: Y", "write _"),
        ("p(X) :- Pear(X), Y < 3.", "unsafe: Y", "bind it"),
        ("p(X) :- Pear(X), not q(X). q(X) :- p(X).", "not stratified.*q", "without this rule's head"),
        ("p(X) :- Pear(X), count(Y : p(Y)) < 1.", "not stratified", "without this rule's head"),
        ("Crate.lit(C) :- Crate.lit(C, false).", "not stratified", "without this rule's head"),
        ("p(X) :- Fruit.tasty(X, good).", "no member or property 'tasty'", "did you mean 'taste'"),
        ("p(X) :- Fruit.taste(X, god).", "no state 'god'", "did you mean 'good'"),
        ("p(X) :- Peer(X).", "no class 'Peer'", "did you mean 'Pear'"),
        ("p(X) :- notes(X).", "no predicate 'notes'", "did you mean 'noted'"),
        ("p(X) :- noted(X, X).", "2 arguments", "same number"),
        ("p(X) :- Crate.note(X, N), N < 3.", "is not a number", "only = and !="),
        ("a(X) :- Apple(X). a(X) :- Pear(X). p(1) :- a(1).", "several instances", r"Pear\[1\]"),
        ("Pear.ripe(X) :- Pear(X).", "has a table", "boolean ripe;"),
        ("Crate.next(C, C) :- Crate.cold(C).", "would be uncertain", "derive a predicate"),
        ("Crate.lit(C) :- Crate.cold(C).", "itself|cycle", "."),
        ("p(X) :- Pear(X) Apple(X).", "cannot read 'Apple", "a comma"),
    ],
)
def test_a_bad_rule_is_refused_with_its_line(kb, rule, cause, fix, tmp_path):
    (path,) = write(tmp_path, {"bad.dl": f"% a comment\n{rule}"})
    goal = (
        "?- Crate.lit(C)."
        if rule.startswith("Crate")
        else "?- p(_)."
        if "p(X, Y)" not in rule
        else "?- p(_, _)."
    )
    with pytest.raises(prmkb.PrmkbError, match=f"(?s)<goal>:2.*({cause}).*hint.*{fix}"):
        kb.ask(path.read_text() + ("?- Pear(_)." if rule.startswith("Pear") else goal))
    if "not a number" not in cause:  # a predicate that nothing stored reads is checked, but not run
        with pytest.raises(prmkb.PrmkbError, match=f"(?s)bad.dl:2.*({cause}).*hint.*{fix}"):
            kb.load(path)
    assert kb.info().rules == 1


@pytest.mark.parametrize(
    ("body", "limit"),
    [("Fruit(A), Fruit(_B)", "MAX_ATOMS"), ("Fruit.taste(A, bad), Fruit.taste(_B, bad)", "MAX_GROUND_RULES")],
)
def test_a_grounding_past_its_limit_is_refused(kb, body, limit, monkeypatch):
    monkeypatch.setattr(statements, limit, 8)
    with pytest.raises(prmkb.PrmkbError, match=r"(?s)<goal>:1.*limit of 8 rows.*narrows"):
        kb.ask(f"p(A) :- {body}.\n?- p(A).")


def test_a_class_is_a_view_and_own_tables_join_it(kb, tmp_path):
    (prices,) = write(tmp_path, {"prices.csv": "fruit,price\n1,3\n3,0.5"})
    tables = {"prices": prices}
    kb.observe("Fruit[3].taste=bad")
    select = (
        "SELECT id, crate, weight * price, taste FROM class.Fruit JOIN prices ON fruit::TEXT = id ORDER BY id"
    )
    assert list(kb.sql(select, tables=tables)) == [("1", "1", 30, None), ("3", "2", 4.75, "bad")]
    assert list(kb.sql("SELECT fruit, note FROM Crate ORDER BY id")) == [(["1", "2"], ODD), (["3"], "plain")]
    select = "SELECT sum(price * probability) FROM result JOIN prices ON fruit::TEXT = instance"
    select += " WHERE state = 'bad'"
    assert list(kb.query("Fruit.taste", select=select, tables=tables).selected) == [(close(1.1),)]
    goal = "?- prices(F, _P), _P > 1, Fruit.taste(F, good)."
    assert list(kb.ask(goal, tables=tables)) == [("1", close(0.5), True)]
    kb.observe(retract="Fruit[3].taste")


def test_rules_that_no_instance_uses_yet_and_a_model_that_loses_what_they_read(tmp_path):
    rules = "many(C) :- Crate(C), count(F : Fruit.taste(F, bad)) >= 2.\n"
    rules += "Crate.lit(C) :- many(C), Crate.next(C, _)."
    write(tmp_path, {"lit.dl": rules})
    kb = from_files(tmp_path, MODEL, Crate="id 1", Fruit="id 1 2 3 4")
    assert kb.query("Crate.lit")["Crate[1].lit"]["true"] == 0
    with pytest.raises(prmkb.PrmkbError, match=r"lit.dl:1.*no member or property 'taste'"):
        kb.load(*write(tmp_path, {"model.o3prm": MODEL.replace("taste", "flavour")}))
