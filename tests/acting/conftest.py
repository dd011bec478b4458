"""Random models side by side in one knowledge base: model k is the instance `m{k}`."""

import warnings
from dataclasses import dataclass

import numpy as np
import pytest

import prmkb
from tests.conftest import ROOT
from tests.oracle import acting as oracle

MODELS = 16


def side_by_side(folder, models):
    classes = "".join(oracle.class_text(f"M{k}", model) for k, model in enumerate(models))
    instances = "".join(f"M{k} m{k}; " for k in range(len(models)))
    (folder / "model.o3prm").write_text(f"{oracle.TYPES}{classes}system all {{ {instances}}}")
    with warnings.catch_warnings(action="ignore"):  # of an `exists` whose type is not boolean
        return prmkb.open(folder / "model.o3prm")


@dataclass
class Case:
    """Findings that can hold, drawn from one pair of worlds."""

    kb: prmkb.KnowledgeBase
    number: int
    model: dict
    given: dict
    do: dict
    then: dict

    def name(self, variable):
        return f"m{self.number}.{variable}"

    @property
    def options(self):
        return {
            "given": {self.name(name): list(weights) for name, weights in self.given.items()},
            "then": {self.name(name): list(weights) for name, weights in self.then.items()},
            "do": [f"{self.name(name)}=s{state}" for name, state in self.do.items()],
        }

    def worlds(self, **changes):
        stated = {"model": self.model, "given": self.given, "do": self.do, "then": self.then}
        return oracle.worlds(**stated | changes)


@pytest.fixture(scope="package")
def cases(tmp_path_factory):
    rng = np.random.default_rng(1)
    models = [oracle.random_model(rng, zeros=k % 2) for k in range(MODELS)]
    kb, found = side_by_side(tmp_path_factory.mktemp("random"), models), []
    for k, model in enumerate(models):
        do = {f"v{j}": int(rng.integers(2)) for j in rng.permutation(3)[: (k + 1) % 4 % 3]}
        pairs = oracle.worlds(model, do=do)
        before, after, _ = pairs[rng.integers(len(pairs))]

        def finding(name, state, model=model):
            weights = (rng.random(model[name].states) * (rng.random() < 0.25)).tolist()
            return [1.0 if each == state else weight for each, weight in enumerate(weights)]

        given = {name: finding(name, before[name]) for name in rng.permutation(list(model)[1:])[:2].tolist()}
        then = {name: finding(name, after[name]) for name in [f"v{rng.integers(3, 6)}"] * (k % 3 == 0)}
        found.append(Case(kb, k, model, given, do, then))
    return found


@pytest.fixture(params=range(MODELS))
def case(request, cases):
    return cases[request.param]


@pytest.fixture(scope="package")
def datacenter():
    return prmkb.open(ROOT / "fixtures" / "datacenter")


def records(rows):
    return [dict(zip(rows.columns, row, strict=True)) for row in rows]
