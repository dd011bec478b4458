"""Faulty O3PRM files are refused with their line and cause."""

import json
import re

import pytest

from prmkb.errors import PrmkbError
from prmkb.formats.models import read_model
from tests.conftest import SHARED, needs_shared

PRELUDE = """type ripe extends boolean (green: false, soft: true); type n int(0,2); interface I { boolean x; }
class A { param real p default 0.5; param int k default 1; A one; A[] many; boolean x { ["p", "1 - p"] }; }
"""
SURE, ANY, TIME = "{ [1, 0] }", "{ *: 1, 0; }", "boolean t = or(prev.t);"
MANY = [f"v{n}" for n in range(80)]
WIDE = "".join(f"boolean {name} {{ [1, 0] }};" for name in MANY)

FAULTS = {
    # Text
    "class B { A a\n\n A b; }": "but found 'A'",
    "class B {\n\n": "the end of the file",
    "/* /* */\n": "never closed",
    "import other;": "imports come before",
    "classB { }": "found 'classB'",
    "class Bé { }": "A-Z",
    "class B extends A { boolean y = or(x) otherwise { [1, 0] }; }": "follows the '}' of a table",
    # Types
    "type t labels(a);": "fewer than two",
    "type t int(3, 1);": "fewer than two",
    "type t real(0, 1);": "fewer than two",
    "type t labels(a, b, a);": "label a twice",
    "type t real(0, 1, 1.0);": "bound twice",
    "type t real(0, 1, nan);": "finite number",
    "type t int(0, 1.5);": "must be an integer",
    "type t int(0, 1, 2);": "exactly two ends",
    "type t extends n (a: 0, b: 1);": "numeric",
    "type t extends t (a: a, b: b);": "cycle among types",
    "type boolean labels(no, yes);": "declared twice",
    # Members
    "class B extends I { }": "needs a class in place of I",
    "class B implements A { }": "needs an interface in place of A",
    "interface J implements I { }": "cannot implement",
    "interface J { boolean x { [1, 0] }; }": "cannot define x",
    "interface J { bolean x; }": "did you mean 'boolean'",
    "class B { boolean[] x; }": "B.x is an array of a type",
    "interface J { labels(a, b) x; }": "cannot define x",
    "class B { A a; A[] a; }": "B.a is declared twice",
    "class B implements I { n x { [1, 0, 0] }; }": "has x as an attribute of type n",
    "class B extends A { A one; }": "repeats an inherited slot",
    "class B extends A { B[] one; }": "cannot overload a single slot",
    "class B extends A { param real p default 2; }": "B.x with p = 2 is 2",
    "class B { param int k default 0.5; }": "must be an integer",
    # Tables and aggregates
    "class B { boolean y { *: 1, 0; }; }": "rules, but no parents",
    "class B extends A { boolean y dependson x, x { *, *: 1, 0; }; }": "same parent twice",
    "class B extends A { boolean y dependson one { *: 1, 0; }; }": "one is a single slot",
    "class B extends A { boolean y dependson x { *: 1; }; }": "1 values, not 2",
    "class B extends A { boolean y dependson x { *: 1, 1; *: 1, 0; }; }": "given x = * sum to 2",
    "class B extends A { boolean y dependson x { [.9, .1, .3, .7] }; }": "lists the first state",
    "class B { ripe r { [1, 0] }; boolean y dependson r { true: 1, 0; }; }": "(boolean)name",
    "class B { ripe r { [1, 0] }; boolean y = or(r); }": "needs boolean inputs",
    "class B extends A { n y = count(x); }": "needs a label",
    "class B extends A { n y = sum(x, true); }": "takes no label",
    "class B extends A { boolean x = or(x); }": "cycle among the attributes of B",
    'class B { boolean y { ["0/0", 1] }; }': "not a number",
    'class B { boolean y { ["1 -", 1] }; }': "ends too early",
    'class B { boolean y { ["1 < 2", 1] }; }': "from '< 2' on",
    'class B { boolean y { ["sin(1)", 1] }; }': "no function 'sin'",
    'class B { boolean y { ["pow(1)", 1] }; }': "wrong number of arguments",
    'class B extends A { boolean y { ["x", 1] }; }': "B has no parameter 'x'",
    # Time
    f"class B {{ boolean y dependson prev.prev.y {ANY} initially {SURE}; }}": "more than one step",
    f"class B {{ B b; boolean y dependson b.prev.y {ANY}; }}": "'prev' is misplaced",
    f"class B {{ boolean y dependson prev.y {ANY}; }}": "no table for the first step",
    f"class B {{ boolean y dependson prev.y {ANY}; initially {SURE}; }}": "with no ';' between",
    f"class B {{ boolean y {SURE} initially dependson prev.y {ANY}; }}": "table of B.y reads prev.y",
    f"class B {{ boolean y {SURE} initially {SURE}; }}": "nothing reads 'prev'",
    f"class B {{ {TIME} static boolean y {SURE} initially {SURE}; }}": "static, and cannot have",
    f"class B {{ {TIME} static boolean y = or(prev.t); }}": "depends on prev.t, which changes",
    f"class B {{ {TIME} A a; static boolean y dependson a.x {ANY}; }}": "depends on a.x, which changes",
    "class B { static boolean y; boolean z = or(prev.y); }": "reads the static attribute y",
    "class B extends A { static boolean x; }": "a static attribute of type boolean, and cannot overload",
    "interface J { static boolean x; } class B extends A implements J { }": "requires x to be a static",
    "class B { static A[] a; }": "cannot be static",
    f"class B {{ boolean y dependson prev.y {ANY} initially dependson y {ANY}; }}": "cycle among",
    # Factors
    "class B extends A { factor x on x { [1, 2] }; }": "B.x is a factor, and cannot overload",
    "class B { boolean f; factor f on f { [1, 2] }; }": "B.f is declared twice",
    "class B extends A { factor f on x, x { *, *: 1; }; }": "same variable twice",
    "class B extends A { factor f on x, one.x { [1, 2] }; }": "needs 4 values, but has 2",
    "class B extends A { factor f on x { *: 1, 2; }; }": "give one weight",
    "class B extends A { factor f on x { true: 1; }; }": "no rule covers",
    "class B extends A { factor f on x { [1, -2] }; }": "a weight of B.f is -2",
    "class B extends A { factor f on x { [1, 1e999] }; }": "a weight of B.f is inf",
    "class B extends A { factor f on x { [0, 0] }; }": "all weights",
    'class B extends A { factor f on x { [1, "p"] }; }': "read the parameter p",
    "interface J { boolean x; factor f on x { [1, 2] }; }": "cannot define f",
    # Inverse slots
    "class B { A[] as inverse two; }": "A has no slot 'two'",
    "class B { A[] as inverse one; }": "cannot hold a B",
    "class B { B[] bs inverse bs; }": "an inverse itself",
    "class B { boolean y inverse one; }": "cannot be an inverse",
    "class B extends A { B[] many inverse one; }": "the inverse of one, and cannot overload",
    "class B { B b; B[] bs inverse b; } system S { B b; b.bs += b; }": "is an inverse slot",
    # Noisy attributes
    "class B extends A { n y = noisy_or([x: 0.5]); }": "has 3 states",
    "class B { ripe r; boolean y = noisy_or([r: 0.5]); }": "needs boolean inputs",
    "class B extends A { boolean y = noisy_or([x: 1.5]); }": "strength or leak is 1.5",
    "class B extends A { boolean y = noisy_or([x: p]); }": "goes in quotes",
    'class B extends A { boolean y = noisy_or([x: "p +"]); }': "'p +' ends too early",
    "class B extends A { boolean y = noisy_or([x: 1, x: 0]); }": "same input twice",
    "class B extends A { n y = noisy_max([x { true: .5, .5; }]); }": "2 values, not 3",
    "class B extends A { n y = noisy_max(x { true: 0, 0, 1; }, [1, 1, 0]); }": "sum to 2",
    'class B { param real q default 0; boolean x; boolean y = noisy_or(x: "q"); } system S { B b(q=2); }': (
        "b.y with q = 2"
    ),
    # Systems
    "system S { I i; }": "the interface I",
    "system S { A[0] a; }": "size 0",
    "system S { A a; a.one = a[0]; }": "not an array",
    "system S { A[2] a; a[-1].one = a[0]; }": "out of range",
    "system S { A[1] a; a.one = a; }": "whole array",
    "system S { A[2] a; a.one = a[0]; a[1].one = a[0]; }": "set twice",
    "system S { A[2] a; a[1].one = a[0]; a.one = a[0]; }": "set twice",
    "system S { A a; a.one.one = a; }": "cannot assign to a.one.one",
    "system S { A a(k=1.0); }": "must be an integer",
    "system S { A a(p=1, p=0); }": "twice",
    "system Main { } system S { A a(p=1); A[2] b(p=-1); }": "b.x with p = -1",
    # Limits
    "type t int(0, 999999999999);": "the limit is 1,000,000",
    "system S { A[999999999999] a; }": "instances; the limit",
    "system S { A[100000] a; a.many = a; }": "10,000,000,000 links",
    f'class B {{ boolean y {{ ["{"0+" * 6000}0", 1] }}; }}': "characters; the limit",
    f"class B {{ {WIDE} boolean y dependson {','.join(MANY)} {{ [1] }}; }}": "cells; the limit",
    "".join(f"class C{n} extends C{n + 1} {{ }}" for n in range(1001)) + "class C1001 { }": "1,001 ancestors",
}


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "Main.o3prm").write_text(text, encoding="utf-8")
        return read_model([tmp_path / "Main.o3prm"])

    return read


@pytest.mark.parametrize(("text", "cause"), FAULTS.items(), ids=FAULTS.values())
def test_a_fault_is_refused_with_its_line(read, text, cause):
    with pytest.raises(PrmkbError, match=re.escape(cause)) as caught:
        read(PRELUDE + text)
    assert [problem.place.line for problem in caught.value.problems] == [3]


def test_independent_faults_are_reported_together(read):
    with pytest.raises(PrmkbError) as caught:
        read("class A {\nboolean x { [1] };\nboolean y { [1, 1] }; }\nclass B { boolean z = or(w); }")
    assert [problem.place.line for problem in caught.value.problems] == [2, 3, 4]


def test_a_file_of_comments_is_no_model(read):
    with pytest.raises(PrmkbError, match="declares nothing"):
        read("// later")


@needs_shared
def test_invalid_corpus_models_are_refused_unless_only_grounding_can_tell(read):
    for case in json.loads((SHARED / "corpus/o3prm/invalid.json").read_text()):
        if case["name"] in ("cycle_between_instances", "unset_slot"):
            assert read(case["text"]).system.name == "S"
            continue
        with pytest.raises(PrmkbError, match=r"Main\.o3prm:\d+: error: "):
            read(case["text"])
