"""What is exported gives the same answers again, and nothing else is overwritten."""

import json
import math
import shlex

import pytest

import prmkb
from prmkb import PrmkbError, PrmkbWarning
from prmkb.cli.main import main
from tests.conftest import ROOT, SHARED, needs_shared

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.errors.PrmkbWarning")

EXTENSIONS = [".bif", ".bif.gz", ".xmlbif", ".net", ".xdsl"]
ODD = ["=x", "@a", "it's", "05", "(1,5]", "a b", ">=7.5", "é"]
FOLDS = """type grade extends boolean (bad: false, fair: true, good: true);
    type few int(0, 3); type many int(0, 24);
    class Part { param real p default 0.3;
      grade g { ["p", 0.1, "0.9 - p"] }; few n { [0.1, 0.2, 0.3, 0.4] }; }
    class Box { Part[] parts; Part one; Part two;
      boolean twice dependson one.(boolean)g, two.g { [.1, .2, .3, .4, .5, .6, .9, .8, .7, .6, .5, .4] };
      boolean any = exists([parts.g, one.g], bad); boolean all = forall(parts.(boolean)g, true);
      few some = count(parts.g, good); many total = sum(parts.n); few least = min(parts.n);
      boolean alarm = noisy_or([parts.(boolean)g: 0.2, one.(boolean)g: 0.5], 0.01);
      few wear = noisy_min([parts.g { bad: .1, .2, .3, .4; }], [0, .1, 0, .9]); }
    system Shop { Part[SIZE] ps; Part odd(p=0.6); Box b; Box empty; b.parts += ps; b.parts += odd;
      b.one = odd; b.two = odd; empty.one = ps[0]; empty.two = odd; }"""
TOWN = """class Town { Person[] residents inverse town; Person[] elders;
      boolean alarm = exists(elders.sick, true); }
    class Person { Town town; param real p default 0.1;
      static boolean frail { ["1 - p", "p"] };
      boolean sick dependson frail, prev.sick { [.9, .4, .7, .2, .1, .6, .3, .8] } initially { [.8, .2] };
      boolean cough dependson sick { [.9, .3, .1, .7] }; }
    class Child extends Person { boolean cough dependson sick { [.6, .1, .4, .9] }; }"""


def opened(tmp_path, text, name="model.o3prm", **options):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return prmkb.open(tmp_path / name, **options)


def assert_agree(ours, theirs, tolerance=1e-9):
    assert len(ours)
    for name, probs in ours.items():
        assert theirs[name] == pytest.approx(probs, abs=tolerance), name


def reloaded(kb, tmp_path):
    """Export to a folder, and run the command that comes with it."""
    new, command = tmp_path / "new.duckdb", kb.export(tmp_path / "out").command
    with pytest.raises(SystemExit) as stop:
        main([str(new) if word == "NEW.duckdb" else word for word in shlex.split(command)[1:]])
    assert stop.value.code == 0
    return prmkb.open(new)


def assert_round_trip(kb, tmp_path, **options):
    new = reloaded(kb, tmp_path)
    before, after = kb.query(**options), new.query(**options)
    assert set(before) == set(after)
    assert_agree(before, after)
    assert after.log_evidence == pytest.approx(before.log_evidence, abs=1e-9)
    return new


@pytest.mark.parametrize("size", [2, 5])
def test_casts_aggregates_and_noisy_tables_become_plain_tables(tmp_path, size):
    kb = opened(tmp_path, FOLDS.replace("SIZE", str(size)))
    kb.export(tmp_path / "net.xmlbif")
    given = {"b.alarm": "true", "b.some": "2"}
    flat = prmkb.open(tmp_path / "net.xmlbif").query(given=given)
    assert_agree(kb.query(given=given), flat)
    assert ("b.total.part1" in flat) == (size == 5)


def test_a_large_aggregate_keeps_the_file_linear(tmp_path):
    model = """class C { boolean on { [.9, .1] }; } class E { C[] cs; boolean seen = noisy_or(cs.on: 0.5); }
        system S { C[SIZE] c; E e; e.cs += c; }"""
    for size in (100, 500):
        opened(tmp_path, model.replace("SIZE", str(size))).export(tmp_path / f"{size}.bif")
    assert (tmp_path / "500.bif").stat().st_size < 6 * (tmp_path / "100.bif").stat().st_size
    assert prmkb.open(tmp_path / "100.bif").query("e.seen")["e.seen"]["false"] == pytest.approx(0.95**100)


@pytest.mark.parametrize("extension", [".bif", ".bifxml", ".net"])
def test_pyagrum_agrees(tmp_path, extension):
    gum = pytest.importorskip("pyagrum")
    kb = opened(tmp_path, FOLDS.replace("SIZE", "5"))
    kb.export(tmp_path / f"net{extension}")
    network = gum.loadBN(str(tmp_path / f"net{extension}"))
    theirs = gum.LazyPropagation(network)
    for name, probs in kb.query("Box.twice", "Box.some", "Box.total", "Box.alarm", "Box.wear").items():
        node = name.replace(".", "_") if extension == ".net" else name
        assert theirs.posterior(node).tolist() == pytest.approx(list(probs.values()), abs=1e-6)


@pytest.mark.parametrize("extension", [*EXTENSIONS, ""])
def test_odd_labels_and_a_lone_variable_survive(tmp_path, extension):
    states = "".join(f"<OUTCOME>{label.replace('>', '&gt;')}</OUTCOME>" for label in ODD)
    text = f"""<BIF VERSION="0.3"><NETWORK><NAME>odd</NAME><VARIABLE><NAME>it's $x</NAME>{states}</VARIABLE>
        <VARIABLE><NAME>C</NAME><OUTCOME>c0</OUTCOME><OUTCOME>c1</OUTCOME></VARIABLE>
        <DEFINITION><FOR>it's $x</FOR><TABLE>.3 .1 .1 .1 .1 .1 .15 .05</TABLE></DEFINITION>
        <DEFINITION><FOR>C</FOR><TABLE>.3 .7</TABLE></DEFINITION></NETWORK></BIF>"""
    kb = opened(tmp_path, text, "odd.xml")
    kb.export(tmp_path / f"out{extension}")
    found = prmkb.open(tmp_path / f"out{extension}").query(given="C=c0")
    assert list(found["it's $x"]) == ODD
    assert found.log_evidence == pytest.approx(math.log(0.3))


@needs_shared
@pytest.mark.parametrize("extension", [*EXTENSIONS, ".uai"])
def test_asia_in_every_format_after_lifting(tmp_path, extension):
    prmkb.open(SHARED / "corpus/bn/asia.bif.gz", lift=True).export(tmp_path / f"asia{extension}")
    dysp, xray, yes = ("7", "6", "0") if extension == ".uai" else ("dysp", "xray", "yes")
    kb = prmkb.open(tmp_path / f"asia{extension}")
    assert kb.query(dysp)[dysp][yes] == pytest.approx(0.435971, abs=1e-6)
    assert kb.query(given={xray: yes}).log_evidence == pytest.approx(-2.204642, abs=1e-6)


def test_factors_and_evidence_go_to_uai_alone(tmp_path):
    model = """class P { P next; boolean a; factor f on a, next.a { [4, 1, 3, 2] }; }
        system S { P x; P y; P z; x.next = y; y.next = z; }"""
    kb = opened(tmp_path, model)
    kb.observe("z.a=true")
    with pytest.raises(PrmkbError, match="undirected"):
        kb.export(tmp_path / "net.bif")
    network, evid = kb.export(tmp_path / "net.uai").files
    flat = prmkb.open(network).query(given=evid)
    assert flat.probs == pytest.approx(kb.query().probs)
    assert flat.log_evidence == pytest.approx(kb.query().log_evidence)
    assert_round_trip(kb, tmp_path)
    kb.observe(retract="z.a")
    kb.export(network)
    assert not evid.exists()
    assert not (tmp_path / "net.bif").exists()


def test_time_is_unrolled_and_evidence_is_said_to_be_left_out(tmp_path):
    kb = prmkb.open(ROOT / "fixtures/pumps")
    with pytest.warns(PrmkbWarning, match="9 findings are left out"):
        kb.export(tmp_path / "short.bif", at=2)
    kb.export(tmp_path / "all.bif")
    assert len(prmkb.open(tmp_path / "all.bif").query()) == 3 * 2 * 20
    kb.observe(retract="Pump.noise")
    assert_agree(prmkb.open(tmp_path / "short.bif").query(), kb.query(at="0..2"))


def test_a_folder_holds_everything(tmp_path):
    kb = opened(tmp_path, TOWN)
    ids = ['"(1,5]"', *ODD[:4]]
    tables = {
        "Town.csv": "id\n05\n",
        "Person.csv": "id,town,class,p,age,first_step,frail\n"
        + "".join(
            f"{id_},05,{'Child' * (k == 1)},0.{k + 1},={k},{k // 3},{'true' * (k == 2)}\n"
            for k, id_ in enumerate(ids)
        ),
        "Town.elders.sql": "SELECT '05' AS id, id AS elders FROM properties WHERE value > '=1'",
    }
    for name, text in tables.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    kb.load(*(tmp_path / name for name in tables), step="6h", start="2026-03-01")
    kb.observe("Person[@a].cough@0=true", "Person[@a].cough@2=false", "Person[=x].cough@1~0.123456789,2")
    kb.observe("Person[05].sick@1~0,0.5", "Person[it's].cough@3=true")
    kb.fit(only="Person.cough", iterations=2)
    new = assert_round_trip(kb, tmp_path, at="0..4")
    for view in ("instances", "links", "properties", "evidence", "slots"):
        assert list(new.sql(f"FROM {view} ORDER BY ALL")) == list(kb.sql(f"FROM {view} ORDER BY ALL"))


def test_a_system_keeps_its_names_beside_tables(tmp_path):
    kb = opened(tmp_path, FOLDS.replace("SIZE", "2"))
    (tmp_path / "Part.csv").write_text("id,g\nloose,fair\n")
    kb.load(tmp_path / "Part.csv")
    kb.observe("ps[1].g=bad", "b.some=1|2")
    assert_round_trip(kb, tmp_path)


def test_an_array_with_a_gap_becomes_rows(tmp_path):
    kb = opened(tmp_path, FOLDS.replace("SIZE", "3"))
    kb.remove("ps[1]")
    with pytest.warns(PrmkbWarning, match="arrays were removed"):
        kb.export(tmp_path / "out")
    assert_agree(kb.query("Box.total"), prmkb.open(tmp_path / "out").query())


def test_members_named_like_the_columns_of_tables(tmp_path):
    members = "".join(f"boolean {name} {{ [.4, .6] }};" for name in ("id", "a", "A", "time"))
    kb = opened(tmp_path, f"class C {{ {members} }} system S {{ C c; }}")
    kb.observe("c.id=true", "c.a=true", "c.A=false", "c.time=true")
    assert_round_trip(kb, tmp_path)


@needs_shared
@pytest.mark.parametrize(
    ("name", "lift"), [("child.bif.gz", True), ("CancerMAX.xdsl", False), ("tutorial6.xdsl", False)]
)
def test_flat_networks_keep_their_names_and_evidence(tmp_path, name, lift):
    kb = prmkb.open(SHARED / "corpus/bn" / name, lift=lift)
    target, probs = list(kb.query().items())[-1]
    kb.observe({target: max(probs, key=probs.get)})
    assert_round_trip(kb, tmp_path)


def corpus_cases():
    listed = SHARED / "corpus/o3prm/cases.json"
    return json.loads(listed.read_text())[::60] if listed.exists() else []


@needs_shared
@pytest.mark.parametrize("case", corpus_cases(), ids=lambda case: case["file"])
def test_the_corpus_round_trips(tmp_path, case):
    root = SHARED / "corpus/o3prm"
    classpath = [root / case["classpath"]] if case.get("classpath") else []
    kb = prmkb.open(root / case["file"], system=case.get("system"), classpath=classpath)
    kb.export(tmp_path / "net.bif")
    assert_agree(kb.query(), prmkb.open(tmp_path / "net.bif").query())
    kb.observe(case["evidence"])
    assert_round_trip(kb, tmp_path)


@pytest.mark.parametrize("name", ["net.bif", "net.xml.gz", "net.uai", "folder"])
def test_only_an_unchanged_export_is_replaced(tmp_path, name):
    kb = prmkb.open(ROOT / "fixtures/datacenter")
    files = kb.export(tmp_path / name).files
    assert kb.export(tmp_path / name).files == files
    files[-1].write_bytes(changed := b"mine" + files[-1].read_bytes())
    with pytest.raises(PrmkbError, match="changed since"):
        kb.export(tmp_path / name)
    assert files[-1].read_bytes() == changed
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    ("name", "at", "cause"),
    [("net.txt", None, "no network format"), ("net.bif", 3, "no time steps"), ("a/b", None, "cannot write")],
)
def test_a_wrong_export_writes_nothing(tmp_path, name, at, cause):
    with pytest.raises(PrmkbError, match=cause):
        prmkb.open(ROOT / "fixtures/datacenter").export(tmp_path / name, at)
    assert not list(tmp_path.iterdir())


def learned_both_ways(tmp_path, model, rows_of_b):
    """Yield the chance of x that `fit` gives a new A and a new B: after an export, and without one."""
    kb = opened(tmp_path, model)
    (tmp_path / "A.csv").write_text("id,x\n1,true\n2,true\n3,true\n4,false\n5,\n")
    (tmp_path / "B.csv").write_text(f"id,x\n{rows_of_b}10,\n")
    kb.load(tmp_path / "A.csv", tmp_path / "B.csv")
    for each in (reloaded(kb, tmp_path), kb):
        each.fit(prior=0)
        yield [each.query(name)[name]["true"] for name in ("A[5].x", "B[10].x")]


@pytest.mark.parametrize(
    ("members", "tied"), [("", True), ("boolean x { ? };", False)], ids=["inherited", "declared again"]
)
def test_a_subclass_shares_a_table_or_not_as_before_the_export(tmp_path, members, tied):
    model = f"class A {{ boolean x {{ ? }}; }} class B extends A {{ {members} }}"
    after, before = learned_both_ways(tmp_path, model, "6,true\n7,false\n8,false\n9,false\n")
    for learned in (after, before):
        assert learned == pytest.approx([0.5, 0.5] if tied else [0.75, 0.25])


def test_a_subclass_shares_an_inherited_factor_before_and_after_the_export(tmp_path):
    model = "class A { boolean x; factor f on x { ? }; } class B extends A { }"
    after, before = learned_both_ways(tmp_path, model, "6,true\n7,true\n8,false\n9,false\n")
    for learned in (after, before):
        assert learned == pytest.approx([5 / 8, 5 / 8], abs=1e-3)
