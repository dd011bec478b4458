"""`Pipeline.prepare`: named likelihoods, the plans that are kept, and the time that all plans share."""

import numpy as np
import pandas as pd
import pytest

import prmkb
from prmkb.engine import plan_cache
from prmkb.engine.query import Query
from prmkb.inference.budget import PLANNING_SHARE, Budget
from prmkb.inference.settings import Settings, Strategy
from prmkb.planning import planner
from prmkb.temporal.counting.step_builder import StepBuilder
from tests.bases import from_files, from_network, grid
from tests.conftest import ROOT, SHARED, needs_shared
from tests.oracle.comparison import cells, close

COINS = """class Toss { boolean heads { [0.7, 0.3] };
    boolean called dependson heads { false: 0.9, 0.1; true: 0.2, 0.8; }; }"""


def test_a_plan_runs_with_any_likelihoods_and_gives_their_derivatives(tmp_path):
    def task(pipeline):
        (network,) = pipeline.networks()
        heads, called = np.argsort(np.diff(network.arc_bounds))[:, None]
        plan = pipeline.prepare(network, heads, likelihoods={"call": called}, derivatives="call")
        assert plan.run().beliefs == close([0.7, 0.3])
        solution = plan.run(call=np.array([0.0, 1.0]))
        assert solution.beliefs == close([0.07 / 0.31, 0.24 / 0.31])
        assert np.exp(solution.gradients[plan.cells_of("call")]) == close([0.69 / 0.31, 1])

    from_files(tmp_path, COINS, Toss="id a")._run(task, Query(Settings(Budget(1e9))))


@pytest.fixture
def planned(monkeypatch):
    """What the planner was given and the cache did not have."""
    found = []
    monkeypatch.setattr(
        plan_cache, "compile_query", lambda each: found.append(each) or planner.compile_query(each)
    )
    return found


@pytest.mark.parametrize(
    ("folder", "ask"),
    [
        ("datacenter", lambda kb: cells(kb.query("Server.ping", do="Rack[1].dark=false"))),
        ("datacenter", lambda kb: list(kb.why("Rack[1].dark=true"))),
        ("datacenter", lambda kb: list(kb.sensitivity("Rack[1].dark=true"))),
        ("datacenter", lambda kb: list(kb.importance("Rack[1].dark=true"))),
        ("datacenter", lambda kb: list(kb.voi("Rack[1].dark"))),
        ("backbone", lambda kb: list(kb.ask("?- count(S : Site(S), not Site.served(S)) >= 2."))),
        ("pumps", lambda kb: cells(kb.query("Pump.health", at="+2"))),
    ],
)
def test_a_second_call_plans_nothing(planned, folder, ask):
    with prmkb.open(ROOT / "fixtures" / folder) as kb:
        first, count = ask(kb), len(planned)
        assert count and ask(kb) == first and len(planned) == count


def test_goals_whose_networks_differ_only_in_a_gate_do_not_share_a_plan(tmp_path):
    kb = from_files(tmp_path, COINS, Toss="id a b c")
    for least, expected in ((2, 0.216), (3, 0.027), (2, 0.216)):
        assert next(iter(kb.ask(f"?- count(T : Toss.heads(T)) >= {least}.")))[0] == close(expected)


def test_the_search_for_a_plan_keeps_to_the_seconds(tmp_path, monkeypatch):
    efforts, effort = [], planner.Effort
    monkeypatch.setattr(planner, "Effort", lambda limit: efforts.append(effort(limit)) or efforts[-1])
    with from_network(tmp_path, grid(45)) as kb, pytest.raises(prmkb.TooWideError):
        kb.query(given="g2024=on", seconds=0.4)
    assert 0 < sum(each.total for each in efforts) < 1.5 * PLANNING_SHARE * 0.4


def test_what_would_take_too_long_to_read_is_refused_before_it_is_read(tmp_path, planned):
    kb = from_files(tmp_path, COINS, Toss=" ".join(["id", *map(str, range(100_000))]))
    with pytest.raises(prmkb.TooWideError, match="too slow"):
        kb.query(seconds=0.15)
    assert not planned
    assert kb.query("Toss[7].heads", seconds=0.15)["Toss[7].heads"]["true"] == close(0.3)


def test_a_component_that_would_not_fit_in_memory_is_refused_before_it_is_read(tmp_path, planned):
    model = """class Hub { boolean on { [0.5, 0.5] }; }
        class Lamp { Hub hub; boolean lit dependson hub.on { [1, 0.1, 0, 0.9] }; }"""
    lamps = " ".join(["id,hub", *(f"{k},h" for k in range(150_000))])
    kb = from_files(tmp_path, model, Hub="id h", Lamp=lamps)
    with pytest.raises(prmkb.TooWideError, match="60 MB of memory"):
        kb.query("Lamp[7].lit", memory="50MB")
    assert not planned
    assert kb.query("Lamp[7].lit", memory="100MB")["Lamp[7].lit"]["true"] == close(0.45)


@needs_shared
@pytest.mark.slow
def test_a_diagram_serves_marginal_map_and_a_table_of_cases():
    with prmkb.open(SHARED / "corpus/faulttrees/baobab1.xml") as kb:
        events, given, diagram = ("e1", "e2", "e3"), {"r1": "true"}, Strategy(forced="diagram")
        joint = kb.joint(*events, given=given, log_evidence=True, strategy=Strategy(without=("diagram",)))
        best = kb.mpe(*events, given=given, strategy=diagram)
        assert best.log_probability == close(np.log(joint.probs.max()) + joint.log_evidence)
        cases = pd.DataFrame({"r1": [True, True], "e1": [True, False]})
        for row, state in zip(kb.batch(cases, "e2", strategy=diagram), (1, 0), strict=True):
            assert row[3] == close(joint.probs[state, 1].sum() / joint.probs[state].sum())


def test_a_forecast_that_would_take_too_long_to_plan_is_refused_at_its_first_step(monkeypatch):
    steps, step = [], StepBuilder.step
    monkeypatch.setattr(StepBuilder, "step", lambda *arguments: steps.append(1) or step(*arguments))
    with prmkb.open(ROOT / "fixtures/outbreak") as kb, pytest.raises(prmkb.TooWideError):
        kb.query("Town.sick", at=50_000, seconds=2)
    assert len(steps) == 1
