"""The evidence on a template, read a block of steps at a time, so that memory does not grow with time."""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Ints, distinct, size_of
from prmkb.base.frozen import frozen
from prmkb.graph.findings import NO_FINDINGS, Findings
from prmkb.graph.network import GroundNetwork
from prmkb.store.catalog.steps import FOREVER, PARTITION_STEPS, STATIC, at_step, variable_of
from prmkb.store.damage import check_findings
from prmkb.store.evidence import stored_actions, stored_findings
from prmkb.store.lookups import about_variables
from prmkb.store.snapshot import Snapshot
from prmkb.temporal.populations import Counting, PopulationFactors
from prmkb.temporal.template import Template

BLOCK_VARIABLES = 16_000_000
"""A block has the findings of about so many variables at their steps."""


@frozen(eq=False)
class Source:
    """Where evidence is read from: the stored findings up to step `until`, overridden by the `given` ones.

    Without `counting`, every member of a population is unrolled.
    """

    snapshot: Snapshot
    given: Findings
    until: int
    counting: Counting | None
    block_steps: int | None
    """The steps that are read at a time, if that is not left to the size of the template."""


class History:
    """The findings and the stored actions on a template. It holds one block of steps, and reads another when
    that is needed."""

    def __init__(self, template: Template, source: Source | None) -> None:
        self._template, self._source = template, source
        self._span = min(max(BLOCK_VARIABLES // max(len(template), 1), 1), PARTITION_STEPS)
        if source and source.block_steps:
            self._span = source.block_steps
        self._steps, self._findings, self._actions = range(0), NO_FINDINGS, NO_FINDINGS
        self._populations: PopulationFactors | None = None

    @staticmethod
    def of(template: Template, findings: Findings, actions: Findings) -> "History":
        """Return a history that needs no database, from all its findings and actions under their keys."""
        history = History(template, None)
        history._steps, history._findings, history._actions = range(STATIC, FOREVER), findings, actions
        return history

    def detach(self, first: int, last: int) -> None:
        """Read all these steps now, so that a worker without the database can go through them."""
        self._read(first, last)
        self._source = None

    def reaches(self, step: int) -> bool:
        """Say whether the findings from a step on can still be had."""
        return self._source is not None or step >= self._steps.start

    def about(self, template: Template) -> "History":
        """Return the history of a part of the template."""
        if template is self._template:
            return self
        history = History(template, self._source)
        if self._source is None:
            history._steps = self._steps
            history._findings = _on(template, self._findings)
            history._actions = _on(template, self._actions)
            history._populations = self._populations and self._populations.about(template.components)
        return history

    def observed(self) -> Ints:
        """Return every variable that has a finding at some step, and perhaps some others."""
        if (source := self._source) is None:
            return distinct(variable_of(self._findings.variable))
        wanted = self._template.network.variables.variable
        stored = about_variables(
            source.snapshot, "time/observed", wanted, needs_findings=True, last=source.until
        )
        return np.append(stored["variable"], variable_of(source.given.variable))

    def findings(self, first: int, last: int) -> Findings:
        """Return the findings that are static, or in these steps."""
        self._read(first, last)
        return _between(self._findings, first, last)

    def actions(self, first: int, last: int) -> Findings:
        """Return the stored actions that are static, or in these steps."""
        self._read(first, last)
        return _between(self._actions, first, last)

    def is_acted_on(self, first: int, last: int) -> bool:
        """Say whether there are any `actions`, without reading the findings of all these steps."""
        if (source := self._source) is None:
            return bool(len(self.actions(first, last)))
        steps = range(first, min(last, source.until) + 1)
        return bool(len(_on(self._template, source.snapshot.actions(steps))))

    def populations(self, first: int, last: int) -> PopulationFactors | None:
        """Return the factors for the readings of populations in these steps, if there are any."""
        self._read(first, last)
        return self._populations and self._populations.between(first, last)

    def _read(self, first: int, last: int) -> None:
        """Hold a block with these steps, which extends in the direction that the pass is going."""
        if (source := self._source) is None or (first in self._steps and last in self._steps):
            return
        if self._steps and first < self._steps.start:
            self._steps = range(min(first, last - self._span), max(last, first) + 1)
        else:
            self._steps = range(min(first, last), max(last, first + self._span) + 1)
        steps = range(max(self._steps.start, 0), min(self._steps.stop, source.until + 1))
        template = self._template
        stored = _stored(source.snapshot, template.network, steps)
        self._findings = stored.overridden_by(_on(template, source.given))
        if source.snapshot.head.has_actions:
            actions, network = _on(template, source.snapshot.actions(steps)), template.network
            sizes = network.sizes[network.places(variable_of(actions.variable))]
            self._actions = stored_actions.checked(actions, sizes)
        if source.counting and template.stands_in.any():
            database = source.snapshot.database
            self._populations = PopulationFactors.read(database, template, steps, source.counting)


def _stored(snapshot: Snapshot, network: GroundNetwork, steps: range) -> Findings:
    """Return the stored findings on a template's network that are static, or in some steps."""
    variables = network.variables.variable

    def read() -> Findings:
        query = "time/measured_findings" if snapshot.catalog.has_numeric else "time/findings"
        rows = about_variables(
            snapshot, query, variables, needs_findings=True, first=steps.start, last=steps.stop - 1
        )
        stored = stored_findings.from_rows(rows)
        place = network.places(variable_of(stored.variable))
        stored = check_findings(stored, network.sizes[place])
        if not snapshot.catalog.has_numeric:
            return stored
        from prmkb.store.evidence.measurements import Measurements

        keyed = replace(network.variables[place], variable=stored.variable)
        return Measurements(snapshot.database, snapshot.catalog).weighed_as_stored(stored, keyed)

    return snapshot.kept_if_repeated(("history", steps), [variables], read, size_of, needs_findings=True)


def _between(findings: Findings, first: int, last: int) -> Findings:
    """Keep the findings that are static, or in some steps."""
    ends = at_step(np.zeros(3, np.int64), np.array([0, max(first, 0), last + 1]))
    static, start, end = findings.variable.searchsorted(ends).tolist()
    return findings[:end] if start == static else Findings.joined([findings[:static], findings[start:end]])


def _on(template: Template, findings: Findings) -> Findings:
    """Keep the findings on a template's variables."""
    return findings[template.network.places(variable_of(findings.variable)) >= 0]
