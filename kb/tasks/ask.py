"""`ask`: the probability of each binding of a Datalog goal. Its ground rules become gates on the network."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from prmkb.base.arrays import NO_INTS, Floats, Ints, among, distinct, factorize, marks, offsets, places
from prmkb.base.directed_graphs import find_cycle
from prmkb.engine.pipeline import Pipeline
from prmkb.engine.plan import Plan
from prmkb.errors import PrmkbError
from prmkb.graph import editing
from prmkb.graph.gates import Circuit
from prmkb.graph.network import GroundNetwork, Variables
from prmkb.inference.subproblem import Subproblem
from prmkb.results.rows import Rows
from prmkb.results.soundness import checked
from prmkb.rules.placing import Wiring, terminals_of
from prmkb.rules.rule_goals import Goal
from prmkb.store.file.database import quote
from prmkb.store.ground import FEW


def ask(pipeline: Pipeline, goal: Goal) -> Rows:
    """Return a row for each binding that is possible. A goal without variables always has one."""
    pipeline.check()
    database, steps = pipeline.snapshot.database, pipeline.timeframe.steps
    if pipeline.query.period.filter and len(steps) > 1:
        raise PrmkbError("here --filter needs the goal at one step", hint="name one step with --at.")
    bindings, solved = goal.bindings(), {}
    if goal.is_certain:
        found = f"SELECT *, 0 AS step, 1::DOUBLE AS probability, 0::DOUBLE AS margin FROM ({bindings})"
    else:
        probs, margins = _probabilities(pipeline, goal, steps)
        step, row = np.nonzero((probs > 0) | (margins > 0))
        solved = {
            "solved": {
                "atom": row,
                "step": step,
                "probability": probs[step, row],
                "margin": margins[step, row],
            }
        }
        found = f"FROM ({bindings}) JOIN solved USING (atom)"
    timed = len(steps) > 1 and not goal.is_certain
    if not goal.columns:
        found = f"""SELECT step, coalesce(probability, 0) AS probability, coalesce(margin, 0) AS margin
            FROM range({len(steps) if timed else 1}) AS every(step) LEFT JOIN ({found}) USING (step)"""
    database.execute(f"CREATE OR REPLACE TEMP TABLE answer AS {found}", **solved)

    cells = [f"v{k} AS {quote(name)}" for k, name in enumerate(goal.columns)]
    cells += [f"step + {steps[0]} AS time"] * timed
    cells += ["probability", f"{pipeline.totals.exact} AS exact", *["margin"] * pipeline.query.is_inexact]
    order = ", ".join([*(f"answer.c{k}" for k in range(len(goal.columns))), "answer.step"])
    rows = Rows(f"SELECT {', '.join(cells)} FROM answer ORDER BY {order}", database)
    rows.converged = pipeline.totals.converged
    return rows


def _probabilities(pipeline: Pipeline, goal: Goal, steps: range) -> tuple[Floats, Floats]:
    """Return them and their margins, with a row for each step and a column for each binding."""
    circuit = goal.circuit()
    probs, margins = np.zeros((2, len(steps), len(circuit.outputs)))
    subproblems = _subproblems(pipeline, goal, circuit, steps)
    for (rows, number), solution in pipeline.in_workers(Plan.run, subproblems):
        solution = pipeline.note(solution)
        probs[:, rows] = solution.beliefs[1::2].reshape(len(steps), -1)[:, number]
        margins[:, rows] = solution.every_margin[1::2].reshape(len(steps), -1)[:, number]
    return checked(probs, margins=margins), margins


def _subproblems(
    pipeline: Pipeline, goal: Goal, circuit: Circuit, steps: range
) -> Iterator[tuple[tuple[Ints, Ints], Subproblem]]:
    """Yield, a chunk at a time, the components that the bindings reach, with the gates and their outputs.

    With each come the bindings, and which output each of them is: several may share one.
    """
    snapshot, catalog = pipeline.snapshot, pipeline.snapshot.catalog.with_gates(circuit.kinds)
    terminals = terminals_of(snapshot.database, circuit)
    piece = circuit.components(terminals.component)
    chunk = _chunks(pipeline, circuit, terminals, piece, len(steps))
    for each in distinct(chunk[circuit.outputs]).tolist():
        rows = np.flatnonzero(chunk[circuit.outputs] == each)
        part, ours = circuit.only(chunk == each), terminals[chunk[: circuit.terminals] == each]
        components = distinct(ours.component) if len(ours) else snapshot.components[0][:1]
        keys = [pipeline.timeframe.keys_at(ours, step) for step in steps]
        network = pipeline.subproblems.around(components, distinct(np.concatenate(keys)))[0]
        network, wiring = replace(network, definitions=catalog), Wiring.of(catalog, part, ours.attribute)
        number, first = factorize(part.outputs)
        outputs, at = [NO_INTS], [network.places(some) for some in keys]
        for place in at:
            network, nodes = _with_gates(network, goal, part, wiring, place)
            outputs.append(nodes[part.outputs[first]])
        share = len(rows) / len(circuit.outputs)
        yield (rows, number), pipeline.subproblems.of_network(network, np.concatenate(outputs), share)


def _chunks(pipeline: Pipeline, circuit: Circuit, terminals: Variables, piece: Ints, steps: int) -> Ints:
    """Number the nodes, alike within each piece, so that about a chunk of variables shares a number."""
    size, once = np.bincount(piece, minlength=len(circuit)), factorize(terminals.component)[1]
    if len(once) > FEW:
        components, variables = pipeline.snapshot.components
        np.add.at(size, piece[once], variables[places(components, terminals.component[once])])
    asked = marks(len(circuit), piece[circuit.outputs])
    return np.where(
        asked, offsets(size * asked * steps)[:-1] // pipeline.settings.budget.chunk_variables, -1
    )[piece]


def _with_gates(
    network: GroundNetwork, goal: Goal, circuit: Circuit, wiring: Wiring, terminals: Ints
) -> tuple[GroundNetwork, Ints]:
    """Add a circuit whose terminals are at some places, or at -1 outside their lives. Return its nodes."""
    catalog, count = network.definitions, len(circuit) - circuit.terminals
    like = np.append(terminals, np.zeros(count, np.int64)).clip(min=0)[
        circuit.components(np.arange(circuit.terminals))
    ]
    network, gates = editing.with_variables(network, np.full(count, 2), like[circuit.terminals :])
    network.variables.instance[gates] = ~network.variables.instance[gates]
    first, nodes = len(network.tables.cpt), np.append(terminals, gates)
    network = replace(
        network, tables=network.tables.with_empty(catalog.first_gate + np.arange(wiring.kind.max() + 1))
    )
    attributes = np.array(goal.attributes, np.int64)
    defined = np.flatnonzero(among(network.variables.attribute[: len(network) - count], attributes))
    network.undirected[defined] = False
    arcs = replace(wiring.arcs, child=nodes[wiring.arcs.child], parent=nodes[wiring.arcs.parent])
    tables = first + np.append(0 * defined, wiring.kind[circuit.terminals :])
    network = editing.with_families(network, np.append(defined, gates), tables, arcs[arcs.parent >= 0])
    if len(defined):
        arcs = network.arcs
        is_gate = network.tables.definition[network.table] >= catalog.first_gate
        if len(cycle := find_cycle(arcs.child, arcs.parent, ~is_gate[arcs.child])):
            raise goal.circular(int(network.variables.attribute[cycle[among(cycle, defined)][0]]))
    return network, nodes
