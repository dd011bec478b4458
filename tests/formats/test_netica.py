"""Reading Netica's DNET."""

import re

import pytest

import prmkb
from prmkb.errors import PrmkbError, PrmkbWarning
from prmkb.formats.models import read_model
from tests.samples import attributes, documented, labels

pytestmark = pytest.mark.filterwarnings("error")

[GARDEN] = documented("dne")


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "net.dnet").write_text(text, encoding="utf-8")
        return read_model([tmp_path / "net.dnet"])

    return read


def rows(model):
    return {name: each.definitions[0].probs.tolist() for name, each in attributes(model).items()}


def test_the_documented_network(opened):
    kb = opened("dne", GARDEN)
    for frost, lost in [("hard", 0.7), (-5.1, 0.7), (-5, 0.05), (1e9, 0.05)]:
        assert kb.query("Harvest", given={"Night frost": frost})["Harvest"]["none"] == pytest.approx(lost)


def test_a_file_as_netica_saves_it(read):
    text = r"""// ~->[DNET-1]->~
        bnet Shop { comment = "a \"b\"; } // c"; /* node X { }; */
          visual V1 { nodefont = font {shape= "Arial"; size= 9;}; NodeSet Node {Color = 0x00e1e1e1;}; };
          node TITLE1 { kind = CONSTANT; discrete = FALSE; parents = (); title = "A shop"; };
          define node Switch { kind = NATURE; discrete = TRUE; states = (on, off); probs = (0.5, 0.5); };
          node A (Switch) { probs = // on
              (0.25); title = "Main\nswi\
              tch"; visual V1 { link 1 { path = ((1, 2), (3, 4)); }; }; };
          node B { discrete = TRUE; levels = (1, 2.5, 4); parents = (); probs = (0.5, 0.25, 0.25); };
          node C { statetitles = ("a, b", "c"); inputs = (, x); parents = (A, B); probs =
              (((0.125, 0.875),  // on 1
                (0.25, 0.75), (@imposs, 1)),
               ((0.375, 0.625), (@imposs, @imposs), (1, 0)));  // off 4 ;
          };
          node D { discrete = FALSE; chance = DETERMIN; levels = (0, 0, 10, INFINITY); parents = (B);
              equation = "D (B) = B * 4"; functable = (0, 10, 4); };
          node E { numstates = 2; functable = #1; };
          node F { states = (lo, hi); statetitles = (, "High up"); probs = (1, 0); };
          ElimOrder = (A, B);
        };"""
    with pytest.warns(PrmkbWarning, match="C given A = off, B = 2.5 is @imposs, but no table rules"):
        model = read(text)
    assert (model.plain_class, model.display_names) == ("Shop", {"A": "Main switch"})
    assert list(labels(model).values()) == [
        *[("on", "off"), ("1", "2.5", "4"), ("a, b", "c")],
        *[("[0;0]", "]0;10[", "[10;inf]"), ("0", "1"), ("lo", "hi")],
    ]
    tables = rows(model)
    assert (tables["A"], tables["E"]) == ([[0.25, 0.75]], [[0, 1]])
    assert [row[0] for row in tables["C"]] == [0.125, 0.25, 0, 0.375, 0.5, 1]
    assert tables["D"] == [[1, 0, 0], [0, 0, 1], [0, 1, 0]]
    assert model.types["F.states"].display_labels == ("", "High up")


def test_what_is_not_loaded_is_named(read):
    extra = 'node Yield { discrete = FALSE; parents = (Buds); equation = "Yield (Buds) = 3"; }; node Buds'
    with pytest.warns(PrmkbWarning, match="continuous nodes are left out: Yield"):
        assert rows(read(GARDEN.replace("node Buds", extra))) == rows(read(GARDEN))
    with pytest.raises(PrmkbError, match="'Yield' is of the kind 'continuous'"):
        read(GARDEN.replace("node Buds", extra.replace("parents", "value = 3; parents")))


SOIL = """bnet soil {
  node Rain { states = (no, yes); probs = (0.75, 0.25); };
  node Copy { states = (no, yes); parents = (Rain); functable = (no, yes); };
  node Echo { states = (no, yes); parents = (Rain); probs = (#0, #1); };
  node Mud { states = (none, some, deep); parents = (Copy, Echo); %s };
};"""


@pytest.mark.parametrize(
    "table",
    [
        "probs = ((#0, (@undef, @undef, @undef)), ((@imposs, @imposs, @imposs), #2));",
        "probs = (((#0), (@undef)), (( @imposs ), (0, 0, 1)));",
        "probs = (((1, 0), (@undef, @undef)), ((@imposs), #2));",
        "probs = (1, @imposs, @imposs, #1, #1, #2);",
        "functable = ((none, @undef), (@imposs, #2));",
    ],
)
def test_marks_stand_for_states_and_for_rows_that_cannot_occur(opened, table):
    mud = opened("dne", SOIL % table).query("Mud")["Mud"]
    assert mud == pytest.approx({"none": 0.75, "some": 0, "deep": 0.25})


@pytest.mark.parametrize(
    "table", ["", "probs = ();", "probs = ((@undef), (@undef), (@undef), (@undef));", "chance = DETERMIN;"]
)
def test_a_node_without_a_table_is_to_be_learned(opened, tmp_path, table):
    kb = opened("dne", SOIL % table)
    kb.export(tmp_path / "folder")
    for each in (kb, prmkb.open(tmp_path / "folder")):
        assert each.query("Echo")["Echo"]["yes"] == pytest.approx(0.25)
        with pytest.raises(PrmkbError, match="table of Mud, which is still to be learned"):
            each.query("Mud")


@pytest.mark.parametrize("table", ["probs = (#0, #0, #0, (@undef));", "functable = (#0, #0, #0, @undef);"])
def test_an_undefined_row_that_can_occur_is_not_guessed(opened, table):
    with pytest.warns(PrmkbWarning, match="Mud given Copy = yes, Echo = yes is @undef"):
        kb = opened("dne", SOIL % table)
    with pytest.raises(PrmkbError, match="table of Mud"):
        kb.query("Mud")


def test_a_utility_may_lack_only_what_cannot_occur(opened):
    diagram = """bnet dig { node Probe { kind = DECISION; states = (no, yes); };
      node Result { states = (none, dry, wet); parents = (Probe); probs = (#0, (0, 0.5, 0.5)); };
      node Gain { kind = UTILITY; discrete = FALSE; parents = (Probe, Result); value = 3;
        functable = ((-9, @imposs, @undef), (@imposs, -2, -4)); }; };"""
    assert opened("dne", diagram).decide().expected_utility == pytest.approx(-3)
    with pytest.raises(PrmkbError, match="no utility for Gain given Probe = no, Result = none"):
        opened("dne", diagram.replace("-9", "@imposs"))


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("node Buds {", "node Buds { kind = ADVERSARY;", 9, "'Buds' is of the kind 'adversary'"),
        ("node Buds {", "param Buds { kind = DISCONNECTED;", 9, "of the kind 'disconnected'"),
        ("node Buds {", "node Buds { delays = ((1));", 9, "of the kind 'time-delayed'"),
        ("node Buds {", "node Buds (Plant) {", 9, "Plant, which is not defined"),
        ("node Buds {", "node Buds { states = (a);", 10, "states is given twice"),
        ("node Buds {", 'node Buds { statetitles = ("a");', 9, "1 state titles, not 2"),
        ("levels = (INFINITY, 0, -5, -INFINITY);", "", 2, "'Frost' is of the kind 'continuous'"),
        ("0, -5", "-5, 0", 6, "do not make intervals"),
        ("0, -5", "0", 6, "3 states, but values or intervals for 2"),
        ("probs = (0.7, 0.2, 0.1);", 'equation = "p (Frost |) = 1";', 2, "only as an equation"),
        ("0.7, 0.2, 0.1", "#3", 7, "Frost has no state '#3'"),
        ("0.7, 0.2, 0.1", "#1, 0.5", 7, "4 numbers, not 3"),
        ("0.7, 0.2, 0.1", "0.7, 0.6", 7, "sum to 1.3"),
        ("0.7, 0.2, 0.1", "0.7, @undef, 0.1", 7, "only some probabilities of Frost are @undef"),
        ("(0.3, 0.7)", "(0.3)", 12, "5 numbers, not 6"),
        ("= (Frost)", "= (Frost, )", 9, "no variable ''"),
        ("#1", "#2", 14, "Harvest has no state '#2'"),
        ("states = (alive, lost);", "numstates = 99999999999;", 9, "the limit is"),
        ('frost";', 'frost"', 4, "';' may be missing"),
        ("bnet", "net", None, "needs one bnet block"),
    ],
)
def test_a_fault_is_refused_with_its_line(read, old, new, line, cause):
    with pytest.raises(PrmkbError, match=re.escape(cause)) as caught:
        read(GARDEN.replace(old, new))
    assert caught.value.problems[0].place.line == line


def test_a_file_that_is_cut_short_is_refused(read):
    for end in range(0, GARDEN.rindex("}"), 17):
        with pytest.raises(PrmkbError):
            read(GARDEN[:end])
