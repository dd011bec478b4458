"""Faulty O3PRM files are refused with their line and cause."""

import contextlib
import json
import random
import re

import pytest

from prmkb.errors import PrmkbError
from prmkb.formats.models import read_model
from tests.conftest import ROOT, SHARED, needs_shared

PRELUDE = """type ripe extends boolean (green: false, soft: true); type n int(0,2); interface I { boolean x; }
class A { param real p default 0.5; param int k default 1; A one; A[] many; boolean x { ["p", "1 - p"] }; }
"""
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
    "type t real(0, 1, inf);": "finite number",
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
    "class B { boolean x; }": "B.x has no table",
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


@pytest.mark.filterwarnings("ignore::prmkb.errors.PrmkbWarning")
def test_damaged_models_raise_no_other_error(read):
    text = (ROOT / "docs/language.md").read_text(encoding="utf-8")
    examples = [re.findall(r"\w+|\W", each) for each in re.findall(r"```o3prm\n(.*?)```", text, re.DOTALL)]
    generator = random.Random(0)
    for _ in range(300):
        tokens = list(generator.choice(examples))
        tokens[generator.randrange(len(tokens))] = generator.choice(tokens)
        with contextlib.suppress(PrmkbError):
            read("".join(tokens))


@needs_shared
def test_invalid_corpus_models_are_refused_unless_only_grounding_can_tell(read):
    for case in json.loads((SHARED / "corpus/o3prm/invalid.json").read_text()):
        if case["name"] in ("cycle_between_instances", "unset_slot"):
            assert read(case["text"]).system.name == "S"
            continue
        with pytest.raises(PrmkbError, match=r"Main\.o3prm:\d+: error: "):
            read(case["text"])
