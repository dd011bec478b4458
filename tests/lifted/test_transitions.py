"""How a histogram moves: against a list of every way in which each member can go."""

import itertools

import numpy as np
import pytest

from prmkb.lifted.counting import transitions
from prmkb.lifted.counting.histograms import histograms
from prmkb.lifted.counting.transitions import Transition
from tests.oracle.comparison import assert_fits, close

CONTEXTS = 2
SHAPES = [(4, 1, 2), (5, 2, 2), (3, 2, 3), (3, 3, 2), (3, 3, 3), (2, 2, 1)]
each_shape = pytest.mark.parametrize(("members", "before", "after"), SHAPES)


def random_kernel(before, after):
    """Return the weights of one member's moves, a few of which are zero."""
    rng = np.random.default_rng([before, after])
    return rng.uniform(0.1, 2, (CONTEXTS, before, after)) * (rng.random((CONTEXTS, before, after)) > 0.2)


def ways(kernel, members):
    """Yield (row, number of the histogram after, counts of the moves) for each way that the members can
    go."""
    _, before, after = kernel.shape
    numbers = {tuple(counts): number for number, counts in enumerate(histograms(members, after).tolist())}
    for row, (_, counts) in enumerate(itertools.product(kernel, histograms(members, before))):
        starts = np.arange(before).repeat(counts)
        for ends in itertools.product(range(after), repeat=members):
            moves = np.zeros((before, after), int)
            np.add.at(moves, (starts, ends), 1)
            yield row, numbers[tuple(moves.sum(axis=0).tolist())], moves


def weight(kernel, members, row, moves):
    context = row // len(histograms(members, kernel.shape[1]))
    return np.prod(kernel[context] ** moves)


def filled(kernel, members, maximise):
    with np.errstate(divide="ignore"):
        transition = Transition(np.log(kernel), members, maximise)
    transition.positions(np.arange(CONTEXTS * len(histograms(members, kernel.shape[1]))))
    return transition


@each_shape
@pytest.mark.parametrize("maximise", [False, True], ids=["sum", "maximum"])
def test_the_table_combines_all_the_ways(members, before, after, maximise, monkeypatch):
    monkeypatch.setattr(transitions, "MIN_SHARED_MEMBERS", 4)
    kernel = random_kernel(before, after)
    found = np.exp(filled(kernel, members, maximise).table)

    expected, combine = np.zeros(found.shape), max if maximise else np.add
    for row, result, moves in ways(kernel, members):
        expected[row, result] = combine(expected[row, result], weight(kernel, members, row, moves))
    assert found == close(expected)


@each_shape
def test_derivatives_by_the_kernel_hold_at_zeros_too(members, before, after):
    kernel = random_kernel(before, after)
    transition = filled(kernel, members, maximise=False)
    adjoints = np.random.default_rng(0).uniform(0.1, 1, transition.table.shape)
    found = transition.kernel_adjoints(np.arange(len(adjoints)), np.log(adjoints))

    expected = np.zeros(kernel.shape)
    for row, result, moves in ways(kernel, members):
        for i, j in np.argwhere(moves):
            others = moves.copy()
            others[i, j] -= 1
            slope = moves[i, j] * weight(kernel, members, row, others)
            expected[row * CONTEXTS // len(adjoints), i, j] += adjoints[row, result] * slope
    assert np.exp(found) == close(expected)


@each_shape
def test_the_best_moves_have_the_weight_of_the_table(members, before, after):
    kernel = random_kernel(before, after)
    transition = filled(kernel, members, maximise=True)
    rows, results = np.nonzero(transition.table > -np.inf)
    best = transition.moves(rows, results, None)

    assert (best.sum(axis=1) == histograms(members, after)[results]).all()
    found = [weight(kernel, members, row, moves) for row, moves in zip(rows, best, strict=True)]
    assert found == close(np.exp(transition.table[rows, results]))


@each_shape
def test_drawn_moves_follow_their_weights(members, before, after):
    kernel, draws = random_kernel(before, after), 3000
    transition = filled(kernel, members, maximise=False)
    chances = {}
    for row, result, moves in ways(kernel, members):
        own = chances.setdefault((row, result), {})
        key = tuple(moves.ravel().tolist())
        own[key] = own.get(key, 0) + weight(kernel, members, row, moves)
    (row, result), own = max(chances.items(), key=lambda each: np.count_nonzero(list(each[1].values())))

    drawn = transition.moves(np.full(draws, row), np.full(draws, result), np.random.default_rng(0))
    for moves, chance in own.items():
        assert_fits((drawn.reshape(draws, -1) == moves).all(axis=1), chance / sum(own.values()))
