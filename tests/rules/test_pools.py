"""Programs of many small predicates, which are computed as one, against enumeration."""

import itertools
import math
import random

import pytest

import prmkb
from prmkb.errors import PrmkbError
from prmkb.rules.sql.evaluation import Evaluation
from tests.oracle.comparison import close
from tests.plant import write
from tests.rules.test_random_choices import SEEDS, least_model, truths

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def pooled(monkeypatch):
    """The names of the predicates that have been computed in a pool."""
    names, drop = set(), Evaluation.drop

    def noting(self):
        names.update(name.name for name in self._pooled)
        drop(self)

    monkeypatch.setattr(Evaluation, "drop", noting)
    return names


def layers(rng, arguments):
    """Return the rules of each predicate. They read earlier ones, and some read their own."""
    names, strata = ["c0", "c1", "c2", "sure", "gap"], []
    for k in range(40):
        rules = []
        for _ in range(rng.randint(1, 2)):
            other = rng.choice([f"p{k}", *names[-3:], *(f"\\+{name}" for name in names[-6:])])
            body = [f"{rng.choice(names[:4] + names[-1:])}{arguments[0]}", f"{other}{rng.choice(arguments)}"]
            rules.append((f"p{k}{arguments[0]}", body))
        names.append(f"p{k}")
        strata.append(rules)
    return strata


def grounded(rules):
    def put(atom, x, y):
        return atom.replace("X", x).replace("Y", y)

    pairs = list(itertools.product("ab", repeat=2))
    return [(put(head, *pair), [put(each, *pair) for each in body]) for head, body in rules for pair in pairs]


@pytest.mark.parametrize("first_seed", SEEDS[::2])
@pytest.mark.parametrize("arguments", [[""], ["(X)", "(X)", "(b)"], ["(X,Y)", "(Y,X)", "(X,X)"]], ids=str)
@pytest.mark.slow
def test_layers_of_small_rules_agree_with_enumeration(arguments, first_seed, pooled, tmp_path):
    seed = first_seed + len(arguments[0])
    rng = random.Random(seed)
    strata, rows = layers(rng, arguments), sorted({head for head, _ in grounded([(arguments[0], [])])})
    chances = {f"c{k}{row}": rng.randint(1, 9) / 10 for k in range(3) for row in rows[: 3 - k]}
    facts = [f"sure{row}" for row in rows] + [f"gap{rows[0]}"]
    expected = {f"p{k}{row}": 0.0 for k in range(5, 40, 2) for row in rows}
    strata_of_atoms = list(map(grounded, strata))
    for outcomes in itertools.product([False, True], repeat=len(chances)):
        true = {*facts, *itertools.compress(chances, outcomes)}
        for rules in strata_of_atoms:
            true = least_model(true, rules)
        for atom in true & expected.keys():
            expected[atom] += math.prod(p if fact in true else 1 - p for fact, p in chances.items())

    lines = [*facts, *(f"{p}::{fact}" for fact, p in chances.items())]
    lines += [f"{head} :- {', '.join(body)}" for rules in strata for head, body in rules]
    lines += [f"query({atom})" for atom in expected]
    text = "".join(f"{line}.\n" for line in lines)
    kb = prmkb.open(*write(tmp_path, {"program.dl" if seed % 2 else "program.pl": text}))
    assert truths(kb.query()) == close(expected), text
    assert len(pooled) > 20
    likeliest = max(expected, key=expected.get)
    assert [p for p, _ in kb.ask(f"?- {likeliest}.")] == close([expected[likeliest]]), text


def chain(first):
    return first + "".join(f"0.9::p{k + 1}(X) :- p{k}(X).\n" for k in range(15))


def test_a_pool_with_too_many_rows_is_given_up(pooled):
    text = chain("".join(f"0.5::p0({k}). " for k in range(60)))
    rows = list(prmkb.open().ask(text + "?- p15(X)."))
    assert [p for _, p, _ in rows] == close([0.5 * 0.9**15] * 60)
    assert not pooled


def test_a_wrong_probability_in_a_pool_is_named():
    with pytest.raises(PrmkbError, match=r"the probability of p0#1\(b\) is '1.5'"):
        prmkb.open().ask(chain("0.5::p0(a). 1.5::p0(b).\n") + "?- p15(X).")
