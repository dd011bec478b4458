"""Faults that are common in tools of this kind, each with a small input whose answer is known."""

import gzip
import json
import math
import os
import subprocess
import sys
from contextlib import ExitStack

import duckdb
import pytest

import prmkb
from tests.commands import succeed
from tests.conftest import ROOT, SHARED, needs_shared
from tests.generator.writing import shuffled
from tests.oracle.comparison import SOLVERS, cells, close, each_solver
from tests.oracle.networks import bif_text

ASIA = ROOT / "benchmarks/asia.bif"
DATACENTER = ROOT / "fixtures/datacenter"
YES_NO = ("yes", "no")
FAIR_COIN = (YES_NO, [], [(0.5, 0.5)])

ASIA_O3PRM = """
type yn labels(yes, no);
class Asia {
  yn asia { [0.01, 0.99] };
  yn smoke { [0.5, 0.5] };
  yn tub dependson asia { yes: 0.05, 0.95; no: 0.01, 0.99; };
  yn lung dependson smoke { yes: 0.1, 0.9; no: 0.01, 0.99; };
  yn bronc dependson smoke { yes: 0.6, 0.4; no: 0.3, 0.7; };
  yn either dependson tub, lung { *, *: 1, 0; no, no: 0, 1; };
  yn xray dependson either { yes: 0.98, 0.02; no: 0.05, 0.95; };
  yn dysp dependson either, bronc { [0.9, 0.7, 0.8, 0.1, 0.1, 0.3, 0.2, 0.9] };
}
"""


@pytest.fixture
def load():
    """Return a function that loads paths into a new knowledge base."""
    with ExitStack() as stack:

        def load(*paths):
            kb = stack.enter_context(prmkb.open(None))
            kb.load(*paths)
            return kb

        yield load


@pytest.fixture
def write(tmp_path):
    """Return a function that writes a text file and returns its path."""

    def write(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.fixture
def network(load, write):
    return lambda variables: load(write("network.bif", bif_text(variables)))


def child_of(parent, yes_if_yes, yes_if_no):
    return YES_NO, [parent], [(yes_if_yes, 1 - yes_if_yes), (yes_if_no, 1 - yes_if_no)]


def six_places(expected):
    return pytest.approx(expected, abs=5e-7)


def run(*arguments, status=0, **environment):
    command = [sys.executable, "-m", "prmkb.cli", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == status, done.stderr
    return done


@pytest.fixture(scope="module")
def asia():
    with prmkb.open(ASIA) as kb:
        yield kb


@each_solver
@pytest.mark.parametrize("target", ["dysp", "xray", "asia"])
def test_impossible_evidence_is_an_error_that_names_both_findings(asia, target, solver):
    with pytest.raises(prmkb.ImpossibleEvidenceError) as error:
        asia.query(target, given={"tub": "yes", "either": "no"}, **solver)

    assert "tub=yes" in str(error.value) and "either=no" in str(error.value)


def test_impossible_evidence_is_stored_with_a_warning_and_can_be_retracted(load):
    kb = load(ASIA)
    with pytest.warns(prmkb.PrmkbWarning):
        kb.observe("tub=yes", "either=no")
    with pytest.raises(prmkb.ImpossibleEvidenceError):
        kb.query("xray")

    kb.observe(retract=["either"])
    assert kb.query("xray")["xray"]["yes"] == close(0.98)


@pytest.mark.slow
def test_the_command_prints_no_answer_on_impossible_evidence():
    done = run("query", ASIA, "dysp", "--given", "tub=yes", "--given", "either=no", status=1)

    assert done.stdout == ""
    assert "tub=yes" in done.stderr and "either=no" in done.stderr


@each_solver
def test_underflow_is_not_impossibility(network, solver):
    children = {f"x{i}": child_of("coin", *[(0.1, 0.2), (0.2, 0.1)][i % 2]) for i in range(400)}
    result = network({"coin": FAIR_COIN} | children).query(given=dict.fromkeys(children, "yes"), **solver)

    assert result["coin"]["yes"] == close(0.5)
    assert result.log_evidence == close(200 * math.log(0.02))


@each_solver
def test_equal_factors_both_count(load, write, solver):
    model = """
    class Patient { boolean ill { [0.9, 0.1] }; }
    class Test { Patient of; boolean positive dependson of.ill { false: 0.8, 0.2; true: 0.1, 0.9; }; }
    system clinic { Patient p; Test[2] tests; tests.of = p; }
    """
    given = {"tests[0].positive": "true", "tests[1].positive": "true"}
    result = load(write("clinic.o3prm", model)).query("p.ill", given=given, **solver)

    assert result["p.ill"]["true"] == close(9 / 13)


@each_solver
def test_independent_variables_need_no_joint_table(network, solver):
    kb = network({f"coin{i}": FAIR_COIN for i in range(60)})

    assert [probs["yes"] for probs in kb.query(**solver).values()] == close([0.5] * 60)
    assert kb.explain().largest_table <= 2


def test_a_wide_grid_is_refused_with_its_size(network):
    def cell(row, column):
        parents = [f"x{r}_{c}" for r, c in [(row - 1, column), (row, column - 1)] if min(r, c) >= 0]
        return YES_NO, parents, [(0.9, 0.1), (0.6, 0.4), (0.3, 0.7), (0.2, 0.8)][: 2 ** len(parents)]

    kb = network({f"x{row}_{column}": cell(row, column) for row in range(40) for column in range(40)})
    for solver in SOLVERS:
        with pytest.raises(prmkb.TooWideError, match=r"\d ?(cells|[kKMGTPE]i?B)"):
            kb.query("x0_0", given={"x39_39": "yes"}, **solver)


@each_solver
def test_a_variable_may_have_a_hundred_children(network, solver):
    kb = network({"hub": FAIR_COIN} | {f"x{i}": child_of("hub", 0.9, 0.2) for i in range(100)})
    mpe = kb.mpe(**solver)

    assert kb.query(**solver)["x99"]["yes"] == close(0.55)
    assert list(mpe.states.values()) == ["yes"] * 101
    assert mpe.log_probability == close(math.log(0.5) + 100 * math.log(0.9))


@each_solver
def test_a_chain_may_have_five_thousand_links(network, solver):
    kb = network({"x0": FAIR_COIN} | {f"x{i}": child_of(f"x{i - 1}", 0.9, 0.2) for i in range(1, 5000)})
    mpe = kb.mpe(**solver)

    assert kb.query("x4999", **solver)["x4999"]["yes"] == close(2 / 3)
    assert list(mpe.states.values()) == ["yes"] * 5000
    assert mpe.log_probability == close(math.log(0.5) + 4999 * math.log(0.9))


def test_an_integer_is_a_label_not_a_position(network):
    result = network({"x": (("1", "0"), [], [(0.25, 0.75)])}).query(given={"x": 0})

    assert dict(result["x"]) == close({"1": 0, "0": 1})
    assert result.log_evidence == close(math.log(0.75))


def test_a_parquet_integer_is_a_label_not_a_position(load, write, tmp_path):
    model = write("model.o3prm", "class Switch { labels(1, 0) x { [0.25, 0.75] }; }")
    rows = duckdb.sql("SELECT * FROM (VALUES (7, 0), (8, NULL)) AS switch(id, x)")
    rows.write_parquet(str(tmp_path / "Switch.parquet"))
    result = load(model, tmp_path / "Switch.parquet").query()

    assert {name: probs["0"] for name, probs in result.items()} == close(
        {"Switch[7].x": 1, "Switch[8].x": 0.75}
    )


@pytest.mark.parametrize("label", ["None", "NA", "yes", "05", "5"])
def test_a_csv_cell_stays_a_label(load, write, label):
    model = write(
        "model.o3prm", "class Form { labels(None, NA, yes, 05, 5) x { [0.2, 0.2, 0.2, 0.2, 0.2] }; }"
    )
    result = load(model, write("Form.csv", f"id,x\n007,{label}\n")).query()

    assert result["Form[007].x"][label] == close(1)


@needs_shared
def test_a_bif_state_may_be_called_none(load):
    result = load(SHARED / "corpus/bn/child.bif.gz").query("DuctFlow", given=["DuctFlow=None"])

    assert result["DuctFlow"]["None"] == close(1)


def test_bif_rows_are_read_by_label_not_by_position(load, write):
    variables = {
        "a": (YES_NO, [], [(0.25, 0.75)]),
        "b": (("low", "mid", "high"), [], [(0.5, 0.3, 0.2)]),
        "c": (YES_NO, ["a", "b"], [(tenths / 10, 1 - tenths / 10) for tenths in range(1, 7)]),
    }
    result = load(write("shuffled.bif", bif_text(variables, shuffled))).query("c")

    assert result["c"]["yes"] == close(0.25 * 0.17 + 0.75 * 0.47)


@each_solver
def test_a_network_may_be_disconnected(network, solver):
    kb = network({"a": FAIR_COIN, "b": child_of("a", 0.9, 0.2), "c": (("c0", "c1"), [], [(0.3, 0.7)])})
    result = kb.query("b", given={"c": "c0"}, log_evidence=True, **solver)

    assert result["b"]["yes"] == close(0.55)
    assert result.log_evidence == close(math.log(0.3))


@pytest.mark.slow
def test_hash_seeds_and_threads_change_neither_order_nor_ties(write):
    links = {f"x{i}": child_of(f"x{i - 1}", 0.25, 0.75) for i in range(1, 8)}
    model = write("ties.bif", bif_text({"x0": FAIR_COIN, "lone": FAIR_COIN} | links))
    outcomes = set()
    for seed in range(2):
        environment = {"PYTHONHASHSEED": str(seed), "OMP_NUM_THREADS": "4" if seed % 2 else "1"}
        marginals = json.loads(run("query", model, "--format", "json", **environment).stdout)["marginals"]
        states = json.loads(run("mpe", model, "--format", "json", **environment).stdout)["states"]
        outcomes.add((tuple(cells(marginals)), tuple(states.items())))

    assert len(outcomes) == 1


def test_a_query_after_another_load_equals_a_fresh_build(load, write):
    kb = load(DATACENTER)
    before = kb.query("Rack[1].dark")
    kb.load(write("Server.csv", "id,rack,ping\n12,1,true\n"))
    after = kb.query()

    fresh = load(
        *(path for path in DATACENTER.iterdir() if path.name != "Server.csv"),
        write("Server.csv", (DATACENTER / "Server.csv").read_text() + "12,1,true\n"),
    )
    assert cells(after) == close(cells(fresh.query()))
    assert after["Rack[1].dark"]["true"] < before["Rack[1].dark"]["true"] - 0.1


def test_an_unrelated_instance_changes_nothing(load, write):
    kb = load(DATACENTER)
    before = kb.query()
    kb.load(write("Site.csv", "id,outage\nlyon,true\n"))

    assert cells(kb.query(*before)) == close(cells(before))


@pytest.mark.parametrize("name", ["asia.bif", "asia.bif.gz", "asia.o3prm"])
def test_asia_gives_the_textbook_answers_in_every_format(load, name, tmp_path):
    bif = ASIA.read_bytes()
    contents = {"asia.bif": bif, "asia.bif.gz": gzip.compress(bif), "asia.o3prm": ASIA_O3PRM.encode()}
    (tmp_path / name).write_bytes(contents[name])
    kb = load(tmp_path / name)

    assert kb.query("dysp")["dysp"]["yes"] == six_places(0.435971)
    assert kb.query(given={"xray": "yes"}).log_evidence == six_places(-2.204642)


@pytest.mark.parametrize("name", ["answers.csv", "answers.parquet"])
def test_asia_gives_the_textbook_answer_in_every_table(name, tmp_path):
    succeed("query", ASIA, "dysp", "--out", tmp_path / name)
    rows = duckdb.sql(f"SELECT probability FROM '{tmp_path / name}'").fetchall()

    assert [probability for (probability,) in rows] == six_places([0.435971, 0.564029])


@each_solver
def test_the_mpe_is_not_the_best_of_each_marginal(network, solver):
    kb = network(
        {"a": (("a0", "a1"), [], [(0.4, 0.6)]), "b": (("b0", "b1"), ["a"], [(1.0, 0.0), (0.5, 0.5)])}
    )
    mpe = kb.mpe(**solver)

    assert dict(mpe.states) == {"a": "a0", "b": "b0"}
    assert mpe.log_probability == close(math.log(0.4))


@each_solver
@pytest.mark.parametrize("finding", ["lung~0.8,0.2", "lung~8,2"])
def test_a_likelihood_is_not_a_marginal(asia, finding, solver):
    assert asia.query("lung", given=[finding], **solver)["lung"]["yes"] == six_places(0.188841)


def test_a_likelihood_of_all_zeros_is_an_error(load):
    with pytest.raises(prmkb.PrmkbError, match="lung"):
        load(ASIA).query("lung", given=["lung~0,0"])


@each_solver
def test_a_finding_may_name_several_states(network, solver):
    result = network({"X": (("a", "b", "c"), [], [(0.5, 0.3, 0.2)])}).query(given=["X=b|c"], **solver)

    assert dict(result["X"]) == close({"a": 0, "b": 0.6, "c": 0.4})
    assert result.log_evidence == close(math.log(0.5))
