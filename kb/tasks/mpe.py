"""`mpe`: the most probable joint state of some variables or of all, and the next most probable.

For the targets T it is the t that maximises Σ P(t, r, evidence), where r ranges over the states of the rest.
A sum and a maximum cannot swap places, so the rest is eliminated first.
"""

import heapq
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from prmkb.base.arrays import NO_BOOLS, Bools, Floats, Ints, factorize_rows, offsets, ranges
from prmkb.engine.pipeline import Pipeline
from prmkb.errors import PrmkbError
from prmkb.graph import editing
from prmkb.graph.factors import NO_SCOPES, Scopes
from prmkb.inference.budget import bytes_text
from prmkb.inference.elimination.variable_elimination import Elimination
from prmkb.inference.problem import Solution
from prmkb.inference.subproblem import Refused, Subproblem
from prmkb.planning.planner import compile_query
from prmkb.results.answers import NO_LISTING, Gathering, Listing, Names
from prmkb.results.decisions import Explanations
from prmkb.results.posteriors import MostProbable

DRAWS, MORE_CANDIDATES = 2_000, 4
"""An approximation draws so many worlds, and weighs the commonest states: those asked for, and a few more."""
BYTES_PER_STATE = 100


def most_probable(pipeline: Pipeline) -> MostProbable:
    """Return the likeliest joint state of the targets, or without any of all variables."""
    pipeline.check()
    gathering = Gathering(pipeline.snapshot, only_best=True)
    sums = pipeline.query.targets or len(pipeline.interventions.forced)
    for listing, solution in (
        _roughly(pipeline) if sums and pipeline.settings.approximate else pipeline.solutions()
    ):
        gathering.add(listing, solution)
    best = MostProbable(gathering.finish(pipeline.total.exact), pipeline.log_evidence)
    best.converged = not pipeline.policies_in_doubt
    return best


def _roughly(pipeline: Pipeline) -> Iterator[tuple[Listing, Solution]]:
    """Yield the best state of each chunk in the form of `Pipeline.solutions`, by sampling if need be."""
    for listing, logs, states in _ranked(pipeline, 1):
        sizes = pipeline.snapshot.catalog.attribute_states[listing.attribute]
        yield listing, pipeline.note(Solution(logs[0], 1.0 * (ranges(0, sizes) == states[0].repeat(sizes))))


def explanations(pipeline: Pipeline, top: int) -> Explanations:
    """Return the `top` likeliest joint states.

    Chunks are independent, so the best of all are among the combinations of the best of each.
    """
    pipeline.check()
    listings, logs, states = [NO_LISTING], np.zeros(1), np.zeros((1, 0), np.int64)
    for listing, more, further in _ranked(pipeline, top):
        # The pair of the ith and the jth best has (i + 1)(j + 1) - 1 pairs before it.
        counts = np.minimum(top // np.arange(1, len(logs) + 1), len(more))
        left, right = np.arange(len(logs)).repeat(counts), ranges(0, counts)
        best = np.argsort(-(logs[left] + more[right]), kind="stable")[:top]
        logs = logs[left[best]] + more[right[best]]
        states = np.hstack([states[left[best]], further[right[best]]])
        listings.append(listing)
    listing = Listing(*map(np.concatenate, zip(*(vars(each).values() for each in listings), strict=True)))
    order = np.lexsort((listing.step, listing.rank))
    exact = pipeline.total.exact and not pipeline.policies_in_doubt
    ranked = Explanations(Names(pipeline.snapshot, listing[order]), logs, states[:, order], exact)
    ranked.converged = not pipeline.policies_in_doubt
    return ranked


def _ranked(pipeline: Pipeline, top: int) -> Iterator[tuple[Listing, Floats, Ints]]:
    """Yield for each chunk its variables, ln P(states, evidence) of its best joint states, and those."""
    held, limit = 0.0, pipeline.settings.budget.bytes
    for listing, subproblem in pipeline.subproblems():
        assert isinstance(subproblem, Subproblem)
        bits = np.log2(subproblem.network.sizes[subproblem.outputs.variable]).sum()
        held += BYTES_PER_STATE * min(top, 2.0 ** min(bits, 60)) * len(subproblem.network)
        if held > limit and top > 1:
            message = f"{top:,} explanations need over {bytes_text(limit)} of memory, which is the limit"
            raise PrmkbError(message, hint="ask for fewer, or name fewer targets.")
        exact = replace(subproblem, settings=replace(subproblem.settings, approximate=False))
        try:
            logs, states = _from_messages(pipeline, exact, top) or _by_partition(pipeline, exact, top)
        except Refused:
            if not pipeline.settings.approximate:
                raise
            logs, states = _from_draws(pipeline, subproblem, top)
        if not len(logs):
            raise pipeline.checker.refuse_all()
        yield listing, logs, states


def _from_messages(pipeline: Pipeline, subproblem: Subproblem, top: int) -> tuple[Floats, Ints] | None:
    """Read the best states from the messages of one forward pass. Return None unless the plan is plain
    elimination that keeps its messages."""
    from prmkb.inference.elimination.top_k import best_states

    settings = subproblem.settings
    plain = replace(settings, method="ve", strategy=replace(settings.strategy, least_counted=math.inf))
    compiled = compile_query(replace(subproblem, settings=plain, outputs=NO_SCOPES, divisible=False))
    if compiled.refusal or not subproblem.maximised.any():
        return None
    (part,) = compiled.parts
    if not isinstance(part.program, Elimination) or len(part.program.plan.segments) > 2:
        return None
    pipeline.afford(compiled)
    solution, logs, states = best_states(part.program, part.graph.factors.values, top)
    places = part.places.searchsorted(subproblem.outputs.variable)
    return solution.log_z + logs, states[:, places] + part.graph.states[places].clip(min=0)


def _by_partition(pipeline: Pipeline, subproblem: Subproblem, top: int) -> tuple[Floats, Ints]:
    """Find the best states with any plan that can find the best one (Lawler, 1972).

    Once a joint state is taken, the others of its set are divided by the first variable in which they differ
    from it. One run finds the best of each new set, with a factor on each variable that allows only some
    states. The next answer is the best of all sets so far.
    """
    network, outputs = subproblem.network, subproblem.outputs.variable
    is_free = ~editing.observed(network)[outputs] & (top > 1)
    sizes, first = network.sizes[outputs], len(network.tables.cpt)
    opened = network.with_slots(Scopes.singletons(outputs[is_free]))
    maximised = np.append(subproblem.maximised, np.ones(is_free.sum(), bool))
    runs = 1 + (top - 1) * int(is_free.sum())
    compiled = compile_query(
        replace(
            subproblem,
            network=opened,
            maximised=maximised,
            varying=range(first, len(opened.tables.cpt)),
            runs=runs,
        )
    )
    pipeline.afford(compiled)
    bounds, found = offsets(sizes[is_free]), list[tuple[float, Ints]]()
    pending: list[tuple[float, list[int], Bools]] = []

    def solve(allowed: Floats) -> None:
        if not (solution := compiled.run(np.append(network.tables.probs, allowed))).impossible:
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
    return np.array([log_z for log_z, _ in found]), states


def _from_draws(pipeline: Pipeline, subproblem: Subproblem, top: int) -> tuple[Floats, Ints]:
    """Approximate the best states, by estimating the probability of a few candidates.

    These are the joint states that are drawn most often, the one with each variable's commonest state, and
    the one in the most probable world.
    """
    network, outputs, settings = subproblem.network, subproblem.outputs.variable, subproblem.settings
    sizes, wanted = network.sizes[outputs], top + MORE_CANDIDATES

    def run(share: float, **changes: object) -> Solution:
        shared = replace(settings, budget=settings.budget.for_share(share))
        return compile_query(replace(subproblem, settings=shared, **changes)).run()  # type: ignore[arg-type]

    worlds = int(min(DRAWS, max(settings.budget.table_bytes / 40 / len(network), wanted)))
    drawn = run(0.25, outputs=NO_SCOPES, maximised=NO_BOOLS, worlds=worlds)
    draws = pipeline.note(drawn, counts=False).draws[:, outputs]
    kind, first = factorize_rows(*draws.T) if len(outputs) else (np.zeros(1, np.int64),) * 2
    commonest = first[np.argsort(-np.bincount(kind), kind="stable")[:wanted]]
    modes = np.argmax([(draws == state).sum(axis=0) for state in range(sizes.max(initial=1))], axis=0)
    heaviest = run(0.25, maximised=np.ones(len(network), bool))
    world = _best_states(heaviest, sizes)
    states = np.unique(np.vstack([world, modes, draws[commonest]]), axis=0)
    logs = np.full(len(states), -np.inf)
    for k, state in enumerate(states):
        findings, lost = editing.both(network, network.findings, editing.certain(outputs, state))
        if not len(lost):
            fixed = network.observing(findings)
            logs[k] = run(0.5 / len(states), network=fixed, outputs=NO_SCOPES, maximised=NO_BOOLS).log_z
    best = np.argsort(-logs, kind="stable")[: min(top, int((logs > -np.inf).sum()))]
    pipeline.total.exact = False
    return logs[best], states[best]


def _best_states(solution: Solution, sizes: Ints) -> Ints:
    """Return the state of each output of a maximising run, whose beliefs are one there and else zero."""
    return np.flatnonzero(solution.beliefs > 0.5) - offsets(sizes)[:-1]
