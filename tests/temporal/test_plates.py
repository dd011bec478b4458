"""Derivatives and drawn worlds through messages: against the unrolled network, and against the oracle."""

import os
import random
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import prmkb
from prmkb.inference.settings import Strategy
from prmkb.planning.planner import compile_query
from prmkb.store.catalog.names import describe_variables
from prmkb.store.catalog.steps import at_step
from prmkb.temporal.plates import chains
from prmkb.temporal.plates.chain_filter import ChainFilter
from prmkb.temporal.windows import WindowFilter
from prmkb.verbs.options import query_of
from tests.bases import from_case
from tests.generator.cases import random_case
from tests.generator.skeletons import LAST
from tests.oracle.comparison import assert_fits, close, close_in_logs

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")

FEATURES = [{}, {"zeros": True, "soft": True}, {"factors": True, "soft": True}, {"tiny": True, "zeros": True}]
PLATES, UNROLLED = Strategy(time="plates", steps=2), Strategy(time="windows")
WORLDS = 2000
PUMP = """class Pump {
  static boolean cheap { [0.6, 0.4] };
  labels(new, worn, dead) wear dependson cheap, prev.wear { ? } initially { [0.9, 0.1, 0] };
  boolean loud dependson wear { new: 0.9, 0.1; worn: 0.3, 0.7; dead: 0.6, 0.4; };
  boolean hot dependson wear, loud { ? };
}"""


@pytest.fixture(scope="module", params=range(int(os.environ.get("PRMKB_SEEDS", "12"))))
def case(request):
    features = FEATURES[request.param % len(FEATURES)]
    return random_case(request.param, time=True, repeats=True, repairs=request.param % 3 == 1, **features)


@pytest.fixture(scope="module")
def kb(case, tmp_path_factory):
    with from_case(tmp_path_factory.mktemp("plates"), case) as kb:
        yield kb


@pytest.fixture
def make_pumps(tmp_path):
    """Pumps whose readings have gaps, and end at different steps."""
    (model := tmp_path / "pump.o3prm").write_text(PUMP)
    rng = random.Random(0)
    rows = [
        (pump, step, *rng.choices(["true", "false", None], k=2))
        for pump in range(40)
        for step in range(rng.randint(0, 9))
    ]
    with ExitStack() as stack:

        def make():
            kb = stack.enter_context(prmkb.open())
            kb.load(model, Pump=pd.DataFrame({"id": range(40)}))
            kb.observe(Pump=pd.DataFrame(rows, columns=["id", "time", "loud", "hot"]))
            return kb

        yield make


@pytest.fixture
def pumps(make_pumps):
    return make_pumps()


def differentiate(kb, **options):
    """Return the compiled timeline, and its solution."""

    def run(pipeline):
        ((_, plan),) = pipeline.plans()
        return plan.compiled, plan.compiled.run()

    return kb._run(run, query_of(options, gradients=True, need_log_z=True, outputs="none"))


def kinds_of(timeline):
    return {type(chosen) for _, chosen in timeline.filters}


def test_derivatives_are_those_of_the_unrolled_network(case, kb):
    timeline, found = differentiate(kb, **case.options, strategy=PLATES)
    unrolled, expected = differentiate(kb, **case.options, strategy=UNROLLED)

    assert found.log_z == close_in_logs(case.truth.distribution.log_total)
    assert found.gradients == close_in_logs(expected.gradients)
    if kinds_of(timeline) == {ChainFilter}:
        assert timeline.tables_used.tolist() == unrolled.tables_used.tolist()
    assert timeline.complete == unrolled.complete


@pytest.mark.parametrize("engine", ["numpy", "sql"])
def test_derivatives_where_readings_are_ragged(pumps, engine, monkeypatch):
    monkeypatch.setattr(chains, "MAX_TABLE_CELLS", 400 if engine == "numpy" else 10**6)
    timeline, found = differentiate(pumps, strategy=Strategy(time="plates"), engine=engine)

    assert kinds_of(timeline) == {ChainFilter}
    assert found.gradients == close_in_logs(differentiate(pumps, strategy=UNROLLED)[1].gradients)


def test_fit_takes_the_same_steps_on_a_plate(make_pumps):
    plated, unrolled = (make_pumps().fit(iterations=5, strategy=each) for each in (PLATES, UNROLLED))

    assert plated.log_likelihoods == close(unrolled.log_likelihoods)
    assert (plated.method, plated.tables, plated.unseen) == ("em", unrolled.tables, unrolled.unseen)


def test_projected_messages_give_derivatives(pumps):
    """The pumps are independent, so that projecting loses nothing."""
    pumps.observe(Pump=pd.DataFrame({"id": range(40), "time": 9, "hot": "true"}))

    def run(pipeline):
        ((_, subproblem),) = pipeline.subproblems
        (dynamic,), request = subproblem.networks, subproblem.request
        return WindowFilter(dynamic, request, pipeline.settings, compile_query, width=1, project=True).run()

    found = pumps._run(run, query_of({}, gradients=True, need_log_z=True, outputs="none"))
    assert found.gradients == close_in_logs(differentiate(pumps, strategy=UNROLLED)[1].gradients)


def draw(kb, worlds, **options):
    """Return the compiled timeline, and the drawn states of every variable by its name."""

    def run(pipeline):
        ((listing, subproblem),) = pipeline.subproblems
        request = replace(subproblem.request, worlds=worlds, horizon=LAST, total_at=LAST)
        plan = pipeline.prepare(replace(subproblem, request=request))
        names = describe_variables(pipeline.snapshot.database, at_step(listing.key, listing.step))[1]
        return plan.compiled, dict(zip(names, plan.run().draws.T, strict=True))

    return kb._run(run, query_of(options | {"at": f"0..{LAST}"}))


@pytest.mark.parametrize("strategy", [PLATES, UNROLLED], ids=["plates", "unrolled"])
def test_drawn_worlds_follow_the_posterior(case, kb, strategy):
    truth, rng = case.truth, random.Random(case.seed)
    _, states = draw(kb, WORLDS, **case.options, strategy=strategy)

    assert set(states) == set(truth.labels)
    for scope, table in truth.factors:
        assert (table[tuple(states[name] for name in scope)] > 0).all()
    for name, drawn in states.items():
        for state, prob in enumerate(truth.marginal(name)):
            assert_fits(drawn == state, prob)
    families = [sorted(set(scope)) for scope, _ in truth.factors if len(set(scope)) > 1]
    for scope in rng.sample(families, min(len(families), 8)):
        one, other = rng.sample(scope, 2)
        for (first, second), prob in np.ndenumerate(truth.joint([one, other])):
            assert_fits((states[one] == first) & (states[other] == second), prob)
