"""`fit` against hand counts, EM by enumeration, and the tables that the data was drawn from."""

import json
import math
from collections import defaultdict
from itertools import product

import numpy as np
import pytest

import prmkb
from prmkb.inference.settings import Strategy
from prmkb.learning import fitting
from prmkb.results import output
from tests.bases import from_files, from_network, write_table
from tests.commands import run, succeed
from tests.conftest import ROOT
from tests.oracle.comparison import cells, close

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")

SMALL = {
    "A": (["a0", "a1"], [], [(0.4, 0.6)]),
    "B": (["b0", "b1"], ["A"], [(0.9, 0.1), (0, 1)]),
    "C": (["c0", "c1"], [], [(0.3, 0.7)]),
}
PIPES = """
type level extends boolean (dry: false, damp: true, wet: true);
class Pipe {
  Pipe up;
  level water dependson up.(boolean)water { false: 0.7, 0.2, 0.1; true: 0.1, 0.3, 0.6; }
    otherwise { [0.5, 0.25, 0.25] };
}
class Valve extends Pipe { boolean alarm = noisy_or([(boolean)water: 0.8, up.(boolean)water: 0.3], 0.1); }
"""
MACHINES = """
class Machine {
  boolean worn dependson prev.worn { false: 0.8, 0.2; true: 0.3, 0.7; } initially { [0.6, 0.4] };
  boolean loud dependson worn { false: 0.9, 0.1; true: 0.25, 0.75; };
}
"""
RACKS = """
class Rack { Server[] servers inverse rack; boolean dark { [0.7, 0.3] }; boolean any = or(servers.down); }
class Server { Rack rack; boolean down dependson rack.dark { false: 0.9, 0.1; true: 0.25, 0.75; }; }
"""
BOOLEAN, LEVEL = ("false", "true"), ("dry", "damp", "wet")


def entries(kb):
    """Return {(class, attribute): the probabilities of its cells}."""
    tables = defaultdict(list)
    for cls, attribute, prob in kb.sql("SELECT class, attribute, probability FROM cpt_entries"):
        tables[cls, attribute].append(prob)
    return {key: sorted(probs) for key, probs in tables.items()}


def chance(kb, name, label, **given):
    return kb.query(name, given=given)[name][label]


def em_step(tables, families, labels, cases, prior):
    """Return the log-likelihood and the next tables. `families(world)` lists its (table, cell) pairs."""
    worlds = [
        dict(zip(labels, states, strict=True)) for states in product(*map(range, map(len, labels.values())))
    ]
    counts, log_likelihood = {name: prior * (table > 0.0) for name, table in tables.items()}, 0
    for case in cases:
        met = [
            families(w) for w in worlds if all(labels[n][w[n]] in cell.split("|") for n, cell in case.items())
        ]
        met = [cells for cells in met if cells]
        probs = [math.prod(tables[name][cell] for name, cell in cells) for cells in met]
        total = sum(probs)
        log_likelihood += math.log(total)
        for prob, seen in zip(probs, met, strict=True):
            for name, cell in seen:
                counts[name][cell] += prob / total
    return log_likelihood, {
        name: rows / (rows.sum(axis=-1, keepdims=True) + ~rows.any(axis=-1, keepdims=True))
        for name, rows in counts.items()
    }


def one_step(kb, source, cases, folder):
    """Fit with a pseudo-count of a half, from the stored evidence or by one of the plans for cases."""
    if source == "stored":
        kb.observe(*(f"{name}={cell}" for name, cell in cases[0].items()))
        return kb.fit(prior=0.5, iterations=1)
    strategy = Strategy("copies") if source == "copies" else Strategy("axis", 2)
    header = list({name: None for case in cases for name in case})
    rows = [[case.get(name, "") for name in header] for case in cases]
    return kb.fit(write_table(folder / "cases.csv", header, rows), prior=0.5, iterations=1, strategy=strategy)


def test_counting_takes_domains_from_the_model_and_leaves_what_the_data_lacks(tmp_path):
    cases = write_table(
        tmp_path / "cases.csv", "AB", [["a0", "b0"]] * 3 + [["a0", "b1"], ["a0", ""], ["", ""]]
    )
    with from_network(tmp_path, SMALL) as kb:
        fitted = kb.fit(cases)

        assert (fitted.method, fitted.unseen_rows, list(fitted.kept)) == ("counting", ["B given A=a1"], ["C"])
        assert [chance(kb, "B", "b0", A=a) for a in ("a0", "a1")] == close([2 / 3, 0])
        assert [chance(kb, "A", "a0"), chance(kb, "C", "c0")] == close([6 / 7, 0.3])
        assert fitted.log_likelihood == close(math.log((6 / 7) ** 5 * (2 / 3) ** 3 / 3))


def test_em_keeps_zeros_and_only_learns_what_is_asked(tmp_path):
    cases = write_table(tmp_path / "cases.csv", "AB", [["", "b1"], ["a0", "b1"], ["a1", "b1"]])
    with from_network(tmp_path, SMALL) as kb:
        fitted = kb.fit(cases, only="B")

        assert (fitted.method, fitted.tables) == ("em", ["B"])
        assert [chance(kb, "B", "b0", A="a1"), chance(kb, "A", "a0")] == [0, close(0.4)]
        assert chance(kb, "B", "b0", A="a0") < 0.5


@pytest.mark.parametrize("source", ["stored", "together", "copies"])
def test_one_em_step_with_casts_fallbacks_subclasses_and_noise(source, tmp_path):
    names = p, q, v, alarm = "Pipe[p].water", "Pipe[q].water", "Valve[v].water", "Valve[v].alarm"
    labels = dict(zip([*names, 0, 1, 2], [LEVEL] * 3 + [BOOLEAN] * 4, strict=True))
    tables = {
        "first": np.array([0.5, 0.25, 0.25]),
        "next": np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]),
        "noise": np.array([[1, 0], [0.2, 0.8], [1, 0], [0.7, 0.3], [0.9, 0.1]]),
    }

    def families(w):
        wet = {name: min(w[name], 1) for name in names}
        draws = [("noise", cell) for cell in [(wet[v], w[0]), (2 + wet[q], w[1]), (4, w[2])]]
        waters = [("first", w[p]), ("next", (wet[p], w[q])), ("next", (wet[q], w[v]))]
        return waters + draws if w[alarm] == max(w[0], w[1], w[2]) else None

    cases = [{alarm: "true", q: "dry|wet"}, {alarm: "false", p: "wet"}, {alarm: "true", v: "damp"}]
    cases = cases[:1] if source == "stored" else [*cases, cases[1]]
    _, learned = em_step(tables, families, labels, cases, 0.5)
    with from_files(tmp_path / "model", PIPES, Pipe="id,up p, q,p", Valve="id,up v,q") as kb:
        fitted = one_step(kb, source, cases, tmp_path)

        assert entries(kb)["Pipe", "water"] == close(sorted([*learned["first"], *learned["next"].flat]))
        assert fitted.log_likelihood == close(em_step(learned, families, labels, cases, 0)[0])


@pytest.mark.parametrize("source", ["stored", "together", "copies"])
def test_one_em_step_over_time(source, tmp_path):
    worn, loud = ([f"Machine[m].{name}@{step}" for step in range(3)] for name in ("worn", "loud"))
    labels = dict.fromkeys(worn + loud, BOOLEAN)
    tables = {
        "first": np.array([0.6, 0.4]),
        "next": np.array([[0.8, 0.2], [0.3, 0.7]]),
        "loud": np.array([[0.9, 0.1], [0.25, 0.75]]),
    }

    def families(w):
        steps = [("next", (w[worn[k]], w[worn[k + 1]])) for k in range(2)]
        return [("first", w[worn[0]]), *steps, *(("loud", (w[worn[k]], w[loud[k]])) for k in range(3))]

    cases = [dict(zip(loud, ["true", "false", "true"], strict=True)), dict.fromkeys([*loud, worn[1]], "true")]
    cases = cases[:1] if source == "stored" else cases
    _, learned = em_step(tables, families, labels, cases, 0.5)
    with from_files(tmp_path / "model", MACHINES, Machine="id m") as kb:
        fitted = one_step(kb, source, cases, tmp_path)

        assert entries(kb)["Machine", "worn"] == close(sorted([*learned["first"], *learned["next"].flat]))
        assert entries(kb)["Machine", "loud"] == close(sorted(learned["loud"].flat))
        assert fitted.log_likelihood == close(em_step(learned, families, labels, cases, 0)[0])


@pytest.mark.parametrize(("model", "at"), [(RACKS, None), (MACHINES, 3)], ids=["relational", "temporal"])
def test_the_tables_of_a_sampled_world_are_recovered(model, at, tmp_path):
    ids, rng = "id " + " ".join(map(str, range(1500))), np.random.default_rng(0)
    servers = "id,rack " + " ".join(f"{k},{k // 3}" for k in range(4500))
    instances = {"Machine": ids} if at else {"Rack": ids, "Server": servers}
    with from_files(tmp_path / "true", model, **instances) as kb:
        truth, world = entries(kb), kb.sample(seed=0, at=at).tables()
    vague = model.replace("0.25, 0.75", "0.5, 0.5").replace("0.9, 0.1", "0.6, 0.4")
    with from_files(tmp_path / "vague", vague, **instances) as kb:
        for cls, rows in world.items():
            table = np.array(list(rows), object)
            table[(rng.random(table.shape) < 0.3) & ~np.isin(rows.columns, ["id", "time"])] = None
            kb.observe(write_table(tmp_path / f"{cls}.csv", rows.columns, table))
        fitted = kb.fit()

        assert (fitted.method, fitted.converged) == ("em", True)
        assert (np.diff(fitted.log_likelihoods) >= 0).all()
        for key, probs in entries(kb).items():
            assert probs == pytest.approx(truth[key], abs=0.04)


def test_what_em_reports_never_falls_though_the_prior_pulls_away_from_the_data(tmp_path):
    with from_network(tmp_path, SMALL) as kb:
        fitted = kb.fit(write_table(tmp_path / "cases.csv", "B", [["b0"]] * 3), prior=50)

    assert fitted.log_likelihood < 3 * math.log(0.36)
    assert (np.diff(fitted.log_likelihoods) >= 0).all()


def test_counting_passes_over_aggregates_and_formulas_but_not_over_a_contradiction(tmp_path):
    model = RACKS.replace(
        "boolean dark { [0.7, 0.3] }", 'param real p default 0.3; boolean dark { ["1-p", "p"] }'
    )
    tables = {
        "Rack": "id,dark,any r,true,true s,true,",
        "Server": "id,rack,down 1,r,true 2,r,true 3,s,false 4,s,",
    }
    wrong = write_table(
        tmp_path / "cases.csv",
        ["Rack[r].dark", "Rack[r].any", "Server[1].down", "Server[2].down"],
        [["true", "false", "true", "true"]],
    )
    with from_files(tmp_path / "model", model, **tables) as kb:
        fitted = kb.fit(prior=0)

        assert (fitted.method, set(fitted.kept)) == ("counting", {"Rack.dark", "Rack.any"})
        assert entries(kb)["Server", "down"] == close([0.1, 1 / 3, 2 / 3, 0.9])
        assert fitted.log_likelihood == close(math.log(0.3**2 * (2 / 3) ** 2 / 3))
        with pytest.raises(prmkb.ImpossibleEvidenceError, match=r"cases.csv:2"):
            kb.fit(wrong)


@pytest.mark.slow
def test_learned_tables_last_until_their_definition_changes(tmp_path):
    tables = {"Rack": "id,dark r,true", "Server": "id,rack,down 1,r,true 2,r,false"}
    from_files(folder := tmp_path / "model", RACKS, **tables).close()
    kb = prmkb.open(tmp_path / "kb.duckdb")
    kb.load(folder)
    kb.fit()
    learned = entries(kb)
    kb.load(folder)
    (folder / "model.o3prm").write_text(RACKS + "class Other { boolean x { [0.5, 0.5] }; }")
    kb.load(folder)
    output.write(kb.info(), tmp_path / "info.json")

    assert learned["Rack", "dark"] == close([1 / 3, 2 / 3])
    assert {key: entries(kb)[key] for key in learned} == learned
    assert json.loads((tmp_path / "info.json").read_text())["learned"] == ["Rack.dark", "Server.down"]
    (folder / "model.o3prm").write_text(RACKS.replace("0.7, 0.3", "0.6, 0.4"))
    with pytest.warns(prmkb.PrmkbWarning, match="Rack.dark"):
        kb.load(folder)
    assert entries(kb) == learned | {("Rack", "dark"): close([0.4, 0.6])}


@pytest.mark.parametrize("name", ["out.bif", "folder"])
def test_learned_tables_are_exported(name, tmp_path):
    with from_network(tmp_path, SMALL) as kb:
        kb.fit(write_table(tmp_path / "cases.csv", "AB", [["a0", "b1"]] * 3))
        kb.export(tmp_path / name)
    with prmkb.open(tmp_path / name) as kb:
        assert [chance(kb, "B", "b1", A="a0"), chance(kb, "C", "c0")] == close([0.8, 0.3])


def test_a_fit_that_runs_out_of_iterations_is_stored_with_status_3(tmp_path):
    succeed("load", base := tmp_path / "kb.duckdb", ROOT / "fixtures" / "datacenter")

    assert run("fit", base, "--only", "Server.ping", "--iterations", 1).status == 3
    assert prmkb.open(base).info().learned == ["Server.ping"]


def test_fitting_drops_stored_messages(tmp_path):
    with from_files(tmp_path, MACHINES, Machine="id m") as kb, prmkb.open(tmp_path) as plain:
        for base in (kb, plain):
            base.observe({f"Machine[m].loud@{step}": "true" for step in range(4)})
        kb.advance()
        kb.fit()
        plain.fit()

        assert cells(kb.query()) == close(cells(plain.query()))


def test_fitting_leaves_no_stale_cached_factor():
    with prmkb.open(ROOT / "fixtures" / "datacenter") as kb:
        kb.mine()
        kb.fit(iterations=2)

        assert cells(kb.query(method="pd")) == close(cells(kb.query(method="ve")))


def test_a_failed_or_interrupted_fit_leaves_the_old_tables(tmp_path, monkeypatch):
    def interrupt(**_):
        raise KeyboardInterrupt

    with from_network(tmp_path, SMALL) as kb:
        before = entries(kb)
        for row, message in [(["a1", "b0"], "rule out"), (["a2", ""], "no state 'a2'")]:
            with pytest.raises(prmkb.PrmkbError, match=f"cases.csv:3: .*{message}"):
                kb.fit(write_table(tmp_path / "cases.csv", "AB", [["", "b0"], row]))
        monkeypatch.setattr(fitting, "Fitted", interrupt)  # by then the new tables are written
        with pytest.raises(KeyboardInterrupt):
            kb.fit(write_table(tmp_path / "cases.csv", "A", [["a0"]]))

        assert entries(kb) == before
