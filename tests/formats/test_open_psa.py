"""Fault trees: every gate against its truth table, the published trees, and what is refused."""

import json
import math
import shutil
import subprocess
from itertools import product

import pytest
from lxml import etree

import prmkb
from tests.bases import from_files
from tests.conftest import SHARED, needs_shared
from tests.oracle.comparison import close, each_exact_plan

PROBS = {"a": 0.1, "b": 0.25, "c": 0.6}
A, B, C = (f'<basic-event name="{name}"/>' for name in PROBS)
FORMULAS = {
    f"<and>{A}{B}{C}</and>": lambda a, b, c: a and b and c,
    f"<or>{A}{B}{A}</or>": lambda a, b, c: a or b,
    f"<not>{A}</not>": lambda a, b, c: not a,
    f"<nand>{A}{B}</nand>": lambda a, b, c: not (a and b),
    f"<nor>{A}{B}</nor>": lambda a, b, c: not (a or b),
    f"<xor>{A}{B}{C}</xor>": lambda a, b, c: a ^ b ^ c,
    f"<iff>{A}{B}</iff>": lambda a, b, c: a == b,
    f"<iff>{A}{B}{C}</iff>": lambda a, b, c: (a == b) == c,
    f"<imply>{B}{A}</imply>": lambda a, b, c: a or not b,
    f'<atleast min="2">{A}{B}{C}</atleast>': lambda a, b, c: a + b + c >= 2,
    f'<cardinality min="1" max="2">{A}{B}{C}</cardinality>': lambda a, b, c: 1 <= a + b + c <= 2,
    f'<and><not><or>{A}<event name="b"/></or></not><house-event name="on"/></and>': lambda a, b, c: (
        not (a or b)
    ),
    f'<or><house-event name="off"/><constant value="false"/>{C}</or>': lambda a, b, c: c,
    C: lambda a, b, c: c,
}
DATA = (
    "".join(
        f'<define-basic-event name="{name}"><float value="{prob}"/></define-basic-event>'
        for name, prob in PROBS.items()
    )
    + '<define-house-event name="on"><constant value="true"/></define-house-event>'
    + '<define-house-event name="off"/>'
)


def written(path, tree, data=DATA):
    tree = f'<define-fault-tree name="plant">\n{tree}\n</define-fault-tree>' * bool(tree)
    path.write_text(f"<opsa-mef>{tree}<model-data>{data}</model-data></opsa-mef>")
    return path


def gate(formula, name="top"):
    return f'<define-gate name="{name}">{formula}</define-gate>'


def event(name, expression, role=""):
    return f'<define-basic-event name="{name}" {role}>{expression}</define-basic-event>'


def component(name, content, role='role="private"'):
    return f'<define-component name="{name}" {role}>{content}</define-component>'


EAST = component("east", event("pump", '<float value="0.3"/>'))
RATE = '<define-parameter name="p" unit="hours-1"><float value="0.5"/></define-parameter>'


def chance(holds):
    worlds = product([False, True], repeat=3)
    weights = {
        w: math.prod(p if x else 1 - p for x, p in zip(w, PROBS.values(), strict=True)) for w in worlds
    }
    return sum(weight for world, weight in weights.items() if holds(*world))


@each_exact_plan
def test_every_gate(tmp_path, solver):
    gates = "".join(gate(formula, f"g{k}") for k, formula in enumerate(FORMULAS))
    result = prmkb.open(written(tmp_path / "tree.xml", gates)).query(**solver)
    assert [result[f"g{k}"]["true"] for k in range(len(FORMULAS))] == close(
        list(map(chance, FORMULAS.values()))
    )


def test_the_gates_of_the_model_language_and_their_export(tmp_path):
    events = "".join(f"boolean {name} {{ [{1 - p}, {p}] }};" for name, p in PROBS.items())
    gates = "boolean n = not(a); boolean x = xor([a, b, c]); boolean k = atleast(2, [a, b, c]);"
    kb = from_files(tmp_path / "m", f"class model {{ {events} {gates} boolean z = atleast(0, a); }}")
    expected = [0.9, chance(lambda a, b, c: a ^ b ^ c), chance(lambda a, b, c: a + b + c >= 2), 1]
    kb.export(tmp_path / "folder"), kb.export(tmp_path / "flat.bif")
    for each in (kb, prmkb.open(tmp_path / "folder"), prmkb.open(tmp_path / "flat.bif")):
        assert [each.query(name)[name]["true"] for name in "nxkz"] == close(expected)


def test_exponential_events_in_a_second_file(tmp_path):
    data = """<define-parameter name="rate" unit="hours-1"><float value="1e-20"/></define-parameter>
    <define-basic-event name="a"><label>Pump stops</label>
    <exponential><parameter name="rate"/><system-mission-time/></exponential></define-basic-event>"""
    files = written(tmp_path / "tree.xml", gate(A), ""), written(tmp_path / "data.xml", "", data)
    for hours in (None, 24):
        (kb := prmkb.open()).load(*files, mission_time=hours)
        assert kb.query("top")["top"]["true"] == pytest.approx(1e-20 * (hours or 8760), rel=1e-12, abs=0)
    assert kb.query("top", given="Pump stops=true")["top"]["true"] == 1


def train(name, prob):
    """Its `a` and its parameter hide the public ones, and `b` is the public event."""
    parameter = f'<define-parameter name="p" unit="float"><float value="{prob}"/></define-parameter>'
    own = event("a", '<parameter name="p" unit="float"/>')
    return component(name, gate(f"<or>{A}{B}</or>", "fails") + own + parameter)


def scoped_tree(path):
    inner = component("inner", event("seal", '<float value="0.5"/>') + gate(A, "shared"), role="")
    public = event("valve", '<float value="0.7"/>', 'role="public"')
    names = ["east.fails", "plant.west.fails", "yard.inner.seal", "valve", "yard.inner.shared"]
    top = gate("<and>{}</and>".format("".join(f'<event name="{name}"/>' for name in names)))
    return written(
        path, top + train("east", 0.2) + train("west", 0.4) + component("yard", inner + public) + RATE
    )


def test_a_private_name_is_looked_up_in_its_own_component_first(tmp_path):
    kb = prmkb.open(scoped_tree(tmp_path / "tree.xml"))
    kb.export(tmp_path / "folder")
    expected = {
        "top": (0.25 + 0.75 * 0.2 * 0.4) * 0.5 * 0.7 * 0.1,
        "a": 0.1,
        "plant.west.a": 0.4,
        "seal": 0.5,
    }
    for each in (kb, prmkb.open(tmp_path / "folder")):
        assert {name: each.query(name)[name]["true"] for name in expected} == pytest.approx(expected)


@pytest.mark.skipif(not shutil.which("scram"), reason="SCRAM is not installed")
def test_scram_reads_those_names_alike(tmp_path):
    path, report = scoped_tree(tmp_path / "tree.xml"), tmp_path / "report.xml"
    subprocess.run(["scram", "--bdd", "--probability", "true", "-o", report, path], check=True)
    theirs = float(etree.parse(report).find("results/sum-of-products[@name='top']").get("probability"))
    assert prmkb.open(path).query("top")["top"]["true"] == pytest.approx(theirs, rel=1e-5)


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        ('<define-CCF-group name="pumps" model="MGL"/>', "group pumps is incomplete"),
        ('<define-basic-event name="w"><Weibull/></define-basic-event>', "<weibull> holds 0 elements"),
        ('<define-basic-event name="w"><float value="2"/></define-basic-event>', "w has the probability 2"),
        ('<define-basic-event name="w"/>', "holds 0 elements"),
        (gate('<gate name="tip"/>'), "there is no event 'tip'"),
        (gate('<gate name="top"/>'), "form a cycle: top"),
        (gate(A) * 2, "top is defined twice"),
        (gate(f"<xor>{A}{A}</xor>"), "has an input twice"),
        (gate(f'<atleast min="two">{A}</atleast>'), "has min='two'"),
        (gate(f'<atleast min="3">{A}{B}</atleast>'), "min=3 is above its 2 inputs"),
        (gate(f'<cardinality min="2" max="1">{A}{B}{C}</cardinality>'), "min=2 is above max=1"),
        (gate(f'<atleast min="1" max="1">{A}{B}</atleast>'), "cannot read max= on <atleast>"),
        (gate(f'<or min="2">{A}{B}</or>'), "cannot read min= on <or>"),
        (gate('<constant value="0.5"/>'), "'0.5' is no truth value"),
        (gate('<gate name="a"/>'), "a is a basic-event, and not a gate"),
        (gate('<event name="on" type="basic-event"/>'), "on is a house-event, and not a basic-event"),
        (gate(f'<basic-event name="b">{A}</basic-event>'), "holds 1 elements, but needs 0"),
        (gate('<basic-event name="plant.a"/>'), "there is no event 'plant.a'"),
        (gate('<basic-event name="west.pump"/>') + EAST, "there is no event 'west.pump'"),
        (gate('<basic-event name="pump"/>') + EAST, "there is no event 'pump'"),
        (EAST * 2, "pump is defined twice"),
        (EAST.replace("private", "privat"), "there is no role 'privat'"),
        ('<define-house-event name="h" value="true"/>', "cannot read value= on <define-house-event>"),
        (event("w", '<float value="0.1" unit="years-1"/>'), "cannot read unit= on <float>"),
        (event("w", '<parameter name="p" unit="years-1"/>') + RATE, "p is in hours-1.* says 'years-1'"),
        (event("w", '<parameter name="x.p"/>') + RATE, "there is no parameter 'x.p'"),
        (event("w", '<parameter name="p"/>') + RATE.replace("hours", "days"), "the unit 'days-1'"),
        (event("w", '<system-mission-time unit="years"/>'), "the mission time is in hours"),
    ],
)
def test_refusals(tmp_path, tree, message):
    with pytest.raises(prmkb.PrmkbError, match=rf"tree\.xml:2: error: .*{message}"):
        prmkb.open(written(tmp_path / "tree.xml", tree))


@needs_shared
@pytest.mark.parametrize("name", ["baobab1", "das9209", "edfpa15q", "isp9605"])
def test_published_trees(name):
    answer = json.loads((SHARED / "corpus/faulttrees/answers.json").read_text())[name]
    result = prmkb.open(SHARED / f"corpus/faulttrees/{name}.xml").query(answer["top"])
    assert result[answer["top"]]["true"] == pytest.approx(answer["probability"], rel=5e-6, abs=0)
