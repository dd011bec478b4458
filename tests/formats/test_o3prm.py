"""What O3PRM files mean: the records that valid models give."""

import json
import math
import re

import numpy as np
import pytest

from prmkb.errors import PrmkbError, PrmkbWarning
from prmkb.formats.models import read_model
from prmkb.model.formulas import evaluate
from prmkb.model.records import Aggregate, Chain, Slot
from tests.conftest import SHARED, needs_shared
from tests.samples import documented

pytestmark = pytest.mark.filterwarnings("error")

COIN = "boolean x { [0.5, 0.5] };"
RIPE = "type ripe extends boolean (soft: true, green: false, firm: true);"


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / f"{name}.o3prm"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    return write


@pytest.fixture
def read(write):
    return lambda text, system=None: read_model([write("Main", text)], system)


def definitions(model, name):
    owner, _, attribute = name.rpartition(".")
    return next(each for each in model.classes[owner].attributes if each.name == attribute).definitions


def rows(columns, *names):
    return list(zip(*(columns[name].tolist() for name in names), strict=True))


def test_types(read):
    types = read(f"""{RIPE} type n int(-1, +1); type r real(10.0, -0.0, .1); type l labels(1.50, 05, x);
        class A {{ int(0, 1) 7 {{ [1, 0] }}; }}""").types
    assert {name: type_.labels for name, type_ in types.items()} == {
        "boolean": ("false", "true"),
        "ripe": ("soft", "green", "firm"),
        "n": ("-1", "0", "1"),
        "r": ("[0;0.1[", "[0.1;10]"),
        "l": ("1.50", "05", "x"),
        "A.7": ("0", "1"),
    }
    assert (types["ripe"].parent, types["ripe"].parent_states) == ("boolean", (1, 0, 1))
    assert (types["r"].kind, types["r"].bounds) == ("real", (0, 0.1, 10))


def test_comments_nest_and_keywords_are_whole_words(read):
    model = read("""/* a /* b */ it's */ class classy { // "
        boolean integer { [1, /* 0.5,
        */ 0] }; boolean otherwise dependson integer { *: 0, 1; }; }""")
    attributes = model.classes["classy"].attributes
    assert [(each.name, each.place.line) for each in attributes] == [("integer", 2), ("otherwise", 3)]


@pytest.mark.parametrize(
    "table",
    [
        "[0.1, 0.2, 0.3, 0.4, 0.4, 0.3, 0.9, 0.8, 0.7, 0.6, 0.6, 0.7]",
        """[.1, "1/5", 3e-1, 0.4, '0.4', 0.3, 0.9, 0.8, 0.7, 0.6, 0.6, 0.7]""",
        "true, 3: 1, 0; *, *: .4, .6; false, 1: .1, .9; false, 2: .2, .8; *, 3: .3, .7;",
    ],
)
def test_raw_tables_and_rules_give_the_same_rows(read, table):
    model = read(f"class A {{ {COIN} int(1, 3) n {{ [1, 0, 0] }}; boolean y dependson x, n {{ {table} }}; }}")
    [table] = definitions(model, "A.y")
    assert table.probs[:, 0] == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.4, 0.3])
    assert table.formulas == ()


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("1-0.75", 0.25),
        ("1 - 0.5 - 0.25", 0.25),
        ("p+1e-1*2", 0.45),
        ("1/2/4", 0.125),
        ("2^1^2/8", 0.25),
        ("2^-2", 0.25),
        ("1 + -(p^2)", 0.9375),
        ("pow(p, 2) + sqrt(p)", 0.5625),
        ("exp(-ln(2)) * log(2)", math.log(2) / 2),
        ("other.other.p", 0.25),
        pytest.param("(" * 2000 + "p" + ")" * 2000, 0.25, id="deep"),
    ],
)
def test_formulas(read, formula, value):
    model = read(
        f'class A {{ A other; param real p default .25; boolean x {{ ["{formula}", "1-({formula})"] }}; }}'
    )
    [table] = definitions(model, "A.x")
    assert table.probs[0, 0] == pytest.approx(value)
    assert bool(table.formulas) == bool(re.search(r"\bp\b", formula))


def test_a_sign_binds_tighter_than_a_power(read):
    with pytest.warns(PrmkbWarning, match="applied before the power"):
        model = read('class A { boolean x { ["-0.5^2", 0.75] }; }')
    assert definitions(model, "A.x")[0].probs.tolist() == [[0.25, 0.75]]


def test_inherited_tables_take_new_defaults_and_keep_their_parent_types(read):
    model = read(f"""{RIPE}
        class B extends A implements J {{ B next; param real p default 0.75; ripe x {{ [1, 0, 0] }}; }}
        class A {{ {COIN} A next; param real p default 0.25;
                   boolean y dependson x {{ false: 1, 0; true: "p", "1 - p"; }}; }}
        interface I {{ boolean x; I next; }}
        interface J extends I {{ ripe x; boolean y; }}""")
    child = model.classes["B"]
    assert (child.parent, child.ancestors, child.slots) == ("A", ("A", "J", "I"), (Slot("next", "B", False),))
    assert [(each.name, each.type) for each in child.attributes] == [("x", "ripe"), ("y", "boolean")]
    [table] = definitions(model, "B.y")
    assert table.parents == (Chain((), "x", "boolean"),)
    assert table.probs.tolist() == [[1, 0], [0.75, 0.25]]
    assert evaluate(table.formulas, {"p": np.array([0.125])}).tolist() == [[1, 0, 0.125, 0.875]]
    assert definitions(model, "A.y")[0].probs.tolist() == [[1, 0], [0.25, 0.75]]
    assert definitions(model, "J.x") == ()


def test_aggregates_and_casts(read):
    model = read(f"""{RIPE} class A {{ A[] all; A one; ripe x {{ [1, 0, 0] }};
        boolean a = OR([all.one.(boolean)x, (boolean)x]);
        boolean b = count(all.x, firm); ripe c = max(x); }}""")
    inputs = (Chain(("all", "one"), "x", "boolean"), Chain((), "x", "boolean"))
    assert definitions(model, "A.a") == (Aggregate(inputs, "exists", 1),)
    assert definitions(model, "A.b") == (Aggregate((Chain(("all",), "x", "ripe"),), "count", 2),)
    assert definitions(model, "A.c") == (Aggregate((Chain((), "x", "ripe"),), "max"),)


def test_otherwise_tables_keep_their_order(read):
    model = read("""class A { A a; A b;
        boolean x dependson a.x { *: 1, 0; } otherwise dependson b.x { *: 0, 1; }
        otherwise { [.5, .5] }; }""")
    tables = [
        ([str(parent) for parent in table.parents], table.probs[0, 0]) for table in definitions(model, "A.x")
    ]
    assert tables == [(["a.x"], 1), (["b.x"], 0), ([], 0.5)]


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("type t a, b;", r"write: type t labels\(...\);"),
        ("type t extends boolean a: true, b: false;", "deprecated"),
        ("int (0, 1) t;", "deprecated"),
        ("class A { };", "stray ';'"),
        (f"type t labels(up, down); class A {{ {COIN} t y = or(x); }}", "true becomes 'down'"),
        ("class A { boolean x { [1, 0] } otherwise { [0, 1] }; }", "never applies"),
    ],
)
def test_doubtful_text_is_read_with_a_warning(read, text, warning):
    with pytest.warns(PrmkbWarning, match=warning):
        read(text)


def test_a_system_is_expanded_to_sets_of_links(read):
    system = read("""class A { param int n default 1; A one; A[] many; } class B extends A { }
        system S { as.one = b;
          A[2] as(n=3); B b; B[1] bs;
          as.many = as; as[1].many += as[0];
          b.many = bs; b.one = as[1]; }""").system
    assert rows(system.instances, "class", "id") == [
        ("A", "as[0]"),
        ("A", "as[1]"),
        ("B", "b"),
        ("B", "bs[0]"),
    ]
    assert rows(system.parameters, "id", "name", "value", "line") == [
        ("as[0]", "n", 3, 3),
        ("as[1]", "n", 3, 3),
    ]
    assert rows(system.links, "class", "id", "slot", "target_class", "target_id", "line") == [
        ("A", "as[0]", "one", "B", "b", 2),
        ("A", "as[1]", "one", "B", "b", 2),
        *(("A", f"as[{source}]", "many", "A", f"as[{target}]", 4) for source in (0, 1) for target in (0, 1)),
        ("B", "b", "many", "B", "bs[0]", 5),
        ("B", "b", "one", "A", "as[1]", 5),
    ]


@pytest.mark.parametrize(
    ("text", "wanted", "system", "plain_class"),
    [
        ("class A { } system S { }", None, "S", None),
        ("class A { } system S { } system Main { }", None, "Main", None),
        ("class S { } system S { } system Main { }", "S", "S", None),
        ("class A { } system S { }", "A", None, "A"),
        ("class A { } class Main { }", None, None, "Main"),
        ("class A { } interface Main { }", None, None, "A"),
        ("class A { } class B { }", None, None, None),
    ],
)
def test_choice_of_system_or_class(read, text, wanted, system, plain_class):
    model = read(text, wanted)
    assert (model.system and model.system.name, model.plain_class) == (system, plain_class)


def test_an_unclear_choice_lists_the_names(read):
    with pytest.raises(PrmkbError, match=r"several systems: North, South\n.*system='North'"):
        read("system North { } system South { }")
    with pytest.raises(PrmkbError, match="did you mean 'North'"):
        read("system North { }", "Nort")


def test_imports_may_be_circular_and_names_may_be_shortened(write):
    write("lib/fruit/pear", "import Main; class Tree { Main.Farm farm; }")
    write("lib/fruit/plum", "import fruit.pear; class Tree { }")
    main = write("Main", "import fruit.plum; class Farm { pear.Tree a; fruit.plum.Tree b; }")
    classes = read_model([main], classpath=[main.parent / "lib"]).classes
    assert [slot.target for slot in classes["Farm"].slots] == ["fruit.pear.Tree", "fruit.plum.Tree"]
    assert classes["fruit.pear.Tree"].slots[0].target == "Farm"

    write("Main", "import fruit.plum; class Farm { Tree a; }")
    with pytest.raises(PrmkbError, match=r"Tree is ambiguous\n.*fruit.pear.Tree, fruit.plum.Tree"):
        read_model([main], classpath=[main.parent / "lib"])


def test_several_files_are_one_model(write):
    paths = [
        write("a", "class A { }"),
        write("b", "import a; class B { C c; }"),
        write("c", "class C { A a; }"),
    ]
    assert list(read_model(paths).classes) == list(read_model(paths[::-1]).classes)[::-1] == ["a.A", "B", "C"]


def test_long_chains_need_no_recursion(read):
    attributes = "".join(f"boolean x{n} dependson x{n + 1} {{ *: 1, 0; }};" for n in range(1500))
    classes = "".join(f"class C{n} extends C{n + 1} {{ }}" for n in range(999))
    model = read(f"class A {{ {attributes} boolean x1500 {{ [1, 0] }}; }} {classes} class C999 {{ }}")
    assert (len(model.classes["A"].attributes), len(model.classes["C0"].ancestors)) == (1501, 999)


def test_time(read):
    model = read("""interface Kin { static boolean gene; }
        class A implements Kin { A next; A[] all; param real p default 0.25; static boolean gene;
          boolean x dependson prev.x, prev.next.(boolean)x { *, *: 1, 0; } otherwise { [1, 0] }
            initially dependson next.gene { *: 0, 1; } otherwise { ["p", "1 - p"] };
          boolean y = or([prev.all.x, prev.y]); static boolean z = or(all.gene); }
        class B extends A { param real p default 0.5; }""")
    gene, x, y, z = model.classes["B"].attributes
    assert model.temporal
    assert [each.static for each in (gene, x, y, z)] == [True, False, False, True]
    assert x.definitions[0].parents == (
        Chain((), "x", "boolean", True),
        Chain(("next",), "x", "boolean", True),
    )
    assert [table.probs.tolist() for table in x.initially] == [[[0, 1], [0, 1]], [[0.5, 0.5]]]
    assert (list(map(str, y.definitions[0].parents)), y.initially) == (["prev.all.x", "prev.y"], ())


def test_static_has_no_effect_without_time(read):
    model = read(f"class A {{ {COIN} static boolean y = or(x); }}")
    assert not model.temporal


def test_added_words_are_still_names(read):
    model = read("""type static labels(a, b); type factor labels(a, b); type initially labels(a, b);
        class A { A prev; static static { [1, 0] }; static x dependson prev.static { *: 1, 0; };
          factor on dependson x { *: 1, 0; }; factor factor; initially initially { [1, 0] };
          static static inverse; static y; static int(0, 1) n; factor f on on { [1, 2] };
          boolean noisy_or; boolean z = noisy_or(noisy_or: 1); }""")
    owner = model.classes["A"]
    assert [each.name for each in owner.attributes if each.static] == ["inverse", "n"]
    assert [each.type for each in owner.attributes[:4]] == ["static", "static", "factor", "factor"]
    assert definitions(model, "A.x")[0].parents == (Chain(("prev",), "static", "static"),)
    assert [factor.name for factor in owner.factors] == ["f"]
    slots = read("class static { static a; static b inverse a; }").classes["static"].slots
    assert slots == (Slot("a", "static", False), Slot("b", "static", False, "a"))


def test_factors_are_inherited_and_overloaded_by_name(read):
    classes = read("""class A { A next; boolean x; int(1, 3) n;
          factor f on x, next.n { [1, 2, 3, 4, 5, "2 * 3"] }; factor g on x { [0, 1e300] }; }
        class B extends A { factor f on n, prev.x { *, *: 1; 2, true: 7; }; }""").classes
    weights = {name: {f.name: f.weights.tolist() for f in each.factors} for name, each in classes.items()}
    assert weights == {
        "A": {"f": [1, 2, 3, 4, 5, 6], "g": [0, 1e300]},
        "B": {"f": [1, 1, 1, 7, 1, 1], "g": [0, 1e300]},
    }
    assert [str(chain) for chain in classes["B"].factors[0].scope] == ["n", "prev.x"]
    assert [each.definitions for each in classes["B"].attributes] == [(), ()]


def test_an_inverse_may_lead_back_through_an_interface_or_a_subclass(read):
    classes = read("""interface Home { Cat[] cats; } class Cat { Home home; Barn born; }
        class House implements Home { Cat[] cats inverse home; Cat kitten inverse born; }
        class Barn extends House { }""").classes
    assert classes["Barn"].slots == (Slot("cats", "Cat", True, "home"), Slot("kitten", "Cat", False, "born"))


def test_noisy_or(read):
    model = read(f"""{RIPE} class A {{ A[] all; param real p default 0.25; ripe r; boolean 7;
          boolean y = noisy_or([all.(boolean)r: "p / 2", 7: 0.5], 0.125); boolean z = noisy_or(prev.z: 1); }}
        class B extends A {{ param real p default 0.5; }}""")
    [y], [z] = definitions(model, "B.y"), definitions(model, "B.z")
    assert y.parents == (Chain(("all",), "r", "boolean"), Chain((), "7", "boolean"))
    assert y.probs.tolist() == [[1, 0], [0.75, 0.25], [1, 0], [0.5, 0.5], [0.875, 0.125]]
    assert evaluate(y.formulas, {"p": np.array([1.0])})[0, 1::2].tolist() == [0, 0.5, 0, 0.5, 0.125]
    assert (z.probs.tolist(), z.formulas, z.strongest_first) == ([[1, 0], [0, 1], [1, 0]], (), False)


def test_noisy_max_and_min_fill_in_no_effect(read):
    model = read("""type n int(0, 2); class A { boolean x; n k;
        n up = noisy_max([x { true: .25, .5, .25; }, k { *: 0, 1, 0; 2: 0, 0, 1; }], [.5, .5, 0]);
        n down = noisy_min(x { false: 1, 0, 0; }); }""")
    [up], [down] = definitions(model, "A.up"), definitions(model, "A.down")
    assert up.probs.tolist() == [[1, 0, 0], [0.25, 0.5, 0.25], [0, 1, 0], [0, 1, 0], [0, 0, 1], [0.5, 0.5, 0]]
    assert down.probs.tolist() == [[1, 0, 0], [0, 0, 1], [0, 0, 1]]
    assert (up.strongest_first, down.strongest_first) == (False, True)


def test_documented_examples(read):
    models = [read(example) for example in documented("o3prm")]
    [field] = [model for model in models if "Field" in model.classes]
    assert definitions(field, "Field.muddy")[0].probs == pytest.approx(
        definitions(field, "Field.boggy")[0].probs
    )


@needs_shared
def test_corpus_models_have_the_reference_variables_and_labels(recwarn):
    corpus = SHARED / "corpus/o3prm"
    for case in json.loads((corpus / "cases.json").read_text()):
        if case["evidence"]:
            continue
        model = read_model([corpus / case["file"]], case["system"], [corpus / case.get("classpath", "")])
        owners = (
            dict(rows(model.system.instances, "id", "class")) if model.system else {"": model.plain_class}
        )
        labels = {
            f"{id_}.{attribute.name}".lstrip("."): model.types[attribute.type].labels
            for id_, owner in owners.items()
            for attribute in model.classes[owner].attributes
        }
        assert {name: tuple(states) for name, states in case["marginals"].items()}.items() <= labels.items()
    assert all(re.search("deprecated|before the power", str(warning.message)) for warning in recwarn)
