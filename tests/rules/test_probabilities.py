"""Rules with probabilities: their atoms under every verb, their tables, learning, and files of ProbLog."""

import itertools
import random
import re
from collections import Counter

import pandas as pd
import pytest

import prmkb
from tests.bases import from_files, records
from tests.conftest import SHARED, needs_shared
from tests.oracle.comparison import close
from tests.plant import write

LAWNS = """0.3::rain.  0.2::hose(back).
lawn(front).  lawn(back).
0.8::wet(X) :- lawn(X), rain.
wet(X) :- hose(X).
"""
WET_BACK = 1 - 0.8 * (1 - 0.24)


def opened(folder, text, name="rules.dl"):
    return prmkb.open(*write(folder, {name: text}))


def truths(marginals):
    return {name: marginals[name]["true"] for name in marginals}


@pytest.fixture(scope="module")
def lawns(tmp_path_factory):
    return opened(tmp_path_factory.mktemp("lawns"), LAWNS)


def test_atoms_are_names_under_every_verb(lawns):
    assert truths(lawns.query("wet")) == close({"wet(back)": WET_BACK, "wet(front)": 0.24})
    assert truths(lawns.query("wet( 'front' )", given="rain=true")) == close({"wet(front)": 0.8})
    assert truths(lawns.query("rain", do="wet(front)=true")) == close({"rain": 0.3})
    assert lawns.mpe("rain", "hose(back)", given="wet(back)=true").states["rain"] == "true"
    cases = pd.DataFrame({"wet(front)": [True, False]})
    assert [row["rain=true"] for row in records(lawns.batch(cases, "rain"))] == close([1, 0.06 / 0.76])
    ranked = {row["variable"] for row in records(lawns.importance("wet(back)=true"))}
    assert {"rain", "hose(back)"} <= ranked
    cuts = [row["cut"] for row in records(lawns.cuts("wet(back)=true"))]
    assert cuts == ["rain=true, wet#1(back)=true", "hose(back)=true"]
    assert len(lawns.sample(count=3)) == 3
    assert list(lawns.ask("?- wet(front), wet(back).", given="rain=true")) == [(close(0.8 * 0.84), True)]
    assert list(lawns.ask("0.5::mud(X) :- wet(X). ?- mud(front).")) == [(close(0.12), True)]


def test_names_that_are_no_atoms(lawns):
    with pytest.warns(prmkb.PrmkbWarning, match=r"(?s)no rule can derive wet\(frnt\).*wet\(front\)"):
        assert truths(lawns.query("wet(frnt)")) == {"wet(frnt)": 0}
    for name in ("wet(X)", "wet(_)"):
        with pytest.raises(prmkb.PrmkbError, match=r"(?s)has a variable.*ask the goal"):
            lawns.query(name)
    with pytest.raises(prmkb.PrmkbError, match=r"as in wet\(back\)=true"):
        lawns.query("rain", given="wet(back)")
    with pytest.raises(prmkb.PrmkbError, match="wet takes 1 arguments"):
        lawns.query("wet(a,b)")
    with pytest.raises(prmkb.PrmkbError, match=r"(?s)no predicate 'wett'.*did you mean 'wet'"):
        lawns.query("wett(front)")
    with pytest.raises(prmkb.PrmkbError, match="wet cannot change for one call"):
        lawns.ask("wet(porch). ?- wet(X).")
    with pytest.raises(prmkb.PrmkbError, match="takes no query"):
        lawns.ask("evidence(rain). ?- wet(X).")


@pytest.mark.slow
def test_findings_follow_writes_and_an_export(tmp_path):
    kb = prmkb.open(tmp_path / "kb.duckdb")
    kb.load(*write(tmp_path, {"a.dl": LAWNS + "evidence(hose(back), false). query(rain)."}))
    kb.observe("wet(front)=false")  # no query rests on it, so it was not stored
    assert truths(kb.query()) == close({"rain": 0.06 / 0.76})
    kb.load(*write(tmp_path, {"a.dl": LAWNS + "lawn(side). query(hose(_))."}))
    assert truths(kb.query()) == close({"hose(back)": 0.2})
    kb.export(tmp_path / "out")
    for each in (kb, prmkb.open(tmp_path / "out")):
        assert truths(each.query("wet(side)")) == close({"wet(side)": 0.8 * 0.06 / 0.76})
    with pytest.raises(prmkb.PrmkbError, match=r"finding wet\(front\)=false no longer fits"):
        kb.remove("a.dl")
    kb.observe(retract="wet(front)")
    kb.remove("a.dl")
    assert kb.info().variables == 0


@pytest.mark.slow
def test_probabilities_from_a_table(tmp_path):
    rules = (
        "P::link(A, B) :- edges(A, B, P).\npath(A, B) :- link(A, B).\npath(A, C) :- path(A, B), link(B, C)."
    )
    write(tmp_path, {"paths.dl": rules, "edges.csv": "a,b,p\nx,New York,0.5\nNew York,7,0.4\nx,7,0.1"})
    kb = prmkb.open(tmp_path)
    assert truths(kb.query("path(x,7)", "link(x, New York)")) == close(
        {"path(x,7)": 0.28, "link(x,'New York')": 0.5}
    )
    assert list(kb.ask("?- link(x, 7).", given="path(x,7)=true")) == [(close(0.1 / 0.28), True)]
    kb.export(tmp_path / "out")
    assert truths(prmkb.open(tmp_path / "out").query("path(x,7)")) == close({"path(x,7)": 0.28})
    assert list(prmkb.open().ask(rules + "?- path(x, 7).", tables={"edges": tmp_path / "edges.csv"})) == [
        (close(0.28), True)
    ]
    with pytest.raises(prmkb.PrmkbError, match=r"paths.dl:1.*link#1\(x,y,1.5\) is '1.5'"):
        kb.load(edges=pd.DataFrame({"a": ["x"], "b": ["y"], "p": [1.5]}))


@pytest.mark.slow
def test_choices_beside_a_model_with_time(tmp_path):
    model = """class Pump { boolean leaks;
      boolean worn dependson prev.worn { false: 0.9, 0.1; true: 0, 1; } initially { [0.5, 0.5] }; }"""
    write(
        tmp_path,
        {"rules.dl": "0.4::weak(P) :- Pump(P).\nbad(P) :- weak(P), Pump.worn(P).\nPump.leaks(P) :- bad(P)."},
    )
    kb = from_files(tmp_path, model, Pump="id a")
    assert truths(kb.query("bad(a)@1")) == close({"bad(a)@1": 0.4 * 0.55})
    kb.observe("Pump[a].leaks@0=true")
    kb.load(Pump=pd.DataFrame({"id": ["b"]}))
    assert truths(kb.query("weak")) == close({"weak(a)": 1, "weak(b)": 0.4})
    kb.load(*write(tmp_path, {"model.o3prm": model.replace("0.5, 0.5", "0.8, 0.2")}))
    kb.export(tmp_path / "out")
    assert truths(prmkb.open(tmp_path / "out").query("bad", at=1)) == close(
        {"bad(a)@1": 1, "bad(b)@1": 0.4 * 0.28}
    )


@pytest.mark.slow
def test_fit_learns_what_is_unknown_and_an_export_has_it(tmp_path):
    kb = opened(
        tmp_path,
        "0.5::a. t(_)::b(1). t(_)::b(2).\nt(_)::c(X) :- b(X), a.\nt(_)::d; t(_)::e :- a. query(c(1)).",
        "p.pl",
    )
    with pytest.raises(prmkb.PrmkbError, match="still to be learned"):
        kb.query()
    columns = {
        "a": "1111",
        "b(1)": "1110",
        "b(2)": "1000",
        "c(1)": "1100",
        "c(2)": "1000",
        "d": "1000",
        "e": "0110",
    }
    kb.fit(pd.DataFrame({name: [each == "1" for each in cells] for name, cells in columns.items()}), prior=0)
    expected = {"a": 0.5, "b(2)": 0.25, "c(1)": 0.5 * 0.75 * 0.75, "d": 0.125, "e": 0.25}
    kb.export(tmp_path / "out")
    kb.export(tmp_path / "flat.xmlbif")
    for each in (kb, prmkb.open(tmp_path / "out"), prmkb.open(tmp_path / "flat.xmlbif")):
        assert truths(each.query(*expected)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("first", "second"), [("_", "_"), ("0.8", "0.3"), ("0.3", "0.8")])
def test_fit_tells_the_states_of_a_hidden_cause_apart(first, second, tmp_path):
    rules = f"t({first})::says(W) :- judge(W), duck. t({second})::says(W) :- judge(W), \\+duck."
    kb = opened(tmp_path, f"0.5::duck. judge(1). judge(2). judge(3). {rules}", "p.pl")
    rows = []
    for said in itertools.product([False, True], repeat=3):  # in the shares that 0.9 and 0.1 give
        rows += [said] * (9 ** sum(said) + 9 ** (3 - sum(said)))
    kb.fit(pd.DataFrame(rows, columns=["says(1)", "says(2)", "says(3)"]), prior=0)
    learned = [kb.query("says(1)", given=f"duck={each}")["says(1)"]["true"] for each in ("true", "false")]
    if first == second:
        learned.sort()
    assert learned == pytest.approx([0.9, 0.1] if first > second else [0.1, 0.9], abs=0.01)


WEIGHTS = {"a": (3, 0.5), "b": (3, 0.2), "c": (-1.5, 0.7), "d": (10, 1)}


@pytest.mark.parametrize(
    "function", [sum, *(pytest.param(each, marks=pytest.mark.slow) for each in (min, max))]
)
def test_aggregates_agree_with_enumeration(function):
    name, kb = function.__name__, prmkb.open()
    text = "".join(f"{p}::has({item}, {weight}). " for item, (weight, p) in WEIGHTS.items()).replace(
        "1::", "0.9::"
    )
    chances = {}
    for held in itertools.product([False, True], repeat=4):
        chance, weights = 1, []
        for is_held, (weight, p) in zip(held, WEIGHTS.values(), strict=True):
            chance *= min(p, 0.9) if is_held else 1 - min(p, 0.9)
            weights += [weight] * is_held
        if weights or function is sum:
            chances[function(weights)] = chances.get(function(weights), 0) + chance
    aggregate = f"{name}(W, I : has(I, W))"
    assert {float(n): p for n, p, _ in kb.ask(f"{text} ?- N = {aggregate}.")} == close(chances)
    signs = {"<": (3.0).__gt__, "<=": (3.0).__ge__, ">": (3.0).__lt__, ">=": (3.0).__le__, "!=": (3.0).__ne__}
    text += "".join(f'is("{sign}") :- {aggregate} {sign} 3. ' for sign in signs).replace("is(", "holds(")
    expected = {sign: sum(p for value, p in chances.items() if test(value)) for sign, test in signs.items()}
    assert {sign: p for sign, p, _ in kb.ask(f"{text} ?- holds(S).")} == close(
        {s: p for s, p in expected.items() if p}
    )
    certain = re.sub(r"[\d.]+::", "", text.partition("holds")[0])
    assert [float(n) for n, *_ in kb.ask(f"{certain} ?- N = {aggregate}.")] == [function([3, 3, -1.5, 10])]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("n(0). n(M) :- n(N), M is N + 1, M =< 2. ?- n(X), X * X > 0.5.", [("1", 1), ("2", 1)]),
        ("?- X is 0.1 + 0.2, Y is -7 mod 3, Z is -2 ** 2 + 7 // 2.", [("0.3", "2", "-1", 1)]),
        ("f(0, 1). f(N, F) :- N > 0, M is N - 1, f(M, G), F is N * G. ?- f(5, F).", [("120", 1)]),
        (
            "n(0.1). ?- n(_A), _B is _A + 0.2, _C is _B * 2, _D is _C + 1, F is _D * 5 - 1, _B =:= 0.3.",
            [("7", 1)],
        ),
        (
            "n(2). ?- S = sum(X : n(X)), C = count(X : n(X)), _T is S * S + C, U is _T + 1.",
            [("2", "1", "6", 1)],
        ),
        ("t(9007199254740992). t(9007199254740993). ?- t(X), t(_Y), X > _Y.", [("9007199254740993", 1)]),
        ("0.5::a. 1/4::b. c. ?- \\+ (a, b), (a ; fail ; b), c.", [(0.5,)]),
        ("0.5::a. 0.5::\\+a :- b. 0.4::b. ?- a.", [(0.4,)]),
        (
            "e(1,3). e(2,3). e(3,4). on(1). on(2). "
            "on(Y) :- e(_, Y), count(X : e(X, Y), on(X)) >= 2. ?- on(X), X > 2.",
            [("3", 1)],
        ),
    ],
)
def test_a_goal(text, rows):
    assert [row[:-1] for row in prmkb.open().ask(text)] == [(*row[:-1], close(row[-1])) for row in rows]


OPEN_AND_BUILT_IN = [
    (
        "alike(X, X). 0.5::p(1). 0.4::p(2). a :- alike(A, B), p(A), B > 1. 0.5::r(X) :- alike(X, Y), p(Y). "
        "b :- r(_). query(a). query(b). query(r(_)).",
        {"a": 0.4, "b": 0.4, "r(1)": 0.25, "r(2)": 0.2},
    ),
    (
        "0.3::rain. sets(X) :- rain, X = up. is_up(X) :- X == up. a :- sets(X), is_up(X). b :- is_up(X). "
        "c :- var(X), X \\== Y, sets(X), nonvar(X). d :- X \\= 1. query(a). query(b). query(c). query(d).",
        {"a": 0.3, "b": 0, "c": 0.3, "d": 0},
    ),
    (
        "0.5::p(1, 2). 0.1::a(1). p(X, Y) :- a(X). r :- p(1, _), \\+p(1, 2). query(r). query(p(1, 2)).",
        {"r": 0, "p(1,2)": 0.55},
    ),
    (
        "0.4::p(2). a(X) :- p(Y), succ(X, Y). b(X) :- p(Y), plus(Y, X, 7), \\+succ(Y, X). "
        "c(X) :- X is integer(pi) + -7 rem 3. query(a(_)). query(b(_)). query(c(_)).",
        {"a(1)": 0.4, "b(5)": 0.4, "c(5)": 1},
    ),
    (
        "v(1). v(1.5). v(b). v(c). a(X) :- v(X), \\+integer(X), X @< c. query(a(_)).",
        {"a(1.5)": 1, "a(b)": 1},
    ),
    (":- unknown(fail). 0.5::b. a :- b, \\+c(1). query(a). query(d).", {"a": 0.5, "d": 0}),
]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "p(2). q(X) :- Y is 4 / X, p(Y). r(X) :- Y is 4 // X, p(Y). query(q(2)). query(r(2)).",
            {"q(2)": 0, "r(2)": 1},
        ),
        ("0.5::h(_). a :- h(1), h(1.0), h('1'), h('x'), h(\"x\"). query(a).", {"a": 0.5**5}),
        (
            "0.5::p(1). 0.2::p(1, 2). query(p(X)). query(p(1, _)). query(\\+p(2)).",
            {"p(1)": 0.5, "p(1,2)": 0.2, "\\+p(2)": 1},
        ),
        ("0.5::q(1). r(2). a :- \\+q(X), r(X). query(a).", {"a": 0.5}),
        (
            "0.3::e(0). e(N) :- N > 0, M is N - 1, \\+e(M). query(e(X)) :- between(1, 2, X).",
            {"e(1)": 0.7, "e(2)": 0.3},
        ),
        ("0.5::b(1). p(X, Y) :- b(Y). q :- p(X, 1), X = 3. query(q).", {"q": 0.5}),
        ("p(1) :- fail. query(p(X)).", {"p(_)": 0}),
        (
            "0.5::a(1). 0.2::b(2). p(X, Y) :- a(X). p(X, Y) :- b(Y). r(X, Y) :- p(X, Y). "
            "s(X) :- r(X, _). t :- \\+p(_, _). query(s(1)). query(s(3)). query(t).",
            {"s(1)": 0.6, "s(3)": 0.2, "t": 0.4},
        ),
        ("0.5::a. evidence(a, none). query(a).", {"a": 0.5}),
        (
            "0.3::p(k). f(X) :- X == k. f(X) :- p(X), f(X). g :- f(k). query(f(_)). query(g).",
            {"f(k)": 0.3, "g": 1},
        ),
        (
            "0.3::'Rain'. 'lawn'(1). 0.5::'is wet'(X) :- lawn(X), 'Rain'. query('is wet'(_)).",
            {"'is wet'(1)": 0.15},
        ),
        *(pytest.param(*each, marks=pytest.mark.slow) for each in OPEN_AND_BUILT_IN),
    ],
)
def test_a_file_of_problog_means_what_it_does_in_prolog(text, expected, tmp_path):
    assert truths(opened(tmp_path, text, "p.pl").query()) == close(expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a :- p([1]).", "a list"),
        ("p(f(1)).", "the compound term f/1"),
        ("a :- b, !.", "a cut"),
        ("b. a :- call(b).", "the meta-call call/1"),
        ("a :- (b -> c ; d).", "if-then-else"),
        (":- use_module(library(lists)).", "the directive use_module"),
        ("p(1). a :- p(X), write(X).", "the built-in write/1"),
        ("p(1). a :- X > 0, p(X). query(a).", "X is used before it has a value"),
        ("p(1, X) :- nonvar(X). a :- p(Y, Y). query(a).", "where ProbLog and Prolog differ"),
        ("a :- 10 @< 9. query(a).", "put 10 and 9 in different orders"),
        ("p(_). query(p(X)).", "a variable without a value"),
        ("0.6::a; 0.4::b; t(_)::c.", "leave nothing to be learned"),
        ("p(1). a(X) :- \\+p(X), p(X). query(a(_)). query(a(1)).", "tested before it has a value"),
        ("'a.b'(1).", "the quoted predicate 'a.b'"),
        ("0.5::p(_). query(p(X)).", "unsafe"),
        ("0.7::a; 0.7::b. query(a).", "0.7, 0.7"),
        ("a :- X is 1 / 0, X > 1. query(a).", "has no result"),
        ("0.5::a. evidence(a). evidence(\\+a).", "both true and false"),
        ("?::a.", "a decision"),
        ("0.5::p(_). a :- p(_). query(a).", "unsafe"),
        ("a(X) :- X is 9007199254740993 - 2. query(a(_)).", "993 is a whole number over"),
    ],
)
def test_what_is_beyond_the_fragment_is_refused_by_name(text, cause, tmp_path):
    with pytest.raises(prmkb.PrmkbError, match=f"p.pl:1.*{re.escape(cause)}"):
        opened(tmp_path, text, "p.pl")


@needs_shared
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_the_programs_of_problog_give_their_stated_outcomes():
    for path in sorted((SHARED / "corpus" / "problog").glob("*.pl")):
        text = path.read_text()
        if "% ERROR" in text or path.stem in ("findall", "cut", "9_packing_problem"):
            with pytest.raises(prmkb.PrmkbError, match=r"is not read|no predicate|impossible|negative cycle"):
                prmkb.open(path).query()
        elif stated := re.findall(r"(?m)^% +(\S+) +([\d.]+) *$", text.partition("Expected outcome")[2]):
            expected = {name: float(number) for name, number in stated}
            assert truths(prmkb.open(path).query()) == pytest.approx(expected, abs=1e-8), path.name


@pytest.mark.slow
def test_kept_goals_follow_findings_constants_and_writes(tmp_path):
    chances = {k: k / 20 for k in range(1, 10)}
    facts = "".join(f"{p}::a({k}). " for k, p in chances.items()) + "0.5::b(_X) :- a(_X). 0.25::c."
    kb = opened(tmp_path, facts)
    for k in [*chances, 77, 1]:
        goal, p = f"?- a({k}), not b({k}), c.", chances.get(k, 0)
        assert list(kb.ask(goal)) == [(close(p / 8), True)]
        assert list(kb.ask(goal, given="c=true")) == [(close(p / 2), True)]
    assert list(kb.ask("?- a(3), not b(4), c.")) == [(close(0.15 * 0.9 / 4), True)]
    kb.load(*write(tmp_path, {"rules.dl": facts.replace("0.25::c", "0.5::c")}))
    assert list(kb.ask("?- a(1), not b(1), c.")) == [(close(0.05 / 4), True)]


def test_a_constant_that_problog_would_take_for_two_is_refused(tmp_path):
    (tmp_path / "both.pl").write_text("0.3::p(a).\n0.5::p('a').\nquery(p(a)).\n")
    with pytest.raises(prmkb.PrmkbError, match="two constants"):
        prmkb.open(tmp_path / "both.pl")


def test_a_fault_that_no_query_reaches_waits_until_one_does(tmp_path):
    with pytest.warns(prmkb.PrmkbWarning, match="no predicate 'lost', but no query reaches"):
        kb = opened(tmp_path, "0.5::a. b :- a. b :- lost. query(a).", "p.pl")
    assert truths(kb.query()) == {"a": 0.5}
    for asking in (lambda: kb.query("b"), lambda: kb.ask("?- b.")):
        with pytest.raises(prmkb.PrmkbError, match="no predicate 'lost'"):
            asking()


def test_an_aggregate_rounds_no_whole_number():
    with pytest.raises(prmkb.PrmkbError, match="993 is a whole number over"):
        prmkb.open().ask("t(9007199254740993). ?- N = max(T : t(T)).")


@pytest.mark.slow
def test_an_endless_recursion_is_refused_by_its_rounds():
    with pytest.raises(prmkb.PrmkbError, match="still makes new numbers after 20,000 rounds"):
        prmkb.open().ask("n(0). n(M) :- n(N), M is N + 1. ?- n(X).")


@pytest.mark.slow
def test_a_choice_with_numbers_and_unknowns_learns_the_rest_until_it_is_removed(tmp_path):
    kb = opened(tmp_path, "0.2::red; ?::green; ?::blue.")
    kb.fit(
        pd.DataFrame({"green": [True, True, False, False], "blue": [False, False, True, False]}).assign(
            red=False
        ),
        prior=0,
    )
    kb.export(tmp_path / "out")
    expected = {"red": 0.2, "green": 0.4, "blue": 0.2}
    for each in (kb, prmkb.open(tmp_path / "out")):
        assert truths(each.query(*expected)) == pytest.approx(expected, abs=1e-3)
    assert kb.info().learned
    kb.remove("rules.dl")
    assert not kb.info().learned


@pytest.mark.parametrize("given", [None, pytest.param("seen", marks=pytest.mark.slow)])
def test_each_head_of_a_choice_is_a_cause_in_cut_sets(given, tmp_path):
    kb = opened(
        tmp_path,
        """0.6::by(air); 0.2::by(sea); 0.1::by(road). 0.1::fog; 0.3::storm. 0.05::strike.
        late :- by(air), fog ; by(sea), storm ; by(road), strike ; by(air), by(sea) ; fog, storm.
        seen :- by(air) ; by(sea).""",
    )
    expected = {"by#1(air,sea,road)=1, fog#1=1": 0.06, "by#1(air,sea,road)=2, fog#1=2": 0.06}
    expected["strike=true, by#1(air,sea,road)=3"] = 0.005
    if given:
        expected = dict(zip(expected, [0.075, 0.075, 0], strict=True))
    rows = records(kb.cuts("late=true", given={given: True} if given else None))
    assert {row["cut"]: row["probability"] for row in rows} == close(expected)
    total = sum(expected.values())
    assert {row["cut"]: row["share"] for row in rows} == close(
        {cut: p / total for cut, p in expected.items()}
    )
    assert [row["cut"] for row in records(kb.cuts("late=true", do="by(sea)=true", order=1))] == [
        "by#1(air,sea,road)=1",
        "fog#1=2",
    ]


@pytest.mark.parametrize("seed", range(2))
def test_the_sums_of_several_groups_agree_with_convolution(seed):
    rng, text, expected = random.Random(seed), "", {}
    for group, size in enumerate([0, 1, 4, 7]):
        chances, bound = Counter({0: 1.0}), rng.randint(-1, 2 * size)
        text += f"bound({group}, {bound}). "
        for item in range(size):
            weight, p = rng.choice([-3, 0, 1, 2, 5, 9]), rng.randint(1, 9) / 10
            text += f"{p}::has({group}, {item}, {weight}). "
            without = Counter({total: chance * (1 - p) for total, chance in chances.items()})
            chances = without + Counter({total + weight: chance * p for total, chance in chances.items()})
        expected[str(group)] = sum(chance for total, chance in chances.items() if total >= bound)
    rows = prmkb.open().ask(f"{text} ?- bound(G, _B), sum(W, I : has(G, I, W)) >= _B.")
    assert {group: p for group, p, _ in rows} == close({group: p for group, p in expected.items() if p})


def test_ground_rules_that_are_alike_pass_the_limit_on_rules(tmp_path):
    text = "0.5::c(0). 0.2::c(1). 0.1::c(2). query(p(2499)).\n"
    text += "".join(f"p({k}) :- c({k % 3}), c({(k + 1) % 3}), \\+c({(k + 2) % 3}).\n" for k in range(2500))
    assert truths(opened(tmp_path, text, "ground.pl").query()) == close({"p(2499)": 0.5 * 0.2 * 0.9})


@pytest.mark.slow
def test_a_recursion_through_many_rules_with_probabilities_fits_in_memory(tmp_path):
    """`problog ground` writes such files. Each rule's choice is a predicate of the one recursion."""
    text = "0.5::on(0). query(on(3)).\n" + "".join(
        f"0.9::on({(k + 1) % 130}) :- on({k}).\n" for k in range(130)
    )
    assert truths(opened(tmp_path, text, "ring.pl").query()) == close({"on(3)": 0.5 * 0.9**3})
