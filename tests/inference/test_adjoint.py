"""Plans on random factors, against the product written out: ln Z, posteriors and derivatives."""

import math
from fractions import Fraction

import numpy as np
import pytest

from prmkb.graph.factors import Scopes, Views
from prmkb.inference.budget import Budget
from prmkb.inference.elimination.variable_elimination import Elimination, plan_elimination
from prmkb.inference.problem import Problem
from prmkb.inference.settings import Settings
from tests.oracle.comparison import close

ROOMY = Budget(4e9)


def problem_of(sizes, tables, maximised=(), gradients=True):
    """Ask for every variable's posterior, and every cell's derivative."""
    sizes, lengths = np.array(sizes), [len(scope) for scope, _ in tables]
    scopes = Scopes.of(
        len(tables), np.repeat(np.arange(len(tables)), lengths), np.concatenate([s for s, _ in tables])
    )
    factors = Views.dense(sizes, scopes).holding(np.concatenate([table.ravel() for _, table in tables]))
    outputs = Views.dense(sizes, Scopes.singletons(np.arange(len(sizes))))
    problem = Problem(factors, outputs, int(sizes.sum()))
    if gradients:
        problem.varying = problem.wanted = np.ones(len(tables), bool)
    if len(maximised):
        problem.maximised = np.isin(np.arange(len(sizes)), maximised)
    return problem


def solve(problem, engine="numpy", budget=ROOMY):
    plan = plan_elimination(problem, Settings(budget, engine=engine))
    assert isinstance(plan, Elimination) and plan.engine == engine
    return plan, plan.solve(problem.factors.values)


def random_tables(rng, sizes, count, zeros):
    scopes = [rng.permutation(len(sizes))[: rng.integers(1, 4)] for _ in range(count)]
    scopes += [np.array([variable]) for variable in range(len(sizes))]
    shapes = [tuple(sizes[scope]) for scope in scopes]
    return [
        (s, rng.random(shape) * (rng.random(shape) > zeros)) for s, shape in zip(scopes, shapes, strict=True)
    ]


def product(sizes, tables, down_to):
    """Return the product of the tables, summed down to some variables."""
    operands = [each for scope, table in tables for each in (table, list(map(int, scope)))]
    ones = [each for k, size in enumerate(sizes) for each in (np.ones(size), [k])]
    return np.einsum(*operands, *ones, list(map(int, down_to)), optimize="greedy")


def check_sums(sizes, tables, solution):
    """Z is linear in each table, so its derivative there is the product of the others."""
    total = float(product(sizes, tables, []))
    marginals = [product(sizes, tables, [k]) / total for k in range(len(sizes))]
    others = [product(sizes, tables[:k] + tables[k + 1 :], scope) for k, (scope, _) in enumerate(tables)]
    assert solution.log_z == close(math.log(total))
    assert solution.beliefs == close(np.concatenate(marginals))
    assert np.exp(solution.gradients) == close(np.concatenate([each.ravel() for each in others]) / total)


@pytest.mark.parametrize(("engine", "seeds"), [("numpy", 60), ("sql", 6)])
def test_derivatives_hold_at_zeros_too(engine, seeds):
    at_zeros = 0
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        sizes = rng.integers(2, 5, 7)
        tables = random_tables(rng, sizes, 7, zeros=0.15)
        problem = problem_of(sizes, tables)
        _, solution = solve(problem, engine)
        if not product(sizes, tables, []):
            assert solution.impossible
            continue
        check_sums(sizes, tables, solution)
        at_zeros += np.isfinite(solution.gradients[problem.factors.values == 0]).any()
    assert at_zeros > seeds / 2


@pytest.mark.parametrize(("engine", "seeds"), [("numpy", 40), ("sql", 4)])
def test_sums_and_maxima_mix(engine, seeds):
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        sizes = rng.integers(2, 4, 7)
        tables = random_tables(rng, sizes, 8, zeros=0)
        chosen = np.sort(rng.permutation(7)[: rng.integers(1, 8)])
        _, solution = solve(problem_of(sizes, tables, chosen), engine)

        weights = product(sizes, tables, chosen)
        best = np.unravel_index(weights.argmax(), weights.shape)
        picks = [(np.array([v]), np.eye(sizes[v])[state]) for v, state in zip(chosen, best, strict=True)]
        marginals = [product(sizes, tables + picks, [k]) / weights.max() for k in range(7)]
        assert solution.log_z == close(math.log(weights.max()))
        assert solution.beliefs == close(np.concatenate(marginals))


@pytest.mark.parametrize("engine", ["numpy", "sql"])
@pytest.mark.parametrize("seed", range(3))
def test_what_underflows_keeps_its_digits(seed, engine):
    """Each state is crushed by some tables, so that no one scale would keep them all in range."""
    rng = np.random.default_rng(seed)
    powers, digits = rng.integers(0, 200, (12, 2, 3)), rng.integers(1, 10, (12, 2, 3))
    tables = [(np.array([0, 1]), d * 10.0**-p) for d, p in zip(digits, powers, strict=True)]
    _, solution = solve(problem_of([2, 3], tables), engine)

    def log_of(value):
        return math.log(value.numerator) - math.log(value.denominator)

    exact = np.vectorize(lambda d, p: Fraction(int(d), 10 ** int(p)))(digits, powers)
    joint = exact.prod(axis=0)
    assert solution.log_z == close(log_of(joint.sum()))
    assert solution.gradients == close([log_of(each) for each in (joint / exact / joint.sum()).ravel()])


def test_a_large_bucket_of_two_tables_is_a_matrix_product():
    rng, sizes = np.random.default_rng(0), [70, 80, 90, 60]
    scopes = [np.array(scope) for scope in ([0, 1], [1, 2], [2, 3], [3, 0])]
    tables = [(scope, rng.random([sizes[v] for v in scope]).round(1)) for scope in scopes]
    plan, solution = solve(problem_of(sizes, tables))

    assert plan.matrices
    check_sums(sizes, tables, solution)


def test_a_large_bucket_of_many_tables_is_split_between_threads():
    rng, sizes = np.random.default_rng(1), [3] * 4 + [4] * 7
    pairs = [np.array([a, b]) for a in range(11) for b in range(a)]
    tables = [(pair, rng.uniform(0.5, 1.5, [sizes[v] for v in pair])) for pair in pairs]
    problem = problem_of(sizes, tables, gradients=False)
    plan, solution = solve(problem)

    joint = np.ones(sizes)
    for (a, b), table in tables:
        joint *= np.expand_dims(table.T, [k for k in range(11) if k not in (a, b)])
    marginals = [joint.sum(axis=tuple(set(range(11)) - {k})) / joint.sum() for k in range(11)]
    assert plan.cost.largest == joint.size
    assert (solution.log_z, solution.beliefs) == (
        close(math.log(joint.sum())),
        close(np.concatenate(marginals)),
    )
    assert np.exp(solve(problem_of(sizes, tables))[1].gradients[:9]) == close(
        (joint.sum(axis=tuple(range(2, 11))).T / tables[0][1]).ravel() / joint.sum()
    )


def strip(rng, width, length):
    cells = width * length
    pairs = [(k, k + 1) for k in range(cells) if (k + 1) % width] + [
        (k, k + width) for k in range(cells - width)
    ]
    return [2] * cells, [(np.array(pair), rng.uniform(0.2, 2, (2, 2))) for pair in pairs]


def test_messages_that_do_not_fit_are_computed_again():
    problem = problem_of(*strip(np.random.default_rng(2), 10, 200), gradients=False)
    whole, expected = solve(problem)
    frugal, solution = solve(problem, budget=Budget(whole.cost.bytes / 3))

    assert len(frugal.plan.segments) > 2 and frugal.cost.bytes <= whole.cost.bytes / 4
    assert (solution.log_z, solution.beliefs) == (close(expected.log_z), close(expected.beliefs))


def test_a_grid_is_ordered_at_its_width_and_always_alike():
    sizes, tables = strip(np.random.default_rng(3), 20, 20)
    names = np.random.default_rng(4).permutation(400)
    problem = problem_of(sizes, [(names[scope], table) for scope, table in tables], gradients=False)
    first, second = (plan_elimination(problem, Settings(ROOMY)) for _ in range(2))

    assert first.cost.largest <= 2**21
    assert np.array_equal(first.plan.axes.variable, second.plan.axes.variable)
