"""Random programs with probabilities, against enumeration of their choices and against ProbLog."""

import itertools
import math
import os
import random

import pandas as pd
import pytest

import prmkb
from tests.bases import from_case
from tests.generator.cases import random_case
from tests.generator.choices import FACTS, PEOPLE, all_atoms, atom_name, program_text, random_program
from tests.oracle.choices import Worlds
from tests.oracle.comparison import cells, close
from tests.plant import write

SEEDS = range(int(os.environ.get("PRMKB_FIRST_SEED", 0)), int(os.environ.get("PRMKB_SEEDS", 2)))

pytestmark = pytest.mark.filterwarnings("ignore")


def truths(marginals):
    return {name: marginals[name]["true"] for name in marginals}


def named(by_atom):
    return {atom_name(atom): value for atom, value in by_atom.items()}


def random_evidence(rng, worlds):
    """Return findings on up to two atoms, which are possible together."""
    given = {}
    for _ in range(2):
        if open_ := [atom for atom, p in worlds.probabilities(all_atoms(), given).items() if 0.01 < p < 0.99]:
            given[rng.choice(open_)] = rng.random() < 0.5
    return given


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_stored_atoms_agree_with_enumeration(seed, tmp_path):
    strata, rng = random_program(seed, counts=True), random.Random(seed)
    worlds, text = Worlds(strata, PEOPLE, FACTS), program_text(strata)
    given = random_evidence(rng, worlds)
    kb = prmkb.open(*write(tmp_path, {"rules.dl": text}))
    kb.observe(named(given))
    expected = named(worlds.probabilities(all_atoms(), given))
    assert truths(kb.query(*expected)) == close(expected), text

    forced = {(rng.choice("qu"), rng.choice(PEOPLE)): rng.random() < 0.5}
    expected = named(worlds.probabilities(all_atoms(), given, forced))
    assert truths(kb.query(*expected, do=named(forced))) == close(expected), text
    rows = {f"r({who})": p for who, p, _ in kb.ask("?- r(X).", do=named(forced))}
    assert rows == close({name: p for name, p in expected.items() if name[0] == "r" and p > 0}), text


@pytest.mark.parametrize("seed", SEEDS)
def test_rules_for_one_call_agree_with_enumeration(seed):
    strata = random_program(seed + 1000, counts=True)
    expected = Worlds(strata, PEOPLE, FACTS).probabilities(all_atoms())
    text, kb = program_text(strata), prmkb.open()
    found = {("r", who): p for who, p, _ in kb.ask(text + "?- r(X).")}
    found |= {("p", "b", whom): p for whom, p, _ in kb.ask(text + "?- p(b, X).")}
    asked = {atom: p for atom, p in expected.items() if (atom[0] == "r" or atom[:2] == ("p", "b")) and p > 0}
    assert found == close(asked), text


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_a_file_of_problog_agrees_with_problog(seed, tmp_path):
    problog = pytest.importorskip("problog")
    strata, rng = random_program(seed + 2000), random.Random(seed)
    worlds, asked = Worlds(strata, PEOPLE, FACTS), rng.sample(all_atoms(), 6)
    given = random_evidence(rng, worlds)
    text = program_text(strata) + "".join(f"query({atom_name(atom)}).\n" for atom in asked)
    text += "".join(f"evidence({name}, {str(state).lower()}).\n" for name, state in named(given).items())
    found = truths(prmkb.open(*write(tmp_path, {"program.pl": text})).query())
    assert found == close(named(worlds.probabilities(asked, given))), text
    theirs = problog.get_evaluatable().create_from(problog.program.PrologString(text)).evaluate()
    assert found == pytest.approx({str(atom): p for atom, p in theirs.items()}, abs=1e-9), text


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_choices_go_with_a_model_with_time_and_with_actions(seed, tmp_path):
    case = random_case(seed, rules=True, choices=True, soft=True, time=seed % 2 == 1, actions=seed % 4 < 2)
    names = [name for name in case.truth.labels if name.startswith(("Node", "Edge"))]
    found = from_case(tmp_path, case).query(*names, **case.options)
    expected = case.truth.marginals()
    assert cells(found) == close(cells({name: expected[name] for name in names}))


@pytest.mark.parametrize("seed", range(len(SEEDS) * 2))
def test_a_safe_plan_agrees_with_the_circuit(seed):
    """A limit on the time rules a safe plan out. Rows repeat, and some probabilities are 0, 1 or tiny."""
    rng, tables, atoms = random.Random(seed), {}, []
    shape = rng.choice([["X", "XY", "XYZ"], ["XY", "YZ", "Y"], ["X", "XY", "Y"], ["XY", "Z"], ["XX", "XY"]])
    text, keys = "", [[1, 2], ["a", "2"]][seed % 3 == 2]
    for k, variables in enumerate(shape):
        chances = [1e-20, 3e-20] if seed % 4 == 1 else [0.0, 0.3, 0.55, 1.0]
        rows = [[*rng.choices(keys, k=len(variables)), rng.choice(chances)] for _ in range(5)]
        tables[f"t{k}"] = pd.DataFrame(rows, columns=[*"abc"[: len(variables)], "p"])
        own = ", ".join("ABC"[: len(variables)])
        text += rng.choice(["P::r{0}({1}) :- t{0}({1}, P). ", "0.4::r{0}({1}) :- t{0}({1}, _). "]).format(
            k, own
        )
        atoms.append(f"r{k}({', '.join('_' + each for each in variables)})")
    text += f"both(_X) :- {', '.join(atoms)}. ?- both({rng.choice(['X', 'X', '_', '2'])})."
    found, expected = (prmkb.open().ask(text, tables=tables, **limit) for limit in ({}, {"seconds": 60}))
    assert list(found) == [(*row[:-2], close(row[-2]), True) for row in expected], text


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_many_ground_rules_agree_with_enumeration(seed, tmp_path):
    """They are folded into facts. The bodies have cycles, negations and atoms that cannot hold."""
    rng, strata = random.Random(seed), []
    chances = {f"c({k})": rng.randint(3, 9) / 10 for k in range(6)}
    for head, reads in (("p({})", ["c({})", "\\+c({})", "p({})"]), ("q({})", ["\\+p({})", "q({})", "rain"])):
        rules = []
        for _ in range(120):
            body = [rng.choice(reads).format(rng.randrange(12)) for _ in range(rng.randint(1, 5))]
            rules.append((head.format(rng.randrange(30)), [f"c({rng.randrange(7)})", *body]))
        strata.append(rules)
    expected = {f"{rng.choice('pq')}({k})": 0.0 for k in range(30)}
    for outcomes in itertools.product([False, True], repeat=len(chances)):
        true = {"rain", "p(3)", "p(4)", *itertools.compress(chances, outcomes)}
        for rules in strata:
            true = least_model(true, rules)
        for atom in true & expected.keys():
            expected[atom] += math.prod(p if fact in true else 1 - p for fact, p in chances.items())

    text = "rain. p(3). p(4).\n" + "".join(f"{p}::{fact}.\n" for fact, p in chances.items())
    text += "".join(f"{head} :- {', '.join(body)}.\n" for rules in strata for head, body in rules)
    text += "".join(f"query({atom}).\n" for atom in expected)
    name = "program.dl" if seed % 2 else "program.pl"
    assert truths(prmkb.open(*write(tmp_path, {name: text})).query()) == close(expected), text


def least_model(true, rules):
    def holds(literal):
        return literal[2:] not in true if literal.startswith("\\+") else literal in true

    while new := {head for head, body in rules if head not in true and all(map(holds, body))}:
        true = true | new
    return true
