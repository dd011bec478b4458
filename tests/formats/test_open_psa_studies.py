"""The rest of Open-PSA: expressions, common causes, event trees and included files, beside SCRAM."""

import math
import shutil
import subprocess

import pytest
from lxml import etree

import prmkb
from tests.conftest import SHARED, needs_shared
from tests.formats.test_open_psa import A, B, C, event, gate, written

needs_scram = pytest.mark.skipif(not shutil.which("scram"), reason="SCRAM is not installed")
TIME = "<system-mission-time/>"


def call(tag, *arguments):
    inner = "".join(each if isinstance(each, str) else f'<float value="{each}"/>' for each in arguments)
    return f"<{tag}>{inner}</{tag}>"


def model(path, content):
    path.write_text(f'<opsa-mef xmlns:xi="http://www.w3.org/2001/XInclude">\n{content}</opsa-mef>')
    return path


def loaded(*paths):
    (kb := prmkb.open()).load(*paths)
    return kb


def probability(kb, name, **options):
    return kb.query(name, **options)[name]["true"]


def assert_as_in_scram(tmp_path, *paths):
    """Compare the probability and the number of cut sets of each top gate and each sequence."""
    report = tmp_path / "report.out"
    subprocess.run(["scram", "--probability", "true", "--ccf", "true", "-o", report, *paths], check=True)
    results, kb = etree.parse(report).find("results"), loaded(*paths)
    ours = kb.query()

    def variable(element, initiating_event):
        name = element.get("name")
        choices = f"{initiating_event}.{name}", name, name.rpartition(".")[2]
        return next(each for each in choices if each in ours)

    figures = [
        (variable(each, each.getparent().get("name")), each.get("value")) for each in results.iter("sequence")
    ]
    for each in results.iter("sum-of-products"):
        figures.append((name := variable(each, each.get("initiating-event")), each.get("probability")))
        assert sum(sets for _, sets in kb.cuts({name: True}, count=True)) == int(each.get("products")), name
    assert figures
    assert [ours[name]["true"] for name, _ in figures] == pytest.approx(
        [float(theirs) for _, theirs in figures], rel=1e-5, abs=1e-15
    )


def fully_described(time, available):
    return call("periodic-test", 1e-4, 3e-4, 0.02, 500, 100, 0.01, 8, available, 0.9, 0.03, time)


EXPRESSIONS = [
    call("GLM", 0.01, 1e-4, 1e-3, 900),
    call("Weibull", 2e4, 1.5, 100, TIME),
    call("periodic-test", 1e-4, 720, 100, TIME),
    call("periodic-test", 1e-4, 730, 0, TIME),
    call("periodic-test", 1e-4, 0.01, 720, 100, TIME),
    call("periodic-test", 1e-3, 1e-3, 720, 100, TIME),
    *(fully_described(time, available) for time in (50, 1104, 1400) for available in (0, 1)),
    call("div", call("add", 1, call("mul", 2, 3), call("neg", 0.5)), 5, call("sub", 9, 2, 1)),
    call("mean", *(call(name, 0.3) for name in ("sinh", "tanh", "sqrt", "abs"))),
    *(call("add", 0.5, call("div", call(name, 0.3), 9)) for name in ("acos", "asin", "atan", "cos", "sin")),
    call("div", call("add", call("cosh", 0.3), call("tan", 0.3)), 9),
    call("div", call("add", call("log", 3), call("log10", 3), call("exp", -1)), call("pow", "<pi/>", 2)),
    call("div", call("mod", 17, 5), call("max", call("ceil", 6.2), call("min", call("floor", 9.9), 3))),
    call("ite", call("and", call("lt", 1, 2), call("not", call("eq", 1, 2)), call("geq", 2, 2)), 0.1, 0.2),
    call(
        "switch", call("case", call("gt", 1, 2), 0.1), call("case", call("or", call("df", 1, 2), 0), 0.2), 0.3
    ),
    call("switch", call("case", call("leq", 3, 2), 0.1), 0.3),
    call("uniform-deviate", 0.1, 0.2),
    call("normal-deviate", 0.3, 0.01),
    call("lognormal-deviate", 0.001, 3, 0.95),
    call("lognormal-deviate", -7, 0.5),
    call("exponential", call("gamma-deviate", 2, 1e-5), TIME),
    call("exponential", call("beta-deviate", 2, 9000), 100),
    call("histogram", 0.1, call("bin", 0.2, 3), call("bin", 0.5, 1)),
]


@needs_scram
def test_expressions(tmp_path):
    names = [f"e{k}" for k in range(len(EXPRESSIONS))]
    gates = "".join(gate(f'<basic-event name="{name}"/>', f"is-{name}") for name in names)
    assert_as_in_scram(
        tmp_path, written(tmp_path / "tree.xml", gates, "".join(map(event, names, EXPRESSIONS)))
    )


def test_a_law_takes_its_parameters_in_hours(tmp_path):
    def parameter(name, unit, expression):
        return f'<define-parameter name="{name}" unit="{unit}">{expression}</define-parameter>'

    yearly, hourly, years, fits = (
        f'<parameter name="{name}"/>' for name in ("yearly", "hourly", "span", "fits")
    )
    data = parameter("yearly", "years-1", call("add", 0.2)) + parameter("span", "years", call("add", 3))
    data += parameter("hourly", "hours-1", call("div", yearly, 8760)) + parameter(
        "fits", "fit", call("add", 500)
    )
    laws = {"a": (yearly, TIME), "b": (yearly, years), "c": (hourly, TIME), "d": (fits, 1000)}
    data += "".join(event(name, call("exponential", *each)) for name, each in laws.items()) + event(
        "e", yearly
    )
    with pytest.warns(prmkb.PrmkbWarning, match="yearly is in years-1"):
        kb = prmkb.open(written(tmp_path / "tree.xml", "", data))
    expected = [*(-math.expm1(-each) for each in (0.2, 0.6, 0.2, 5e-4)), 0.2]
    assert [probability(kb, name) for name in "abcde"] == pytest.approx(expected)


def group(kind, *factors):
    levels = call("factors", *(call("factor", each) for each in factors))
    parts = call("members", A, B, C) + call("distribution", 0.1) + levels
    return f'<define-CCF-group name="pumps" model="{kind}">{parts}</define-CCF-group>'


@needs_scram
@pytest.mark.parametrize(
    "factors",
    [
        ("beta-factor", 0.2),
        ("MGL", 0.2, 0.3),
        ("MGL", 0.2),
        ("alpha-factor", 0.7, 0.2, 0.1),
        ("phi-factor", 0.8, 0.2),
    ],
)
def test_common_causes(tmp_path, factors):
    tree = gate(f'<atleast min="2">{A}{B}{C}</atleast>') + group(*factors)
    assert_as_in_scram(tmp_path, written(tmp_path / "tree.xml", tree, ""))


def fork(name, **paths):
    ways = "".join(f'<path state="{state}">{content}</path>' for state, content in paths.items())
    return f'<fork functional-event="{name}">{ways}</fork>'


def event_tree(name, start, sequences, more=""):
    events = '<define-functional-event name="F"/><define-functional-event name="G"/>'
    ends = "".join(
        f'<define-sequence name="{end}">{content}</define-sequence>' for end, content in sequences.items()
    )
    parts = events + ends + more + call("initial-state", start)
    return f'<define-event-tree name="{name}">{parts}</define-event-tree>'


START = '<define-initiating-event name="leak" event-tree="first"/>'
OK, BAD, ON = (f'<sequence name="{name}"/>' for name in ("ok", "bad", "on"))


@needs_scram
def test_an_event_tree_of_formulas(tmp_path):
    fails, works = (
        call("collect-formula", each) for each in ('<gate name="top"/>', call("not", '<gate name="top"/>'))
    )
    switch = '<set-house-event name="off"><constant value="true"/></set-house-event>'
    rule = call(
        "if", '<test-functional-event name="G" state="no"/>', call("block", fails), call("collect-formula", C)
    )
    first = fork("F", yes=works + ON, no=fails + BAD)
    second = switch + fork("G", yes=works + '<branch name="last"/>', no='<branch name="last"/>')
    last = f'<define-branch name="last"><rule name="either"/>{OK}</define-branch>'
    trees = event_tree("first", first, {"bad": "", "on": '<event-tree name="second"/>'})
    trees += (
        event_tree("second", second, {"ok": ""}, last) + f'<define-rule name="either">{rule}</define-rule>'
    )
    trees += START + '<define-initiating-event name="fire" event-tree="second"/>'
    top = gate(call("or", A, call("and", B, '<house-event name="off"/>')))
    assert_as_in_scram(tmp_path, model(tmp_path / "events.xml", trees), written(tmp_path / "tree.xml", top))


def test_the_sequences_of_expressions_exclude_each_other(tmp_path):
    def weighed(prob, rest):
        return call("collect-expression", prob) + rest

    inner = fork("G", yes=weighed(1 - 1e-20, OK), no=weighed(1e-20, ON))
    start = fork("F", yes=weighed(0.7, OK), maybe=weighed(0.2, inner), no=weighed(0.1, BAD))
    kb = prmkb.open(
        model(
            tmp_path / "events.xml",
            START + event_tree("first", start, dict.fromkeys(["ok", "bad", "on"], "")),
        )
    )
    assert [probability(kb, name) for name in ("ok", "bad", "on")] == pytest.approx(
        [0.9, 0.1, 2e-21], rel=1e-12, abs=0
    )
    assert probability(kb, "bad", given="ok=true") == 0


def test_included_files(tmp_path):
    (tmp_path / "parts").mkdir()
    data = written(tmp_path / "parts/data.xml", "")
    (tmp_path / "parts/formula.xml").write_text(call("and", A, B))
    model(tmp_path / "parts/all.xml", '<xi:include href="data.xml" xpointer="element(/1/1)"/>')
    tree = gate('<xi:include href="parts/formula.xml"/>')
    main = model(
        tmp_path / "main.xml", tree + '<xi:include href="parts/all.xml" xpointer="xpointer(/opsa-mef/*)"/>'
    )
    for kb in (prmkb.open(main), loaded(data, main)):
        assert probability(kb, "top") == pytest.approx(0.025)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('<xi:include href="../outside.xml"/>', "lies outside the folder"),
        ('<xi:include href="%2e%2e/outside.xml"/>', "lies outside the folder"),
        ('<xi:include href="link.xml"/>', "lies outside the folder"),
        ('<xi:include href="{outside}"/>', "only a local file"),
        ('<xi:include href="file://{outside}"/>', "only a local file"),
        ('<xi:include href="missing.xml"/>', "there is no file 'missing.xml'"),
        ('<xi:include href="main.xml"/>', "leads back to itself"),
        ('<xi:include href="main.xml" parse="text"/>', "only XML"),
        ('<xi:include href="main.xml" xpointer="xpointer(//*[//*])"/>', "cannot read the pointer"),
        ('<xi:include href="main.xml" xpointer="xpointer(/other)"/>', "selects nothing"),
        ('<define-substitution name="swap"/>', "cannot read <define-substitution> swap"),
        ('<define-alignment name="year"/>', "cannot read <define-alignment> year"),
        (event("e", '<extern-function name="f"/>'), "cannot read <extern-function> f"),
        (event("e", call("div", 1, 0)), "<div> has no value for 1, 0"),
        (event("e", call("exponential", -1, 1)), "<exponential> has no value"),
        (event("e", call("periodic-test", 1, 2, 3)), "needs 4 or 5 or 11"),
        (group("MGL", 0.1, 0.1, 0.1), "levels of the factors of pumps"),
        (group("phi-factor", 0.5, 0.1), "add up to 0.6"),
        (group("gamma", 0.5), "no common-cause model 'gamma'"),
        (START, "there is no event-tree 'first'"),
        (event_tree("first", ON, {"on": '<event-tree name="first"/>'}) + START, "leads back to itself"),
        (event_tree("first", call("collect-expression", 2) + OK, {"ok": ""}), "ok has the probability 2"),
        (event_tree("first", fork("H", yes=OK), {"ok": ""}), "there is no functional-event 'H'"),
    ],
)
def test_refusals(tmp_path, content, message):
    (folder := tmp_path / "study").mkdir()
    (folder / "link.xml").symlink_to(outside := written(tmp_path / "outside.xml", ""))
    with pytest.raises(prmkb.PrmkbError, match=rf"main\.xml:2: error: .*{message}"):
        prmkb.open(model(folder / "main.xml", content.format(outside=outside)))


@needs_scram
@needs_shared
@pytest.mark.parametrize(
    "names",
    [
        "EventTrees/bcd",
        "HIPPS/HIPPS",
        "SmallTree/SmallTree",
        "ThreeMotor/three_motor ThreeMotor/event_tree",
        "TransTest/trans_one",
        "TwoTrain/common_cause",
        "TwoTrain/two_train TwoTrain/event_tree",
    ],
)
@pytest.mark.filterwarnings("ignore:.*named like events")
def test_published_studies(tmp_path, names):
    assert_as_in_scram(tmp_path, *(SHARED / f"corpus/psa/{name}.xml" for name in names.split()))
