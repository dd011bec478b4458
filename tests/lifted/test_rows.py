"""Instances as rows: against the oracle on small models, and against grounding where rows are the default."""

import duckdb
import numpy as np
import pytest

import prmkb
from benchmarks import workloads
from prmkb.inference.settings import Strategy
from tests.bases import from_case
from tests.crossed.conftest import assert_agrees
from tests.generator.cases import random_case
from tests.lifted.test_sharing import assert_same, plant, stages
from tests.oracle.comparison import close, close_in_logs
from tests.oracle.elimination import log_best, log_weight

ROWS = Strategy(forced="rows")
FEATURES = ["repeats", "soft", "zeros", "tiny", "factors", "counting"]


def is_by_rows(kb, *targets, **options):
    return "infer/rows.sql" in kb.explain(*targets, sql=True, **options).statements


@pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning", "error::RuntimeWarning")
@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(k, marks=pytest.mark.slow) for k in range(3, 16))]
)
@pytest.mark.slow
def test_every_marginal_and_the_best_world_agree_with_the_oracle(seed, tmp_path):
    rng = np.random.default_rng(seed)
    case = random_case(seed, **{name: rng.random() < 0.5 for name in FEATURES})
    with from_case(tmp_path, case) as kb:
        if seed % 2:
            kb.mine()
        assert is_by_rows(kb, **case.options, strategy=ROWS)
        # The last of these gets an open plan, since its components have been asked about.
        for options in ({"strategy": ROWS}, {"strategy": ROWS, "engine": "numpy"}, {}):
            result = kb.query(**case.options, **options)
            assert set(result) == set(case.truth.labels)
            for name in result:
                assert_agrees(list(result[name].values()), case.truth.marginal(name))
            assert result.log_evidence == close_in_logs(case.truth.log_evidence)
            best = kb.mpe(**case.options, **options)
            world = {name: case.truth.labels[name].index(label) for name, label in best.states.items()}
            assert best.log_probability == close_in_logs(log_best(case.truth.factors))
            assert best.log_probability == close_in_logs(log_weight(case.truth.factors, world))


@pytest.mark.parametrize("engine", ["auto", "numpy"])
@pytest.mark.slow
def test_matches_with_parameters_findings_and_irregular_slots(engine, tmp_path):
    targets, given = ["Sink[5].out", "Joint.mixed", "Source[3].hidden"], {"Source[4].out": [0.2, 0.5, 0.1]}
    with prmkb.open(plant(tmp_path, 1, units=30)) as kb:
        kb.mine()
        options = {"strategy": ROWS, "engine": engine}
        assert stages(kb, **options)["patterns"].units > 5
        assert_same(kb.query(**options), kb.query(method="ve"))
        asked = {"given": given, "log_evidence": True}
        assert_same(kb.query(*targets, **asked, **options), kb.query(*targets, **asked, method="ve"))


@pytest.mark.parametrize("seed", [*range(2), *(pytest.param(k, marks=pytest.mark.slow) for k in range(2, 8))])
def test_an_action_grounds_only_what_lies_between_it_and_a_finding(seed, tmp_path):
    rng = np.random.default_rng(seed)
    source, joint, sink, ignored = rng.integers(12, size=4)
    options = {"do": [f"Source[{source}].out=high", f"Joint[{joint}].out=true"], "log_evidence": True}
    options |= {"ignore": f"Sink[{ignored}].seen"} if seed % 2 else {"then": f"Sink[{sink}].out~0.2,0.7"}
    with prmkb.open(plant(tmp_path, seed, units=12)) as kb:
        if seed % 3 == 2:
            kb.mine()
        by_rows = {"strategy": ROWS, "engine": "numpy"}
        assert is_by_rows(kb, do=options["do"], **by_rows)
        for targets in ([], ["Sink.seen"]):
            assert_same(kb.query(*targets, **options, **by_rows), kb.query(*targets, **options, method="ve"))


@pytest.mark.slow
def test_rows_follow_later_writes(tmp_path):
    """New variables are numbered at the end, so those of a component are no longer in one run."""
    with prmkb.open(plant(tmp_path, 2, units=12)) as kb:
        kb.mine()
        (later := tmp_path / "later").mkdir()
        (later / "Source.csv").write_text("id,bias\n100,0.9\n101,\n")
        (later / "Joint.csv").write_text("id,left,right,mixed\n100,100,0,high\n3,101,101,\n")
        kb.load(later)
        for targets in ([], ["Source.hidden", "Joint[100].out"], ["Source[6].out"]):
            result, expected = kb.query(*targets, strategy=ROWS), kb.query(*targets, method="ve")
            assert list(result) == list(expected) and result.probs == close(expected.probs)


SENSORS = """
class Room { boolean hot { [0.5, 0.5] }; }
class Sensor {
  Room room;
  boolean faulty { [1, 1e-200] };
  boolean stuck dependson faulty { false: 1, 0; true: 1, 1e-200; };
  boolean high dependson room.hot, stuck { *, false: 1, 0; false, true: 0.5, 0.5; true, true: 0.25, 0.75; };
}"""


def test_a_product_below_the_range_of_floats_is_kept_in_logs(tmp_path):
    (tmp_path / "model.o3prm").write_text(SENSORS)
    (tmp_path / "Room.csv").write_text("id\n0\n")
    (tmp_path / "Sensor.csv").write_text("id,room,high\n0,0,true\n1,0,true\n")
    with prmkb.open(tmp_path) as kb:
        result = kb.query(strategy=ROWS)
        assert result["Room[0].hot"]["true"] == close(0.75**2 / (0.75**2 + 0.5**2))
        assert result["Sensor[1].faulty"]["true"] == 1
        assert result.log_evidence == close(-800 * np.log(10) + np.log((0.75**2 + 0.5**2) / 2))
        with pytest.raises(prmkb.ImpossibleEvidenceError, match=r"Sensor\[0\]"):
            kb.query(given="Sensor[0].faulty=false", strategy=ROWS)


@pytest.fixture(scope="module")
def datacenter(tmp_path_factory):
    folder = tmp_path_factory.mktemp("datacenter")
    files = workloads.write(workloads.generate("datacenter", 25_000, workloads.Options()), folder / "files")
    with prmkb.open(folder / "kb.duckdb") as kb:
        kb.load(files)
    return folder / "kb.duckdb"


@pytest.mark.slow
def test_a_large_job_is_read_as_rows_and_its_statements_run_anywhere(datacenter):
    with prmkb.open(datacenter) as kb:
        plan = kb.explain(sql=True)
        assert_same(kb.query(), kb.query(method="ve"))
        assert not is_by_rows(kb, "Server[7].state")
        with pytest.raises(prmkb.TooWideError):
            kb.query(seconds=0.01)

    assert plan.method == "sve" and plan.stages[0].engine == "sql"
    (text,) = (text for title, text in plan.statements.items() if title.endswith(": Server"))
    weights = duckdb.sql(
        f"SELECT sum(p) FROM ({text.strip().removesuffix(';')}) "
        """WHERE variable = '(boundary)' AND "rack.dark" = 0 AND "rack.hot" = 0 GROUP BY signature"""
    ).fetchall()
    # Each of two variables is unseen or has one of two states, and each such choice is a distribution.
    assert len(weights) == 9 and sum(p for (p,) in weights) == close(4)


@pytest.mark.slow
def test_rows_and_ground_components_make_one_answer(datacenter):
    """Little memory makes several chunks. A maximum after an action is found on the ground network."""
    options = {"do": "Rack[3].dark=true", "given": "Server[900].disk=worn", "memory": "150MB"}
    with prmkb.open(datacenter) as kb:
        assert is_by_rows(kb, "Server.disk", **options)
        unseen = {"ignore": "Server[40].ping", "memory": "150MB"}
        assert kb.mpe(**unseen).log_probability == close(kb.mpe(**unseen, method="ve").log_probability)
        for targets in (["Service.available", "Server.disk"], []):
            result, expected = (kb.query(*targets, **options, method=method) for method in ("auto", "ve"))
            assert result.probs == close(expected.probs)
        assert result.log_evidence == close(expected.log_evidence)
        joint = kb.joint("Rack[1].dark", "Rack[2].dark", log_evidence=True)
        assert joint.log_evidence == close(
            kb.query("Rack[1].dark", log_evidence=True, method="ve").log_evidence
        )


@pytest.mark.slow
def test_mining_keeps_the_products_for_as_long_as_their_tables_hold(tmp_path):
    workload = workloads.generate("pipeline", 25_500, workloads.Options(domain=4))
    with prmkb.open(files := workloads.write(workload, tmp_path / "files")) as kb:
        kb.mine()
        kb.observe("Valve[3].alarm=true", retract="Valve[4].alarm")
        patterns = stages(kb)["patterns"]
        assert is_by_rows(kb) and patterns.units > 8400
        assert patterns.cached == patterns.distinct and patterns.forward_operations == 0
        assert_same(kb.query(), kb.query(method="ve"))
        assert kb.mpe().log_probability == close(kb.mpe(method="ve").log_probability)

        model = files / "model.o3prm"
        model.write_text(model.read_text().replace("false: 0.25, 0.75", "false: 0.5, 0.5"))
        kb.load(model)
        assert not any(stage.cached for stage in stages(kb).values())


def test_boundaries_that_are_too_wide_are_grounded_after_all(tmp_path):
    """Each link reads two nodes in unrelated attributes, so only its table on the boundary ties them."""
    inner = " ".join(f"boolean x{k} {{ [0.5, 0.5] }};" for k in range(8))
    (tmp_path / "model.o3prm").write_text(f"""
        class Node {{ boolean up {{ [0.1, 0.9] }}; }}
        class Link {{
          Node a; Node b; {inner}
          boolean left dependson a.up {{ [0.8, 0.3, 0.2, 0.7] }};
          boolean right dependson b.up {{ [0.6, 0.1, 0.4, 0.9] }};
        }}""")
    ends = np.random.default_rng(0).integers(300, size=(5000, 2)).tolist()
    (tmp_path / "Node.csv").write_text("\n".join(["id", *map(str, range(300))]))
    (tmp_path / "Link.csv").write_text(
        "\n".join(["id,a,b", *(f"{k},{a},{b}" for k, (a, b) in enumerate(ends))])
    )
    with prmkb.open(tmp_path) as kb:
        assert not is_by_rows(kb)
        assert kb.query()["Link[9].left"]["true"] == close(0.1 * 0.2 + 0.9 * 0.7)


@pytest.mark.parametrize(
    "edit",
    [
        "DELETE FROM variable WHERE variable = 3",
        "UPDATE variable SET cpt = 1000 WHERE variable = 3",
        "UPDATE arc SET parent = 1000000 WHERE parent = 1",
        "UPDATE finding SET state = 9",
    ],
)
def test_damaged_rows_are_refused(edit, tmp_path):
    with prmkb.open(path := tmp_path / "kb.duckdb") as kb:
        (files := tmp_path / "files").mkdir()
        kb.load(plant(files, 0, units=3))
    with duckdb.connect(path) as connection:
        connection.execute(edit)
    with prmkb.open(path) as kb, pytest.raises(prmkb.PrmkbError, match="damaged"):
        kb.query(strategy=ROWS)
