"""`mpe`: the most probable joint state of some variables or of all, and the next most probable.

For the targets T it is the t that maximises Σ P(t, r, evidence), where r ranges over the states of the rest.
A sum and a maximum cannot swap places, so the rest is eliminated first.
"""

import heapq
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from prmkb.base.arrays import NO_BOOLS, NO_INTS, Bools, Floats, Ints, factorize_rows, offsets, ranges
from prmkb.engine.pipeline import Pipeline
from prmkb.errors import PrmkbError
from prmkb.graph import editing
from prmkb.inference.budget import bytes_text
from prmkb.inference.problem import Ranked, Solution
from prmkb.inference.subproblem import Refused, Subproblem
from prmkb.results.decisions import Explanations
from prmkb.results.gathering import Gathering
from prmkb.results.listings import NO_LISTING, Listing, Names
from prmkb.results.posteriors import MostProbable

DRAWS, MORE_CANDIDATES = 2_000, 4
"""An approximation draws so many worlds, and weighs the commonest states: those asked for, and a few more."""
BYTES_PER_STATE = 100


def most_probable(pipeline: Pipeline) -> MostProbable:
    """Return the likeliest joint state of the targets, or without any of all variables."""
    pipeline.check()
    gathering = Gathering(pipeline.snapshot, only_best=True)
    for rows, solution in pipeline.row_solutions():
        gathering.add_rows(rows.grounded, rows.mixtures, solution)
    sums = pipeline.query.targets or len(pipeline.interventions.forced)
    solutions = _roughly(pipeline) if sums and pipeline.settings.approximate else pipeline.solutions()
    for listing, solution in solutions:
        gathering.add(listing, solution)
    best = MostProbable(gathering.finish(pipeline.totals.exact), pipeline.log_evidence)
    best.converged = not pipeline.totals.policies_in_doubt
    return best


def _roughly(pipeline: Pipeline) -> Iterator[tuple[Listing, Solution]]:
    """Yield the best state of each chunk in the form of `Pipeline.solutions`, by sampling if need be."""
    for listing, best in _ranked(pipeline, 1):
        sizes = pipeline.snapshot.catalog.attribute_states[listing.attribute]
        is_best = ranges(0, sizes) == best.states[0].repeat(sizes)
        yield listing, pipeline.note(Solution(best.log_probs[0], is_best.astype(float)))


def explanations(pipeline: Pipeline, top: int) -> Explanations:
    """Return the `top` likeliest joint states.

    Chunks are independent, so the best of all are among the combinations of the best of each.
    """
    pipeline.check()
    listings, logs, states = [NO_LISTING], np.zeros(1), np.zeros((1, 0), np.int64)
    for listing, chunk in _ranked(pipeline, top):
        more, further = chunk.log_probs, chunk.states
        # The pair of the ith and the jth best has (i + 1)(j + 1) - 1 pairs before it.
        counts = np.minimum(top // np.arange(1, len(logs) + 1), len(more))
        left, right = np.arange(len(logs)).repeat(counts), ranges(0, counts)
        best = np.argsort(-(logs[left] + more[right]), kind="stable")[:top]
        logs = logs[left[best]] + more[right[best]]
        states = np.hstack([states[left[best]], further[right[best]]])
        listings.append(listing)
    listing = Listing(*map(np.concatenate, zip(*(vars(each).values() for each in listings), strict=True)))
    order = np.lexsort((listing.step, listing.rank))
    exact = pipeline.totals.exact and not pipeline.totals.policies_in_doubt
    ranked = Explanations(Names(pipeline.snapshot, listing[order]), logs, states[:, order], exact)
    ranked.converged = not pipeline.totals.policies_in_doubt
    return ranked


def _ranked(pipeline: Pipeline, top: int) -> Iterator[tuple[Listing, Ranked]]:
    """Yield for each chunk its variables, and their best joint states."""
    held, limit = 0.0, pipeline.settings.budget.bytes
    for listing, subproblem in pipeline.subproblems:
        assert isinstance(subproblem, Subproblem)
        bits = np.log2(subproblem.network.sizes[subproblem.outputs.variable]).sum()
        held += BYTES_PER_STATE * min(top, 2.0 ** min(bits, 60)) * len(subproblem.network)
        if held > limit and top > 1:
            message = f"{top:,} explanations need over {bytes_text(limit)} of memory, which is the limit"
            raise PrmkbError(message, hint="ask for fewer, or name fewer targets.")
        ranked = pipeline.exactly_or(
            partial(_exactly, pipeline, subproblem, top), partial(_from_draws, pipeline, subproblem, top)
        )
        if not len(ranked.log_probs):
            raise pipeline.checker.refuse_all()
        yield listing, ranked


def _exactly(pipeline: Pipeline, subproblem: Subproblem, top: int) -> Ranked:
    """Read the best states from one pass of plain elimination if that fits, and otherwise search for them."""
    if subproblem.settings.strategy.forced:
        return _by_partition(pipeline, subproblem, top)
    settings = subproblem.settings.by_plain_elimination
    with suppress(Refused):
        plan = pipeline.prepare(subproblem, NO_INTS, exact=True, settings=settings, divisible=False)
        if ranked := plan.best_states(top, subproblem.outputs.variable):
            return ranked
    return _by_partition(pipeline, subproblem, top)


def _by_partition(pipeline: Pipeline, subproblem: Subproblem, top: int) -> Ranked:
    """Find the best states with any plan that can find the best one (Lawler, 1972).

    Once a joint state is taken, the others of its set are divided by the first variable in which they differ
    from it. One run finds the best of each new set, with a factor on each variable that allows only some
    states. The next answer is the best of all sets so far.
    """
    network, outputs = subproblem.network, subproblem.outputs.variable
    is_free = ~editing.observed(network)[outputs] & (top > 1)
    sizes, runs = network.sizes[outputs], 1 + (top - 1) * int(is_free.sum())
    plan = pipeline.prepare(subproblem, likelihoods={"allowed": outputs[is_free]}, exact=True, runs=runs)
    bounds, found = offsets(sizes[is_free]), list[tuple[float, Ints]]()
    pending: list[tuple[float, list[int], Bools]] = []

    def solve(allowed: Floats) -> None:
        if not (solution := plan.run(allowed=allowed)).impossible:
            state = _best_states(solution, sizes)
            heapq.heappush(pending, (-solution.log_z, state.tolist(), allowed.astype(bool)))

    solve(np.ones(bounds[-1]))
    while pending and len(found) < top:
        loss, state, allowed = heapq.heappop(pending)
        found.append((-loss, np.array(state, np.int64)))
        for k, cell in enumerate(bounds[:-1] + found[-1][1][is_free] if len(found) < top else ()):
            allowed[cell] = False
            if allowed[bounds[k] : bounds[k + 1]].any():
                solve(allowed.astype(np.float64))
            allowed[bounds[k] : bounds[k + 1]], allowed[cell] = False, True
    states = np.array([state for _, state in found], np.int64).reshape(len(found), len(outputs))
    return Ranked(np.array([log_z for log_z, _ in found]), states)


def _from_draws(pipeline: Pipeline, subproblem: Subproblem, top: int) -> Ranked:
    """Approximate the best states, by estimating the probability of a few candidates.

    These are the joint states that are drawn most often, the one with each variable's commonest state, and
    the one in the most probable world.
    """
    network, outputs, settings = subproblem.network, subproblem.outputs.variable, subproblem.settings
    sizes, wanted = network.sizes[outputs], top + MORE_CANDIDATES

    worlds = int(min(DRAWS, max(settings.budget.table_bytes / 40 / len(network), wanted)))
    drawn = pipeline.prepare(subproblem, NO_INTS, maximised=NO_BOOLS, worlds=worlds, share=0.25).run()
    draws = pipeline.note(drawn, counts=False).draws[:, outputs]
    kind, first = factorize_rows(*draws.T) if len(outputs) else (np.zeros(1, np.int64),) * 2
    commonest = first[np.argsort(-np.bincount(kind), kind="stable")[:wanted]]
    modes = np.argmax([(draws == state).sum(axis=0) for state in range(sizes.max(initial=1))], axis=0)
    heaviest = pipeline.prepare(subproblem, maximised=np.ones(len(network), bool), share=0.25).run()
    world = _best_states(heaviest, sizes)
    states = np.unique(np.vstack([world, modes, draws[commonest]]), axis=0)
    logs = np.full(len(states), -np.inf)
    for k, state in enumerate(states):
        findings, lost = editing.both(network, network.findings, editing.certain(outputs, state))
        if not len(lost):
            fixed = replace(subproblem, network=network.observing(findings), maximised=NO_BOOLS)
            logs[k] = pipeline.prepare(fixed, NO_INTS, share=0.5 / len(states)).run().log_z
    best = np.argsort(-logs, kind="stable")[: min(top, int((logs > -np.inf).sum()))]
    pipeline.totals.require_exact(False)
    return Ranked(logs[best], states[best])


def _best_states(solution: Solution, sizes: Ints) -> Ints:
    """Return the state of each output of a maximising run, whose beliefs are one there and else zero."""
    return np.flatnonzero(solution.beliefs > 0.5) - offsets(sizes)[:-1]
