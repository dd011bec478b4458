"""What one call does to the world: `--do`, `--then` and `--ignore`, and the policies of the decisions.

`Interventions.stage` turns a stored network into a `Scenario`, on which ordinary inference gives P(target
after the action | evidence before it, findings after it). `twins.py` builds that network.
`Interventions.followed` then gives the open decisions their best policies, which `policies.py` finds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from prmkb.base.arrays import NO_INTS, Bools, Floats, Ints, among, distinct, factorize_rows, ranges
from prmkb.base.frozen import frozen
from prmkb.causal.twins import Twins
from prmkb.causal.undecided_arcs import UndecidedArcs
from prmkb.errors import ImpossibleEvidenceError, PrmkbError, TooWideError, listing
from prmkb.graph import editing
from prmkb.graph.findings import NO_FINDINGS, Findings
from prmkb.graph.network import ADDED, GroundNetwork
from prmkb.graph.unlearned import refuse_unlearned
from prmkb.inference.settings import Settings
from prmkb.planning.consistency import Verdict, risks, support
from prmkb.planning.planner import compile_query
from prmkb.store import ground
from prmkb.store.catalog.names import locate, variable_names
from prmkb.store.catalog.steps import STATIC, step_of
from prmkb.store.catalog.undecided import undecided_chains
from prmkb.store.evidence import stored_findings
from prmkb.store.evidence.given import read_given
from prmkb.store.evidence.retractions import Retraction, read_retractions
from prmkb.store.evidence.stated_findings import Statement
from prmkb.store.snapshot import Snapshot

if TYPE_CHECKING:
    from prmkb.causal.policies import Policies

_CANNOT_HOLD = "check the findings of --then: they describe the world after the action."


@frozen(eq=False, kw_only=True)
class Suppositions:
    """The findings and actions of one call, as the user states them."""

    given: Sequence[Statement] = ()
    do: Sequence[Statement] = ()
    then: Sequence[Statement] = ()
    ignore: Sequence[Retraction] = ()
    missing: tuple[str, ...] = ()
    """The further blanks. The tables among the other fields have been told of them."""

    @property
    def acts(self) -> bool:
        return bool(self.do or self.then or self.ignore)


@dataclass(eq=False)
class Scenario:
    """A network that holds the world before an action and the world after it.

    The stored variables keep their places, and describe the world before. Copies come after them.
    """

    twins: Twins
    network: GroundNetwork
    """It has all the findings: the three kinds below."""
    evidence: Findings
    """About the world before the action."""
    then: Findings
    implied: Findings
    """What was forced or chosen, and so is no evidence."""
    exact: bool = True
    """Whether the policies that the decisions follow are known to be the best."""

    @property
    def after(self) -> Ints:
        """For each stored variable, its place in the world after the action."""
        return self.twins.after

    @property
    def before(self) -> Ints:
        """The inverse of `after`: for each place, that of the stored variable which it stands for."""
        places = np.arange(len(self.network))
        places[self.after] = np.arange(len(self.after))
        return places

    def observing(self, before: Findings, then: Findings) -> GroundNetwork:
        """Return the network with these findings `before` and after the action, in place of its own."""
        stated = Findings.joined([before, self.implied]).sorted()
        findings, lost = editing.both(self.network, stated, then) if len(then) else (stated, NO_INTS)
        if len(lost):
            message = "a finding of --then contradicts the action, or a finding that the action cannot reach"
            raise ImpossibleEvidenceError(message, hint=_CANNOT_HOLD)
        return self.network.observing(findings)


@frozen(eq=False)
class Interventions:
    """The findings and actions of one call. They name variables by their keys, and not by places.

    A stored finding is ignored by overriding it in `given` with one whose likelihoods are all one.
    """

    snapshot: Snapshot
    given: Findings
    forced: Findings
    then: Findings
    ignored: Ints
    components: Ints
    """Those of `forced`, `then` and `ignored`."""
    given_components: Ints

    @staticmethod
    def of(snapshot: Snapshot, query: Suppositions) -> "Interventions":
        """Read the options of a query. An action must force a single state."""
        given, touched = read_given(snapshot, query.given)
        if not query.acts:
            given = _weighed(snapshot, given)
            return Interventions(snapshot, given, NO_FINDINGS, NO_FINDINGS, NO_INTS, NO_INTS, touched)
        (forced, acted), (then, seen) = (read_given(snapshot, each) for each in (query.do, query.then))
        ignored = quiet = NO_INTS
        if query.ignore:
            database, catalog = snapshot.database, snapshot.catalog
            named = distinct(read_retractions(database, catalog, snapshot.clock, query.ignore).key)
            ignored = distinct(stored_findings.stored_on(database, named).variable)
            ignored = ignored[~among(ignored, given.variable)]
            variables = locate(database, ignored)
            sizes, quiet = catalog.attribute_states[variables.attribute], variables.component
            silent = Findings(ignored.repeat(sizes), ranges(0, sizes), np.ones(sizes.sum()))
            given = silent.overridden_by(given)
        if snapshot.catalog.has_numeric:
            given, then = _with_measurements(snapshot, given, forced, then)
        components = distinct(np.concatenate([acted, seen, quiet]))
        interventions = Interventions(
            snapshot, given, forced, then, ignored, components, distinct(np.append(touched, quiet))
        )
        if not forced.hard.all():
            message = (
                f"--do must force {interventions._names(forced.variable[~forced.hard][:1])} to a single state"
            )
            raise PrmkbError(message, hint="write TARGET=STATE.")
        return interventions

    def __bool__(self) -> bool:
        """Say whether any network may differ from the stored one."""
        return bool(len(self.components)) or self.has_decisions

    @property
    def has_decisions(self) -> bool:
        return bool(self.snapshot.catalog.attribute_decision.any())

    @property
    def key(self) -> tuple[bytes, ...]:
        """What tells its networks from those of another call that has the same findings."""
        return self.forced.variable.tobytes(), self.forced.state.tobytes(), self.then.variable.tobytes()

    def described(self, most: int | None = None) -> list[str]:
        """Write what is given, forced, seen then or ignored, or the first few of each, as users type it."""
        database, texts = self.snapshot.database, list[str]()
        quiet = among(self.given.variable, self.ignored)
        kinds = {"": self.given[~quiet], "do ": self.forced, "then ": self.then, "ignore ": self.given[quiet]}
        for word, findings in kinds.items():
            if len(keys := distinct(findings.variable)):
                stated = stored_findings.describe(database, self.snapshot.catalog, findings.on(keys[:most]))
                texts += [word + name if word == "ignore " else word + name + value for name, value in stated]
                if len(keys) > len(stated):
                    texts.append(f"and {len(keys) - len(stated):,} more")
        return texts

    def stage(
        self,
        network: GroundNetwork,
        settings: Settings,
        watched: Ints = NO_INTS,
        candidates: Ints = NO_INTS,
        smooth: bool = False,
        columns: Ints = NO_INTS,
        asked: Ints | None = None,
    ) -> Scenario:
        """Apply the action to a network of some components. Open decisions stay uniform.

        A finding or an action on a decision replaces its policy, and is no evidence. Each case of a batch
        will have its own findings on the `columns`. `watched`, `candidates` and `smooth` are as in
        `Twins.of`. `asked` are the places whose states after the action matter: by default, all.
        """
        is_decided = self.has_decisions and self.open_decisions(network)[network.findings.variable].any()
        if not (len(self.components) or len(candidates) or is_decided):
            twins = Twins(network, np.arange(len(network)))
            return Scenario(twins, network, network.findings, NO_FINDINGS, NO_FINDINGS)
        forced, then = (each.moved(network.places(each.variable)) for each in (self.forced, self.then))
        is_ignored = among(network.variables.variable[network.findings.variable], self.ignored)
        findings = network.findings[~is_ignored]
        is_decision = self.open_decisions(network) & ~network.mark(columns)
        chosen, findings = findings[is_decision[findings.variable]], findings[~is_decision[findings.variable]]
        forced = then[is_decision[then.variable]].overridden_by(forced)
        # A decision that is only forced has no earlier state that could matter.
        taken = is_decision[forced.variable] & ~among(forced.variable, np.append(chosen.variable, watched))
        actions = np.append(forced.variable, candidates)
        chosen, forced = forced[taken].overridden_by(chosen), forced[~taken]
        network = self._taken(network.observing(Findings.joined([findings, chosen]).sorted()), chosen)
        self.refuse_unreachable(network, actions)
        self.refuse_undecided(network, asked)

        # An approximation takes the model's tables as they are, and so also those of the copies.
        budget = replace(settings.budget, max_table=np.inf) if settings.approximate else settings.budget
        twins = Twins.of(network, forced, budget, np.append(watched, columns), candidates, smooth)
        then = then[~is_decision[then.variable]]
        then = then.moved(twins.after[then.variable])
        # A case's own finding replaces the one that its variable has, and must not replace one of `then`.
        is_shared = among(then.variable, columns)
        network = editing.with_likelihoods(twins.network, then[is_shared])
        implied = Findings.joined([chosen, twins.implied]).sorted()
        scenario = Scenario(twins, network, findings, then[~is_shared], implied)
        scenario.network = scenario.observing(scenario.evidence, scenario.then)
        return scenario

    def _taken(self, network: GroundNetwork, chosen: Findings) -> GroundNetwork:
        """Put findings on decisions in the place of their policies."""
        if not chosen.hard.all():
            name = self._names(network.variables.variable[chosen.variable[~chosen.hard][:1]])
            raise PrmkbError(f"{name} is a decision, so its finding must be one state", hint="write =STATE.")
        return editing.with_constants(network, chosen.variable, chosen.state)

    def for_policies(self, network: GroundNetwork, outputs: Ints) -> Ints:
        """Return the places of all decisions and utilities if a policy bears on the `outputs` or on the
        evidence, and otherwise none."""
        if not self.depends_on_policies(network, outputs, need_log_z=True).any():
            return NO_INTS
        catalog = self.snapshot.catalog
        return np.flatnonzero(self._defined(network, catalog.attribute_decision | catalog.attribute_utility))

    def decided(self, network: GroundNetwork, settings: Settings) -> "Policies":
        """Return the best policies once the decisions that have findings are taken."""
        chosen = network.findings[self.open_decisions(network)[network.findings.variable]]
        return self.policies(self._taken(network, chosen), settings)

    def refuse_undirected(self, network: GroundNetwork, actions: Ints) -> None:
        """Refuse actions whose effects meet an undirected factor."""
        keys = network.variables.variable
        if len(blocked := actions[network.ancestors(network.undirected)[actions]]):
            met = editing.descendants(network, network.mark(blocked[:1])) & network.undirected
            raise PrmkbError(
                f"{self._names(keys[blocked[:1]])} cannot be forced: its effects meet the undirected factor "
                f"{self._factor(network, met)}, which does not say what causes what",
                hint="use --given to observe it, or write that factor as a table with a direction.",
            )

    def refuse_unreachable(self, network: GroundNetwork, actions: Ints) -> None:
        """Refuse actions whose effects meet an undirected factor, or a later stored finding."""
        self.refuse_undirected(network, actions)
        keys = network.variables.variable
        if len(early := actions[self.precede_stored(network, actions)]):
            later = editing.descendants(network, network.mark(early[:1])) & self._stored(network)
            later &= step_of(keys) > step_of(keys[early[0]])
            raise PrmkbError(
                f"forcing {self._names(keys[early[:1]])} could change what was stored later: "
                f"{self._names(keys[later])}",
                hint="leave those findings out with --ignore or --until, or act at a later step. "
                "If it was really done, store it with `observe --do`.",
            )

    def refuse_undecided(
        self, network: GroundNetwork, asked: Ints | None, candidates: Ints = NO_INTS
    ) -> None:
        """Refuse the action, alone or with one of the `candidates`, if its effect on the places `asked` about
        rests on the direction of an arc that the data could not tell."""
        forced, then = (each.moved(network.places(each.variable)) for each in (self.forced, self.then))
        if not (len(forced) or len(candidates)) or not (arcs := self._undecided(network)):
            return
        asked = np.arange(len(network)) if asked is None else np.append(asked, then.variable)
        is_asked = network.mark(asked, self.for_policies(network, asked))
        is_forced = network.mark(forced.variable)
        relied_on = arcs.relied_on(is_forced, network.mark(), is_asked)
        # Each candidate is tried alone, but those of one attribute at one step are not in each other's way.
        variables = network.variables[candidates]
        kind = (
            factorize_rows(variables.attribute, step_of(variables.variable))[0]
            if len(candidates)
            else NO_INTS
        )
        for each in distinct(kind):
            relied_on |= arcs.relied_on(is_forced, network.mark(candidates[kind == each]), is_asked)
        texts = undecided_chains(self.snapshot)
        if names := sorted({texts[chain] for chain in distinct(network.arcs.chain[relied_on]).tolist()}):
            raise PrmkbError(
                f"the effect of an action here rests on the direction of {listing(list(map(repr, names)))}, "
                "which the search for parents could not tell from the data",
                hint="say which is the cause: run `fit --structure` again, and give --require the arc "
                "or its reverse. To see a variable rather than force it, use --given.",
            )

    def possible_causes(self, network: GroundNetwork, effects: Bools) -> Bools:
        """Mark some variables and their ancestors, whichever way the undecided arcs point."""
        arcs = self._undecided(network)
        return arcs.possible_causes(effects) if arcs else network.ancestors(effects)

    def _undecided(self, network: GroundNetwork) -> UndecidedArcs | None:
        chains = np.array(list(undecided_chains(self.snapshot)), np.int64)
        return UndecidedArcs(network, np.isin(network.arcs.chain, chains)) if len(chains) else None

    def precede_stored(self, network: GroundNetwork, actions: Ints) -> Bools:
        """Mark the actions that reach a stored finding of a later step."""
        step, early = step_of(network.variables.variable), np.zeros(len(actions), bool)
        if self.snapshot.catalog.temporal:
            stored = self._stored(network)
            for time in distinct(step[actions]).tolist():
                if time != STATIC and (later := stored & (step > time)).any():
                    early |= (step[actions] == time) & network.ancestors(later)[actions]
        return early

    def check(self, network: GroundNetwork, settings: Settings) -> None:
        """Refuse an action on these components, or findings that cannot hold after it."""
        scenario = self.stage(network, settings, asked=NO_INTS)
        if len(scenario.then) and (seeds := risks(scenario.network)).any():
            exact = replace(settings, approximate=False)
            if Verdict(support(scenario.network, seeds), exact, compile_query).impossible.any():
                message = "the evidence is impossible: the findings of --then cannot hold after the action"
                raise ImpossibleEvidenceError(message, hint=_CANNOT_HOLD)

    def open_decisions(self, network: GroundNetwork) -> Bools:
        """Mark the decisions that have not been given a policy or a fixed state."""
        return self._defined(network, self.snapshot.catalog.attribute_decision)

    def depends_on_policies(self, network: GroundNetwork, outputs: Ints, need_log_z: bool = False) -> Bools:
        """Mark the open decisions whose policies bear on some variables."""
        if not self.has_decisions:
            return network.mark()
        return self.open_decisions(network) & network.relevant(outputs, need_log_z)

    def followed(
        self, scenario: Scenario, settings: Settings, outputs: Ints, need_log_z: bool = False
    ) -> Scenario:
        """Give their best policies to the decisions of each component in which one bears on the `outputs`."""
        network, component = scenario.network, scenario.network.variables.component
        if not (needed := self.depends_on_policies(network, outputs, need_log_z)).any():
            return scenario
        policies = self.policies(network, settings, among(component, component[needed]))
        return replace(scenario, network=policies.network, exact=policies.solution.exact)

    def policies(self, network: GroundNetwork, settings: Settings, within: Bools | bool = True) -> "Policies":
        """Return the best policies for the open decisions `within` some places, or for all."""
        from prmkb.causal.policies import Entangled, best_policies

        keys, snapshot = network.variables.variable, self.snapshot
        decisions = self.open_decisions(network) & within
        utilities = self._defined(network, snapshot.catalog.attribute_utility) & within
        below = editing.descendants(network, decisions)
        if (stuck := below & (network.mark(network.findings.variable) | network.undirected)).any():
            stuck = network.mark(np.flatnonzero(stuck)[:1])
            name = self._names(keys[network.ancestors(stuck) & decisions])
            what = "an undirected factor" if network.undirected[stuck].any() else "a finding"
            raise PrmkbError(
                f"there is {what} on {self._factor(network, stuck)}, after the open decision {name}",
                hint="say what was decided, with a finding on the decision or with --do.",
            )
        refuse_unlearned(network, network.ancestors(utilities), settings.unlearned)
        try:
            return best_policies(
                network, np.flatnonzero(decisions), np.flatnonzero(utilities), self._values(network), settings
            )
        except Entangled as circle:
            raise TooWideError(
                f"the best policies of {self._names(keys[circle.decisions])} cannot be found exactly: each "
                "depends on the others, and together they have too many to try",
                hint="let each decision know the earlier ones and their parents, fix some with --do, "
                "or improve one at a time with --approximate.",
            ) from None

    def _values(self, network: GroundNetwork) -> Floats:
        """Return the cells of the tables as they are stored, so with the numbers of the utilities."""
        tables = network.tables
        cpts = tables.cpt[tables.cpt >= 0]

        def read() -> Floats:
            return ground.entries_of(self.snapshot.database, cpts, tables.starts[: len(cpts) + 1])

        return self.snapshot.cached(("entries", cpts.tobytes()), read, lambda values: values.nbytes)

    def _defined(self, network: GroundNetwork, attributes: Bools) -> Bools:
        """Mark the variables that still have the table of one of the marked attributes."""
        return network.defined_by(np.flatnonzero(attributes[self.snapshot.catalog.definition_attribute]))

    def _stored(self, network: GroundNetwork) -> Bools:
        """Mark the variables that have a finding, unless this call gives or forces them."""
        own = among(network.variables.variable, np.append(self.given.variable, self.forced.variable))
        return network.mark(network.findings.variable) & ~own

    def _factor(self, network: GroundNetwork, met: Bools) -> str:
        """Name one of the marked variables, and a factor if one is. A copy is named by its attribute."""
        variables, catalog = network.variables[met], self.snapshot.catalog
        one = variables[catalog.attribute_auxiliary[variables.attribute].argmax(axis=0, keepdims=True)]
        return self._names(one.variable) if one.variable[0] < ADDED else catalog.subject(one.attribute[0])

    def _names(self, keys: Ints) -> str:
        names = variable_names(self.snapshot.database, keys[:4])
        return f"{listing(names)} and {len(keys) - 4:,} more" if len(keys) > 4 else listing(names)


def _weighed(snapshot: Snapshot, given: Findings) -> Findings:
    """Give the findings on numeric attributes their likelihoods."""
    if not snapshot.catalog.has_numeric or not len(given):
        return given
    from prmkb.store.evidence.measurements import Measurements

    return Measurements(snapshot.database, snapshot.catalog, given).weighed_given()


def _with_measurements(
    snapshot: Snapshot, given: Findings, forced: Findings, then: Findings
) -> tuple[Findings, Findings]:
    """Weigh the measurements before and after an action, which may force no numeric attribute."""
    from prmkb.store.evidence.measurements import Measurements

    database, catalog = snapshot.database, snapshot.catalog
    after = Measurements(database, catalog, given.overridden_by(then).overridden_by(forced))
    attributes = after.located(forced.variable).attribute
    if len(numeric := attributes[catalog.attribute_numeric[attributes]]):
        hint = "nothing depends on it. Act on one of its parents, or state the number with --given."
        raise PrmkbError(f"--do cannot force the numeric attribute {catalog.subject(numeric[0])}", hint=hint)
    return _weighed(snapshot, given), after.weighed(then, after.located(then.variable))
