"""Random programs, given for one call or stored under writes, against a naive fixpoint in every world."""

import os
import random

import pytest

import prmkb
from tests.bases import from_case
from tests.generator.cases import random_case
from tests.generator.programs import goal_text, program_text, random_goal
from tests.generator.writing import write_instances, write_model
from tests.oracle.comparison import cells, close
from tests.oracle.grounding import Ground
from tests.oracle.truth import Truth

SEEDS = range(int(os.environ.get("PRMKB_SEEDS", 3)))

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")


def answered(rows):
    return {tuple(row[:-2]): row[-2] for row in rows}


@pytest.mark.parametrize("seed", SEEDS)
def test_rules_for_one_call_define_attributes(seed, tmp_path):
    case, stored = random_case(seed, rules=True, linked=False), seed % 2
    folder, strata = write_model(case.model, tmp_path / "model"), case.model.strata
    (folder / "rules.dl").write_text(program_text(strata[:stored]))
    variables, body = random_goal(random.Random(seed))
    text = program_text(strata[stored:]) + goal_text(variables, body)
    rows = prmkb.open(folder).ask(text, given=case.texts(case.truth.given))
    assert answered(rows) == close(case.truth.answers(variables, body)), text


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_writes_and_exports(seed, tmp_path):
    case, rng = random_case(seed, rules=True, linked=False), random.Random(seed)
    kb, model = from_case(tmp_path, case, tmp_path / "kb.duckdb"), case.model
    kb.observe(retract=list(case.stored))
    kb.export(tmp_path / "flat.xmlbif")
    expected = Truth(case.ground).marginals()
    assert cells(prmkb.open(tmp_path / "flat.xmlbif").query(*expected)) == close(cells(expected))

    edge, removed, nodes = model.instances[1], model.instances.pop(2), model.instances[-3:]
    edge.links, nodes[1].properties = {end: [rng.choice(nodes)] for end in "ab"}, {"size": 2}
    kb.load(write_instances(model, [edge], tmp_path / "edge"))
    kb.remove(f"Edge[{removed.id}]")
    kb.load(write_instances(model, [nodes[1]], tmp_path / "node"))
    assert cells(kb.query()) == close(cells(Truth(Ground(model)).marginals()))


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("distinct", [False, True])
def test_a_closure_that_joins_two_paths(symmetric, distinct, tmp_path):
    model = random_case(0, rules=True, linked=False).model
    edges, nodes = model.instances[:4], model.instances[4:]
    for edge, (a, b) in zip(edges, [(0, 1), (1, 2), (2, 0), (1, 1)], strict=True):
        edge.links = {"a": [nodes[a]], "b": [nodes[b]]}
    rules = [
        (("path", ["X", "Y"]), [("Edge.a", ["E", "X"]), ("Edge.b", ["E", "Y"]), ("Edge.up", ["E"])]),
        (("path", ["X", "Z"]), [("path", ["X", "Y"]), ("path", ["Y", "Z"]), *[("!=", "X", "Z")] * distinct]),
        *[(("path", ["X", "Y"]), [("path", ["Y", "X"])])] * symmetric,
    ]
    rows = prmkb.open(write_model(model, tmp_path / "model")).ask(program_text([rules]) + "?- path(X, Y).")
    model.strata.append(rules)
    assert answered(rows) == close(Truth(Ground(model)).answers(["X", "Y"], [("path", ["X", "Y"])]))
