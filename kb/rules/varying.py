"""Rules over slots and parameters that vary.

Such a member is read through a predicate with all the values that it may have. Each atom of that predicate is
a gate, which holds at the steps of its spans, or if its link is uncertain, in the state that has it.
So rules are grounded once, however often their links change.
"""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Ints, rows_alike
from prmkb.errors import PrmkbError
from prmkb.graph.gates import AND, BASIC_GATES, OR, Circuit, Gate
from prmkb.rules.gates.circuit_builder import CircuitBuilder
from prmkb.rules.program.resolved import Atom, Relation, Rule, Variable, predicate
from prmkb.rules.program.strata import Program
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.file.database import Database, literal, statement

DURING = "during"
"""The function of a gate without inputs that holds for a span of steps. Its state has the first and the
last."""
_LAST_BITS = 31


def with_varying_members(database: Database, catalog: Catalog, program: Program) -> Program:
    """Return the program in which rules read the members that vary through predicates of their own.

    Rules for slots stay as they are, since they run for each step's own links.
    """
    dated = {name for (name,) in database.execute("SELECT DISTINCT name FROM span")}
    uncertain = {name for (name,) in database.execute("SELECT DISTINCT slot FROM guarded_link")}
    names = dated | uncertain
    added: dict[Relation, Rule] = {}

    def varies(relation: Relation) -> bool:
        return relation.kind in ("slot", "parameter") and relation.name in names

    def through_predicate(atom: Atom, rule: Rule) -> Atom:
        read, (owner, value) = atom.relation, atom.terms
        ends = (Variable("A", owner.classes), Variable("B", value.classes))
        # Atoms whose terms have other classes need predicates of their own, so the key tells those apart.
        classes = str([sorted(end.classes or ()) for end in ends])
        key = read._replace(varying=True, dated=read.name in dated, type=classes)
        head = Atom(predicate(f"{read.name} varying {len(added)}"), ends)
        rows = added.setdefault(key, Rule(head, (Atom(key, ends),), rule.place, role="varying"))
        return replace(atom, relation=rows.head.relation)

    def rewritten(rule: Rule) -> Rule:
        body = (
            through_predicate(each, rule) if isinstance(each, Atom) and varies(each.relation) else each
            for each in rule.body
        )
        return rule if rule.head.relation.kind == "slot" else replace(rule, body=tuple(body))

    if not names or not program.reading(varies):
        return program
    doubtful = program.reading(lambda read: varies(read) and read.name in uncertain)
    for name in program.of_kind("slot"):
        if name in doubtful:
            message = f"the slot {name.name} would be uncertain, since its rules read an uncertain link"
            hint = "derive a predicate or an attribute instead."
            raise PrmkbError(message, program.rules[name][0].place, hint)
    program = Program([*[rewritten(rule) for rule in program], *added.values()])
    program.refuse_static_heads(catalog, "a slot or a parameter")
    return program


def rows_of(member: Relation) -> str:
    """Return a query for each value that a member may have, as c0 and c1, with when it holds."""
    return statement(f"rules/varying_{member.kind}").format(name=literal(member.name), stated=member.stated)


def conditions(database: Database, builder: CircuitBuilder, rule: Rule, atoms: str) -> tuple[Ints, Ints]:
    """Return pairs of a row of the table `atoms`, which a varying `rule` derives, and a gate under which it
    holds."""
    member = next(atom.relation for atom in rule.atoms if atom.relation.varying)
    rows = f"{atoms} JOIN ({rows_of(member)}) USING (c0, c1)"
    select = f"SELECT atom, first_step, last_step, owner, ordinal, state, type FROM {rows} ORDER BY ALL"
    atom, first, last, owner, ordinal, state, type_ = database.arrays(select).values()
    gates, is_sure = np.empty(len(atom), np.int64), owner < 0
    if member.dated:
        gates[is_sure] = builder.gates_with_states(DURING, (first << _LAST_BITS | last)[is_sure])
    else:
        gates[is_sure] = builder.gates(AND, int(is_sure.sum()))
    types = np.unique(type_, return_inverse=True)[1]
    for alike in rows_alike(np.flatnonzero(~is_sure), ordinal, state, types):
        example = alike[0]
        links = builder.terminals(owner[alike], f"link {ordinal[example]}")
        gates[alike] = builder.gates_over(Gate("exists", int(state[example]), type_[example]), links)
    return atom, gates


def spans_in(circuit: Circuit) -> tuple[Ints, Ints, Ints]:
    """Return the nodes that hold for a span of steps, with its first and its last."""
    span = np.array([gate.state if gate.function == DURING else -1 for gate in circuit.kinds])[circuit.kind]
    nodes = np.flatnonzero(span >= 0)
    return nodes, span[nodes] >> _LAST_BITS, span[nodes] & (1 << _LAST_BITS) - 1


def at_step(circuit: Circuit, step: int) -> Circuit:
    """Return a circuit as it is at one step. An AND without inputs is true, and such an OR is false."""
    kinds = tuple(gate for gate in circuit.kinds if gate.function != DURING)
    if len(kinds) == len(circuit.kinds):
        return circuit
    numbers: dict[Gate, int] = {gate: number for number, gate in enumerate(kinds)}
    kind = np.array([numbers.get(gate, -1) for gate in circuit.kinds])[circuit.kind]
    nodes, first, last = spans_in(circuit)
    kind[nodes] = np.where((first <= step) & (step <= last), BASIC_GATES.index(AND), BASIC_GATES.index(OR))
    return replace(circuit, kinds=kinds, kind=kind)
