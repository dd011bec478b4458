"""The least model of a Datalog program in many worlds at once, by a naive fixpoint.

A relation maps each tuple to a vector of truth values, one for each world. An atom is (name, terms), where a
term in capitals is a variable. Other conditions are ("not", atom), ("count", variable, body, operator,
number) and (operator, term, term). A rule is (head, body), and a stratum a list of rules.
"""

import operator
from collections import defaultdict

import numpy as np

OPERATORS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le}
OPERATORS |= {">": operator.gt, ">=": operator.ge}


class LeastModel:
    def __init__(self, worlds, facts, strata, forced=()):
        """`facts` are relations. `forced` maps (name, id) to the truth value that replaces its rules."""
        self.always, self.relations = np.ones(worlds, bool), defaultdict(dict)
        for name, rows in facts.items():
            self.relations[name] = {row: self.always & holds for row, holds in rows.items()}
        forced = dict(forced)
        for (name, id_), value in forced.items():
            self.relations[name][id_,] = self.always & value
        for rules in strata:
            while self._apply(rules, forced):
                pass

    def _apply(self, rules, forced):
        changed = False
        for (name, terms), body in rules:
            for binding, holds in list(self.matches(body)):
                row = tuple(binding.get(term, term) for term in terms)
                before = self.relations[name].get(row, ~self.always)
                if (name, *row) not in forced and (holds & ~before).any():
                    self.relations[name][row], changed = before | holds, True
        return changed

    def matches(self, body, binding=(), holds=True):
        """Conditions are taken in order, so atoms come first."""
        binding, holds = dict(binding), self.always & holds
        if not body:
            yield binding, holds
            return
        (kind, *parts), rest = body[0], body[1:]
        if kind == "not":
            found = [each for _, each in self.matches(parts, binding)]
            yield from self.matches(rest, binding, holds & ~np.any([~self.always, *found], axis=0))
        elif kind == "count":
            counted, inner, sign, number = parts
            rows = self.answers([counted], inner, {k: v for k, v in binding.items() if k != counted})
            total = sum(rows.values(), 0 * self.always)
            yield from self.matches(
                rest, binding, holds & OPERATORS[sign](total, int(binding.get(number, number)))
            )
        elif kind in OPERATORS:
            if OPERATORS[kind](*(binding.get(term, term) for term in parts)):
                yield from self.matches(rest, binding, holds)
        else:
            for row, also in list(self.relations[kind].items()):
                more = dict(binding)
                pairs = [(term, cell) for term, cell in zip(parts[0], row, strict=True) if term != "_"]
                if all(
                    (more.setdefault(term, cell) if term.isupper() else term) == cell for term, cell in pairs
                ):
                    yield from self.matches(rest, more, holds & also)

    def answers(self, variables, body, binding=()):
        rows = defaultdict(lambda: ~self.always)
        for found, holds in self.matches(body, binding):
            rows[tuple(found[name] for name in variables)] |= holds
        return rows

    def holds(self, name, *row):
        return self.relations[name].get(row, ~self.always)
