"""Impossible evidence: finding it, remembering the verdict for each component, and saying so."""

import numpy as np

from prmkb.arrays import NO_INTS, Ints, distinct
from prmkb.errors import MOST_LISTED, ImpossibleEvidenceError, Problem, listing
from prmkb.inference.budget import Budget, OverBudget
from prmkb.inference.elimination import Elimination
from prmkb.inference.network import build_network
from prmkb.store import evidence, pruning
from prmkb.store.catalog import Catalog
from prmkb.store.database import Database
from prmkb.store.evidence import Findings

UNCHECKED = -1
"""In place of a variable: the component is too wide to check."""
MOST_WIDE_COMPONENTS = 8
"""After setting this many aside one by one, the check gives up on all that it has not done."""


class Verdict:
    """The findings that take part in a conflict, as (component, variable) rows."""

    def __init__(self, component: Ints = NO_INTS, variable: Ints = NO_INTS) -> None:
        self.component, self.variable = component, variable

    @staticmethod
    def stored(database: Database) -> "Verdict":
        return Verdict(**database.columns("infer/conflicts"))

    @property
    def impossible(self) -> bool:
        return bool((self.variable != UNCHECKED).any())

    @property
    def unchecked(self) -> Ints:
        return self.component[self.variable == UNCHECKED]

    def outside(self, components: Ints) -> "Verdict":
        rows = ~np.isin(self.component, components)
        return Verdict(self.component[rows], self.variable[rows])

    def __add__(self, other: "Verdict") -> "Verdict":
        return Verdict(np.append(self.component, other.component), np.append(self.variable, other.variable))

    def problem(self, database: Database, catalog: Catalog, given: Findings) -> Problem:
        """Name the conflicting findings of the first component that has some."""
        components = distinct(self.component[self.variable != UNCHECKED])
        variables = np.sort(self.variable[self.component == components[0]])
        findings = evidence.stored(database, components[:1]).overridden_by(given).on(variables[:MOST_LISTED])
        texts = evidence.describe(database, catalog, findings) + [""] * (len(variables) - MOST_LISTED)
        more = f" (and {len(components) - 1:,} unrelated conflicts)" if len(components) > 1 else ""
        hint = "correct one of these findings, or withdraw it with `observe --retract`."
        return Problem(f"the evidence is impossible: {listing(texts)} cannot hold{more}", hint=hint)

    def error(self, database: Database, catalog: Catalog, given: Findings) -> ImpossibleEvidenceError:
        problem = self.problem(database, catalog, given)
        return ImpossibleEvidenceError(problem.message, hint=problem.hint)


def check(database: Database, catalog: Catalog, findings: Findings, budget: Budget) -> Verdict:
    """Find the conflicts among all the findings of some components.

    Only a finding to which its table can give probability zero can make evidence impossible, so it is
    enough to sum over those and their ancestors. Usually there are none.
    """
    verdict = Verdict()
    if not len(findings):
        return verdict
    risky, component = database.columns("infer/risky", allowed=vars(findings)).values()
    while len(risky):
        ground = pruning.relevant(database, distinct(component), risky, findings, targets=None)
        try:
            return verdict + _conflicts(ground, catalog, budget)
        except OverBudget as over:
            wide = distinct(ground.variables.component[over.variables])
            if len(verdict.component) == MOST_WIDE_COMPONENTS:
                wide = distinct(component)
            verdict += Verdict(wide, np.full(len(wide), UNCHECKED))
            risky, component = risky[~np.isin(component, wide)], component[~np.isin(component, wide)]
    return verdict


def recheck(database: Database, catalog: Catalog, components: Ints | None) -> Verdict:
    """Check and store the verdict of some components, or of all. Return the new part."""
    verdict = check(database, catalog, evidence.stored(database, components), Budget.parse(None))
    if components is None:
        database.clear("conflict")
    else:
        stale = {"component": components}
        database.execute("DELETE FROM conflict WHERE component IN (FROM stale)", stale=stale)
    database.insert("conflict", **vars(verdict))
    return verdict


def _conflicts(ground: pruning.Ground, catalog: Catalog, budget: Budget) -> Verdict:
    network = build_network(ground, catalog, budget)
    with network.blaming_owners():
        impossible = Elimination(network.factors, budget).impossible_factors()
    owners = network.factor_owner[impossible]
    involved = np.append(owners, ground.parent[np.isin(ground.child, owners)])
    culprits = ground.variables[np.intersect1d(involved, ground.findings.variable)]
    return Verdict(culprits.component, culprits.variable)
