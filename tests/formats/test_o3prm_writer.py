"""Written O3PRM reads back to the same records."""

import dataclasses
import json

import numpy as np
import pytest

from prmkb.errors import PrmkbError
from prmkb.formats.models import read_model
from prmkb.formats.o3prm.writer import write_o3prm
from prmkb.model.records import Class, Model, Type
from tests.conftest import SHARED, needs_shared
from tests.samples import documented

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.errors.PrmkbWarning")

FORMULAS = ["p - (p - p) * -p", "p / (2 / p) / 2", "-(p^2) + 1", "(-p)^2^1", "exp(-(p + 1e-7))", "sqrt(--p)"]
INTRICATE = f"""type ripe extends boolean (soft: true, green: false, firm: true); type A real(-1, 1e-9, 5);
    interface I {{ static boolean x; I[] all; }} interface J extends I {{ static ripe x; }}
    class A implements I {{ param real p default 0.25; param int n default -3; A one; I[] all;
      static boolean x {{ [1, 0] }}; A depth {{ [1e-300, 1] }}; boolean prev;
      {"".join(f'boolean f{n} {{ ["{each}", "1 - ({each})"] }};' for n, each in enumerate(FORMULAS))}
      boolean y dependson x, one.x, prev.prev {{ *, *, *: 1, 0; true, false, *: "p", "1 - p"; }}
        initially dependson one.x {{ *: 1, 0; }} otherwise {{ ["p", "1 - p"] }};
      boolean u = noisy_max([x {{ true: "p * p", "1 - p * p"; }}]);
      ripe v = noisy_min([depth {{ [1, 0, 0, .5, 0, .5] }}], [0, 0, 1]);
      factor f on x {{ [1, 2] }}; factor g on x {{ [3, 4] }}; }}
    class B extends A implements J {{ param real p default 0.5; B one; static ripe x {{ [1, 0, 0] }};
      boolean z = forall([one.(boolean)x, all.x], false); factor g on x, (boolean)x {{ *, *: 2; }}; }}"""


@pytest.fixture
def read(tmp_path):
    def read(text, extension="o3prm"):
        (tmp_path / f"Main.{extension}").write_text(text, encoding="utf-8")
        return read_model([tmp_path / f"Main.{extension}"])

    return read


def plain(value, types, classes):
    """Return records as dicts and lists, with types and classes renamed and without places."""
    if isinstance(value, np.ndarray):
        return value.round(14).tolist()
    if isinstance(value, tuple):
        return [plain(each, types, classes) for each in value]
    if not dataclasses.is_dataclass(value):
        return value
    found = {key: plain(each, types, classes) for key, each in vars(value).items() if key != "place"}
    own = {Type: types, Class: classes}.get(type(value), {})
    for key, names in {"name": own, "parent": own, "type": types, "target": classes}.items():
        if key in found:
            found[key] = names.get(found[key], found[key])
    if isinstance(value, Class):
        found["ancestors"] = {classes.get(name, name) for name in value.ancestors}
    return found


def assert_round_trip(model, read):
    text, types, classes = write_o3prm(model)
    again = read(text)
    for name, type_ in model.types.items():
        assert plain(again.types[types[name]], {}, {}) == plain(type_, types, classes)
    assert plain(tuple(again.classes.values()), {}, {}) == plain(
        tuple(model.classes.values()), types, classes
    )


@pytest.mark.parametrize("text", [*documented("o3prm"), INTRICATE], ids=lambda text: text.split()[1])
def test_a_model_reads_back(read, text):
    assert_round_trip(read(text), read)


@pytest.mark.parametrize(
    ("text", "extension"),
    [(documented("xdsl")[0], "xdsl"), ("MARKOV 2 2 2 1 2 1 0 4 1 2 3 4", "uai")],
    ids=len,
)
def test_a_flat_network_reads_back(read, text, extension):
    assert_round_trip(read(text, extension), read)


def test_inherited_members_are_not_written_again(read):
    text = write_o3prm(read(INTRICATE)).text
    assert (text.count("boolean y"), text.count("factor f"), text.count("factor g")) == (1, 1, 2)


def test_names_lose_their_modules_without_clashing(read):
    names = ["a.Tree", "b.Tree", "a_Tree", "c.Bush", "c.int", "boolean"]
    types = {name: Type(name, ("x", "y")) for name in ("Bush", "c.size")}
    model = Model(types, {name: Class(name, ()) for name in names})
    written = write_o3prm(model)
    assert list(written.classes.values()) == ["a_Tree_2", "b_Tree", "a_Tree", "Bush", "x_int", "boolean_2"]
    assert written.types == {"Bush": "Bush_2", "c.size": "c_size"}
    assert_round_trip(model, read)


@pytest.mark.parametrize(
    ("name", "states", "cause"),
    [("a-b", "x, y", "the name 'a-b'"), ("a", "x", "only one state")],
)
def test_what_cannot_be_spelt_is_refused(read, name, states, cause):
    size = states.count(",") + 1
    text = f"variable {name} {{ type discrete [{size}] {{ {states} }}; }}"
    with pytest.raises(PrmkbError, match=cause):
        write_o3prm(read(f"{text} probability ({name}) {{ table 1 {'0' * (size - 1)}; }}", "bif"))


@needs_shared
def test_the_corpus_reads_back(read):
    corpus = SHARED / "corpus/o3prm"
    for file, case in {
        case["file"]: case for case in json.loads((corpus / "cases.json").read_text())
    }.items():
        assert_round_trip(
            read_model([corpus / file], case["system"], [corpus / case.get("classpath", "")]), read
        )
