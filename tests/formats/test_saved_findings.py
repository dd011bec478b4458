"""The findings that a network file was saved with are evidence."""

import pytest
from pytest import approx

import prmkb
from prmkb import PrmkbError, PrmkbWarning

pytestmark = pytest.mark.filterwarnings("error::prmkb.PrmkbWarning")

DNE = """bnet ward { node Flu { states = (no, yes); probs = (0.8, 0.2); };
  node Heat { discrete = FALSE; states = (low, mid, high); levels = (35, 37, 39, 42); parents = (Flu);
    probs = ((0.7, 0.2, 0.1), (0.1, 0.3, 0.6));
    %s }; };"""
BIF = """variable Flu { type discrete [2] { no, yes }; }
variable Heat { type discrete [3] { low, mid, high }; %s }
probability (Flu) { table 0.8, 0.2; } probability (Heat | Flu) { (no) 0.7, 0.2, 0.1; (yes) 0.1, 0.3, 0.6; }"""
XMLBIF = """<BIF><NETWORK><VARIABLE><NAME>Flu</NAME><OUTCOME>no</OUTCOME><OUTCOME>yes</OUTCOME></VARIABLE>
<VARIABLE><NAME>Heat</NAME><OUTCOME>low</OUTCOME><OUTCOME>mid</OUTCOME><OUTCOME>high</OUTCOME>%s</VARIABLE>
<DEFINITION><FOR>Flu</FOR><TABLE>0.8 0.2</TABLE></DEFINITION>
<DEFINITION><FOR>Heat</FOR><GIVEN>Flu</GIVEN><TABLE>0.7 0.2 0.1 0.1 0.3 0.6</TABLE></DEFINITION>
</NETWORK></BIF>"""
PRIOR, GIVEN_HIGH = 0.2, 0.12 / (0.12 + 0.08)


def flu(kb):
    return kb.query("Flu")["Flu"]["yes"]


@pytest.mark.parametrize(
    ("extension", "text", "expected"),
    [
        ("dne", DNE % "evidence = high;", GIVEN_HIGH),
        ("dne", DNE % "evidence = #2;", GIVEN_HIGH),
        ("dne", DNE % "evidence = 39;", GIVEN_HIGH),
        ("dne", DNE % "value = 40.5;", GIVEN_HIGH),
        ("dne", DNE % "evidence = #2; value = 40.5; likelihood = (0, 0, 1);", GIVEN_HIGH),
        ("dne", DNE % "likelihood = (0, 1, 1);", 0.18 / (0.18 + 0.24)),
        ("dne", DNE % "likelihood = (0.5, 0.25, 1);", 0.145 / (0.145 + 0.4)),
        ("dne", DNE % "evidence = @undef; belief = (0, 0, 1);", PRIOR),
        ("bif", BIF % 'property "observed high" ;', GIVEN_HIGH),
        ("bif", BIF % "property position = (1, 2); property observed high;", GIVEN_HIGH),
        ("bif", BIF % "/* property observed high; */ property observed = true;", PRIOR),
        ("bif", BIF % 'property note = "property observed high;";', PRIOR),
        ("xmlbif", XMLBIF % "<PROPERTY> observed high </PROPERTY>", GIVEN_HIGH),
    ],
)
@pytest.mark.parametrize("lift", [False, True])
def test_a_saved_finding_counts(opened, extension, text, expected, lift):
    assert flu(opened(extension, text, lift=lift)) == approx(expected)


def test_it_is_stored_like_any_other(tmp_path):
    (path := tmp_path / "ward.dne").write_text(DNE % "evidence = high;")
    kb = prmkb.open(tmp_path / "kb.duckdb")
    assert kb.load(path).findings.added == 1
    assert not kb.load(path)
    kb.export(tmp_path / "with")
    kb.observe(retract="Heat")
    kb.export(tmp_path / "without")
    bases = kb, prmkb.open(tmp_path / "with"), prmkb.open(tmp_path / "without")
    assert list(map(flu, bases)) == approx([PRIOR, GIVEN_HIGH, PRIOR])

    kb.load(path)
    path.write_text((DNE % "evidence = hot;").replace("high", "hot"))
    kb.load(path)
    assert flu(kb) == approx(GIVEN_HIGH)


def test_it_is_not_taken_for_a_finding_on_every_instance(tmp_path):
    (tmp_path / "ward.dne").write_text(DNE % "evidence = high;")
    (tmp_path / "ward.csv").write_text("id,Heat\nann,\nbob,low\n")
    with pytest.warns(PrmkbWarning, match="findings on Heat are of no instance"):
        kb = prmkb.open(tmp_path)
    assert kb.query("ward[ann].Flu")["ward[ann].Flu"]["yes"] == approx(PRIOR)


def test_a_node_with_a_finding_needs_no_table(opened):
    text = (DNE % "").replace("probs = (0.8, 0.2);", "evidence = yes;")
    assert opened("dne", text).query("Heat")["Heat"]["high"] == approx(0.6)


@pytest.mark.parametrize(
    ("finding", "cause"),
    [
        ("evidence = hihg;", "'hihg' is no state of Heat"),
        ("evidence = (low, mid);", "'low, mid' is no state of Heat"),
        ("evidence = #3;", "'#3' is no state"),
        ("value = 50;", "'50' is no state"),
        ("likelihood = (1, 0);", "2 likelihoods, not 3"),
        ("likelihood = (1, -1, 0);", "not negative"),
        ("evidence = low; likelihood = (0, 1, 1);", "not all zero"),
        ("evidence = low; evidence = mid;", "evidence is given twice"),
    ],
)
def test_a_finding_that_cannot_be_read_is_refused(opened, finding, cause):
    with pytest.raises(PrmkbError, match=f"plot.dne:4: error: .*{cause}"):
        opened("dne", DNE % finding)


def test_a_property_that_names_no_state_may_be_a_remark(opened):
    with pytest.warns(PrmkbWarning, match="names no state of Heat"):
        assert flu(opened("bif", BIF % 'property "observed twice a day";')) == approx(PRIOR)
