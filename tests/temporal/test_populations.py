"""Derivatives where the readings of populations are counted: against the same members, unrolled."""

import random

import numpy as np
import pandas as pd
import pytest

import prmkb
from prmkb.base.arrays import NO_INTS
from prmkb.inference.settings import Strategy
from prmkb.planning.planner import compile_query
from prmkb.store.catalog.steps import STATIC
from prmkb.temporal.counting.histogram_filter import HistogramFilter
from prmkb.temporal.reader import NetworkReader
from prmkb.temporal.timeline import compile_timeline
from prmkb.verbs.options import query_of
from tests.oracle.comparison import close, close_in_logs

MODEL = """type few int(0, 3);
class Town {
  Person[] people inverse town;
  few sick = count(people.ill, true);
  boolean wet dependson prev.wet { false: 0.8, 0.2; true: 0.4, 0.6; } initially { [0.5, 0.5] };
  boolean windy dependson wet { false: 0.7, 0.3; true: 0.1, 0.9; };
  boolean alarm dependson sick { 0: 0.9, 0.1; 1: 0.6, 0.4; 2: 0.3, 0.7; 3: 0.2, 0.8; };
}
class Person {
  Town town;
  boolean ill dependson prev.ill, town.wet {
    false, false: 0.9, 0.1; false, true: 0.6, 0.4; true, *: 0.3, 0.7;
  } initially { [0.7, 0.3] };
}
class Sensor {
  Town town;
  boolean damp dependson town.wet { false: 0.9, 0.1; true: 0.2, 0.8; };
  boolean beeps dependson damp { false: 1, 0; true: 0.3, 0.7; };
  boolean sways dependson town.windy { false: 0.6, 0.4; true: 0.1, 0.9; };
  boolean old { [0.7, 0.3] };
}"""
SENSORS, STEPS = 12, 5
STRATEGIES = [Strategy(time="windows"), Strategy(time="windows", steps=2), Strategy(time="histograms")]


@pytest.fixture(scope="module", params=range(3))
def kb(request, tmp_path_factory):
    (model := tmp_path_factory.mktemp("town") / "town.o3prm").write_text(MODEL)
    rng = random.Random(request.param)

    def reading(chance):
        return rng.choice(["true", "false"]) if rng.random() < chance else None

    readings = [
        (sensor, step, reading(0.6), reading(0.5 if step % 2 else 0), reading(0.3))
        for sensor in range(SENSORS)
        for step in range(STEPS)
    ]
    alarms = pd.DataFrame({"id": "t", "time": range(STEPS), "alarm": [reading(1) for _ in range(STEPS)]})
    with prmkb.open() as kb:
        people, sensors = (pd.DataFrame({"id": range(count), "town": "t"}) for count in (3, SENSORS))
        kb.load(model, Town=pd.DataFrame({"id": ["t"]}), Person=people, Sensor=sensors)
        kb.observe(
            Sensor=pd.DataFrame(readings, columns=["id", "time", "beeps", "sways", "old"]), Town=alarms
        )
        yield kb


def expectation(kb, strategy, counted):
    """Return the timeline, its ln Z and the expected counts, with the cells of each row of a table
    swapped."""

    def run(pipeline):
        ((_, subproblem),) = pipeline.subproblems
        reader = NetworkReader(pipeline.snapshot, pipeline.settings, compile_query, pipeline.given, STEPS)
        named = reader.named(NO_INTS, NO_INTS, NO_INTS) if counted else None
        components = subproblem.networks[0].template.components
        subproblem.networks = list(reader.of(components, STATIC, named, gradients=True))
        timeline = compile_timeline(subproblem, compile_query)
        probs = timeline.tables.probs.reshape(-1, 2)[:, ::-1].ravel()
        solution = timeline.run(probs)
        return timeline, solution.log_z, probs * np.exp(solution.gradients)

    return kb._run(run, query_of({"strategy": strategy}, gradients=True, need_log_z=True, outputs="none"))


@pytest.mark.parametrize("strategy", STRATEGIES, ids=["one window", "windows", "histograms"])
def test_expected_counts_are_those_of_the_unrolled_members(kb, strategy):
    timeline, log_z, counts = expectation(kb, strategy, counted=True)
    unrolled, expected_log_z, expected = expectation(kb, STRATEGIES[0], counted=False)

    ((_, chosen),) = timeline.filters
    assert chosen.dynamic.template.stands_in.any()
    assert isinstance(chosen, HistogramFilter) == (strategy.time == "histograms")
    assert log_z == close_in_logs(expected_log_z)
    assert counts == close(expected)
    with_cells = set(np.flatnonzero(np.diff(timeline.tables.starts)))
    assert with_cells & set(unrolled.tables_used) == with_cells & set(timeline.tables_used)
