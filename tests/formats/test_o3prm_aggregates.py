"""The inputs that an aggregate takes, and the types in which its result means what it says."""

import pytest
from pytest import approx

from prmkb import PrmkbError

pytestmark = pytest.mark.filterwarnings("error::prmkb.PrmkbWarning")

SHED = """class Lamp { boolean on { [0.6, 0.4] }; }
class Shed { Lamp[] lamps; Lamp porch; %s }
system S { Shed shed; Shed bare; Lamp[2] row; Lamp porch; shed.lamps += row; shed.porch = porch; }"""


@pytest.mark.parametrize(("inputs", "count"), [("porch.on", 1), ("lamps.on", 2), ("[lamps.on, porch.on]", 3)])
def test_not_says_that_no_input_is_true(opened, inputs, count):
    result = opened("o3prm", SHED % f"boolean dark = not({inputs});").query()
    assert (result["shed.dark"]["true"], result["bare.dark"]["true"]) == approx((0.6**count, 1))


@pytest.mark.parametrize(
    "kind", ["int(0, 2)", "labels(none, one, many)", "labels(0, 1, more)", "real(0, 1, 2, 9)"]
)
def test_a_count_in_a_type_that_agrees_with_it(opened, kind):
    kb = opened("o3prm", f"type tally {kind};" + SHED % "tally lit = count(lamps.on, true);")
    assert list(kb.query("shed.lit")["shed.lit"].values()) == approx([0.36, 0.48, 0.16])


@pytest.mark.parametrize(
    ("kind", "definition", "cause"),
    [
        ("int(1, 3)", "count(lamps.on, true)", "a count of 0 would become 1"),
        ('labels(0, "1-2", "3+")', "count(lamps.on, true)", "a count of 2 would become 3"),
        ("real(0, 5, 10)", "count(lamps.on, true)", "a count of 1 would become .5;10"),
        ("labels(Yes, No)", "or(lamps.on)", "true becomes 'No'"),
        ("extends boolean (lit: true, dark: false)", "or(lamps.on)", "true becomes 'dark'"),
        ("labels(true, false)", "noisy_or([lamps.on: 0.5])", "true becomes 'false'"),
    ],
)
def test_a_type_that_says_something_else_is_refused(opened, kind, definition, cause):
    with pytest.raises(PrmkbError, match=cause):
        opened("o3prm", f"type result {kind};" + SHED % f"result lit = {definition};")
