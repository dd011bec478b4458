"""Damaged rules, fault trees, influence diagrams and raw tables are answered, or raise `PrmkbError`.

What the parser lets through is also loaded and asked about, since most such damage is in the meaning.
"""

import copy
import os
import random

import pytest
from lxml import etree

import prmkb
from prmkb.errors import PrmkbError
from prmkb.rules.reading.clauses import read_clauses
from prmkb.rules.reading.expansion import Expansion
from prmkb.rules.reading.modes import as_datalog
from tests.conftest import ROOT
from tests.formats.test_damaged_files import ODD, damaged
from tests.formats.test_influence_diagrams import dne, net, xdsl
from tests.formats.test_netica import SOIL
from tests.formats.test_open_psa import DATA, FORMULAS, gate
from tests.learning.test_per_instance import flights

pytestmark = pytest.mark.filterwarnings("error", "ignore::prmkb.errors.PrmkbWarning")

ROUNDS = int(os.environ.get("PRMKB_SEEDS", "6"))
RULES = """\
near(A, B) :- Link.a(L, A), Link.b(L, B), Link.km(L, K), K < 26.5, Link.up(L).
far(A, C) :- near(A, C).  far(A, C) :- far(A, B), near(B, C), A != C.
watched(lake).  watched("Site[quarry]").  % facts
lonely(S) :- Site(S), watched(S), not Site.served(S), count(T : far(T, S)) = N, N <= 1.
"""
PROBLOG = """0.3::'Rain'.  t(0.2)::hose(1); 0.5::hose(2).  0.5::\\+wet(2) :- 'Rain'.
P::wet(X) :- between(1, 3, X), P is 1 / (X + 1), (hose(X); 'Rain').
seen(X) :- var(X), wet(X), \\+ hose(X), succ(X, Y), Y @< 4.
query(seen(_)).  evidence(wet(1), true).
"""
SPARE = """<define-parameter name="rate" unit="hours-1"><float value="1e-5"/></define-parameter>
<define-basic-event name="d"><label>Spare</label>
<exponential><parameter name="rate"/><system-mission-time/></exponential></define-basic-event>"""
GATES = "".join(gate(formula, f"g{k}") for k, formula in enumerate(FORMULAS))
DIAGRAMS = {text.__name__: text(("Look", "Bet"), "Look") for text in (xdsl, net, dne)}
MODELS = {
    "tree.xml": f'<opsa-mef><define-fault-tree name="t">{GATES}{DATA}{SPARE}</define-fault-tree></opsa-mef>',
    **{f"diagram.{extension}": text for extension, text in DIAGRAMS.items()},
    "marks.dne": SOIL % "probs = (#0, (@undef), (@imposs), (0, 0.5, 0.5)); likelihood = (1, 0.5, 0);",
    "diagram.xmlbif": """<BIF VERSION="0.3"><NETWORK><NAME>n</NAME>
      <VARIABLE TYPE="nature"><NAME>X</NAME><OUTCOME>a</OUTCOME><OUTCOME>b</OUTCOME></VARIABLE>
      <VARIABLE TYPE="decision"><NAME>D</NAME><OUTCOME>a</OUTCOME><OUTCOME>b</OUTCOME></VARIABLE>
      <VARIABLE TYPE="utility"><NAME>U</NAME><OUTCOME>0</OUTCOME></VARIABLE>
      <DEFINITION><FOR>X</FOR><TABLE>0.3 0.7</TABLE></DEFINITION>
      <DEFINITION><FOR>D</FOR><GIVEN>X</GIVEN></DEFINITION>
      <DEFINITION><FOR>U</FOR><GIVEN>X</GIVEN><GIVEN>D</GIVEN><TABLE>5 0 -1 2</TABLE></DEFINITION>
      </NETWORK></BIF>""",
    "diagram.o3prm": """class Oven { param real price default 200;  boolean broken { [0.9, 0.1] };
      decision boolean replace dependson broken;  boolean fine = not(broken);
      utility cost dependson replace, fine { false, true: 0; false, false: -900; true, *: "-price"; };
      boolean any = atleast(1, [broken, replace]);  utility joy dependson any { [1, 2] }; }
      system shop { Oven[2] ovens; }""",
}
VANS = "plate,make,load (kg),spare,bought\n" + "".join(
    f"V{k},{'ab'[k % 2]},{k * 1.5},V{k // 2},2026-01-{k + 1:02}\n" for k in range(12)
)


def damaged_xml(text, generator):
    """Damage one element, and keep the text well-formed."""
    elements = list((root := etree.fromstring(text)).iter())
    element, other = generator.choice(elements[1:]), generator.choice(elements)
    value = generator.choice([*other.attrib.values(), other.text or "", generator.choice(ODD).strip("\0")])
    match generator.randrange(5):
        case 0:
            element.getparent().remove(element)
        case 1:
            other.append(copy.deepcopy(element))
        case 2:
            element.tag = other.tag
        case _ if element.attrib:
            element.set(generator.choice(element.keys()), value)
        case _:
            element.text = value
    return etree.tostring(root, encoding="unicode")


def assert_damage_is_answered_or_refused(use, path, text):
    path.write_text(text, encoding="utf-8")
    use(path)
    generator, refused = random.Random(0), 0
    for _ in range(ROUNDS):
        path.write_text((damaged_xml if text[0] == "<" else damaged)(text, generator), encoding="utf-8")
        try:
            use(path)
        except PrmkbError:
            refused += 1
    assert refused


@pytest.fixture(scope="module")
def backbone():
    with prmkb.open(ROOT / "fixtures/backbone") as kb:
        yield kb


@pytest.mark.parametrize("name", MODELS)
def test_a_model(name, tmp_path):
    def use(path):
        with prmkb.open(path) as kb:
            assert all(sum(probs.values()) == pytest.approx(1) for probs in kb.query().values())

    assert_damage_is_answered_or_refused(use, tmp_path / name, MODELS[name])


def test_a_file_of_problog():
    generator, refused = random.Random(0), 0
    for _ in range(20 * ROUNDS):
        try:
            as_datalog(Expansion(read_clauses(damaged(PROBLOG, generator), "p.pl")).rules, (), True)
        except PrmkbError:
            refused += 1
    assert 0 < refused < 20 * ROUNDS


def test_a_goal(backbone, tmp_path):
    def use(path):
        assert all(0 <= row[-2] <= 1 for row in backbone.ask(path))

    assert_damage_is_answered_or_refused(use, tmp_path / "goal.dl", f"{RULES}?- lonely(S), far(_, S).")


@pytest.mark.slow
def test_stored_rules(backbone, tmp_path):
    rules = (ROOT / "fixtures/backbone/supply.dl").read_text().split("\n", 1)[1].replace("% A site", "%")
    assert_damage_is_answered_or_refused(
        lambda path: backbone.load(path, dry_run=True), tmp_path / "supply.dl", rules
    )


def test_an_own_table(backbone, tmp_path):
    def use(path):
        list(backbone.sql("FROM vans", tables={"vans": path}))
        list(backbone.ask("?- vans(P, a, K, _, _), K > 2.", tables={"vans": path}))

    assert_damage_is_answered_or_refused(use, tmp_path / "vans.csv", "\n".join(VANS.split("\n")[:3]))


@pytest.mark.slow
def test_a_raw_table_and_the_notes_of_its_draft(tmp_path):
    (table := tmp_path / "vans.csv").write_text(VANS)
    model = prmkb.open().draft(table).model
    notes = "".join(line for line in model.splitlines(True) if "prmkb load:" in line)

    def load(path):
        (whole := tmp_path / "model.o3prm").write_text(model.replace(notes, path.read_text()))
        prmkb.open().load(whole, table)

    assert_damage_is_answered_or_refused(load, tmp_path / "notes", notes)
    assert_damage_is_answered_or_refused(lambda path: prmkb.open().draft(path), table, VANS)


@pytest.mark.slow
def test_the_learned_tables_of_an_export(tmp_path):
    with flights(tmp_path / "model") as kb:
        kb.fit()
        kb.export(tmp_path / "out")
    path = tmp_path / "out" / "prmkb-tables.json"
    with prmkb.open(path.parent) as kb:
        assert_damage_is_answered_or_refused(lambda _: kb.load(path.parent), path, path.read_text())


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("deep.xml", f"<opsa-mef>{'<model-data>' * 1500}{'</model-data>' * 1500}</opsa-mef>", "too deeply"),
        ("heavy.xdsl", DIAGRAMS["xdsl"].replace("<weights>2", "<weights>inf"), "gives Win the weight inf"),
    ],
    ids=["deep", "heavy"],
)
def test_a_model_past_a_limit(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(PrmkbError, match=message):
        prmkb.open(tmp_path / name)


def test_a_goal_with_bytes_that_are_no_text(backbone):
    with pytest.raises(PrmkbError, match="cannot read"):
        backbone.ask('?- Site("\udce9").')


def test_each_column_of_a_wide_own_table_gets_its_type(backbone, tmp_path):
    columns = [("1", "NA"), ("0.5", "NaN"), ('"1.250,5"', "2"), ("007", "1"), ("", "")] * 20
    lines = [[f"x{k}" for k in range(len(columns))], *zip(*columns, strict=True)]
    (path := tmp_path / "wide.csv").write_text("\n".join(map(",".join, lines)))
    rows = list(backbone.sql("FROM wide", tables={"wide": path}))
    assert rows == [(1, 0.5, 1250.5, "007", None) * 20, (None, None, 2, "1", None) * 20]
