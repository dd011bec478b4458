"""Reading XMLBIF, Hugin NET, GeNIe XDSL and UAI."""

import gzip
import itertools
import json
import math
import re

import numpy as np
import pytest

from prmkb.errors import PrmkbError, PrmkbWarning
from prmkb.formats.models import is_model, read_model
from prmkb.formats.networks.uai import read_evid
from prmkb.model.records import Noisy
from tests.conftest import SHARED, needs_shared
from tests.samples import attributes, documented, labels

pytestmark = pytest.mark.filterwarnings("error")

CORPUS = SHARED / "corpus/bn"
SAMPLES = {extension: documented(extension)[0] for extension in ("xmlbif", "net", "xdsl", "uai")}


@pytest.fixture
def read(tmp_path):
    def read(extension, text, encoding="utf-8"):
        path, data = tmp_path / f"plot.{extension}", text.encode(encoding)
        path.write_bytes(gzip.compress(data) if extension.endswith("gz") else data)
        assert is_model(path)
        return read_model([path])

    return read


@pytest.mark.parametrize("packed", ["", ".gz"])
@pytest.mark.parametrize("extension", SAMPLES)
def test_the_documented_networks_agree(read, extension, packed):
    model = read(extension + packed, SAMPLES[extension].replace("\n", "\r\n"), "utf-16")
    frost, buds, *_ = attributes(model).values()
    [table] = buds.definitions
    assert model.plain_class == ("garden" if extension[0] == "x" else "plot")
    assert (frost.initially or frost.definitions)[0].probs[0] == pytest.approx([0.7, 0.2, 0.1])
    assert [parent.attribute for parent in table.parents] == [frost.name]
    assert table.probs[:, 1] == pytest.approx([0.05, 0.05, 0.7])


@pytest.mark.parametrize(
    ("extension", "old", "new", "line", "cause"),
    [
        ("xmlbif", '"nature"', '"explanation"', 3, "'Frost' is of the kind 'explanation'"),
        ("xmlbif", "DEFINITION", "PROBABILITY", 10, "Buds given Frost = light sum to 0.35"),
        ("xmlbif", "GIVEN", "PARENT", 9, "cannot read <parent>"),
        ("xmlbif", "0.3 0.7", "0.3", 10, "5 numbers, not 6"),
        ("xmlbif", "0.3 0.7", "0,3 0,7", 10, "'0,3' is not a number"),
        ("xmlbif", "<GIVEN>Frost", "<GIVEN>Frots", 8, "did you mean 'Frost'"),
        ("xmlbif", "<FOR>Frost</FOR>", "", 7, "needs one <for>"),
        ("xmlbif", "&lt;", "<", 4, "not valid XML"),
        ("xmlbif", "BIF", "html", 1, "not XMLBIF"),
        ("net", "node Buds", "continuous node Buds", 3, "'Buds' is of the kind 'continuous node'"),
        ("net", "node Buds", "function Buds", 3, "of the kind 'function'"),
        ("net", "net { }", "class Garden { inputs = (); node A { } }", 1, "class Garden is an object"),
        ("net", "data = (70 20 10)", "model_data = (if (A == 1, 0, 1))", 4, "only as a formula"),
        ("net", "70 20 10", "70 -20 10", 4, "a probability of Frost"),
        ("net", "(0.3 0.7)", "(0 0)", 5, "Buds given Frost = <-5C sum to 0"),
        ("net", '"Night frost";', '"Night frost"', 2, "';' may be missing"),
        ("net", "Buds | Frost", "Buds Frost", 5, "exactly one node before the bar"),
        ("net", '"alive" "lost"', "", 3, "Buds has no states"),
        ("xdsl", "noisymax", "noisyadder", 12, "'Worry' is of the kind 'noisyadder'"),
        ("xdsl", 'Buds" dynamic="plate', 'Buds" dynamic="terminal', 7, "of the kind 'terminal'"),
        ("xdsl", 'order="1"', 'order="2"', 25, "temporal cpt of order 2"),
        ("xdsl", 'Buds" dynamic="plate"', 'Buds"', 7, "its parent Frost is in it"),
        ("xdsl", 'Frost" dynamic="plate"', 'Frost"', 25, "Frost has an arc between steps"),
        ("xdsl", "2 1 0", "2 1 1", 12, "do not put the states of Frost in an order"),
        ("xdsl", "0.4 0.6", "0.4 0.4", 16, "Worry given Frost = light sum to 0.8"),
        ("xdsl", "some none", "some all", 21, "Harvest has no state 'all'"),
        ("xdsl", "some none", "some", 21, "1 resulting states, not 2"),
        ("uai", "BAYES", "ID", 1, "BAYES or MARKOV"),
        ("uai", "2  3 2", "2  3 999999999999", 2, "states; the limit"),
        ("uai", "2  3 2", "999999999999  3 2", 4, "expected a whole number"),
        ("uai", "2 0 1", "2 0 2", 3, "no variable '2'"),
        ("uai", "2 0 1", "2 1 1", 3, "name each variable once"),
        ("uai", "6  0.95", "5  0.95", 5, "5 numbers, not 6"),
        ("uai", "0.3 0.7", "0.3", 5, "ends within table 1"),
        ("uai", "0.3 0.7", "0.3 0.7 1", 5, "expected the end"),
    ],
)
def test_a_fault_is_refused_with_its_line(read, extension, old, new, line, cause):
    with pytest.raises(PrmkbError, match=re.escape(cause)) as caught:
        read(extension, SAMPLES[extension].replace(old, new))
    assert caught.value.problems[0].place.line == line


def test_xml_entities_are_neither_loaded_nor_expanded(read, tmp_path):
    (tmp_path / "other.txt").write_text("<unbalanced")
    other = (tmp_path / "other.txt").as_uri()
    nested = "".join(f'<!ENTITY e{n} "{f"&e{n + 1};" * 10}">' for n in range(12)) + '<!ENTITY e12 "ha">'
    with pytest.raises(PrmkbError, match="has the XML entity &e0;"):
        read("xml", f'<!DOCTYPE BIF [<!ENTITY e0 SYSTEM "{other}">]><BIF>&e0;</BIF>')
    for body in ("<smile>&e0;</smile>", '<smile id="&e0;" />'):
        with pytest.raises(PrmkbError, match="entity"):
            read("xdsl", f"<!DOCTYPE smile [{nested}]>{body}")
    assert read("xml", f'<!DOCTYPE BIF SYSTEM "{other}">{SAMPLES["xmlbif"]}').plain_class == "garden"


@pytest.mark.parametrize(("declared", "saved"), [("ISO-8859-2", "iso8859_2"), ("UTF-8", "utf-16")])
def test_xml_encodings(read, declared, saved):
    text = f'<?xml version="1.0" encoding="{declared}"?>' + SAMPLES["xmlbif"].replace("alive", "żywy")
    assert labels(read("bifxml", text, saved))["Buds"] == ("żywy", "lost")


def test_net_strings_comments_and_defaults(read):
    model = read(
        "net",
        r"""discrete node A { label = "x = (1; }"; states = ("5% \"a\"" % "no"; }
                                                              "(b);"); }
        node class { states = ("" "" ""); }
        potential (A |) { }
        potential (class | A) { model_data = (A >= 1); data = ((1 1 2) % 9 9
                                                               (0 3 1)); }""",
    )
    assert labels(model) == {"A": ('5% "a"', "(b);"), "class": ("0", "1", "2")}
    tables = [each.definitions[0].probs.tolist() for each in attributes(model).values()]
    assert tables == [[[0.5, 0.5]], [[0.25, 0.25, 0.5], [0, 0.75, 0.25]]]


def test_xdsl_noisy_deterministic_and_dynamic_nodes(read):
    frost, _, worry, harvest = attributes(read("xdsl", SAMPLES["xdsl"].replace("2 1 0", "1 2 0"))).values()
    [noisy] = worry.definitions
    assert noisy.strongest_first
    assert noisy.probs[:, 0] == pytest.approx([0, 0.9, 0.4, 0.05])
    assert harvest.definitions[0].probs.tolist() == [[1, 0], [0, 1]]
    assert [str(parent) for parent in frost.definitions[0].parents] == ["prev.Frost"]
    with pytest.warns(PrmkbWarning, match="read as a single step"):
        read("xdsl", re.sub(r"(?s)<dynamic.*</dynamic>", "", SAMPLES["xdsl"]))


def test_uai_weights_become_factors(read):
    text = "3 2 3 1  2 2 1 0 0 # a constant\n 6 1 2 3 4 5 0  1 7"
    model = read("uai", f"MARKOV {text}")
    factors = model.classes["plot"].factors
    assert [each.definitions for each in attributes(model).values()] == [(), (), ()]
    assert [[chain.attribute for chain in each.scope] for each in factors] == [["1", "0"], ["0"]]
    assert [each.weights.tolist() for each in factors] == [[1, 2, 3, 4, 5, 0], [7, 7]]
    with pytest.warns(PrmkbWarning, match="read as MARKOV"):
        assert read("uai", f"BAYES {text}").classes["plot"].factors[0].weights.sum() == 15
    with pytest.raises(PrmkbError, match="weight of table0 is -5"):
        read("uai", f"MARKOV {text.replace('5', '-5')}")


def test_evidence_files(tmp_path):
    def read(text):
        (tmp_path / "case.evid").write_text(text)
        return read_evid(tmp_path / "case.evid")

    assert read("2 4 1\n07 0") == read("1\n2 4 1 7 0") == [("4", "1"), ("7", "0")]
    assert read("0") == []
    for faulty in ("", "2 4 1", "2 4 1 7", "1 4 x", "1 4 1 7 0"):
        with pytest.raises(PrmkbError, match=r"case\.evid:1"):
            read(faulty)


def full_table(definition, sizes):
    """Return a table's rows, or those that a noisy-MAX with its strongest state first stands for."""
    if not isinstance(definition, Noisy):
        return definition.probs
    *draws, leak = np.split(definition.probs, np.cumsum(sizes))
    tails = [
        np.prod([np.cumsum(row[::-1]) for row in (*rows, leak[0])], axis=0)
        for rows in itertools.product(*draws)
    ]
    return np.diff(tails, prepend=0)[:, ::-1]


def unrolled(model, steps):
    """Return (array, names of its axes) for each variable of the network."""
    members, sizes = attributes(model), {name: len(each) for name, each in labels(model).items()}

    def at(name, step):
        return f"{name}[{step}]" if model.temporal and not members[name].static else name

    tables = {}
    for (name, attribute), step in itertools.product(members.items(), range(steps)):
        [definition] = attribute.initially if attribute.initially and not step else attribute.definitions
        shape = [sizes[parent.attribute] for parent in definition.parents]
        axes = [at(parent.attribute, step - parent.previous) for parent in definition.parents]
        tables[at(name, step)] = full_table(definition, shape).reshape(*shape, -1), [*axes, at(name, step)]
    return list(tables.values())


@needs_shared
def test_published_networks_give_the_reference_answers(recwarn):
    cases = json.loads((CORPUS / "cases.json").read_text())
    cases = [case for case in cases if ".bif." not in case["file"] + "." and case["evidence"]]
    assert len(cases) == 11
    for case in cases:
        model = read_model([CORPUS / case["file"]])
        tables, states = unrolled(model, 5), labels(model)
        for name, label in case["evidence"].items():
            tables.append((np.array(states[name.split("[")[0]]) == label, [name]))
        numbers = {
            name: number
            for number, name in enumerate(axes[-1] for _, axes in tables[: -len(case["evidence"])])
        }
        operands = [each for array, axes in tables for each in (array, [numbers[name] for name in axes])]
        for name, expected in list(case["marginals"].items())[:3]:
            weights = np.einsum(*operands, [numbers[name]], optimize=("greedy", 10**7))
            assert math.log(weights.sum()) == pytest.approx(case["log_evidence"], abs=1e-9)
            found = dict(zip(states[name.split("[")[0]], weights / weights.sum(), strict=True))
            assert found == pytest.approx(expected, abs=1e-9)
    assert all("sum to" in str(warning.message) for warning in recwarn)


@needs_shared
@pytest.mark.parametrize(
    ("name", "log_weight"), [("Promedus_24", -14.051126446), ("Grids_12", 695.824870439)]
)
def test_published_markov_networks_give_their_best_state_its_weight(name, log_weight):
    model = read_model([CORPUS / f"{name}.uai"])
    best = (CORPUS / f"{name}.uai.MAP").read_text().split()[2:]
    weights = [
        factor.weights.reshape([2] * len(factor.scope))[
            tuple(int(best[int(c.attribute)]) for c in factor.scope)
        ]
        for factor in model.classes[name].factors
    ]
    assert np.log(weights).sum() == pytest.approx(log_weight)
    assert all(best[int(variable)] == state for variable, state in read_evid(CORPUS / f"{name}.uai.evid"))


@needs_shared
def test_published_oddities_are_named():
    assert (
        sum(each.decision for each in read_model([CORPUS / "Pinball.xdsl"]).classes["Pinball"].attributes)
        == 3
    )
    with pytest.warns(PrmkbWarning, match="not distributions"):
        assert len(read_model([CORPUS / "pedigree1.uai"]).classes["pedigree1"].factors) == 334
