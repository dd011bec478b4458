"""The circuit of the uncertain rules. Each atom is an OR of the ways in which it may be derived, and each of
those an AND of its uncertain conditions."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prmkb.base.arrays import NO_INTS, Floats, Ints, distinct, factorize, factorize_rows, ranges
from prmkb.errors import Location, PrmkbError
from prmkb.graph.gates import AND, BASIC_GATES, NOT, OR, Circuit, Gate
from prmkb.rules.evaluation import Evaluation, too_large
from prmkb.rules.resolved import Atom, Count, Negation, Relation, Rule
from prmkb.rules.statements import MAX_GROUND_RULES
from prmkb.rules.strata import reached

NAME_BITS = 20
MAX_COUNTED = 500_000
"""Inputs of thresholds, where the same atoms are counted against many."""


def statements(evaluation: Evaluation, wanted: Sequence[Relation]) -> Iterator[tuple[Rule, str]]:
    """Yield the rules of the uncertain predicates that some need, each with the query of its ground rules."""
    program = evaluation.program
    needed = reached(program.calls, wanted) & program.uncertain
    for rules in (rules for name, rules in program.rules.items() if name in needed):
        facts = [rule for rule in rules if not rule.body]
        for some in [*([rule] for rule in rules if rule.body), *[facts] * bool(facts)]:
            yield some[0], evaluation.writer.ground_rules(some)


def circuit_of(
    evaluation: Evaluation, attributes: Sequence[Relation], goal: Relation | None = None
) -> Circuit:
    """Return the circuit that defines some attributes. Its outputs are the atoms of the `goal`."""
    wanted = [*attributes, *filter(None, [goal])]
    evaluation.compute(wanted)
    builder = _Builder(evaluation)
    for rule, statement in statements(evaluation, wanted):
        columns = list(evaluation.limited(rule, evaluation.database.arrays, statement).values())
        if len(columns[0]) > MAX_GROUND_RULES:
            raise too_large(rule, MAX_GROUND_RULES)
        # DuckDB returns rows in any order, and a plan must not depend on that.
        order = np.lexsort(columns[::-1])
        builder.add(rule, [column[order] for column in columns])
    return builder.circuit(builder.atoms(goal, np.arange(evaluation.atoms[goal])) if goal else NO_INTS)


class _Builder:
    """Gates are numbered from zero. Until the end, a terminal is the complement of its instance and name."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation, self._count = evaluation, 0
        self._kinds = {gate: k for k, gate in enumerate(BASIC_GATES)}
        self._place: Location | None = None
        self._names: dict[str, int] = {}
        self._first_atom: dict[Relation, int] = {}
        self._kind, self._children, self._parents = [NO_INTS], [NO_INTS], [NO_INTS]

    def add(self, rule: Rule, columns: list[NDArray[Any]]) -> None:
        (head, *others), self._place = columns, rule.place
        ways = self._gates(AND, len(head))
        if rule.head.relation.kind == "attribute":
            self._join(self._terminals(head, rule.head.relation.name), ways)
        else:
            self._join(self.atoms(rule.derives, head), ways)
        for condition, one, other in zip(self._conditions(rule), others[::2], others[1::2], strict=True):
            self._join(ways, condition(one, other))

    def _conditions(self, rule: Rule) -> list[Callable[[Any, Any], Ints]]:
        """In the order of the columns of `Writer.ground_rules`, say how each pair becomes a node."""
        uncertain = self._evaluation.program.uncertain
        return [
            *(partial(self._atoms_at, atom) for atom in rule.atoms if atom.relation in uncertain),
            *(self._tests for atom in rule.atoms if atom.relation.kind == "attribute"),
            *(
                partial(self._counts, c)
                for c in rule.body
                if isinstance(c, Count) and c.atom.relation in uncertain
            ),
            *(
                partial(self._negations, n.atom)
                for n in rule.body
                if isinstance(n, Negation) and n.atom.relation in uncertain
            ),
        ]

    def atoms(self, name: Relation, rows: Ints) -> Ints:
        if name not in self._first_atom:
            self._first_atom[name] = self._count
            self._gates(OR, self._evaluation.atoms[name])
        return self._first_atom[name] + rows

    def _atoms_at(self, atom: Atom, rows: Ints, _: Ints) -> Ints:
        return self.atoms(atom.relation, rows)

    def _tests(self, instance: Ints, test: Ints) -> Ints:
        number, first = factorize_rows(instance, test)
        nodes, tests = np.empty(len(first), np.int64), list(self._evaluation.writer.tests)
        for each in distinct(test).tolist():
            ours = test[first] == each
            nodes[ours] = self._over(
                tests[each].gate, self._terminals(instance[first[ours]], tests[each].name)
            )
        return nodes[number]

    def _negations(self, atom: Atom, rows: Ints, _: Ints) -> Ints:
        """An atom that is not possible has the row -1, and a NOT without inputs is true."""
        number, first = factorize(rows)
        nodes, possible = self._gates(NOT, len(first)), rows[first] >= 0
        self._join(nodes[possible], self.atoms(atom.relation, rows[first[possible]]))
        return nodes[number]

    def _counts(self, count: Count, group: Ints, bound: Floats) -> Ints:
        """Each comparison says that the count reaches one threshold, or that it does not reach another."""
        number, first = factorize_rows(group, bound)
        group, bound = group[first], bound[first].clip(-1, 1 << 30)
        first_row, member = self._evaluation.database.arrays(
            self._evaluation.writer.groups(count.atom)
        ).values()
        order = np.lexsort((member, first_row))
        starts = first_row[order].searchsorted(group)
        sizes = first_row[order].searchsorted(group, side="right") - starts
        reach = partial(self._at_least, self.atoms(count.atom.relation, member[order]), starts, sizes)
        equal, more = np.ceil(bound).astype(np.int64), np.floor(bound).astype(np.int64) + 1
        if count.operator in (">=", ">"):
            return reach(equal if count.operator == ">=" else more)[number]
        if count.operator in ("<", "<="):
            return self._over(NOT, reach(equal if count.operator == "<" else more))[number]
        exactly = self._over(AND, reach(equal))
        self._join(exactly, self._over(NOT, reach(more)))
        return (exactly if count.operator == "=" else self._over(NOT, exactly))[number]

    def _at_least(self, members: Ints, starts: Ints, sizes: Ints, least: Ints) -> Ints:
        """Return gates that say that at least so many of members[starts : starts + sizes] hold.

        Where most of them must, it is cheaper to count those that do not.
        """
        nodes, is_open = np.empty(len(least), np.int64), (least > 0) & (least <= sizes)
        threshold, sizes = np.where(least <= 0, 0, np.where(is_open, least, 1)), sizes * is_open
        if sizes.sum() > max(MAX_COUNTED, 10 * len(members)):
            hint = "compare the count with a number, or declare a `count` aggregate in the model."
            raise PrmkbError(f"the counts have over {MAX_COUNTED:,} inputs in all", self._place, hint)
        mirrored = is_open & (2 * threshold > sizes + 2)
        threshold[mirrored] = (sizes - threshold + 1)[mirrored]
        for each in distinct(threshold).tolist():
            gate = {0: AND, 1: OR}.get(each, Gate("atleast", each))
            nodes[threshold == each] = self._gates(gate, int((threshold == each).sum()))
        inputs = np.append(members, self._over(NOT, members) if mirrored.any() else NO_INTS)
        self._join(nodes.repeat(sizes), inputs[ranges(starts + len(members) * mirrored, sizes)])
        nodes[mirrored] = self._over(NOT, nodes[mirrored])
        return nodes

    def _terminals(self, instance: Ints, name: str) -> Ints:
        return ~(instance << NAME_BITS | self._names.setdefault(name, len(self._names)))

    def _gates(self, gate: Gate, count: int) -> Ints:
        self._kind.append(np.full(count, self._kinds.setdefault(gate, len(self._kinds))))
        self._count += count
        return np.arange(self._count - count, self._count)

    def _over(self, gate: Gate, inputs: Ints) -> Ints:
        """Return a gate for each of the inputs."""
        self._join(nodes := self._gates(gate, len(inputs)), inputs)
        return nodes

    def _join(self, children: Ints, parents: Ints) -> None:
        self._children.append(children)
        self._parents.append(parents)

    def circuit(self, outputs: Ints) -> Circuit:
        ends = np.concatenate([*self._children, *self._parents])
        is_terminal = ends < 0
        number, first = factorize(keys := ~ends[is_terminal])
        ends += len(first)
        ends[is_terminal] = number
        child, parent = np.split(ends, 2)
        order, names = np.argsort(child, kind="stable"), np.array(list(self._names), object)
        name, kind = keys[first] & (1 << NAME_BITS) - 1, np.concatenate([0 * first, *self._kind])
        whole = Circuit(
            keys[first] >> NAME_BITS,
            names[name],
            tuple(self._kinds),
            kind,
            child[order],
            parent[order],
            outputs + len(first),
        )
        catalog = self._evaluation.catalog
        timed = set(catalog.attribute_name[~catalog.attribute_static])
        return whole.simplified(np.array([each not in timed for each in names], bool)[name])
