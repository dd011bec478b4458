"""A question to the knowledge base: prune, plan within the budget, and only then compute."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from prmkb import conflicts, progress
from prmkb.arrays import NO_INTS, Floats, Ints, classify, distinct, offsets, ranges
from prmkb.errors import ImpossibleEvidenceError, PrmkbError, TooWideError, listing, refuse, warn
from prmkb.inference.budget import Budget, OverBudget, bytes_text
from prmkb.inference.elimination import Elimination, Engine, Solution
from prmkb.inference.factors import Scopes
from prmkb.inference.network import Network, build_network
from prmkb.store import evidence, pruning
from prmkb.store.catalog import Catalog
from prmkb.store.database import Database
from prmkb.store.findings import Finding, read_findings
from prmkb.store.names import Variables, describe_variables, locate, resolve, unknown_name

WORTH_SPLITTING = 1 << 22
"""With a table this large, planning for fewer targets at a time may well be cheaper."""


@dataclass(frozen=True)
class Part:
    """The work for some of the targets."""

    targets: Variables
    states: Ints
    """The observed state of each target, or -1."""
    network: Network
    work: Elimination


class Question:
    def __init__(
        self,
        database: Database,
        catalog: Catalog,
        targets: Sequence[str],
        given: Iterable[Finding],
        log_evidence: bool,
        budget: Budget,
    ) -> None:
        """With no `targets`, ask for every variable."""
        self.database, self.catalog, self.budget = database, catalog, budget
        self.whole = log_evidence or not targets
        """Whether all the evidence takes part, as ln P(evidence) needs."""
        self.given = read_findings(database, catalog, given)
        self._touched = (
            distinct(locate(database, self.given.variable).component) if len(self.given) else NO_INTS
        )
        self._verdict = conflicts.Verdict.stored(database).outside(self._touched)
        self._refuse_if_impossible()
        progress.report("Pruning")
        self._ground: pruning.Ground | None = None
        if targets:
            self.targets = find_variables(database, catalog, targets)
        scope = None if self.whole else distinct(self.targets.component)
        self.findings = evidence.stored(database, scope).overridden_by(self.given)
        if not targets:
            self._ground = pruning.everything(database, self.findings)
            self.targets = self._ground.variables[np.argsort(self._ground.variables.instance, kind="stable")]
            if not len(self.targets):
                hint = "load a table of instances, or name a system or a class with --system."
                raise PrmkbError("the knowledge base has no variables", hint=hint)
        if not self.whole:
            self._check_evidence()

    def plan(self, together: bool = False) -> list[Part]:
        """Plan all the targets at once or, if that is too wide and need not be `together`, in sets."""
        progress.report("Planning")
        try:
            if together:
                return [self._part(self.targets)]
            return self._parts(self.targets, self._attempt(self.targets), least=None)
        except OverBudget as over:
            raise self._too_wide(over) from None

    def solve(self, parts: list[Part], engine: Engine, maximise: bool = False) -> Solution:
        """Return the beliefs of all the targets, in their order, and the total of the first part."""
        sizes = self.catalog.attribute_states[self.targets.attribute]
        beliefs: Floats = np.zeros(sizes.sum())
        starts, by_number = offsets(sizes), np.argsort(self.targets.variable, kind="stable")
        log_totals = []
        for part in parts:
            solution = part.work.solve(engine, maximise)
            if solution.log_total == -np.inf:
                self._check_evidence()
                raise ImpossibleEvidenceError("the evidence is impossible", hint="retract some findings.")
            rows = by_number[np.searchsorted(self.targets.variable, part.targets.variable, sorter=by_number)]
            seen = part.states >= 0
            beliefs[starts[rows[seen]] + part.states[seen]] = 1.0
            beliefs[ranges(starts[rows[~seen]], sizes[rows[~seen]])] = solution.beliefs
            log_totals.append(solution.log_total)
        if len(beliefs):
            beliefs /= np.repeat(np.add.reduceat(beliefs, starts[:-1]), sizes)
        return Solution(log_totals[0], beliefs)

    def _parts(self, targets: Variables, whole: Part | OverBudget, least: int | None) -> list[Part]:
        """Halve the targets while that is needed or cheaper. `least` is the cost of the evidence alone."""
        if len(targets) > 1 and (isinstance(whole, OverBudget) or whole.work.largest >= WORTH_SPLITTING):
            if least is None:
                least = self._part(targets[NO_INTS]).work.plan.forward_operations
            if _cost([whole]) > 4 * least:
                ordered = targets[np.argsort(targets.variable, kind="stable")]
                # Later variables tend to have more ancestors, so a refusal comes sooner from that half.
                halves = [ordered[rows] for rows in np.array_split(np.arange(len(targets)), 2)[::-1]]
                try:
                    parts = [p for half in halves for p in self._parts(half, self._attempt(half), least)]
                except OverBudget:
                    if isinstance(whole, OverBudget):
                        raise
                else:
                    if _cost(parts) < _cost([whole]):
                        return parts
        if isinstance(whole, OverBudget):
            raise whole
        return [whole]

    def _attempt(self, targets: Variables) -> Part | OverBudget:
        try:
            return self._part(targets)
        except OverBudget as over:
            return over

    def _part(self, targets: Variables) -> Part:
        ground = self._ground if self._ground and targets is self.targets else self._prune(targets)
        places = ground.places(targets.variable)
        try:
            network = build_network(ground, self.catalog, self.budget)
            states = network.states[places]
            with network.blaming_owners():
                work = Elimination(network.factors, self.budget, Scopes.singletons(places[states < 0]))
        except OverBudget as over:
            raise OverBudget(over.cells, over.needed, ground.variables.variable[over.variables]) from None
        return Part(targets, states, network, work)

    def _prune(self, targets: Variables) -> pruning.Ground:
        seeds = np.append(targets.variable, self.findings.variable)
        if not self.whole:
            return pruning.relevant(
                self.database, distinct(targets.component), seeds, self.findings, targets.variable
            )
        components = np.append(targets.component, locate(self.database, self.findings.variable).component)
        return pruning.relevant(self.database, distinct(components), seeds, self.findings, None)

    def _check_evidence(self) -> None:
        """Check what pruning drops. Stored verdicts serve for the components that no given finding touches."""
        if len(self._touched):
            findings = evidence.stored(self.database, self._touched).overridden_by(self.given)
            self._verdict += conflicts.check(self.database, self.catalog, findings, self.budget)
            self._refuse_if_impossible()
        if len(self._verdict.unchecked):
            warn("some of the evidence is too wide to check; the answer takes it to be possible")

    def _refuse_if_impossible(self) -> None:
        if self._verdict.impossible:
            raise self._verdict.error(self.database, self.catalog, self.given)

    def _too_wide(self, over: OverBudget) -> TooWideError:
        named = describe_variables(self.database, self.catalog, distinct(over.variables))
        kinds = Counter(
            self.catalog.attribute_class[named.attribute] + "." + self.catalog.attribute_name[named.attribute]
        )
        counts = listing([f"{count} of {kind}" for kind, count in kinds.most_common() if count > 1])
        return TooWideError(
            f"the query is too wide to answer exactly: it needs a table of {over.cells:.3g} cells and "
            f"{bytes_text(over.needed)} of memory or more, and the limit is {bytes_text(self.budget.bytes)}. "
            f"That table is over {listing(named.names)}{f' ({counts})' if counts else ''}",
            hint="observe some of these variables, ask for targets with fewer ancestors, or raise --memory.",
        )


def find_variables(database: Database, catalog: Catalog, names: Sequence[str]) -> Variables:
    """Return the variables that `names` stand for, in that order, each once."""
    resolved = resolve(database, catalog, names)
    refuse(unknown_name(database, catalog, names[k]) for k in np.flatnonzero(~resolved.known)[:11])
    return resolved.variables[np.sort(classify(resolved.variables.variable)[1])]


def _cost(parts: Sequence[Part | OverBudget]) -> float:
    return sum(
        np.inf if isinstance(part, OverBudget) else part.work.plan.forward_operations for part in parts
    )
