"""Impossible evidence: finding the components that have it, and naming the findings."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from prmkb.base.arrays import NO_INTS, Ints, among, distinct
from prmkb.errors import ImpossibleEvidenceError, InputProblem, listing, warn
from prmkb.graph.findings import NO_FINDINGS, Findings
from prmkb.graph.network import GroundNetwork
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Refused
from prmkb.planning.consistency import Verdict, risks, support
from prmkb.planning.planner import compile_query
from prmkb.store.catalog.steps import FOREVER, STATIC, variable_of
from prmkb.store.evidence import stored_findings
from prmkb.store.lookups import FEW, Scope, located, look_up
from prmkb.store.snapshot import Snapshot
from prmkb.temporal.periods import Period

HINT = "correct one of these findings, or withdraw it with `observe --retract`; `check` lists the conflicts."
CHECK_SECONDS, CHECK_SHARE, LEAST_CHECK_SECONDS = 10.0, 0.1, 0.1
"""A check may take the first, or that share of the seconds that the user gives, but always the last."""
"""What would take longer than this, for its width, is left unchecked."""
FEW_COMPONENTS, MANY_INPUTS = 8, 20


class Checker:
    """Finds out whether P(evidence) = 0, without computing it.

    Only a table with a zero at or above a finding can cause that. So only those tables, the *risks*, and
    their ancestors are solved.
    """

    def __init__(
        self, snapshot: Snapshot, settings: Settings, given: Findings = NO_FINDINGS, until: int = FOREVER
    ) -> None:
        self._snapshot = snapshot
        self._given = given
        self.until = until
        self._asked = settings
        self.unchecked: Ints = NO_INTS
        """The components that have proved too wide to check."""

    @property
    def _settings(self) -> Settings:
        budget = self._asked.budget
        patience = min(CHECK_SECONDS, max(CHECK_SHARE * (budget.wait or np.inf), LEAST_CHECK_SECONDS))
        return Settings(
            replace(budget, spills=False, seconds=None, whole_seconds=None, patience=patience), "ve"
        )

    def stored(self) -> tuple[Ints, np.ndarray]:
        """Return the components that writes have flagged, and for each whether it is known to be impossible.
        The others were too wide to check."""
        if not self._snapshot.head.has_conflicts:
            return NO_INTS, np.zeros(0, bool)
        component, checked = self._snapshot.database.columns("infer/conflicts").values()
        return component, checked

    def refuse_known(self, touched: Ints = NO_INTS, solved: Ints = NO_INTS) -> None:
        """Refuse the query if the evidence is impossible in a flagged component, or in a `touched` one.

        The tables on which the `solved` variables depend are skipped, since the query itself will solve them.
        """
        component, checked = self.stored()
        self.unchecked = component[~checked & ~among(component, touched)]
        if len(impossible := self.impossible(distinct(np.append(component[checked], touched)), solved)):
            raise self.error(impossible)
        if len(self.unchecked):
            warn("some of the evidence is too wide to check; the answer takes it to be possible")

    def refuse_all(self) -> ImpossibleEvidenceError:
        """Return the error for evidence that inference has found impossible."""
        return self.error(self.impossible(self._snapshot.components[0], every=True))

    def impossible(
        self, components: Ints, solved: Ints = NO_INTS, every: bool = False, at_hand: bool = True
    ) -> Ints:
        """Return those of some sorted components whose evidence has probability zero.

        A component without findings is taken to be possible, unless `every` one is to be tried. Unless they
        are in memory, or `at_hand`, SQL first picks the components that have a risk.
        """
        if not len(components):
            return NO_INTS
        snapshot, found = self._snapshot, [NO_INTS]
        if not every and (snapshot.catalog.temporal or len(components) > FEW_COMPONENTS or not at_hand):
            components = self._exposed(components)
        if snapshot.catalog.temporal:
            impossible, components = self._over_time(components)
            found.append(impossible)
        for verdict in self.verdicts(components, solved, every):
            component = verdict.network.variables.component
            found.append(component[verdict.impossible])
            wide = distinct(component[verdict.unchecked])
            self.unchecked = np.append(self.unchecked, wide[~among(wide, found[-1])])
        return distinct(np.concatenate(found))

    def _exposed(self, components: Ints) -> Ints:
        """Return those of some components that have a risk, and perhaps others that would have one if the
        given findings were on other instances."""
        snapshot, given = self._snapshot, variable_of(self._given.variable)

        def read(scope: Scope) -> dict[str, Ints]:
            seen = given
            if len(scope.variable):  # of all components
                every = located(snapshot, scope.variable)
                seen = every.variable[among(every.attribute, attributes)]
            tables = {"scope": {"component": scope.component}, "given": {"variable": seen}}
            return snapshot.database.columns("infer/exposed", **tables)

        if len(given) > FEW or not snapshot.catalog.temporal:
            return read(Scope(component=components))["component"]
        attributes = distinct(located(snapshot, given).attribute)
        name = ("exposed", attributes.tobytes())
        return look_up(snapshot, name, read, Scope(component=components), "component", needs_findings=True)[
            "component"
        ]

    def verdicts(self, components: Ints, solved: Ints = NO_INTS, every: bool = True) -> Iterator[Verdict]:
        """Yield, a chunk at a time, which risks of some components give the evidence probability zero.

        A population that is counted over time is wide once unrolled, so it is first searched locally.
        """
        for network in self._networks(components):
            seeds = risks(network)
            if seeds.any() and not every:
                component = network.variables.component
                seeds &= among(component, component[network.findings.variable])
                if len(places := network.places(solved)):
                    seeds &= ~network.relevant(places[places >= 0], need_log_z=False)
            if seeds.any():
                network = support(network, seeds)
                crowded = (
                    self._snapshot.catalog.temporal
                    and np.ptp(network.variables.component) == 0
                    and np.diff(network.arc_bounds).max() > MANY_INPUTS
                )
                yield Verdict(network, self._settings, compile_query, (network.table >= 0) & crowded)

    def error(self, components: Ints) -> ImpossibleEvidenceError:
        problem = self.problem(components)
        return ImpossibleEvidenceError(problem.message, hint=problem.hint)

    def problem(self, components: Ints) -> InputProblem:
        """Describe a minimal set of conflicting findings in the first of some impossible components."""
        more = f" (and {len(components) - 1:,} unrelated conflicts)" if len(components) > 1 else ""
        for verdict in self.verdicts(components[:1]):
            for keys in verdict.minimal_conflicts(1):
                if not len(keys):
                    return InputProblem(
                        "the undirected factors give every state weight zero", hint="correct their weights."
                    )
                texts = stored_findings.describe(
                    self._snapshot.database, self._snapshot.catalog, findings_on(verdict.network, keys)
                )
                named = listing(["".join(text) for text in texts])
                return InputProblem(f"the evidence is impossible: {named} cannot hold{more}", hint=HINT)
        return InputProblem(
            "the evidence is impossible, and too wide to say which findings conflict",
            hint="retract some findings.",
        )

    def _networks(self, components: Ints) -> Iterator[GroundNetwork]:
        snapshot, variables = self._snapshot, self._asked.budget.chunk_variables
        if not snapshot.catalog.temporal:
            few = len(components) <= FEW_COMPONENTS
            for chunk in (
                np.split(components, len(components))
                if few and len(components)
                else snapshot.chunks(variables, components)
            ):
                yield snapshot.network(chunk, self._given, keep=few)
            return
        from prmkb.temporal.reader import NetworkReader
        from prmkb.temporal.timeline import enclose

        last = Period.last_evidence(snapshot, self._given, self.until)
        reader = NetworkReader(snapshot, self._settings, compile_query, self._given, self.until)
        for chunk in snapshot.chunks(variables // (last + 1) + 1, components):
            try:
                yield enclose(
                    next(reader.of(chunk, STATIC, None)), 0, last, last, self._settings, compile_query
                )[0]
            except Refused:
                self.unchecked = np.append(self.unchecked, chunk)

    def _over_time(self, components: Ints) -> tuple[Ints, Ints]:
        """Filter some components from their stored messages on. Return those whose evidence is impossible,
        and those that are too wide for that."""
        from prmkb.temporal.choice import TemporalSubproblem
        from prmkb.temporal.driver import Request
        from prmkb.temporal.reader import NetworkReader
        from prmkb.temporal.timeline import compile_timeline

        snapshot = self._snapshot
        settings = self._settings
        impossible = [NO_INTS]
        wide = [NO_INTS]
        last = Period.last_evidence(snapshot, self._given, self.until)
        reader = NetworkReader(snapshot, settings, compile_query, self._given, self.until)
        for chunk in snapshot.chunks(settings.budget.chunk_variables, components):
            ours = list(reader.of(chunk, last - 1, reader.named(NO_INTS, NO_INTS, NO_INTS)))
            subproblem = TemporalSubproblem(
                ours, Request(NO_INTS, NO_INTS, STATIC, last), settings, partial=True
            )
            timeline = compile_timeline(subproblem, compile_query)
            solution = timeline.run()
            impossible.append(solution.scale_owner[solution.log_scales == -np.inf])
            wide.append(timeline.left_out)
        return np.concatenate(impossible), distinct(np.concatenate(wide))


def findings_on(network: GroundNetwork, keys: Ints) -> Findings:
    """Return the findings on some variables of a network, under their keys."""
    findings = network.findings.on(network.places(keys))
    return findings.moved(network.variables.variable[findings.variable])
