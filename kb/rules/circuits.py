"""The circuit of the uncertain rules: atom = OR over its ground rules of (AND of their uncertain conditions).

SQL finds the ground rules. Here their rows become gates.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prmkb.base.arrays import NO_INTS, Floats, Ints, distinct, factorize, factorize_rows
from prmkb.errors import Location
from prmkb.graph.gates import AND, NOT, OR, Circuit
from prmkb.rules.circuit_builder import CircuitBuilder
from prmkb.rules.counts import Comparisons, CountGates
from prmkb.rules.evaluation import Evaluation
from prmkb.rules.resolved import Atom, Count, Negation, Relation, Rule
from prmkb.rules.strata import Program, reached

LARGEST_BOUND = 1 << 30
"""No count is as large, so a larger bound compares in the same way."""


def rules_to_ground(program: Program, wanted: Sequence[Relation]) -> Iterator[list[Rule]]:
    """Yield the rules of the uncertain predicates that the `wanted` ones need, a statement's worth at a time:
    each rule with a body alone, and the facts of a predicate together."""
    needed = reached(program.calls, wanted) & program.uncertain
    for name, rules in program.rules.items():
        if name in needed:
            yield from ([rule] for rule in rules if rule.body)
            if facts := [rule for rule in rules if not rule.body]:
                yield facts


def circuit_of(
    evaluation: Evaluation, attributes: Sequence[Relation], goal: Relation | None = None
) -> Circuit:
    """Return the circuit that defines some attributes. Its outputs are the atoms of the `goal`.

    Only the circuit of a goal may have tallies, since any other is stored.
    """
    wanted = [*attributes, goal] if goal else list(attributes)
    evaluation.compute(wanted)
    grounder = _Grounder(evaluation, with_tallies=goal is not None)
    for rules in rules_to_ground(evaluation.program, wanted):
        grounder.add(rules[0], evaluation.ground_rules(rules))
    outputs = grounder.atoms(goal, np.arange(evaluation.atoms[goal])) if goal else NO_INTS
    return grounder.builder.finish(outputs, evaluation.catalog)


class _Grounder:
    """Turns the ground rules of a program into gates, a rule at a time."""

    def __init__(self, evaluation: Evaluation, with_tallies: bool) -> None:
        self.builder = CircuitBuilder()
        self._evaluation, self._with_tallies = evaluation, with_tallies
        self._first_atom: dict[Relation, int] = {}

    def add(self, rule: Rule, columns: list[NDArray[Any]]) -> None:
        """Add the ground rules of one rule, whose `columns` are those of `Writer.ground_rules`."""
        head, *inputs = columns
        ground_rules = self.builder.gates(AND, len(head))
        if rule.head.relation.kind == "attribute":
            self.builder.connect(self.builder.terminals(head, rule.head.relation.name), ground_rules)
        else:
            self.builder.connect(self.atoms(rule.derives, head), ground_rules)
        conditions = self._evaluation.program.uncertain_conditions(rule)
        for condition, first, second in zip(conditions, inputs[::2], inputs[1::2], strict=True):
            if isinstance(condition, Count):
                nodes = self._counts(condition, group=first, bound=second, place=rule.place)
            elif isinstance(condition, Negation):
                nodes = self._negations(condition.atom, rows=first)
            elif condition.relation.kind == "attribute":
                nodes = self._state_tests(instance=first, test=second)
            else:
                nodes = self.atoms(condition.relation, rows=first)
            self.builder.connect(ground_rules, nodes)

    def atoms(self, name: Relation, rows: Ints) -> Ints:
        """Return the gates of some rows of a predicate."""
        if name not in self._first_atom:
            gates = self.builder.gates(OR, self._evaluation.atoms[name])
            self._first_atom[name] = int(gates[0]) if len(gates) else 0
        return self._first_atom[name] + rows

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

    def _counts(self, count: Count, group: Ints, bound: Floats, place: Location) -> Ints:
        """Return gates that compare counts with bounds. A `group` is the first of the rows that it counts."""
        evaluation = self._evaluation
        number, first = factorize_rows(group, bound)
        group, bound = group[first], bound[first].clip(-1, LARGEST_BOUND)
        group_of_row, row = evaluation.database.arrays(evaluation.writer.groups(count.atom)).values()
        order = np.lexsort((row, group_of_row))
        start = group_of_row[order].searchsorted(group)
        size = group_of_row[order].searchsorted(group, side="right") - start
        comparisons = Comparisons(self.atoms(count.atom.relation, row[order]), group, start, size, bound)
        gates = CountGates(self.builder, evaluation.allowance, place)
        return gates.compare(count.operator, comparisons, self._with_tallies)[number]
