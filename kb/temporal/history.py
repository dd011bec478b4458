"""The evidence on a template, read a block of steps at a time, so that memory does not grow with time."""

from dataclasses import dataclass, replace

import numpy as np

from prmkb.base.arrays import NO_INTS, Ints, distinct, factorize, float_totals, offsets, places, ranges
from prmkb.graph.factors import Scopes, rescaled
from prmkb.graph.findings import NO_FINDINGS, Findings
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Compiler, Subproblem
from prmkb.store.catalog.steps import FOREVER, PARTITION_STEPS, STATIC, at_step, variable_of
from prmkb.store.damage import check_findings
from prmkb.store.evidence import stored_findings
from prmkb.store.file.database import Database
from prmkb.temporal.messages import NO_MESSAGE, Message
from prmkb.temporal.template import Named, Template

BLOCK_VARIABLES = 16_000_000


@dataclass(frozen=True, eq=False)
class Source:
    """Where evidence is read from: the stored findings up to step `until`, overridden by the `given` ones.

    The readings of a population are only counted, but for its `named` members. Without `named`, none are.
    """

    database: Database
    given: Findings
    until: int
    named: Named | None
    settings: Settings
    compiler: Compiler


class History:
    """The findings on a template. It holds one block of steps, and reads another when that is needed."""

    def __init__(self, template: Template, source: Source | None) -> None:
        self._template, self._source = template, source
        self._span = min(max(BLOCK_VARIABLES // max(len(template), 1), 1), PARTITION_STEPS)
        self._span = (source and source.settings.strategy.steps) or self._span
        self._steps, self._findings = range(0), NO_FINDINGS
        self._populations, self._population_steps = NO_MESSAGE, NO_INTS

    @staticmethod
    def of(template: Template, findings: Findings) -> "History":
        """Return a history that needs no database, from all its findings under their keys."""
        history = History(template, None)
        history._steps, history._findings = range(STATIC, FOREVER), findings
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
            history._findings = self._findings[
                template.network.places(variable_of(self._findings.variable)) >= 0
            ]
            ours = places(template.components, self._populations.component) >= 0
            history._populations = self._populations.select(ours)
            history._population_steps = self._population_steps[ours]
        return history

    def observed(self) -> Ints:
        """Return every variable that has a finding at some step, and perhaps some others."""
        if (source := self._source) is None:
            return distinct(variable_of(self._findings.variable))
        wanted = {"variable": self._template.network.variables.variable}
        stored = source.database.columns("time/observed", wanted=wanted, last=source.until)["variable"]
        return np.append(stored, variable_of(source.given.variable))

    def findings(self, first: int, last: int) -> Findings:
        """Return the findings that are static, or in these steps."""
        self._read(first, last)
        ends = at_step(np.zeros(3, np.int64), np.array([0, max(first, 0), last + 1]))
        static, start, end = self._findings.variable.searchsorted(ends).tolist()
        return (
            Findings.joined([self._findings[:static], self._findings[start:end]])
            if start > static
            else self._findings[:end]
        )

    def populations(self, first: int, last: int) -> Message:
        """Return a factor for each population and step: the probability of its members' readings, as a
        function of the parents that they share."""
        self._read(first, last)
        return self._populations.select((self._population_steps >= first) & (self._population_steps <= last))

    def _read(self, first: int, last: int) -> None:
        """Hold a block with these steps, which extends in the direction that the pass is going."""
        if (source := self._source) is None or (first in self._steps and last in self._steps):
            return
        back = bool(self._steps) and first < self._steps.start
        self._steps = range(
            min(first, last - self._span * back), max(last, first + self._span * (not back)) + 1
        )
        bounds = {"first": max(self._steps[0], 0), "last": min(self._steps[-1], source.until)}
        network, database = self._template.network, source.database
        stored = stored_findings.from_rows(
            database.columns("time/findings", wanted={"variable": network.variables.variable}, **bounds)
        )
        check_findings(stored, network.sizes[network.places(variable_of(stored.variable))])
        self._findings = stored.overridden_by(
            source.given[network.places(variable_of(source.given.variable)) >= 0]
        )
        if source.named and self._template.stands_in.any():
            wanted = {"population": distinct(network.variables.instance[self._template.stands_in])}
            database.run("time/tally", wanted=wanted, named=vars(source.named), **bounds)
            self._populations, self._population_steps = self._counted(source)

    def _counted(self, source: Source) -> tuple[Message, Ints]:
        """Return the factors of `populations` for the block, and the step of each.

        If n_k members have findings of kind k, the factor is Π_k P(findings k | parents) ^ n_k.
        """
        step, population, kind, members = source.database.columns("time/counts").values()
        if not len(step):
            return NO_MESSAGE, step
        template, (parents, tables, scales) = self._template, self._messages_by_kind(source)
        factor, first = factorize(step << 38 | population)
        kind_cells = parents.cells(template.sizes)
        cells = kind_cells[kind]
        starts = offsets(cells[first])
        weighed = tables[ranges(offsets(kind_cells)[kind], cells)] * members.repeat(cells)
        log_values = float_totals(ranges(starts[factor], cells), weighed, starts[-1])
        scopes = parents.take(kind[first])
        keys = scopes.renamed(template.keys(scopes.variable, step[first][scopes.owner]))
        component = template.network.variables.component[self._first_places(population[first])]
        log_scales = float_totals(factor, scales[kind] * members, len(first))
        message = Message.dense(keys, component, cells[first], log_values) + Message.scales(
            component, log_scales
        )
        return message, np.tile(step[first], 2)

    def _messages_by_kind(self, source: Source) -> tuple[Scopes, np.ndarray, np.ndarray]:
        """For each kind of findings, compute P(findings | parents) on a copy of one member.

        Return those parents, the joined tables in logs with a maximum of zero, and what was subtracted for
        that.
        """
        template, variables = self._template, self._template.network.variables
        kind, population, attribute, state, weight = source.database.columns("time/kinds").values()
        first, network = self._first_places(population), template.network.only(template.stands_in)
        examples = first[factorize(kind)[1]]
        own = np.bincount(self._first_places(variables.instance[template.stands_in]), minlength=len(network))[
            examples
        ]
        copy, place = np.arange(len(examples)).repeat(own), ranges(examples, own)
        arcs = network.arcs_into(place)
        keys = distinct(np.append(copy << 32 | place, copy[arcs.child] << 32 | arcs.parent))
        copy, place = keys >> 32, keys & 0xFFFFFFFF
        observed = places(keys, kind << 32 | first + attribute - variables.attribute[first])
        network, findings = network.copies(copy, place), Findings(observed, state, weight).sorted()
        network = network.observing(check_findings(findings, network.sizes[findings.variable]))
        outside = np.flatnonzero(network.table < 0)
        parents = Scopes.of(len(examples), copy[outside], outside)
        solution = source.compiler(
            Subproblem(network, replace(source.settings, method="ve"), kept=parents)
        ).run()
        tables, peaks = rescaled(solution.log_remainder, parents.cells(network.sizes))
        return parents.renamed(place[outside]), tables, peaks + solution.log_z_by(copy, len(examples))

    def _first_places(self, populations: Ints) -> Ints:
        """Return the place of the first variable of each population's stand-in."""
        place = np.flatnonzero(self._template.stands_in)
        instances, first = np.unique(self._template.network.variables.instance[place], return_index=True)
        return place[first][np.searchsorted(instances, populations)]
