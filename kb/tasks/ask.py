"""`ask`: P(the goal's conditions hold | evidence), for each binding of a Datalog goal's variables.

The goal's ground rules are added to the network as gates, so that each probability is a marginal.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prmkb.base.arrays import Floats, Ints, distinct, factorize, marks, offsets, places
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.plan import Plan
from prmkb.errors import PrmkbError
from prmkb.graph.gates import Circuit
from prmkb.graph.network import GroundNetwork, Variables
from prmkb.inference import cost
from prmkb.inference.subproblem import Subproblem
from prmkb.results.rows import ArrayRows, Rows
from prmkb.results.soundness import checked
from prmkb.rules import varying
from prmkb.rules.allowance import TABLE_CELL, Allowance, Price
from prmkb.rules.gates import tallies
from prmkb.rules.gates.goal_gates import GoalGates
from prmkb.rules.reading.clauses import read_clauses
from prmkb.rules.rule_goals import Goal, GroundGoal
from prmkb.store.file.database import quote
from prmkb.store.ground import FEW
from prmkb.store.tables.user_tables import OwnTables
from prmkb.tasks.kept_goals import ground_goal

PLANNED_GATE = Price(4 * cost.VARIABLE, 1.5 * cost.BYTES_PER_VARIABLE)
"""Adding one gate to a network, and planning it."""


class _Reading(NamedTuple):
    """Where the probabilities of some bindings are among the beliefs of a solution."""

    bindings: Ints
    cells: Ints
    """It has a row for each step, and a column for each of the bindings."""


def ask(pipeline: Pipeline, text: str, path: str, tables: OwnTables) -> Rows:
    """Return a row for each binding that is possible. A goal without variables always has one."""
    snapshot, budget = pipeline.snapshot, pipeline.query.settings.budget
    steps = pipeline.timeframe.steps
    if pipeline.query.period.filter and len(steps) > 1:
        raise PrmkbError("here --filter needs the goal at one step", hint="name one step with --at.")
    allowance = Allowance(budget.table_bytes, budget.seconds)
    if tables or budget.seconds is not None:  # a table may have changed, and a limit must act alike each time
        goal = Goal(snapshot.database, snapshot.catalog, read_clauses(text, path), path, tables).ground(
            allowance
        )
    else:
        goal = ground_goal(snapshot, text, path, budget)
    pipeline.check()
    if goal.circuit is None:
        return _selected_rows(pipeline, goal)
    probs, margins = _probabilities(pipeline, goal.goal, goal.circuit, goal.terminals, steps, allowance)
    if not goal.columns and not probs.size:
        probs = margins = np.zeros((len(steps), 1))
    binding, step = np.nonzero(((probs > 0) | (margins > 0) | (not goal.columns)).T)
    columns: list[tuple[str, NDArray[Any]]] = [
        (name, cells[binding]) for name, cells in zip(goal.columns, goal.cells, strict=True)
    ]
    if len(steps) > 1:
        columns.append(("time", step + steps[0]))
    columns += [("probability", probs[step, binding]), ("exact", np.full(len(step), pipeline.totals.exact))]
    if pipeline.query.is_inexact:
        columns.append(("margin", margins[step, binding]))
    rows = ArrayRows.of(columns, snapshot.database if tables else None)
    rows.converged = pipeline.totals.converged
    return rows


def _selected_rows(pipeline: Pipeline, goal: GroundGoal) -> Rows:
    cells = [f"v{k} AS {quote(name)}" for k, name in enumerate(goal.columns)]
    cells += [
        "probability" if goal.columns else "coalesce(max(probability), 0) AS probability",
        "true AS exact",
    ]
    if pipeline.query.is_inexact:
        cells.append("0::DOUBLE AS margin")
    database = pipeline.snapshot.database
    database.execute(
        f"CREATE OR REPLACE TEMP TABLE answer AS SELECT {', '.join(cells)} FROM ({goal.bindings})"
    )
    return Rows("FROM answer", database)


def _probabilities(
    pipeline: Pipeline, goal: Goal, circuit: Circuit, terminals: Variables, steps: range, allowance: Allowance
) -> tuple[Floats, Floats]:
    """Return the probabilities and their margins, with a row for each step and a column for each binding."""
    circuit, states = tallies.read_from_tallies(circuit)
    chunk = _chunks(pipeline, circuit, terminals, len(steps))
    _pay_for_gates(allowance, goal, circuit, chunk, len(steps))

    def subproblems() -> Iterator[tuple[_Reading, Subproblem]]:
        chunk_of_binding = chunk[circuit.outputs]
        for each in distinct(chunk_of_binding).tolist():
            bindings = np.flatnonzero(chunk_of_binding == each)
            part = circuit.only(chunk == each)
            network, nodes = _network(pipeline, goal, part, terminals[chunk[: len(terminals)] == each], steps)
            output, first = factorize(part.outputs)  # several bindings may share one
            outputs = nodes[:, part.outputs[first]]
            first_cell = offsets(network.sizes[outputs.ravel()])[:-1].reshape(outputs.shape)
            reading = _Reading(bindings, first_cell[:, output] + states[bindings])
            share = allowance.share_of_time_left * len(bindings) / len(circuit.outputs)
            yield reading, pipeline.subproblems.of_network(network, outputs.ravel(), share)

    probs, margins = np.zeros((2, len(steps), len(circuit.outputs)))
    for reading, solution in pipeline.in_workers(Plan.run, subproblems()):
        solution = pipeline.note(solution)
        probs[:, reading.bindings] = solution.beliefs[reading.cells]
        margins[:, reading.bindings] = solution.every_margin[reading.cells]
    return checked(probs, margins=margins), margins


def _chunks(pipeline: Pipeline, circuit: Circuit, terminals: Variables, steps: int) -> Ints:
    """Return the chunk of each node, or -1 if no binding needs it.

    Nodes that are connected, through gates or through the stored network, are in the same chunk.
    """
    label = circuit.components(terminals.component)
    size = np.bincount(label, minlength=len(circuit))
    first = factorize(terminals.component)[1]
    if len(first) > FEW:
        components, variables = pipeline.snapshot.components
        np.add.at(size, label[first], variables[places(components, terminals.component[first])])
    is_asked = marks(len(circuit), label[circuit.outputs])
    variables_before = offsets(np.where(is_asked, size * steps, 0))[:-1]
    return np.where(is_asked, variables_before // pipeline.settings.budget.chunk_variables, -1)[label]


def _pay_for_gates(allowance: Allowance, goal: Goal, circuit: Circuit, chunk: Ints, steps: int) -> None:
    """Refuse gates that would not fit, before any is added. Each step has its own, and they all take time,
    but only one chunk is in memory at once."""
    gates = np.bincount(chunk[chunk >= 0]) * steps
    allowance.spend(gates.max(initial=0), Price(0.0, PLANNED_GATE.bytes), goal.place, "connected gates")
    allowance.require(gates.sum(), Price(PLANNED_GATE.seconds), goal.place, "gates")
    allowance.spend(tallies.Tallies.of(circuit).cells * steps, TABLE_CELL, goal.place, "cells of tables")


def _network(
    pipeline: Pipeline, goal: Goal, circuit: Circuit, terminals: Variables, steps: range
) -> tuple[GroundNetwork, Ints]:
    """Return the components of a circuit's terminals, with the circuit added at each step.

    The second result has a row for each step, with the place of each node.
    """
    snapshot = pipeline.snapshot
    components = distinct(terminals.component) if len(terminals) else snapshot.components[0][:1]
    keys = [pipeline.timeframe.keys_at(terminals, step) for step in steps]
    network = pipeline.subproblems.around(components, distinct(np.concatenate(keys)))[0]
    terminal_places = [network.places(at_one_step) for at_one_step in keys]
    circuits = [varying.at_step(circuit, step) for step in steps]
    kinds = tallies.with_placeholders(circuits[0]).kinds
    catalog = snapshot.cached(("gates", kinds), lambda: snapshot.catalog.with_gates(kinds))
    gates = GoalGates(goal, circuits[0], catalog, terminals.attribute)
    network, nodes = replace(network, definitions=gates.catalog), []
    for at_one_step, own in zip(terminal_places, circuits, strict=True):
        if own is not circuit and own is not circuits[0]:  # links change
            gates = GoalGates(goal, own, catalog, terminals.attribute)
        network, added = gates.add_to(network, at_one_step)
        nodes.append(added)
    return network, np.stack(nodes)
