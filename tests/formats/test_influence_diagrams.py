"""What a decision knows in each format, on the way in and on the way out."""

import pytest
from pytest import approx

import prmkb
from prmkb import PrmkbError, PrmkbWarning

pytestmark = pytest.mark.filterwarnings("error::prmkb.PrmkbWarning", "ignore:builtin type [Ss]wig")

# Look sees the card, and has one state, so it cannot pass that on. Bet wins 10 if it names the card.
BLIND, KNOWING = 7, 10


def net(decisions, known):
    states = {"Look": '"done"', "Bet": '"red" "black"'}
    nodes = "".join(f"decision {name} {{ states = ({states[name]}); }}\n" for name in decisions)
    return f"""node Card {{ states = ("red" "black"); }} {nodes} utility Win {{ }}
    potential (Card) {{ data = (0.3 0.7); }} potential (Look | Card) {{ }} potential (Bet | {known}) {{ }}
    potential (Win | Card Bet) {{ data = ((10 0) (0 10)); }}"""


def xmlbif(decisions, known):
    colours = "<OUTCOME>red</OUTCOME><OUTCOME>black</OUTCOME>"
    states = {"Look": "<OUTCOME>done</OUTCOME>", "Bet": colours}
    nodes = "".join(f'<VARIABLE TYPE="decision"><NAME>{n}</NAME>{states[n]}</VARIABLE>' for n in decisions)
    given = "".join(f"<GIVEN>{name}</GIVEN>" for name in known.split())
    return f"""<BIF VERSION="0.3"><NETWORK><VARIABLE><NAME>Card</NAME>{colours}</VARIABLE>{nodes}
    <VARIABLE TYPE="utility"><NAME>Win</NAME><OUTCOME>0</OUTCOME></VARIABLE>
    <DEFINITION><FOR>Card</FOR><TABLE>0.3 0.7</TABLE></DEFINITION>
    <DEFINITION><FOR>Look</FOR><GIVEN>Card</GIVEN></DEFINITION><DEFINITION><FOR>Bet</FOR>{given}</DEFINITION>
    <DEFINITION><FOR>Win</FOR><GIVEN>Card</GIVEN><GIVEN>Bet</GIVEN><TABLE>10 0 0 10</TABLE></DEFINITION>
    </NETWORK></BIF>"""


def xdsl(decisions, known):
    colours = '<state id="red"/><state id="black"/>'
    nodes = {
        "Look": '<decision id="Look"><state id="done"/><parents>Card</parents></decision>',
        "Bet": f'<decision id="Bet">{colours}<parents>{known}</parents></decision>',
    }
    return f"""<smile id="n"><nodes><cpt id="Card">{colours}<probabilities>.3 .7</probabilities></cpt>
    <cpt id="Noise">{colours}<parents>Look</parents><probabilities>.5 .5</probabilities></cpt>
    {"".join(nodes[name] for name in decisions)}
    <utility id="Win"><parents>Card Bet</parents><utilities>5 0 0 5</utilities></utility>
    <mau id="Twice"><parents>Win</parents><weights>2</weights></mau></nodes></smile>"""


def dne(decisions, known):
    nodes = {
        "Look": "node Look { kind = DECISION; states = (done); parents = (Card); };",
        "Bet": f"node Bet {{ kind = DECISION; states = (red, black); parents = ({known}); }};",
    }
    return f"""bnet n {{ node Card {{ states = (red, black); probs = (0.3, 0.7); }};
    node Noise {{ states = (red, black); parents = (Look); probs = (0.5, 0.5); }};
    {"".join(nodes[name] for name in decisions)}
    node Win {{ kind = UTILITY; discrete = FALSE; parents = (Card, Bet);
      functable = (10, 0, 0, 10); }}; }};"""


in_any_order = pytest.mark.parametrize("decisions", [("Look", "Bet"), ("Bet", "Look")])


@in_any_order
@pytest.mark.parametrize("text", [net, xmlbif])
@pytest.mark.parametrize(("known", "worth"), [("", BLIND), ("Look", BLIND), ("Look Card", KNOWING)])
def test_in_net_and_xmlbif_a_decision_knows_only_its_parents(opened, text, decisions, known, worth):
    assert opened(text.__name__, text(decisions, known)).decide().expected_utility == approx(worth)


@in_any_order
@pytest.mark.parametrize("text", [xdsl, dne])
@pytest.mark.parametrize("known", ["Look", "Noise"])
def test_in_xdsl_and_dne_a_decision_remembers_along_paths(opened, text, decisions, known):
    assert opened(text.__name__, text(decisions, known)).decide().expected_utility == approx(KNOWING)


@in_any_order
@pytest.mark.parametrize("text", [xdsl, dne])
@pytest.mark.parametrize("known", ["", "Card"])
def test_decisions_that_would_remember_need_an_order(opened, text, decisions, known):
    with pytest.raises(
        PrmkbError, match=r"(?s)decisions (Look and Bet|Bet and Look) comes first.*add an arc"
    ):
        opened(text.__name__, text(decisions, known))


@pytest.mark.parametrize("extension", ["net", "xmlbif", "xdsl"])
def test_what_is_remembered_is_exported_as_arcs(opened, tmp_path, extension):
    opened("dne", dne(("Look", "Bet"), "Look")).export(path := tmp_path / f"again.{extension}")
    assert prmkb.open(path).decide().expected_utility == approx(KNOWING)


@pytest.mark.parametrize("known", ["", "Look"])
def test_a_decision_that_forgets_is_exported_as_it_is(opened, tmp_path, known):
    kb = opened("net", net(("Look", "Bet"), known))
    kb.export(tmp_path / "again.net")
    kb.export(tmp_path / "again.xmlbif")
    with pytest.warns(PrmkbWarning, match="(?s)in GeNIe each decision knows all.*export to .net"):
        kb.export(tmp_path / "again.xdsl")
    for extension in ("net", "xmlbif", "xdsl"):
        assert prmkb.open(tmp_path / f"again.{extension}").decide().expected_utility == approx(BLIND)
