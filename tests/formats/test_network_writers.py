"""Writing flat networks: they load again unchanged, here and in pyAgrum."""

import numpy as np
import pytest

import prmkb
from prmkb.errors import Location, PrmkbError
from prmkb.formats.models import read_model
from prmkb.model.records import Attribute, Chain, Class, Model, Table, Type
from prmkb.verbs import storing
from tests.samples import attributes, labels

pytestmark = pytest.mark.filterwarnings("error::prmkb.errors.PrmkbWarning")

AWKWARD = {
    "Server[7].state": ("(1,5]", "a b", ">=7.5", "é", "it's"),
    "Server_7.state": ("1", "0"),
    "Server_7_state": ("[0;2.5[", "e", "é"),
    "Rain@2": ("table", "*", '"a" \\ <b> & %41; // c'),
    "node": (" x", "x ", "x", "x\n\ty", ""),
    "7": ("-1", "1.50", "雨", "雪"),
    'a "b" <c>, d=e|f': ("false", "true"),
}


def network(states):
    """Return a network with random tables, in which each variable depends on the two that follow it."""
    generator, names = np.random.default_rng(0), list(states)
    members = []
    for position, name in enumerate(names):
        parents = names[position + 1 : position + 3]
        rows = np.prod([len(states[parent]) for parent in parents], dtype=int)
        chains = tuple(Chain((), parent, parent) for parent in parents)
        table = Table(chains, generator.dirichlet([0.3] * len(states[name]), rows))
        members.append(Attribute(name, name, (table,), Location("")))
    types = {name: Type(name, each) for name, each in states.items()}
    return Model(types, {"a net": Class("a net", tuple(members))}, plain_class="a net")


@pytest.fixture
def write_network(tmp_path, monkeypatch):
    def write_network(model, extension):
        monkeypatch.setattr(storing, "read_model", lambda *_: model)
        (tmp_path / "model.bif").touch()
        prmkb.open(tmp_path / "model.bif").export(path := tmp_path / f"written{extension}")
        return path.read_text(encoding="utf-8")

    return write_network


@pytest.fixture
def save(tmp_path):
    def save(text, extension):
        (tmp_path / f"saved{extension}").write_text(text, encoding="utf-8")
        return tmp_path / f"saved{extension}"

    return save


@pytest.mark.parametrize("extension", [".bif", ".xml", ".net", ".xdsl", ".uai"])
def test_a_network_loads_again_unchanged(write_network, save, extension):
    model = network(AWKWARD)
    again = read_model([save(write_network(model, extension), extension)])
    names = {name: str(number) if extension == ".uai" else name for number, name in enumerate(AWKWARD)}
    if extension != ".uai":
        assert labels(again) == AWKWARD
    for name, attribute in attributes(model).items():
        [before], [after] = attribute.definitions, attributes(again)[names[name]].definitions
        assert [each.attribute for each in after.parents] == [
            names[each.attribute] for each in before.parents
        ]
        assert after.probs == pytest.approx(before.probs, rel=1e-15, abs=0)


@pytest.mark.parametrize("extension", [".bif", ".bifxml", ".net"])
def test_pyagrum_reads_the_same_marginals(write_network, save, extension):
    gum = pytest.importorskip("pyagrum")
    model = network(AWKWARD)
    theirs = gum.loadBN(str(save(write_network(model, extension), extension)))
    inference, sizes = gum.LazyPropagation(theirs), [len(each) for each in AWKWARD.values()]
    operands = []
    for position, attribute in enumerate(attributes(model).values()):
        axes = [*range(len(sizes))[position + 1 : position + 3], position]
        operands += [attribute.definitions[0].probs.reshape([sizes[axis] for axis in axes]), axes]
    for position in range(len(sizes)):
        expected = np.einsum(*operands, [position])
        assert inference.posterior(position).toarray() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("extension", "spelt"),
    [(".bif", "Server_7.state Rain_2 x_7.5"), (".NET", "Server_7_state >=7.5"), (".xdsl", '"x_7_5" "e"')],
)
def test_replacements_are_the_documented_ones(write_network, extension, spelt):
    text = write_network(network({"Server[7].state": (">=7.5", "é"), "Rain@2": ("a", "b")}), extension)
    assert all(word in text for word in spelt.split())


def test_labels_are_restored_after_another_program_reorders_them(write_network, save):
    text = write_network(network({"x": ("<1", ">2")}), ".bif").replace("x_1, x_2", "x_2, x_1")
    assert labels(read_model([save(text, ".bif")])) == {"x": (">2", "<1")}


def test_casts_are_written_out(write_network, save):
    text = """type t extends boolean (a: true, b: false, c: true);
        class A { t x { [1, 0, 0] };
          boolean y dependson (boolean)x, x { *, *: 1, 0; true, *: .5, .5; *, c: 0, 1; }; }"""
    again = read_model([save(write_network(read_model([save(text, ".o3prm")]), ".bif"), ".bif")])
    assert attributes(again)["y"].definitions[0].probs[:, 1].tolist() == [0.5, 0, 1]


def test_factors_go_only_into_uai(write_network, save):
    text = "class A { boolean x { [.25, .75] }; int(1, 3) n; factor f on n, x { [1, 2, 3, 4, 5, 6] }; }"
    model = read_model([save(text, ".o3prm")])
    expected = "MARKOV  2 2 3  2 1 0 2 1 0  2 0.25 0.75  6 1.0 2.0 3.0 4.0 5.0 6.0"
    assert write_network(model, ".uai").partition("#")[0].split() == expected.split()
    for extension in (".bif", ".xml", ".net", ".xdsl"):
        with pytest.raises(PrmkbError, match="cannot hold undirected factors"):
            write_network(model, extension)
