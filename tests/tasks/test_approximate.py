"""`--approximate` as users meet it: exact where that fits, and marked where it is not."""

import itertools
import json
import math

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import prmkb
from benchmarks import workloads
from prmkb.cli.main import main
from tests.bases import from_case, from_files, from_network, grid
from tests.generator.cases import random_case
from tests.generator.skeletons import LAST
from tests.oracle.comparison import cells, close

ROUGH = {"approximate": True, "max_table": 16, "seconds": 0.15}
CHAIN = {"x0": (["a", "b"], [], [(0.5, 0.5)])} | {
    f"x{k}": (["a", "b"], [f"x{k - 1}"], [(0.999, 0.001), (0.001, 0.999)]) for k in range(1, 500)
}


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """The command for a grid that is too wide."""
    from_network(folder := tmp_path_factory.mktemp("grid"), grid(16)).close()
    return [
        "query",
        str(folder / "network.bif"),
        "g255",
        "--max-table",
        "64",
        "--seconds",
        "0.1",
        "--approximate",
    ]


def status(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code


def test_a_deep_tree_stays_exact_beside_a_wide_component(tmp_path):
    with from_network(tmp_path, grid(20) | CHAIN) as kb:
        options = {"given": "x499=a", "memory": "500kB", "approximate": True, "seconds": 0.5}
        both, tree = kb.query("x0", "g399", **options), kb.query("x0", **options)

    assert (both.exact, both.converged, tree.exact) == (False, True, True)
    assert [both["x0"]["a"], tree["x0"]["a"]] == close([(1 + 0.998**499) / 2] * 2)


@pytest.mark.slow
def test_every_format_is_marked_inexact(wide, tmp_path, capfd):
    assert status(*wide) == 0
    shown = capfd.readouterr().out
    assert "approximate, not exact" in shown and "±0.0" in shown
    for form in ("json", "csv", "parquet"):
        assert status(*wide, "--out", tmp_path / f"out.{form}") == 0

    document = json.loads((tmp_path / "out.json").read_text())
    assert document["exact"] is False and 0 < document["margins"]["g255"] < 0.05
    for form in ("csv", "parquet"):
        assert duckdb.sql(f"SELECT DISTINCT exact OR margin = 0 FROM '{tmp_path}/out.{form}'").fetchall() == [
            (False,)
        ]


def test_the_refusal_points_to_it(wide, capfd):
    assert status(*wide[:-1]) == 1
    assert "--approximate" in capfd.readouterr().err


def test_a_school_is_close_to_its_exact_answer(tmp_path):
    with prmkb.open(workloads.write(workloads.generate("school", 150), tmp_path)) as kb:
        exact, rough = kb.query(), kb.query(**ROUGH)

    assert (exact.exact, rough.exact, rough.converged) == (True, False, True)
    assert np.abs(exact.probs - rough.probs).max() < 2e-6


def covered(result, expected):
    """Say for each cell whether the truth is within its margin."""
    margins = result.rows().to_numpy()["margin"]
    return (
        np.abs(result.probs - [expected[name][state] for name, state in cells(result)])
        <= margins * (1 + 1e-9) + 1e-15
    )


@pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")
@pytest.mark.parametrize(
    "features", [{}, {"zeros": True, "tiny": True}, {"rules": True}, {"time": True}], ids=str
)
@pytest.mark.slow
def test_margins_hold_on_random_models(features, tmp_path):
    within, margins, steps = [], [], {"at": f"0..{LAST}"} if "time" in features else {}
    for seed in range(300, 306):
        (folder := tmp_path / str(seed)).mkdir()
        with from_case(folder, case := random_case(seed, soft=True, **features)) as kb:
            result = kb.query(approximate=True, max_table=1, seconds=0.1, **case.options, **steps)
        within += covered(result, case.truth.marginals()).tolist()
        margins += result.margins.values()
        assert not result.exact
        assert not result.converged or result.log_evidence == pytest.approx(case.truth.log_evidence, abs=0.1)

    assert np.mean(within) > 0.95 and 0 < np.mean(margins) < 0.06


def test_the_other_mode_is_not_lost(tmp_path):
    """Thirty people all tend to agree. Propagation alone is sure that they agree on the likelier side."""
    model = """
        class P { boolean keen { [0.49, 0.51] }; }
        class Pair { P a; P b; factor alike on a.keen, b.keen { [3, 2, 2, 3] }; }"""
    pairs = " ".join(f"{a}-{b},{a},{b}" for a in range(30) for b in range(a))
    weights = np.array(
        [math.comb(30, k) * 0.51**k * 0.49 ** (30 - k) / 1.5 ** (k * (30 - k)) for k in range(31)]
    )
    with from_files(tmp_path, model, P=" ".join(["id", *map(str, range(30))]), Pair=f"id,a,b {pairs}") as kb:
        results = [kb.query("P[0].keen", **ROUGH, seed=seed) for seed in range(5)]

    truth = weights @ np.arange(31) / 30 / weights.sum()
    assert sum(abs(each["P[0].keen"]["true"] - truth) < each.widest_margin < 0.5 for each in results) >= 4


def test_a_tiny_probability_has_a_margin_on_its_own_scale(tmp_path):
    """The system fails if all its 15 lines do, and each needs two of the same 6 parts."""
    model = """
        class Part { boolean broken { [0.999, 0.001] }; }
        class Line { Part[] parts; boolean down = exists(parts.broken, true); }
        class Plant { Line[] lines; boolean down = forall(lines.down, true); }"""
    pairs = list(itertools.combinations(range(6), 2))
    tables = {
        "Part": "id 0 1 2 3 4 5",
        "Line": " ".join(["id", *map(str, range(15))]),
        "Line_parts": " ".join(
            ["id,parts", *(f"{k},{part}" for k, pair in enumerate(pairs) for part in pair)]
        ),
        "Plant": "id 0",
        "Plant_lines": " ".join(["id,lines", *(f"0,{k}" for k in range(15))]),
    }
    with from_files(tmp_path, model, **tables) as kb:
        result = kb.query("Plant[0].down", **ROUGH | {"max_table": 8, "seconds": 0.5})

    truth, margin = 6 * 0.999e-15 + 1e-18, result.margins["Plant[0].down"]
    assert not result.exact and abs(result["Plant[0].down"]["true"] - truth) <= margin < 3 * truth


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    with from_network(tmp_path_factory.mktemp("small"), grid(7)) as kb:
        kb.observe("g48=on", "g30=off", "g12=on")
        yield kb


def test_it_repeats_under_a_seed_improves_with_room_and_ends_exact(small, tmp_path):
    exact = small.query()
    first, other, roomy, whole = (
        small.query(**ROUGH | more) for more in ({}, {"seed": 5}, {"seconds": 0.6}, {"max_table": 1e5})
    )
    with from_network(tmp_path, grid(7)) as fresh:
        again = fresh.query(given=["g48=on", "g30=off", "g12=on"], **ROUGH)

    assert first.margins == again.margins != other.margins
    assert sum(roomy.margins.values()) < sum(first.margins.values())
    assert (whole.exact, whole.widest_margin, whole.probs) == (True, 0, close(exact.probs))


@pytest.mark.slow
def test_joint_tables(small):
    exact = small.joint("g8", "g40", "g12")
    rough = [small.joint("g8", "g40", "g12", **ROUGH, seed=seed) for seed in range(12)]

    assert not rough[0].exact and rough[0].rows().columns[-1] == "margin"
    assert np.mean([np.abs(each.probs - exact.probs) <= each.margins for each in rough]) >= 0.95
    assert np.mean([each.widest_margin for each in rough]) < 0.03


def test_the_most_probable_world(small):
    exact, rough = small.mpe(), small.mpe(**ROUGH)

    assert not rough.exact and rough.log_probability == close(exact.log_probability)
    assert small.query(given=rough.states).log_evidence == close(rough.log_probability)


def test_samples(small):
    with pytest.warns(prmkb.PrmkbWarning, match="approximate"):
        samples = small.sample(2000, seed=1, **ROUGH)
    worlds, exact = samples.rows().to_numpy(), small.query()

    assert not samples.exact
    assert [np.mean(worlds[name] == "on") for name in exact] == pytest.approx(exact.probs[1::2], abs=0.05)


def test_batches(small):
    cases = pa.table({"g20": ["on", "off", None], "g41": ["on", None, "off"]})
    exact, rough = (small.batch(cases, "g19", **options).to_numpy() for options in ({}, ROUGH))

    assert not rough["exact"].any() and "margin" not in exact
    assert (np.abs(rough["g19=on"] - exact["g19=on"]) <= 1.5 * rough["margin"]).all()
    assert rough["margin"].max() < 0.05 and rough["log_evidence"] == pytest.approx(
        exact["log_evidence"], abs=0.05
    )


def test_what_cannot_be_told_gets_a_wide_margin_and_says_so(tmp_path, capfd):
    """A spin glass, with no time to speak of."""
    rng, side = np.random.default_rng(0), 12
    pairs = [(k, k + step) for k in range(side**2) for step in (1, side) if k + step < side**2]
    tables = "".join(f"4 {w} {1 / w} {1 / w} {w}\n" for w in np.exp(rng.uniform(-12, 12, len(pairs))))
    scopes = "".join(f"2 {a} {b}\n" for a, b in pairs)
    (tmp_path / "glass.uai").write_text(
        f"MARKOV\n{side**2}\n{'2 ' * side**2}\n{len(pairs)}\n{scopes}{tables}"
    )

    assert status("query", tmp_path / "glass.uai", "--approximate", "--max-table", 4, "--seconds", 0.001) == 3
    assert "cannot tell" in capfd.readouterr().out


def test_an_impossible_row_spoils_no_other(tmp_path):
    model = """
        class M { boolean a { [0.7, 0.3] }; boolean b { [0.6, 0.4] }; boolean c { [0.5, 0.5] };
          boolean some = or([a, b, c]); boolean both = and([a, b, some]); }"""
    cases = pa.table({"some": [True, False], "both": [False, True]})
    with from_files(tmp_path, model) as kb, pytest.warns(prmkb.PrmkbWarning, match="1 row has no answer"):
        rows = kb.batch(cases, "a", **ROUGH | {"max_table": 4}).to_numpy()

    assert abs(rows["a=true"][0] - 0.18 / 0.67) <= rows["margin"][0] < 0.2 and not rows["exact"][0]
    assert "impossible" in rows["error"][1]
