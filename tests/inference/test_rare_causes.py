"""The search over sets of rare causes, against the enumeration of all their states."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import prmkb
from prmkb.errors import ImpossibleEvidenceError
from prmkb.inference.causes import stages
from prmkb.inference.settings import Strategy
from tests.bases import from_files
from tests.conftest import SHARED, needs_shared

SEARCH = Strategy(forced="causes")
FAULT, WEAR = 1e-3, [0.99, 0.007, 0.003]
STRENGTH, LEAK, MISSED, FALSE_ALARM = 0.8, 1e-5, 0.05, 0.001
JAMS = np.array([[0.001, 0.2, 0.6], [0.5, 0.7, 1.0]])
MODEL = f"""
type level labels(none, some, much);
class Part {{ boolean faulty {{ [{1 - FAULT}, {FAULT}] }}; }}
class Motor {{ level wear {{ {WEAR} }}; }}
class Check {{ Part[] parts;
  boolean fails = noisy_or([parts.faulty: {STRENGTH}], {LEAK});
  boolean any = exists(parts.faulty, true);
  boolean alarm dependson fails {{
    false: {1 - FALSE_ALARM}, {FALSE_ALARM}; true: {MISSED}, {1 - MISSED}; }}; }}
class Belt {{ Part part; Motor motor;
  boolean jams dependson part.faulty, motor.wear {{
    false, none: 0.999, 0.001; false, some: 0.8, 0.2; false, much: 0.4, 0.6;
    true, none: 0.5, 0.5; true, some: 0.3, 0.7; true, much: 0, 1; }}; }}"""
PARTS, MOTORS, CHECKS, BELTS = 11, 2, 14, 5
TARGETS = ("Part.faulty", "Motor.wear", "Check.fails", "Belt.jams")


@dataclass
class Plant:
    kb: prmkb.KnowledgeBase
    given: dict
    truth: dict
    """The posterior of a variable in a state."""


@pytest.fixture(scope="module", params=range(2))
def plant(request, tmp_path_factory):
    """Checks that are seen directly, through an alarm or not at all, and belts that read two kinds of
    cause."""
    rng = np.random.default_rng(request.param)
    parts = [rng.choice(PARTS, 4, replace=False) for _ in range(CHECKS)]
    belts = list(zip(rng.integers(PARTS, size=BELTS), rng.integers(MOTORS, size=BELTS), strict=True))
    tables = {
        "Part": "id " + " ".join(map(str, range(PARTS))),
        "Motor": "id 0 1",
        "Check": "id " + " ".join(map(str, range(CHECKS))),
        "Check.parts": "id,parts " + " ".join(f"{k},{p}" for k, some in enumerate(parts) for p in some),
        "Belt": "id,part,motor " + " ".join(f"{k},{p},{m}" for k, (p, m) in enumerate(belts)),
    }
    faulty, wear = np.split(np.indices([2] * PARTS + [3] * MOTORS).reshape(PARTS + MOTORS, -1), [PARTS])
    weights = np.where(faulty, FAULT, 1 - FAULT).prod(axis=0) * np.array(WEAR)[wear].prod(axis=0)
    chances = {(f"Part[{k}].faulty", "true"): row for k, row in enumerate(faulty)}
    chances |= {(f"Motor[{k}].wear", "some"): row == 1 for k, row in enumerate(wear)}
    given = {"Check[0].any": True}
    weights *= faulty[parts[0]].any(axis=0)
    for k, some in enumerate(parts[1:], 1):
        fails = 1 - (1 - LEAK) * (1 - STRENGTH) ** faulty[some].sum(axis=0)
        if_fails, if_not = 1.0, 1.0
        if k < 6:
            given[f"Check[{k}].fails"] = k > 1
            if_fails, if_not = (1.0, 0.0) if k > 1 else (0.0, 1.0)
        elif k < CHECKS - 1:
            given[f"Check[{k}].alarm"] = k > 7
            if_fails, if_not = (1 - MISSED, FALSE_ALARM) if k > 7 else (MISSED, 1 - FALSE_ALARM)
        seen = fails * if_fails + (1 - fails) * if_not
        weights *= seen
        chances[f"Check[{k}].fails", "true"] = fails * if_fails / seen
    for k, (part, motor) in enumerate(belts):
        jams = JAMS[faulty[part], wear[motor]]
        if k:
            given[f"Belt[{k}].jams"] = k > 1
            weights *= jams if k > 1 else 1 - jams
        else:
            chances["Belt[0].jams", "true"] = jams
    truth = {key: weights @ each / weights.sum() for key, each in chances.items() if key[0] not in given}
    with from_files(tmp_path_factory.mktemp("plant"), MODEL, **tables) as kb:
        yield Plant(kb, given, truth)


def test_all_marginals_are_exact(plant):
    result = plant.kb.query(*TARGETS, given=plant.given, strategy=SEARCH)

    assert plant.kb.explain(*TARGETS, given=plant.given, strategy=SEARCH).method == "search"
    assert result.exact
    for (name, state), prob in plant.truth.items():
        assert result[name][state] == pytest.approx(prob, rel=1e-9, abs=0)


@pytest.mark.parametrize("floor", [1e-9, 1e-12, 1e-15, 1e-18])
def test_the_truth_never_leaves_a_proved_margin(plant, floor):
    coarse = Strategy(forced="causes", floor=floor)
    result = plant.kb.query(*TARGETS, given=plant.given, approximate=True, strategy=coarse)

    assert result.margins_are_proved
    assert not result.exact
    for (name, state), prob in plant.truth.items():
        assert abs(result[name][state] - prob) <= result.margins[name]


def test_drawn_branches_have_margins_that_hold(plant, monkeypatch):
    monkeypatch.setattr(stages, "PROVING_SHARE", 0.0)
    monkeypatch.setattr(stages, "QUICK_SECONDS", 0.0)
    hurried = {"approximate": True, "max_table": 8, "seconds": 0.03, "given": plant.given}
    for seed in range(3):
        result = plant.kb.query(*TARGETS, seed=seed, **hurried)

        assert not result.margins_are_proved
        assert result.widest_margin < stages.MAX_DRAWN_ERROR
        for (name, state), prob in plant.truth.items():
            assert abs(result[name][state] - prob) <= result.margins[name]


def test_findings_that_no_set_of_causes_explains_are_refused(plant):
    none = {f"Part[{k}].faulty": False for k in range(PARTS)}
    with pytest.raises(ImpossibleEvidenceError):
        plant.kb.query("Motor.wear", given=plant.given | none, strategy=SEARCH)


@needs_shared
@pytest.mark.slow
@pytest.mark.parametrize("name", ["approx-default", "approx-default-2"])
def test_many_causes_that_compete(name):
    truth = pd.read_csv(SHARED / "faults" / name / "truth.txt", index_col=0).iloc[:, 0]
    result = prmkb.open(SHARED / "faults" / name).query("V.x", approximate=True, seconds=2)

    assert result.widest_margin < 0.02
    for variable, prob in truth.items():
        assert abs(result[variable]["true"] - prob) <= result.margins[variable]
