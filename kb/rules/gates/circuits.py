"""The circuit of the uncertain rules: atom = OR over its ground rules of (AND of their uncertain conditions).

SQL finds the ground rules. Here their rows become gates.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prmkb.base.arrays import NO_INTS, Bools, Floats, Ints, distinct, factorize, factorize_rows
from prmkb.base.directed_graphs import strong_components
from prmkb.errors import PrmkbError
from prmkb.graph.gates import AND, NOT, OR, Circuit, Gate
from prmkb.rules import varying
from prmkb.rules.gates.choices import Choices, outcome_type, probabilities_of
from prmkb.rules.gates.circuit_builder import CircuitBuilder
from prmkb.rules.gates.counts import Comparisons, CountGates
from prmkb.rules.gates.sums import WeighedGates
from prmkb.rules.program.resolved import Atom, Count, Negation, Relation, Rule
from prmkb.rules.program.strata import Program, reached
from prmkb.rules.reading.datalog import follows_prolog
from prmkb.rules.sql.evaluation import Evaluation

LARGEST_BOUND = 1 << 30
"""No count is as large, so a larger bound compares in the same way."""


class GroundRules(NamedTuple):
    rule: Rule
    columns: list[NDArray[Any]]
    """The columns that `Writer.ground_rules` gives."""


class Stored(NamedTuple):
    """The variables that the rows of a predicate, or of a choice, are stored as."""

    attribute: str
    instance: Ints
    """The instance of each row, or -1 if it is not stored."""
    is_settled: Bools
    """Marks the atoms that have their definitions already, and so need no ground rules."""


def rules_to_ground(program: Program, wanted: Sequence[Relation]) -> Iterator[list[Rule]]:
    """Yield the rules of the uncertain predicates that the `wanted` ones need, a statement's worth at a time:
    each rule with a body alone, and the facts of a predicate together."""
    needed = (reached(program.calls, wanted) & program.uncertain) - program.sure_choices
    for name, rules in program.rules.items():
        if name in needed:
            yield from ([rule] for rule in rules if rule.body)
            if facts := [rule for rule in rules if not rule.body]:
                yield facts


def ground_rules_of(evaluation: Evaluation, wanted: Sequence[Relation]) -> list[GroundRules]:
    evaluation.compute(wanted)
    return [
        GroundRules(rules[0], evaluation.ground_rules(rules))
        for rules in rules_to_ground(evaluation.program, wanted)
    ]


def circuit_of(
    evaluation: Evaluation,
    ground_rules: Sequence[GroundRules],
    stored: Mapping[Relation, Stored],
    choices: Choices,
    goal: Relation | None = None,
) -> Circuit:
    """Return the circuit that defines the heads of some ground rules. Its outputs are the atoms of the
    `goal`.

    Only the circuit of a goal may have tallies and random nodes, since any other is stored.
    """
    grounder = _Grounder(evaluation, stored, choices, with_tallies=goal is not None)
    for rule, columns in ground_rules:
        grounder.add(rule, columns)
    outputs = grounder.atoms(goal, np.arange(evaluation.atoms[goal])) if goal else NO_INTS
    circuit = grounder.builder.finish(outputs, evaluation.catalog)
    _refuse_negative_cycles(evaluation.program, circuit)
    return circuit


def _refuse_negative_cycles(program: Program, circuit: Circuit) -> None:
    """Refuse ground rules in which an atom depends on its own negation. Only a ProbLog file can have any."""
    negating = [pair for pair in program.unstratified(program.needs) if follows_prolog(pair[0].place)]
    if not negating:
        return
    strong = strong_components(len(circuit), circuit.child, circuit.parent)
    recursive = circuit.child[strong[circuit.child] == strong[circuit.parent]]
    if not all(circuit.kinds[kind] in (AND, OR) for kind in distinct(circuit.kind[recursive]).tolist()):
        rule, negated = negating[0]
        names = program.names_on_cycle(rule, negated)
        message = f"the rules have a negative cycle through {names}: an atom depends on its own negation"
        raise PrmkbError(message, rule.place, "derive what is negated without this rule's head.")


class _Grounder:
    """Turns the ground rules of a program into gates, a rule at a time."""

    def __init__(
        self, evaluation: Evaluation, stored: Mapping[Relation, Stored], choices: Choices, with_tallies: bool
    ) -> None:
        self.builder = CircuitBuilder()
        self._evaluation, self._with_tallies = evaluation, with_tallies
        self._stored, self._choices = stored, choices
        self._nodes: dict[Relation, Ints] = {}
        self._drawn: dict[Relation, list[Ints]] = {}

    def add(self, rule: Rule, columns: list[NDArray[Any]]) -> None:
        """Add the ground rules of one rule, whose `columns` are those of `Writer.ground_rules`."""
        program = self._evaluation.program
        if rule.role == "varying":
            atoms = self._evaluation.writer.table(rule.derives)
            rows, gates = varying.conditions(self._evaluation.database, self.builder, rule, atoms)
            self.builder.connect(self.atoms(rule.derives, rows), gates)
            return
        if rule.derives in self._stored and rule.role != "choice":
            is_open = ~self._stored[rule.derives].is_settled[columns[0]]
            columns = [column[is_open] for column in columns]
        head, *inputs = columns
        if not len(head):
            return
        nodes = []
        for condition, first, second in zip(
            program.uncertain_conditions(rule), inputs[::2], inputs[1::2], strict=True
        ):
            if isinstance(condition, Count):
                nodes.append(self._counts(condition, group=first, bound=second, rule=rule))
            elif isinstance(condition, Negation):
                nodes.append(self._negations(condition.atom, rows=first))
            elif condition.relation.kind == "attribute":
                nodes.append(self._state_tests(instance=first, test=second))
            else:
                if rule.outcome:
                    nodes.append(self._outcomes(condition.relation, first, rule.outcome))
                if condition.relation not in program.sure_choices:
                    nodes.append(self.atoms(condition.relation, rows=first))
        ground_rules = self.builder.gates_over(AND, *nodes) if nodes else self.builder.gates(AND, len(head))
        if rule.head.relation.kind == "attribute":
            self.builder.connect(self.builder.terminals(head, rule.head.relation.name), ground_rules)
        else:
            self.builder.connect(self.atoms(rule.derives, head), ground_rules)

    def atoms(self, name: Relation, rows: Ints) -> Ints:
        """Return the nodes of some rows of a predicate. That of a choice says whether its body holds."""
        if name not in self._nodes:
            nodes = np.zeros(self._evaluation.atoms[name], np.int64)
            is_gate = np.ones(len(nodes), bool)
            if (stored := self._stored.get(name)) and name not in self._choices:
                is_gate = stored.instance < 0
                nodes[~is_gate] = self.builder.terminals(stored.instance[~is_gate], stored.attribute)
            nodes[is_gate] = self.builder.gates(OR, int(is_gate.sum()))
            self._nodes[name] = nodes
        return self._nodes[name][rows]

    def _outcomes(self, choice: Relation, rows: Ints, outcome: int) -> Ints:
        """Return nodes that say that some rows of a choice have an outcome."""
        nodes, is_drawn = np.empty(len(rows), np.int64), np.ones(len(rows), bool)
        if stored := self._stored.get(choice):
            is_drawn = stored.instance[rows] < 0
            terminals = self.builder.terminals(stored.instance[rows[~is_drawn]], stored.attribute)
            gate = Gate("exists", outcome, outcome_type(self._choices[choice].heads).name)
            nodes[~is_drawn] = self.builder.gates_over(gate, terminals)
        if is_drawn.any():
            nodes[is_drawn] = self._drawn_outcomes(choice)[outcome - 1][rows[is_drawn]]
        return nodes

    def _drawn_outcomes(self, choice: Relation) -> list[Ints]:
        """Return for each head of a choice that is not stored the nodes that say that it is chosen.

        The heads are tried in turn: P(head k | none before it) = p_k / (p_k + ... + p_m + p_none).
        """
        if choice not in self._drawn:
            builder = self.builder
            probs = np.roll(probabilities_of(self._evaluation, self._choices[choice]), -1, axis=0)
            left = probs[::-1].cumsum(axis=0)[::-1]
            self._drawn[choice], none_yet = [], list[Ints]()
            for chances in np.divide(probs, left, out=np.zeros_like(probs), where=left > 0)[:-1]:
                tried = builder.chances(chances)
                self._drawn[choice].append(builder.gates_over(AND, tried, *none_yet) if none_yet else tried)
                if len(self._drawn[choice]) < len(probs) - 1:
                    none_yet = [builder.gates_over(AND, builder.gates_over(NOT, tried), *none_yet)]
        return self._drawn[choice]

    def _state_tests(self, instance: Ints, test: Ints) -> Ints:
        """Return gates that say that an attribute of an instance is in a state."""
        number, first = factorize_rows(instance, test)
        instance, test = instance[first], test[first]
        nodes, tests = np.empty(len(first), np.int64), list(self._evaluation.writer.tests)
        for each in distinct(test).tolist():
            terminals = self.builder.terminals(instance[test == each], tests[each].name)
            nodes[test == each] = self.builder.gates_over(tests[each].gate, terminals)
        return nodes[number]

    def _negations(self, atom: Atom, rows: Ints) -> Ints:
        """Return gates that say that some rows of a predicate do not hold.

        An atom that is not possible has the row -1. Its NOT gets no input, and so is true.
        """
        number, first = factorize(rows)
        rows = rows[first]
        nodes, is_possible = self.builder.gates(NOT, len(rows)), rows >= 0
        self.builder.connect(nodes[is_possible], self.atoms(atom.relation, rows[is_possible]))
        return nodes[number]

    def _counts(self, count: Count, group: Ints, bound: Floats, rule: Rule) -> Ints:
        """Return gates that compare counts with bounds. A `group` is the first of the rows that it counts."""
        evaluation = self._evaluation
        number, first = factorize_rows(group, bound)
        group, bound = group[first], bound[first]
        group_of_row, row, weight = evaluation.database.arrays(evaluation.writer.groups(count)).values()
        order = np.lexsort((row, group_of_row))
        start = group_of_row[order].searchsorted(group)
        size = group_of_row[order].searchsorted(group, side="right") - start
        comparisons = Comparisons(self.atoms(count.atom.relation, row[order]), group, start, size, bound)
        if count.function != "count":
            weighed = WeighedGates(self.builder, evaluation.allowance, rule.place)
            return weighed.compare(count.function, count.operator, comparisons, weight[order])[number]
        comparisons = replace(comparisons, bound=bound.clip(-1, LARGEST_BOUND))
        gates = CountGates(self.builder, evaluation.allowance, rule.place)
        if evaluation.program.recurs_through(rule, count):
            return gates.on_a_cycle(count.operator, comparisons)[number]
        return gates.compare(count.operator, comparisons, self._with_tallies)[number]
