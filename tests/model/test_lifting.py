"""Lifted networks, against the flat ones that they came from."""

from dataclasses import replace

import numpy as np
import pytest

import prmkb
from prmkb.formats.models import read_model
from prmkb.model.lifting import lift
from prmkb.model.records import Chain, Model, Parfactor
from tests.conftest import ROOT, SHARED, needs_shared

TWINS = """
type ripeness extends boolean (green: false, ripe: true, soft: true);
type truth labels(false, true);
type side labels(left, right);
class Twins {
  param real p default 0.25;
  boolean first { ["p", "1 - p"] };
  truth second { [0.25, 0.75] };
  side Cpt1 { [0.25, 0.75] };
  ripeness pear { [0.5, 0.4, 0.1] };
  boolean picked dependson (boolean)pear, first { [1, 0.9, 0.2, 0.3, 0, 0.1, 0.8, 0.7] };
  boolean x dependson first { [0.9, 0.2, 0.1, 0.8] };
  boolean y dependson second { [0.9, 0.2, 0.1, 0.8] };
  boolean z dependson Cpt1 { [0.9, 0.2, 0.1, 0.8] };
}
"""


def written(tmp_path, text):
    (path := tmp_path / "model.o3prm").write_text(text)
    return path


def assert_same_answers(monkeypatch, path, given):
    with prmkb.open(path) as kb:
        flat = kb.query(given=given, log_evidence=True)
    lifted = lift(read_model([path]))
    monkeypatch.setattr("prmkb.verbs.storing.read_model", lambda *_, **__: lifted)
    with prmkb.open(path) as kb:
        answer = kb.query(given={f"{name}.value": label for name, label in given.items()}, log_evidence=True)

    assert answer.log_evidence == pytest.approx(flat.log_evidence, abs=1e-12)
    for name in lifted.system.instances["id"]:
        assert dict(answer[f"{name}.value"]) == pytest.approx(dict(flat[name]), abs=1e-12)


def test_a_bif_network_keeps_its_answers(monkeypatch):
    path = ROOT / "benchmarks/asia.bif"
    assert_same_answers(monkeypatch, path, {"xray": "yes"})


def test_casts_parameters_and_clashing_names_keep_their_answers(monkeypatch, tmp_path):
    assert_same_answers(monkeypatch, written(tmp_path, TWINS), {"picked": "true", "z": "false"})


def test_a_class_needs_equal_labels_and_probabilities(tmp_path):
    lifted = lift(read_model([written(tmp_path, TWINS)]))
    class_of = dict(zip(lifted.system.instances["id"], lifted.system.instances["class"], strict=True))
    assert list(class_of) == ["first", "second", "Cpt1", "pear", "picked", "x", "y", "z"]
    assert class_of["first"] == class_of["second"] != class_of["Cpt1"]
    assert class_of["x"] == class_of["y"] != class_of["z"]
    assert [slot.name for slot in lifted.classes[class_of["picked"]].slots] == ["parent1", "parent2"]
    assert len(lifted.types) == sum(cls.interface for cls in lifted.classes.values()) == 3
    assert lifted.plain_class is None


def test_a_network_without_arcs(monkeypatch, tmp_path):
    path = written(tmp_path, "class Coin { boolean heads { [0.4, 0.6] }; }")
    assert_same_answers(monkeypatch, path, {"heads": "true"})


@needs_shared
def test_pigs_has_two_classes(monkeypatch):
    path = SHARED / "corpus/bn/pigs.bif.gz"
    lifted = lift(read_model([path]))
    assert [len(cls.slots) for cls in lifted.classes.values() if not cls.interface] in ([0, 2], [2, 0])
    assert len(lifted.system.instances["id"]) == 441
    assert_same_answers(monkeypatch, path, {lifted.system.instances["id"][-1]: "0"})


COIN = "boolean x { [0.5, 0.5] };"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"class A {{ {COIN} }} system S {{ A a; }}", "with a system"),
        (f"class A {{ {COIN} }} class B {{ {COIN} }}", "single plain class"),
        (f"class A {{ A next; {COIN} }}", "has slots"),
        (f"class A {{ {COIN} boolean y = exists(x, true); }}", "y, as it is not defined by a single table"),
    ],
)
def test_a_relational_model_is_refused(tmp_path, text, message):
    with pytest.raises(prmkb.PrmkbError, match=message):
        lift(read_model([written(tmp_path, text)]))


def test_time_and_undirected_factors_are_refused(tmp_path):
    model = read_model([written(tmp_path, f"class A {{ {COIN} }}")])
    plain = model.classes["A"]
    (x,) = plain.attributes
    factor = Parfactor("f", (Chain((), "x", "boolean"),), np.ones(2), x.place)
    table = replace(x.definitions[0], parents=(Chain((), "x", "boolean", previous=True),), probs=np.eye(2))
    for message, cls in [
        ("undirected", replace(plain, factors=(factor,))),
        ("temporal", replace(plain, attributes=(replace(x, definitions=(table,)),))),
    ]:
        with pytest.raises(prmkb.PrmkbError, match=message):
            lift(Model(model.types, {"A": cls}, plain_class="A"))
