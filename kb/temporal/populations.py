"""The readings of a population, as factors over the parents that its members share.

    f(parents) = Π_k P(reading k | parents) ^ n_k

where n_k members have the reading k at that step. SQL counts them, so no member is unrolled. The template has
one member of each population, its *stand-in*. The derivatives by the members' tables θ follow from the
posterior of the parents:

    d ln Z / dθ = Σ_k n_k Σ P(parents | all evidence) · d ln P(reading k | parents) / dθ
"""

import threading
from dataclasses import replace

import numpy as np

from prmkb.base.arrays import (
    Floats,
    Ints,
    among,
    distinct,
    factorize,
    factorize_rows,
    float_totals,
    offsets,
    owners,
    pack_pairs,
    places,
    ranges,
    unpack_pairs,
)
from prmkb.base.frozen import frozen
from prmkb.base.lazy import cached_property
from prmkb.graph.editing import observed
from prmkb.graph.factors import Scopes, logs_of, rescaled
from prmkb.graph.findings import Findings
from prmkb.inference.problem import Weights
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Compiled, Compiler, Subproblem
from prmkb.store.damage import check_findings
from prmkb.store.file.database import Database
from prmkb.temporal.messages import Message
from prmkb.temporal.template import NamedMembers, Template

_TALLYING = threading.Lock()
"""The counts pass through one temporary table, so threads take turns."""


class _Likelihoods:
    """The tables P(reading | parents) of some distinct readings, each computed on a copy of its stand-in."""

    def __init__(self, template: Template, rows: dict[str, np.ndarray], counting: "Counting") -> None:
        """The `rows` are the findings that make up the readings."""
        variables, stand_ins = template.network.variables, template.network.only(template.stands_in)
        reading, first = rows["kind"], _first_places(template, rows["population"])
        copied = first[factorize(reading)[1]]
        lengths = np.bincount(_first_places(template, variables.instance[template.stands_in]))[copied]
        copy, place = owners(lengths), ranges(copied, lengths)
        arcs = stand_ins.arcs_into(place)
        pairs = distinct(np.append(pack_pairs(copy, place), pack_pairs(copy[arcs.child], arcs.parent)))
        self._copy, place = unpack_pairs(pairs)
        network = stand_ins.copies(self._copy, place)

        seen = places(pairs, pack_pairs(reading, first + rows["attribute"] - variables.attribute[first]))
        findings = Findings(seen, rows["state"], rows["weight"]).sorted()
        network = network.observing(check_findings(findings, network.sizes[findings.variable]))
        is_parent, is_needed = network.table < 0, network.ancestors(network.mark(seen))
        self.is_complete = not (is_needed & ~is_parent & ~observed(network) & (network.sizes > 1)).any()
        """Whether every variable of a member that bears on its reading is observed."""
        subproblem = Subproblem(network, replace(counting.settings, method="ve"))
        if counting.gradients:
            # A parent that the reading does not depend on would be counted as data.
            is_parent &= is_needed
            subproblem.varying = subproblem.wanted = range(len(network.tables.cpt))
        subproblem.kept = Scopes.of(len(copied), self._copy[is_parent], np.flatnonzero(is_parent))
        self.parents = subproblem.kept.renamed(place[is_parent])
        """The scope of each table, as places in the template."""
        self.scope = self.parents.kinds()[0]
        """A number that readings share if they have the same parents."""
        self.cells = self.parents.cells(template.sizes)
        self.starts = offsets(self.cells)
        compiled = counting.compiler(subproblem)
        self.tables_used = compiled.tables_used
        self._compiled = compiled if counting.gradients else None
        """Without gradients the tables never change, and a worker is sent only those."""
        self._probs = template.network.tables.probs
        self._tables = self._computed(compiled)

    def tables(self, probs: Floats | None) -> tuple[Floats, Floats]:
        """Return the tables end to end in logs, each with a maximum of zero, and what was subtracted from
        each."""
        if self._compiled and probs is not None and not np.array_equal(probs, self._probs):
            self._probs = probs.copy()
            self._tables = self._computed(self._compiled)
        return self._tables

    def gradients(self, probs: Floats, uses: Floats) -> Floats:
        """Return ln of the derivatives of Σ uses · ln(table), where `uses` has a number for each cell."""
        assert self._compiled
        members = float_totals(owners(self.cells), uses, len(self.cells))
        return self._compiled.run(probs, Weights(kept=uses, others=members[self._copy])).gradients

    def _computed(self, compiled: Compiled) -> tuple[Floats, Floats]:
        solution = compiled.run(self._probs)
        logs, peaks = rescaled(solution.log_remainder, self.cells)
        return logs, peaks + solution.log_z_by(self._copy, len(self.cells))


@frozen
class Counting:
    """How the readings of populations are counted."""

    named: NamedMembers
    """The members that are left out, since they are unrolled one by one."""
    settings: Settings
    compiler: Compiler
    gradients: bool = False


@frozen(eq=False)
class PopulationFactors:
    """The factors of some populations at some steps. A *term* is one reading of one population at one step,
    and the terms of a step and a population that have the same parents make up one factor."""

    likelihoods: _Likelihoods
    template: Template
    step: Ints
    population: Ints
    reading: Ints
    members: Ints
    """These four arrays have an entry for each term, and are sorted by step."""

    @staticmethod
    def read(
        database: Database, template: Template, steps: range, counting: Counting
    ) -> "PopulationFactors | None":
        """Count the readings of a template's populations at some steps. Return None if there are none."""
        wanted = {"population": distinct(template.network.variables.instance[template.stands_in])}
        with _TALLYING:
            database.run(
                "time/tally",
                wanted=wanted,
                named=vars(counting.named),
                first=steps.start,
                last=steps.stop - 1,
            )
            step, population, reading, members = database.columns("time/counts").values()
            if not len(step):
                return None
            findings = database.columns("time/kinds")
        return PopulationFactors(
            _Likelihoods(template, findings, counting), template, step, population, reading, members
        )

    def between(self, first: int, last: int) -> "PopulationFactors | None":
        """Keep the factors of the steps from `first` to `last`."""
        return self._only(np.arange(*self.step.searchsorted([first, last + 1])))

    def about(self, components: Ints) -> "PopulationFactors | None":
        """Keep the factors of some components."""
        return self._only(np.flatnonzero(among(self._component(self.population), components)))

    @property
    def tables_used(self) -> Ints:
        return self.likelihoods.tables_used

    def message(self, probs: Floats | None = None) -> Message:
        """Return the factors, followed by their scales. With gradients, `probs` may replace the tables'
        cells."""
        log_tables, log_scales = self.likelihoods.tables(probs)
        terms = self._terms
        first, cells = terms.first, self.likelihoods.cells[self.reading[terms.first]]
        log_values = float_totals(
            terms.factor_cells, log_tables[terms.reading_cells] * terms.members, cells.sum()
        )
        scales = float_totals(terms.factor, log_scales[self.reading] * self.members, len(first))
        scopes = self.likelihoods.parents.take(self.reading[first])
        keys = scopes.renamed(self.template.keys(scopes.variable, self.step[first][scopes.owner]))
        component = self._component(self.population[first])
        return Message.dense(keys, component, cells, log_values) + Message.scales(component, scales)

    def gradients(self, probs: Floats, values: Floats, by_value: Floats) -> Floats:
        """Return ln of d ln Z / dθ for the cells θ of the members' tables.

        `values` are the cells of the message's tables as a network has them, and `by_value` has ln of the
        derivative by each. Their product is the posterior of a factor's scope.
        """
        terms, likelihoods = self._terms, self.likelihoods
        posterior = np.exp(logs_of(values) + by_value)[terms.factor_cells]
        has_no_parents = likelihoods.parents.lengths[self.reading] == 0
        posterior[has_no_parents.repeat(likelihoods.cells[self.reading])] = 1.0
        uses = float_totals(terms.reading_cells, posterior * terms.members, likelihoods.starts[-1])
        return likelihoods.gradients(probs, uses)

    @cached_property
    def _terms(self) -> "_Terms":
        likelihoods = self.likelihoods
        factor, first = factorize_rows(self.step, self.population, likelihoods.scope[self.reading])
        cells = likelihoods.cells[self.reading]
        return _Terms(
            factor=factor,
            first=first,
            reading_cells=ranges(likelihoods.starts[self.reading], cells),
            factor_cells=ranges(offsets(cells[first])[factor], cells),
            members=self.members.repeat(cells),
        )

    def _only(self, terms: Ints) -> "PopulationFactors | None":
        if not len(terms):
            return None
        return replace(
            self,
            step=self.step[terms],
            population=self.population[terms],
            reading=self.reading[terms],
            members=self.members[terms],
        )

    def _component(self, population: Ints) -> Ints:
        return self.template.network.variables.component[_first_places(self.template, population)]


@frozen
class _Terms:
    """Where each term goes."""

    factor: Ints
    first: Ints
    """The factor of each term, and the first term of each factor."""
    reading_cells: Ints
    factor_cells: Ints
    members: Ints
    """For each cell of each term: its cell among the likelihoods, its cell among the factors, and its
    power."""


def _first_places(template: Template, populations: Ints) -> Ints:
    """Return the place of the first variable of each population's stand-in."""
    place = np.flatnonzero(template.stands_in)
    instances, first = np.unique(template.network.variables.instance[place], return_index=True)
    return place[first][np.searchsorted(instances, populations)]
