"""A count that is compared with many numbers is one aggregate. The oracle is a mixture of binomials."""

import math
import operator

import numpy as np
import pytest

from tests.bases import from_files
from tests.oracle.comparison import close

MODEL = """
class Town { boolean epidemic { [0.9, 0.1] };  boolean alarm; }
class Person { Town town;  boolean sick dependson town.epidemic { false: 0.99, 0.01;  true: 0.7, 0.3; }; }
"""
SICK = "count(P : Person.town(P, T), Person.sick(P))"
OPERATORS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le}
OPERATORS |= {">": operator.gt, ">=": operator.ge}


def towns(folder, sizes, alarm="Town.epidemic(T)"):
    (folder / "alarm.dl").write_text(f"Town.alarm(T) :- Town(T), {alarm}.")
    people = [f"{town}{k},{town}" for town, size in sizes.items() for k in range(size)]
    return from_files(folder, MODEL, Town=" ".join(["id", *sizes]), Person=" ".join(["id,town", *people]))


def binomial(size, prob):
    return np.array([math.comb(size, k) * prob**k * (1 - prob) ** (size - k) for k in range(size + 1)])


def sick(size):
    return 0.9 * binomial(size, 0.01) + 0.1 * binomial(size, 0.3)


def by_binding(rows):
    return {tuple(row[:-2]): row[-2] for row in rows}


def test_the_distribution_of_a_count_in_each_group(tmp_path):
    sizes = {"a": 100, "b": 7, "c": 1, "d": 0}
    rows = towns(tmp_path, sizes).ask(f"?- Town(T), {SICK} = N.", memory="20MB")
    expected = {(town, str(k)): p for town, size in sizes.items() for k, p in enumerate(sick(size))}
    assert by_binding(rows) == close(expected)


def test_the_distribution_of_a_large_count_needs_no_table_for_each_number(tmp_path):
    rows = towns(tmp_path, {"a": 3000}).ask("?- count(P : Person.sick(P)) = N.", memory="50MB")
    assert sum(int(count) * prob for count, prob, _ in rows) == close(3000 * (0.9 * 0.01 + 0.1 * 0.3))


def test_a_count_with_another_condition_and_with_findings(tmp_path):
    kb = towns(tmp_path, {"a": 60})
    rows = kb.ask(f"?- Town.epidemic(T), {SICK} = N.", given="Person[a0].sick=true")
    epidemic = 0.1 * 0.3 / (0.1 * 0.3 + 0.9 * 0.01)
    assert by_binding(rows) == close(
        {("a", str(k + 1)): epidemic * p for k, p in enumerate(binomial(59, 0.3))}
    )


def test_a_count_after_an_action(tmp_path):
    rows = towns(tmp_path, {"a": 50}).ask(f"?- Town(T), {SICK} = N.", do="Town[a].epidemic=true")
    assert by_binding(rows) == close({("a", str(k)): p for k, p in enumerate(binomial(50, 0.3))})


def test_members_that_are_the_same_variable_count_apart(tmp_path):
    rows = towns(tmp_path, {"a": 5}).ask("?- count(P : Person.town(P, T), Town.epidemic(T)) = N.")
    assert by_binding(rows) == close({("0",): 0.9, ("5",): 0.1})


@pytest.mark.parametrize("sign", OPERATORS)
@pytest.mark.parametrize("bounds", [[-1, 0, 2, 2.5, 7, 30, 45, 46], [1, 2, 3], [43, 44]])
def test_a_count_against_several_bounds(sign, bounds, tmp_path):
    facts = " ".join(f"bound({bound})." for bound in bounds)
    rows = towns(tmp_path, {"a": 45}).ask(f"{facts} ?- bound(B), count(P : Person.sick(P)) {sign} B.")
    expected = {(str(bound),): sick(45)[OPERATORS[sign](np.arange(46), bound)].sum() for bound in bounds}
    assert by_binding(rows) == close({bound: prob for bound, prob in expected.items() if prob})


def test_a_stored_rule_that_compares_a_count_with_many_numbers(tmp_path):
    sizes = {"a": 100, "b": 9, "c": 2}
    kb = towns(tmp_path, sizes, alarm=f"{SICK} = N, N > 5, N != 8")
    expected = {(town,): sick(size)[6:8].sum() + sick(size)[9:].sum() for town, size in sizes.items()}
    del expected["c",]
    assert by_binding(kb.ask("?- Town.alarm(T).", memory="100MB")) == close(expected)
    epidemic = 0.1 * binomial(9, 0.3)[[6, 7, 9]].sum() / expected["b",]
    assert list(kb.ask("?- Town.epidemic(b).", given="Town[b].alarm=true")) == [(close(epidemic), True)]


def test_the_distribution_of_a_count_over_time(tmp_path):
    model = """class Lamp {
        boolean lit dependson prev.lit { false: 1, 0;  true: 0.5, 0.5; } initially { [0.2, 0.8] }; }"""
    kb = from_files(tmp_path, model, Lamp="id 1 2 3 4 5 6")
    rows = kb.ask("?- count(L : Lamp.lit(L)) = N.", at="0..2")
    expected = {(str(k), step): p for step in range(3) for k, p in enumerate(binomial(6, 0.8 / 2**step))}
    assert by_binding(rows) == close(expected)
