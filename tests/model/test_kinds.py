"""A registered kind of attribute is read, rewritten, answered, exported and loaded again."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest
from pytest import approx

import prmkb
from prmkb import PrmkbError
from prmkb.formats.models import read_model
from prmkb.model.kinds import Kind, rewritten
from prmkb.model.records import Aggregate, Table, Type
from prmkb.model.registered_kinds import KINDS

TALLY = Type("tally", ("0", "1", "2", "3"), "int")


@dataclass(frozen=True)
class Graded(Kind):
    """True with the k-th of four probabilities, where k counts the true inputs up to three."""

    parents: tuple
    chances: tuple
    reads_sets = True

    @classmethod
    def from_call(cls, call):
        if call.numbers.shape != (1, 4):
            raise call.error("needs four probabilities", "give one for each count.")
        return cls(call.inputs, tuple(call.numbers[0]))

    def rewritten(self, rewriting):
        count = rewriting.add("count", TALLY, Aggregate(self.parents, "count", 1))
        return Table((count,), np.array([[1 - chance, chance] for chance in self.chances]))


@dataclass(frozen=True, eq=False)
class Softmax(Kind):
    """P(state | inputs) is proportional to the exponential of the state's number."""

    parents: tuple
    scores: np.ndarray
    unknown: bool = False

    @classmethod
    def from_call(cls, call):
        shape = math.prod(len(each.labels) for each in call.input_types), len(call.type.labels)
        return cls(call.inputs, np.zeros(shape) if call.unknown else call.numbers, call.unknown)

    def rewritten(self, rewriting):
        weights = np.exp(self.scores)
        return Table(self.parents, weights / weights.sum(axis=1, keepdims=True), unknown=self.unknown)


@dataclass(frozen=True)
class Any(Kind):
    """It is rewritten into another kind, which is rewritten in its turn."""

    parents: tuple

    @classmethod
    def from_call(cls, call):
        return cls(call.inputs)

    def rewritten(self, rewriting):
        return Graded(self.parents, (0.0, 1.0, 1.0, 1.0))


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    for kind in (Graded, Softmax, Any):
        monkeypatch.setitem(KINDS, kind.__name__.lower(), kind)


@pytest.fixture
def model(tmp_path):
    def write(text):
        (tmp_path / "model.o3prm").write_text(text)
        return tmp_path / "model.o3prm"

    return write


def chance(kb, name, **options):
    return kb.query(name, **options)[name]["true"]


def and_exported(kb, folder):
    kb.export(folder / "exported")
    return kb, prmkb.open(folder / "exported")


def enumerated(inputs, chances):
    """Return the probability that a `Graded` attribute of independent inputs is true."""
    return sum(
        math.prod(p if on else 1 - p for p, on in zip(inputs, world, strict=True))
        * chances[min(sum(world), 3)]
        for world in itertools.product([False, True], repeat=len(inputs))
    )


ROOMS = """
type tally labels(few, many);
class Sensor { param real p default 0.5;  boolean on { ["1 - p", "p"] }; }
class Room {
  Sensor[] sensors;
  param real q default 0.2;
  boolean draught { ["1 - q", "q"] };
  boolean alarm = graded([sensors.on, draught]) { [0.01, 0.3, 0.7, "1 - 0.1"] };
}
class Hall extends Room { param real q default 0.6;  boolean alarm_count { [0.5, 0.5] }; }
class Vault extends Hall { boolean alarm = GRADED(sensors.on) { [0, 0.5, 1, 1] }; }
system house {
  Sensor a(p=0.1);  Sensor b(p=0.4);  Sensor c(p=0.7);
  Room room;  Hall hall;  Vault vault;  Room empty;
  room.sensors += a;  room.sensors += b;  room.sensors += c;
  hall.sensors += a;  vault.sensors += b;  vault.sensors += c;
}"""


def test_a_kind_is_inherited_overloaded_and_exported(model, tmp_path):
    usual = [0.01, 0.3, 0.7, 0.9]
    for kb in and_exported(prmkb.open(model(ROOMS)), tmp_path):
        assert chance(kb, "room.alarm") == approx(enumerated([0.1, 0.4, 0.7, 0.2], usual))
        assert chance(kb, "room.alarm", given="a.on=true") == approx(enumerated([1, 0.4, 0.7, 0.2], usual))
        assert chance(kb, "empty.alarm") == approx(enumerated([0.2], usual))
        assert chance(kb, "hall.alarm") == approx(enumerated([0.1, 0.6], usual))
        assert chance(kb, "vault.alarm") == approx(enumerated([0.4, 0.7], [0, 0.5, 1, 1]))


def test_what_is_added_takes_names_that_are_free_in_every_subclass(model):
    classes = rewritten(read_model([model(ROOMS)])).classes
    added = {
        name: [(each.name, each.type) for each in cls.attributes if each.name.endswith("_")]
        for name, cls in classes.items()
    }
    first, second = ("alarm_count_", "tally_"), ("alarm_count__", "tally_")
    assert added == {"Sensor": [], "Room": [first], "Hall": [first], "Vault": [first, second]}


def test_loading_the_same_model_again_changes_nothing(model):
    kb = prmkb.open()
    assert kb.load(model(ROOMS))
    assert not kb.load(model(ROOMS))


COINS = "class Coins { boolean a { [0.75, 0.25] };  boolean b { [0.5, 0.5] };  %s }"


def test_a_kind_may_be_rewritten_into_another(model):
    assert chance(prmkb.open(model(COINS % "boolean x = any(a, b);")), "x") == approx(1 - 0.75 * 0.5)


@pytest.mark.parametrize("lift", [False, True])
def test_rules_give_a_row_for_each_combination_of_the_inputs(model, lift):
    path = model(COINS % 'boolean x = softmax(a, b) { *, *: 0, 0;  true, false: 0, "ln(9)"; };')
    assert chance(prmkb.open(path, lift=lift), "x") == approx(0.125 * 0.9 + 0.875 * 0.5)


def test_what_a_kind_leaves_unknown_is_learned(model, tmp_path):
    kb = prmkb.open(model(COINS % "boolean x = softmax(a) { ? };"))
    (tmp_path / "cases.csv").write_text("a,x\n" + "true,true\n" * 3 + "true,false\nfalse,false\n")
    kb.fit(tmp_path / "cases.csv", prior=0, only="x")
    assert chance(kb, "x", given="a=true") == approx(0.75)


def test_a_kind_reads_the_step_before(model, tmp_path):
    text = 'class C { boolean x = softmax(prev.x) { false: "ln(3)", 0;  true: 0, "ln(9)"; } %s; }'
    for kb in and_exported(prmkb.open(model(text % "initially { [0.8, 0.2] }")), tmp_path):
        assert chance(kb, "x@1") == approx(0.8 * 0.25 + 0.2 * 0.9)
    with pytest.raises(PrmkbError, match="no table for the first step"):
        read_model([model(text % "")])


@pytest.mark.parametrize(
    ("member", "message"),
    [
        ("boolean x = graded(a) { [0.5] };", "model.o3prm:1: error: Coins.x needs four probabilities"),
        ("boolean x = any(a, a);", "Coins.x has the same input twice"),
        ("boolean x = any(a, c);", "Coins has no attribute 'c'"),
        ("boolean x = any(a, x);", "there is a cycle"),
        ("boolean x = grated(a);", "did you mean 'graded'"),
        ("Coins[] others;  boolean x = any(others.a);", "others is a multiple slot"),
        ("boolean x = softmax(a) { true: 0, 1; };", "no rule covers Coins.x given a = false"),
        ("boolean x = softmax(a) { true: 0, 1;  false: 2; };", "has 1 values, not 2"),
        (
            'param real p default 1;  boolean x = graded(a) { ["p"] };',
            "numbers of Coins.x read the parameter p",
        ),
    ],
)
def test_a_faulty_call_is_refused(model, member, message):
    with pytest.raises(PrmkbError, match=message):
        read_model([model(COINS % member)])
