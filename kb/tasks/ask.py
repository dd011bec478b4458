"""`ask`: P(the goal's conditions hold | evidence), for each binding of a Datalog goal's variables.

The goal's ground rules are added to the network as gates, so that each probability is a marginal.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from prmkb.base.arrays import Floats, Ints, distinct, factorize, marks, offsets, places
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.plan import Plan
from prmkb.errors import PrmkbError
from prmkb.graph.gates import Circuit
from prmkb.graph.network import GroundNetwork, Variables
from prmkb.inference import cost
from prmkb.inference.subproblem import Subproblem
from prmkb.results.rows import Rows
from prmkb.results.soundness import checked
from prmkb.rules import tallies
from prmkb.rules.allowance import TABLE_CELL, Allowance, Price
from prmkb.rules.goal_gates import GoalGates
from prmkb.rules.placing import terminals_of
from prmkb.rules.rule_goals import Goal
from prmkb.store.file.database import quote
from prmkb.store.ground import FEW

PLANNED_GATE = Price(4 * cost.VARIABLE, 1.5 * cost.BYTES_PER_VARIABLE)
"""Adding one gate to a network, and planning it."""


class _Reading(NamedTuple):
    """Where the probabilities of some bindings are among the beliefs of a solution."""

    bindings: Ints
    cells: Ints
    """It has a row for each step, and a column for each of the bindings."""


def ask(pipeline: Pipeline, goal: Goal) -> Rows:
    """Return a row for each binding that is possible. A goal without variables always has one."""
    pipeline.check()
    database, budget = pipeline.snapshot.database, pipeline.query.settings.budget
    steps = pipeline.timeframe.steps
    if pipeline.query.period.filter and len(steps) > 1:
        raise PrmkbError("here --filter needs the goal at one step", hint="name one step with --at.")
    allowance = Allowance(budget.table_bytes, budget.seconds)
    bindings, circuit = goal.ground(allowance)
    inputs: dict[str, Any] = {}
    if circuit is None:
        steps = steps[:1]
        found = f"SELECT *, 0 AS step, 1::DOUBLE AS probability, 0::DOUBLE AS margin FROM ({bindings})"
    else:
        probs, margins = _probabilities(pipeline, goal, circuit, steps, allowance)
        step, atom = np.nonzero((probs > 0) | (margins > 0))
        inputs["solved"] = {
            "atom": atom,
            "step": step,
            "probability": probs[step, atom],
            "margin": margins[step, atom],
        }
        found = f"FROM ({bindings}) JOIN solved USING (atom)"
    if not goal.columns:
        found = f"""SELECT step, coalesce(probability, 0) AS probability, coalesce(margin, 0) AS margin
            FROM range({len(steps)}) AS every(step) LEFT JOIN ({found}) USING (step)"""
    database.execute(f"CREATE OR REPLACE TEMP TABLE answer AS {found}", **inputs)
    return _rows(pipeline, goal, steps)


def _rows(pipeline: Pipeline, goal: Goal, steps: range) -> Rows:
    """Return the table `answer` with the columns that the user sees."""
    cells = [f"v{k} AS {quote(name)}" for k, name in enumerate(goal.columns)]
    if len(steps) > 1:
        cells.append(f"step + {steps[0]} AS time")
    cells += ["probability", f"{pipeline.totals.exact} AS exact"]
    if pipeline.query.is_inexact:
        cells.append("margin")
    order = ", ".join([*(f"answer.c{k}" for k in range(len(goal.columns))), "answer.step"])
    rows = Rows(f"SELECT {', '.join(cells)} FROM answer ORDER BY {order}", pipeline.snapshot.database)
    rows.converged = pipeline.totals.converged
    return rows


def _probabilities(
    pipeline: Pipeline, goal: Goal, circuit: Circuit, steps: range, allowance: Allowance
) -> tuple[Floats, Floats]:
    """Return the probabilities and their margins, with a row for each step and a column for each binding."""
    terminals = terminals_of(pipeline.snapshot.database, circuit)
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
    gates = GoalGates(goal, circuit, snapshot.catalog, terminals.attribute)
    network, nodes = replace(network, definitions=gates.catalog), []
    for at_one_step in terminal_places:
        network, added = gates.add_to(network, at_one_step)
        nodes.append(added)
    return network, np.stack(nodes)
