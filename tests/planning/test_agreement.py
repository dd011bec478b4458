"""All verbs take one pipeline: limits and options reach them all, and `explain` agrees with them."""

import random
import re

import pytest

import prmkb
from benchmarks import workloads
from prmkb.inference.elimination.sql_engine import SqlRun
from prmkb.inference.settings import Strategy
from tests.bases import from_files, from_network, grid, write_table
from tests.commands import run
from tests.oracle.comparison import close

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")


def test_fit_starts_from_the_likelihood_that_query_gives(tmp_path):
    with from_network(tmp_path, grid(4)) as kb:
        kb.observe("g15=on", "g6=off")
        before = kb.query().log_evidence
        fitted = kb.fit(prior=0, iterations=2)

        assert fitted.log_likelihoods[0] == close(before)
        assert fitted.log_likelihood == close(kb.query().log_evidence)


def outcome(ask):
    try:
        ask()
    except prmkb.TooWideError as refusal:
        return str(refusal)
    return None


@pytest.mark.parametrize(
    "limit",
    [{"max_table": 64}, {"max_table": 1e5}, {"seconds": 1e-4}, {"seconds": 9}, {"memory": "9kB"}],
)
def test_explain_refuses_just_what_the_verb_does(limit, tmp_path):
    options = {"given": "g80=on", "engine": "numpy", **limit}
    with from_network(tmp_path, grid(9)) as kb:
        refusal = outcome(lambda: kb.query("g0", **options))
        assert outcome(lambda: kb.explain("g0", **options)) == refusal
        assert (refusal is None) == (limit in ({"max_table": 1e5}, {"seconds": 9}))

        joint = outcome(lambda: kb.joint("g0", "g1", **options))
        assert outcome(lambda: kb.explain("g0", "g1", joint=True, **options)) == joint
        others = [joint, outcome(lambda: kb.mpe(**options)), outcome(lambda: kb.sample(**options))]
        assert [each is None for each in others] == [refusal is None] * 3


@pytest.mark.parametrize("limit", [["--max-table", 8], ["--max-table", 32], ["--seconds", 1e-4]], ids=str)
def test_the_limit_that_a_refusal_advises_works(limit, tmp_path):
    from_network(tmp_path, grid(9)).close()
    command = ["query", tmp_path / "network.bif", "g0", "--given", "g80=on"]
    refusal = run(*command, *limit)
    advised = re.search(rf"{limit[0]} to ([\d.]*\d)", " ".join(refusal.err.split()))

    assert refusal.status == 1 and not refusal.out
    assert run(*command, limit[0], advised[1]).out == run(*command).out


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    folder = tmp_path_factory.mktemp("machines")
    workloads.write(workloads.generate("machines", 1500, workloads.Options(steps=4)), folder)
    with prmkb.open(folder) as kb:
        kb.observe(*folder.glob("later/*"))
        yield kb


def test_the_engine_takes_effect_over_time(machines, monkeypatch):
    passes, forward = [], SqlRun.forward
    monkeypatch.setattr(SqlRun, "forward", lambda run: passes.append(forward(run)))
    expected = machines.query("Machine[7].health", at="0..3", engine="numpy")
    assert not passes

    assert machines.query("Machine[7].health", at="0..3", engine="sql").probs == close(expected.probs)
    assert passes and machines.explain(at="0..3", engine="sql").engine == "sql"


def test_workers_take_effect_over_time(machines):
    assert machines.explain(at="0..3", workers=2).parts > machines.explain(at="0..3").parts
    assert machines.query(at="0..3", workers=2).probs == close(machines.query(at="0..3").probs)


def test_a_checkpoint_serves_every_verb(tmp_path):
    folder = workloads.write(
        workloads.generate("machines", 100, workloads.Options(steps=400)), tmp_path / "in"
    )
    target, tight = "Machine[3].health", {"memory": "20MB"}
    with prmkb.open(folder) as kb:
        kb.observe(*folder.glob("later/*"))
        kb.advance()
        expected = kb.query(target, log_evidence=True, **tight)
        joint = kb.joint(target, log_evidence=True, **tight)
        (row,) = kb.batch(
            write_table(tmp_path / "c.csv", ["Machine[4].health@399"], [[""], [""]]), target, **tight
        ).reshaped("SELECT DISTINCT *")

    assert (joint.probs, joint.log_evidence) == (close(expected.probs), close(expected.log_evidence))
    assert list(row[1:-2]) == close([*expected.probs, expected.log_evidence])


def test_a_wide_component_that_is_not_asked_about_stops_no_verb(tmp_path):
    network = grid(30) | {
        "a": (["x", "y"], [], [(0.2, 0.8)]),
        "b": (["x", "y"], ["a"], [(0.5, 0.5), (0.1, 0.9)]),
    }
    with from_network(tmp_path, network) as kb:
        kb.observe("g899=on")
        (row,) = kb.batch(write_table(tmp_path / "c.csv", ["b"], [["x"]]), "a", seconds=0.5)

        assert row[1] == close(0.1 / 0.18) == kb.query("a", given="b=x")["a"]["x"]
        assert row[3:] == (None, True, None)
        assert kb.joint("a", "b")["x", "x"] == close(0.1)


def test_targets_that_are_too_wide_together_are_planned_apart(tmp_path):
    model = """
        class Site { boolean up { [0.1, 0.9] }; }
        class Customer { Site[] sites; boolean served = forall(sites.up, true); }"""
    rng = random.Random(0)
    links = [f"{k},{site}" for k in range(120) for site in rng.sample(range(45), 6)]
    tables = {"Site": range(45), "Customer": range(120)}
    tables = {name: " ".join(["id", *map(str, ids)]) for name, ids in tables.items()}
    with from_files(tmp_path, model, **tables, Customer_sites=" ".join(["id,sites", *links])) as kb:
        result, plan = (
            verb("Customer.served", strategy=Strategy(without=("diagram",)))
            for verb in (kb.query, kb.explain)
        )

    assert result.probs[1::2] == close([0.9**6] * 120)
    assert plan.parts > 1
