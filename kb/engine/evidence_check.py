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
from prmkb.store.catalog.steps import FOREVER, STATIC, step_of, variable_of
from prmkb.store.evidence import stored_findings, timed_tables
from prmkb.store.lookups import FEW, Scope, located, look_up
from prmkb.store.snapshot import Snapshot
from prmkb.temporal.periods import Period

HINT = "correct one of these findings, or withdraw it with `observe --retract`; `check` lists the conflicts."
AFTER_ACTION_HINT = (
    "withdraw both with `observe --retract`. A variable has one state a step, so store what was seen before "
    "an action at an earlier step."
)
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
        self.left_out: Ints = NO_INTS
        """The components that the query goes without, since their stored findings conflict."""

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

    def go_without_conflicts(self, needed: Ints | None) -> None:
        """Refuse the query if stored findings conflict in a component that is `needed`, or with None in any.
        Otherwise leave out the components in which they do, with a warning."""
        component, checked = self.stored()
        if not checked.any():
            return
        self.left_out = self.impossible(np.sort(component[checked]))  # the call may override some findings
        self.refuse_left_out(needed)
        if count := len(self.left_out):
            where = "a component, which is" if count == 1 else f"{count:,} components, which are"
            warn(f"stored findings conflict in {where} left out", hint="`check` lists the conflicts.")

    def refuse_left_out(self, needed: Ints | None) -> None:
        if len(met := self.left_out if needed is None else self.left_out[among(self.left_out, needed)]):
            raise self.error(met)

    def refuse_known(self, touched: Ints = NO_INTS, solved: Ints = NO_INTS) -> None:
        """Refuse the query if the evidence is impossible in a `touched` component.

        The tables on which the `solved` variables depend are skipped, since the query itself will solve them.
        """
        component, checked = self.stored()
        self.unchecked = component[~checked & ~among(component, touched)]
        if len(impossible := self.impossible(touched, solved)):
            raise self.error(impossible)
        if len(self.unchecked):
            warn("some of the evidence is too wide to check; the answer takes it to be possible")

    def refuse_all(self) -> ImpossibleEvidenceError:
        """Return the error for evidence that inference has found impossible."""
        impossible = self.impossible(self._snapshot.components[0], every=True, since=STATIC)
        unknown = impossible[~among(impossible, self.left_out)]
        return self.error(unknown if len(unknown) else impossible)

    def impossible(
        self,
        components: Ints,
        solved: Ints = NO_INTS,
        every: bool = False,
        at_hand: bool = True,
        since: int = FOREVER,
    ) -> Ints:
        """Return those of some sorted components whose evidence has probability zero.

        A component without findings is taken to be possible, unless `every` one is to be tried. Unless they
        are in memory, or `at_hand`, SQL first picks the components that have a risk. A write says `since`
        which step it has changed anything.
        """
        if not len(components):
            return NO_INTS
        snapshot, found = self._snapshot, [NO_INTS]
        if not every and (snapshot.catalog.temporal or len(components) > FEW_COMPONENTS or not at_hand):
            components = np.union1d(self._exposed(components), self._contradicted(components, since))
        if snapshot.catalog.temporal:
            impossible, components = self._over_time(components)
            found.append(impossible)
        for verdict in self.verdicts(components, solved, every):
            component = verdict.network.variables.component
            found.append(component[verdict.impossible])
            wide = distinct(component[verdict.unchecked])
            self.unchecked = np.append(self.unchecked, wide[~among(wide, found[-1])])
        return distinct(np.concatenate(found))

    def _contradicted(self, components: Ints, since: int) -> Ints:
        """Return those of some components in which a finding may contradict the action on its variable."""
        if not self._snapshot.head.has_actions:
            return NO_INTS
        keys, database = self._given.variable, self._snapshot.database
        given = {"step": step_of(keys), "variable": variable_of(keys)}
        rows = database.columns(
            "evidence/contradicted", scope={"component": components}, given=given, since=since
        )
        return rows["component"]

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
                if self._snapshot.head.has_actions and (actions := self._actions_on(keys)):
                    message = (
                        f"the evidence is impossible: {named} cannot hold after the action {actions}{more}"
                    )
                    return InputProblem(message, hint=AFTER_ACTION_HINT)
                return InputProblem(f"the evidence is impossible: {named} cannot hold{more}", hint=HINT)
        return InputProblem(
            "the evidence is impossible, and too wide to say which findings conflict",
            hint="retract some findings.",
        )

    def _actions_on(self, keys: Ints) -> str:
        """Name the stored actions on some variables."""
        database = self._snapshot.database
        if not len(actions := timed_tables.stored_on(database, timed_tables.ACTIONS, np.sort(keys)).latest):
            return ""
        return listing(
            ["".join(text) for text in stored_findings.describe(database, self._snapshot.catalog, actions)]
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
