"""A program with probabilities, by enumeration: a world has an outcome for each grounding of each choice."""

from itertools import product
from typing import NamedTuple

import numpy as np

from tests.oracle.datalog import LeastModel


class Clause(NamedTuple):
    """Each head has a probability or None. The bodies all start with the same certain atom, or are empty."""

    heads: list
    bodies: list

    @property
    def is_random(self):
        return self.heads[0][0] is not None

    @property
    def variables(self):
        return [term for _, terms in self.bodies[0][:1] for term in terms if term.isupper()]

    def bindings(self, constants, facts):
        rows = list(product(constants, repeat=len(self.variables)))
        for name, terms in self.bodies[0][:1]:
            values = [dict(zip(self.variables, row, strict=True)) for row in rows]
            grounded = [tuple(each.get(term, term) for term in terms) for each in values]
            rows = [row for row, atom in zip(rows, grounded, strict=True) if atom in facts[name]]
        return rows


class Worlds:
    def __init__(self, strata, constants, facts):
        clauses = [each for clauses in strata for each in clauses]
        choices = [
            (k, row)
            for k, each in enumerate(clauses)
            if each.is_random
            for row in each.bindings(constants, facts)
        ]
        outcomes = np.indices([len(clauses[k].heads) + 1 for k, _ in choices]).reshape(len(choices), -1)
        self.weights = np.ones(outcomes.shape[1])
        self._facts = {name: dict.fromkeys(rows, True) for name, rows in facts.items()}
        for (k, row), outcome in zip(choices, outcomes, strict=True):
            chances = [chance for chance, _ in clauses[k].heads]
            self.weights *= np.array([*chances, 1 - sum(chances)])[outcome]
            for head in range(len(chances)):
                self._facts.setdefault(f"{k} chose {head}", {})[row] = outcome == head
        numbers = iter(range(len(clauses)))
        self._strata = [
            [rule for each in stratum for rule in _rules(each, next(numbers))] for stratum in strata
        ]
        self._actual = LeastModel(len(self.weights), self._facts, self._strata)

    def probabilities(self, atoms, given=(), forced=()):
        """Return P(atom | given) for each atom, had those of one argument been `forced`."""
        weights = self.weights.copy()
        for atom, state in dict(given).items():
            weights *= self._actual.holds(*atom) == state
        model = LeastModel(len(weights), self._facts, self._strata, forced) if forced else self._actual
        return {atom: weights @ model.holds(*atom) / weights.sum() for atom in atoms}


def _rules(clause, number):
    for (head, (_, atom)), body in product(enumerate(clause.heads), clause.bodies):
        yield atom, [*body, (f"{number} chose {head}", clause.variables)] if clause.is_random else body
