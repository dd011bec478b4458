import os
import random
import warnings

import numpy as np
import pytest

from prmkb.errors import TooWideError
from prmkb.inference.settings import Strategy
from tests.bases import from_case
from tests.generator.cases import random_case
from tests.generator.skeletons import LAST
from tests.generator.switches import Switches
from tests.oracle.grounding import Ungroundable

SEEDS = range(int(os.environ.get("PRMKB_FIRST_SEED", 0)), int(os.environ.get("PRMKB_SEEDS", 24)))
STRATEGIES = {
    "sql": {"engine": "sql"},
    "shared": {"method": "sve", "engine": "numpy"},
    "mined": {"method": "pd", "engine": "numpy"},
    "rows": {"strategy": Strategy(forced="rows")},
    "rows in memory": {"strategy": Strategy(forced="rows"), "engine": "numpy"},
    "diagrams": {"strategy": Strategy(forced="diagram", cases="in turn")},
    "sparse": {"strategy": Strategy(forced="sparse", cases="in turn")},
    "causes": {"strategy": Strategy(forced="causes", cases="copies")},
    "branches": {"strategy": Strategy(branches=True, without=("diagram",), cases="copies")},
    "convolved": {"strategy": Strategy(least_counted=1, cases="axis", cases_per_run=4)},
    "counted": {"strategy": Strategy(forced="histograms", time="windows")},
    "sliced": {"strategy": Strategy(repeats="sliced")},
    "plates": {"strategy": Strategy(time="plates", steps=2)},
    "chains": {"strategy": Strategy(time="chains", steps=2)},
    "windows": {"strategy": Strategy(time="windows", steps=1, count_populations=False)},
    "histograms": {"strategy": Strategy(time="histograms")},
}
OVER_TIME = ("plates", "chains", "windows", "histograms")
EACH = int(os.environ.get("PRMKB_STRATEGIES", 2))
"""So many strategies are tried beside the default, which differ from case to case and from test to test."""
ONLY = os.environ.get("PRMKB_STRATEGY")
"""The name of one to try in their place."""
CHOICES = "choices"
"""The name of one more case, whose rules have probabilities."""
MARGINS = 2.5
"""A margin holds 95 times in 100, which other tests count. Here no number may be off by more than so many."""


@pytest.fixture(
    scope="package",
    params=[*SEEDS, pytest.param(CHOICES, marks=pytest.mark.slow)],
    ids=lambda seed: seed if seed == CHOICES else f"{seed}-{Switches.of(seed)}",
)
def case(request):
    if request.param == CHOICES:
        return random_case(SEEDS.start, rules=True, choices=True, soft=True, actions=True)
    return random_case(request.param)


@pytest.fixture(scope="package")
def kb(case, tmp_path_factory):
    with warnings.catch_warnings(action="ignore"), from_case(tmp_path_factory.mktemp("case"), case) as kb:
        yield kb


@pytest.fixture
def without_atoms(case):
    """For a test that meets every variable or table. The oracle does not name the atoms of rules."""
    if case.switches.choices:
        pytest.skip("the oracle names no atoms")


@pytest.fixture
def rng(request):
    return random.Random(request.node.name)


@pytest.fixture
def ways(case, rng):
    """The options of each call that a test makes. All have the case's truth."""
    names = [name for name in STRATEGIES if case.switches.time or name not in OVER_TIME]
    chosen = [] if case.switches.approximation else rng.sample(names, min(EACH, len(names)))
    if ONLY:
        return [case.options | STRATEGIES[ONLY]]
    return [case.options, *(case.options | STRATEGIES[name] for name in chosen)]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """With its tiny budget, an approximation may find no world that hard factors allow. It then says so."""
    try:
        return (yield)
    except Ungroundable:
        pytest.skip("the question is too wide for the oracle")
    except TooWideError as error:
        if "approximation" not in item.name or "no world was found" not in str(error):
            raise
        pytest.skip("no world was found")


def every_step(case):
    return {"at": f"0..{LAST}"} if case.switches.time else {}


def assert_agrees(found, expected, margin=None, scale=0.0):
    """Each number must be right to nine digits, however tiny it is, or else lie near its margin.

    A difference is right to nine digits of the `scale` of what was subtracted.
    """
    found, expected = np.array(found, float), np.array(expected, float)
    allowed = 1e-9 * np.maximum(np.abs(expected), scale) + MARGINS * np.array(margin or 0.0)
    assert found.shape == expected.shape
    assert (np.abs(found - expected) <= allowed).all(), f"{found} for {expected}, with the margin {margin}"
