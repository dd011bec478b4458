"""A hierarchical goal over independent facts needs no circuit: its *safe plan* is one SELECT.

    P(A and B)          = P(A) P(B),                 if A and B share no open variable
    P(exists x: A(x))   = 1 - Π_x (1 - P(A(x))),     if x stands in every atom of A

See Dalvi and Suciu, "Efficient query evaluation on probabilistic databases" (2007). Both steps need the facts
to be independent, so each choice may be read only once, and none may be stored, where findings could bear on
it.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import networkx as nx

from prmkb.rules.gates.choices import Choices
from prmkb.rules.program.resolved import (
    NOTHING,
    Atom,
    Constant,
    Relation,
    Rule,
    Term,
    Variable,
    predicate,
    variables_in,
)
from prmkb.rules.program.strata import Program
from prmkb.rules.sql.joins import Join
from prmkb.rules.sql.relations import Context, Relations, column_names
from prmkb.store.file.database import Database
from prmkb.store.tables.user_tables import numeric_table

MAX_ATOMS = 50
_ANY = "CASE WHEN sum(p) < 1e-5 THEN sum(p) - (sum(p) * sum(p) - sum(p * p)) / 2 ELSE 1 - product(1 - p) END"
"""The probability that any of some independent events occurs. Where it is tiny, the series keeps its
digits."""


class _Facts(NamedTuple):
    """The rows that match an atom of a table, each with its probability."""

    atom: Atom
    probability: Term

    @property
    def variables(self) -> set[Variable]:
        return variables_in(self.atom)


class SafePlan:
    def __init__(self, program: Program, goal: Rule, facts: Sequence[_Facts]) -> None:
        self._program, self._goal, self._facts = program, goal, facts
        variables = sorted({each for one in facts for each in one.variables}, key=lambda each: each.name)
        self._column = {variable: f"x{k}" for k, variable in enumerate(variables)}
        self._shown = [term for term in goal.head.terms if isinstance(term, Variable)]

    @staticmethod
    def of(
        program: Program, goal: Relation, choices: Choices, stored: Collection[Relation]
    ) -> "SafePlan | None":
        """Return the plan of a goal that joins only tables and `choices` over them, if it has one.

        It may read none of the `stored` predicates and choices.
        """
        rule, *others = program.rules[goal]
        facts = _Unfolding(program, choices, stored).facts(rule, {})
        if others or not facts or goal not in program.uncertain:
            return None
        plan = SafePlan(program, rule, facts)
        if plan._shown != list(rule.head.terms) and rule.head.terms != (NOTHING,):
            return None
        is_hierarchical = plan._select(dict.fromkeys(range(len(facts)), ""), set(plan._shown)) is not None
        return plan if is_hierarchical else None

    def bindings(self, database: Database, context: Context, copies: Mapping[str, str]) -> str | None:
        """Return a SELECT of the bindings in order, with the cells v0, v1, ... and their `probability`.

        There is none if some probability is no number from 0 to 1.
        """
        numeric = self._numeric_tables(database, copies)
        relations = Relations(self._program, replace(context, tables={**context.tables, **numeric}))
        sources = {}
        for number, facts in enumerate(self._facts):
            variables = tuple(each for each in self._column if each in facts.variables)
            head = Atom(predicate(""), (*variables, facts.probability))
            join = Join(Rule(head, (facts.atom,), self._goal.place), relations, {})
            *cells, text = join.head()
            is_numeric = numeric and isinstance(facts.probability, Variable)
            probability = f"{text}::DOUBLE" if is_numeric else f"as_number({text})"
            names = ", ".join([*(self._column[each] for each in variables), "p"])
            rows = f"SELECT DISTINCT * FROM ({join.select([*cells, probability])}) AS facts({names})"
            is_wrong = "NOT coalesce(p BETWEEN 0 AND 1, false)"
            if database.execute(f"FROM ({join.select([f'{probability} AS p'])}) WHERE {is_wrong} LIMIT 1"):
                return None
            sources[number] = rows
        cells = [f"{self._column[each]}::VARCHAR AS v{k}" for k, each in enumerate(self._shown)]
        select = self._select(sources, set(self._shown))
        return f"SELECT {', '.join([*cells, 'p AS probability'])} FROM ({select}) WHERE p > 0 ORDER BY ALL"

    def _select(self, sources: Mapping[int, str], fixed: set[Variable]) -> str | None:
        """Return a SELECT of P(some facts all hold), for each value of those of their variables that are
        `fixed`. There is none unless the others are hierarchical."""
        variables = {number: self._facts[number].variables for number in sources}
        keys = [
            column
            for each, column in self._column.items()
            if each in fixed and any(each in own for own in variables.values())
        ]
        sharing: nx.Graph[int | Variable] = nx.Graph()
        sharing.add_nodes_from(sources)
        sharing.add_edges_from((number, each) for number in sources for each in variables[number] - fixed)
        parts = [{k: sources[k] for k in sources if k in part} for part in nx.connected_components(sharing)]
        if len(parts) > 1:
            selects = [self._select(part, fixed) for part in parts]
            return self._product(parts, selects, keys) if all(selects) else None
        roots = set.intersection(*variables.values()) - fixed
        if not roots:
            return f"FROM ({next(iter(sources.values()))})" if len(sources) == 1 else None
        if not (inner := self._select(sources, fixed | roots)):
            return None
        groups = f"GROUP BY {', '.join(keys)}" if keys else "HAVING count(*) > 0"
        return f"SELECT {', '.join([*keys, _ANY])} AS p FROM ({inner}) {groups}"

    def _product(
        self, parts: Sequence[Collection[int]], selects: Sequence[str | None], keys: Sequence[str]
    ) -> str:
        joined, known = "", set[str]()
        for k, (part, select) in enumerate(zip(parts, selects, strict=True)):
            variables = {each for number in part for each in self._facts[number].variables}
            own = {self._column[each] for each in variables}.intersection(keys)
            if not k:
                joined = f"({select}) AS part0"
            elif own & known:
                joined += f" JOIN ({select}) AS part{k} USING ({', '.join(sorted(own & known))})"
            else:
                joined += f" CROSS JOIN ({select}) AS part{k}"
            known |= own
        product = " * ".join(f"part{k}.p" for k in range(len(parts)))
        return f"SELECT {', '.join([*keys, product])} AS p FROM {joined}"

    def _numeric_tables(self, database: Database, copies: Mapping[str, str]) -> dict[str, str]:
        """Return each table with its cells as numbers, if all are, and they join just as their texts
        would."""
        tables, uses = {}, defaultdict[Term, list[bool]](list)
        for atom in (facts.atom for facts in self._facts):
            name = atom.relation.name
            if name not in copies or not (found := numeric_table(database, copies[name])):
                return {}
            table, is_whole = found
            tables[name] = f"(FROM {table} AS numbers({column_names(atom.terms)}))"
            for term, each in zip(atom.terms, is_whole, strict=True):
                uses[term].append(each)
        is_alike = (
            isinstance(term, Variable) and (all(wholes) or (len(wholes) == 1 and term not in self._shown))
            for term, wholes in uses.items()
        )
        return tables if all(is_alike) else {}


class _Unfolding:
    """Puts the body of each predicate's only rule in the place of its atom, until only tables are left."""

    def __init__(self, program: Program, choices: Choices, stored: Collection[Relation]) -> None:
        self._program, self._choices, self._fresh = program, choices, count()
        self._stored = stored
        self._chosen: set[Relation] = set()

    def facts(self, rule: Rule, terms: Mapping[Term, Term]) -> list[_Facts] | None:
        """Return what the body of a rule reads, once some of its variables are replaced by other `terms`."""
        if not rule.body or len(rule.atoms) < len(rule.body) or rule.lacking():
            return None
        found = list[_Facts]()
        for atom in rule.atoms:
            called = replace(atom, terms=tuple(terms.get(each, each) for each in atom.terms))
            if next(self._fresh) > MAX_ATOMS or not (facts := self._of_atom(called)):
                return None
            found += facts
        return found

    def _of_atom(self, atom: Atom) -> list[_Facts] | None:
        name = atom.relation
        if any(term.classes is not None for term in atom.terms):
            return None
        if name.kind != "predicate":
            return [_Facts(atom, Constant("1"))] if name.kind == "table" else None
        rule, *others = self._program.rules[name]
        terms: dict[Term, Term] = dict(zip(rule.head.terms, atom.terms, strict=True))
        if others or name in self._stored:
            return None
        if rule.role == "choice":
            return self._of_choice(rule, atom)
        if len(terms) < len(atom.terms) or any(isinstance(each, Constant) and each.text for each in terms):
            return None
        call = next(self._fresh)
        own: dict[Term, Term] = {
            each: replace(each, name=f"{each.name} {call}") for each in variables_in(*rule.atoms)
        }
        return self.facts(rule, own | terms)

    def _of_choice(self, rule: Rule, atom: Atom) -> list[_Facts] | None:
        """The rule of a choice has all its variables in its head, and then its probability."""
        choice = self._choices.get(atom.relation)
        if not choice or choice.heads > 1 or choice.unknowns or atom.relation in self._chosen:
            return None
        self._chosen.add(atom.relation)
        written = rule.head.terms[: choice.arity]
        if len(rule.body) != 1 or len(variables_in(replace(atom, terms=written))) < choice.arity:
            return None
        terms: dict[Term, Term] = dict(zip(written, atom.terms, strict=False))
        if not (facts := self.facts(rule, terms)) or rule.atoms[0].relation.kind != "table":
            return None
        return [_Facts(facts[0].atom, terms.get(rule.head.terms[-1], rule.head.terms[-1]))]
