"""Decision diagrams on random logic, against the product written out."""

import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from prmkb.inference.diagrams.logic import HEURISTICS, Logic
from prmkb.inference.diagrams.order_search import Search
from tests.inference.test_adjoint import ROOMY, problem_of, product, random_tables
from tests.oracle.comparison import close

FREE, GATES = 5, 4


def random_logic(seed):
    """Return sizes, tables and their children: gates over earlier variables, then any other factors."""
    rng = np.random.default_rng(seed)
    sizes, gates = rng.choice([2, 2, 2, 3], FREE + GATES), []
    for gate in range(FREE, FREE + GATES):
        inputs = rng.permutation(gate)[: rng.integers(1, 4)]
        gates.append(
            (np.append(inputs, gate), np.eye(sizes[gate])[rng.integers(sizes[gate], size=sizes[inputs])])
        )
    others = random_tables(rng, sizes, 2, zeros=0.1)[: 2 + FREE] + random_tables(rng, sizes[:2], 0, zeros=0.2)
    return sizes, gates + others, np.append(np.arange(FREE, FREE + GATES), np.full(len(others), -1))


def planned(problem, child, heuristic=0):
    search = Search(Logic(replace(problem, child=child)), ROOMY)
    del search._tries[:heuristic]
    return search.within(10)


@pytest.mark.parametrize("heuristic", range(len(HEURISTICS)))
def test_posteriors_and_derivatives(heuristic):
    at_zeros = 0
    for seed in range(20 * heuristic, 20 * heuristic + 20):
        sizes, tables, child = random_logic(seed)
        problem = problem_of(sizes, tables)
        problem.varying = problem.wanted = child < 0
        solution = planned(problem, child, heuristic).solve(problem.factors.values)
        if not (total := float(product(sizes, tables, []))):
            assert solution.impossible
            continue
        marginals = np.concatenate([product(sizes, tables, [k]) for k in range(len(sizes))]) / total
        assert solution.log_z == close(math.log(total))
        assert solution.beliefs == pytest.approx(marginals, rel=1e-9, abs=0)
        others = [
            product(sizes, tables[:k] + tables[k + 1 :], tables[k][0]) for k in range(GATES, len(tables))
        ]
        expected = np.concatenate([each.ravel() for each in others]) / total
        assert np.exp(solution.gradients[-len(expected) :]) == pytest.approx(expected, rel=1e-9, abs=0)
        at_zeros += (expected[problem.factors.values[-len(expected) :] == 0] > 0).any()
    assert at_zeros > 3


def test_the_heaviest_world_and_draws():
    for seed in range(12):
        sizes, tables, child = random_logic(seed)
        if not (joint := product(sizes, tables, range(len(sizes)))).any():
            continue
        problem = problem_of(sizes, tables, maximised=range(len(sizes)), gradients=False)
        best = planned(problem, child).solve(problem.factors.values)
        world = np.flatnonzero(best.beliefs) - (np.cumsum(sizes) - sizes)
        assert (best.log_z, joint[tuple(world)]) == (close(math.log(joint.max())), close(joint.max()))

        problem = problem_of(sizes, tables, gradients=False)
        draws = (
            planned(problem, child).draw(problem.factors.values, 20_000, np.random.default_rng(seed)).draws
        )
        shares = np.bincount(np.ravel_multi_index(draws.T, sizes), minlength=joint.size) / len(draws)
        probs = joint.ravel() / joint.sum()
        assert (np.abs(shares - probs) <= 6 * np.sqrt(probs / len(draws)) + 1e-4 * (probs > 0)).all()


def test_a_probability_too_small_for_a_float():
    count = 200
    events = [(np.array([k]), np.array([1, 1e-5])) for k in range(count)]
    both = np.eye(2)[[[0, 0], [0, 1]]]
    gates = [(np.array([k + 1, count + k - 1 if k else 0, count + k]), both) for k in range(count - 1)]
    tables = [*events, *gates, (np.array([2 * count - 2]), np.array([0.0, 1.0]))]
    problem = problem_of([2] * (2 * count - 1), tables, gradients=False)
    solution = planned(problem, np.append(np.arange(2 * count - 1), -1)).solve(problem.factors.values)
    assert solution.log_z == close(count * math.log(1e-5))
    assert solution.beliefs.reshape(-1, 2).tolist() == [[0, close(1)]] * (2 * count - 1)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits the address space")
def test_a_diagram_is_built_under_a_limit_on_the_address_space(tmp_path):
    """The limit leaves 900 MB, which is less than the stack that OxiDD would reserve by itself."""
    (tmp_path / "t.o3prm").write_text("class T { boolean a { [0.5, 0.5] }; boolean top = not([a, a]); }")
    script = """if True:
        import resource, sys, psutil, prmkb
        from prmkb.inference.settings import Strategy
        kb = prmkb.open(sys.argv[1])
        kb.query()
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 900_000_000,) * 2)
        print(kb.explain(strategy=Strategy(forced="diagram")).method)"""
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "t.o3prm"], capture_output=True, text=True
    )
    assert done.stdout == "bdd\n", done.stderr
