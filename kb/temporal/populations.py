"""The readings of a population, as one factor for each step over the parents that its members share.

    f(parents) = Π_k P(reading k | parents) ^ n_k

where n_k members have the reading k at that step. SQL counts them, so no member is unrolled. The template has
one member of each population, its *stand-in*.
"""

from dataclasses import dataclass, replace

import numpy as np

from prmkb.base.arrays import (
    Floats,
    Ints,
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
from prmkb.graph.factors import Scopes, rescaled
from prmkb.graph.findings import Findings
from prmkb.inference.settings import Settings
from prmkb.inference.subproblem import Compiler, Subproblem
from prmkb.store.damage import check_findings
from prmkb.store.file.database import Database
from prmkb.temporal.messages import NO_MESSAGE, Message
from prmkb.temporal.template import NamedMembers, Template


@dataclass(frozen=True)
class _Likelihoods:
    """P(reading | parents) for each distinct reading."""

    parents: Scopes
    """Places in the template."""
    log_tables: Floats
    """The tables end to end, each with a maximum of zero."""
    log_scales: Floats
    """What was subtracted from each table for that."""


def population_factors(
    database: Database,
    template: Template,
    named: NamedMembers,
    steps: range,
    settings: Settings,
    compiler: Compiler,
) -> tuple[Message, Ints]:
    """Return the factors of a template's populations for some steps, and the step of each factor. The `named`
    members are left out."""
    variables = template.network.variables
    wanted = {"population": distinct(variables.instance[template.stands_in])}
    database.run("time/tally", wanted=wanted, named=vars(named), first=steps.start, last=steps.stop - 1)
    step, population, reading, members = database.columns("time/counts").values()
    if not len(step):
        return NO_MESSAGE, step
    likelihoods = _likelihoods(database, template, settings, compiler)
    factor, first = factorize_rows(step, population)
    reading_cells = likelihoods.parents.cells(template.sizes)
    cells = reading_cells[reading]
    starts = offsets(cells[first])
    powers = likelihoods.log_tables[ranges(offsets(reading_cells)[reading], cells)] * members.repeat(cells)
    log_values = float_totals(ranges(starts[factor], cells), powers, starts[-1])
    log_scales = float_totals(factor, likelihoods.log_scales[reading] * members, len(first))

    scopes = likelihoods.parents.take(reading[first])
    keys = scopes.renamed(template.keys(scopes.variable, step[first][scopes.owner]))
    component = variables.component[_first_places(template, population[first])]
    message = Message.dense(keys, component, cells[first], log_values) + Message.scales(component, log_scales)
    return message, np.tile(step[first], 2)


def _likelihoods(
    database: Database, template: Template, settings: Settings, compiler: Compiler
) -> _Likelihoods:
    """Compute the likelihood of each reading that was counted, on a copy of its population's stand-in."""
    variables, stand_ins = template.network.variables, template.network.only(template.stands_in)
    reading, population, attribute, state, weight = database.columns("time/kinds").values()
    first = _first_places(template, population)
    copied = first[factorize(reading)[1]]
    lengths = np.bincount(_first_places(template, variables.instance[template.stands_in]))[copied]
    copy, place = owners(lengths), ranges(copied, lengths)
    arcs = stand_ins.arcs_into(place)
    pairs = distinct(np.append(pack_pairs(copy, place), pack_pairs(copy[arcs.child], arcs.parent)))
    copy, place = unpack_pairs(pairs)
    network = stand_ins.copies(copy, place)

    observed = places(pairs, pack_pairs(reading, first + attribute - variables.attribute[first]))
    findings = Findings(observed, state, weight).sorted()
    network = network.observing(check_findings(findings, network.sizes[findings.variable]))
    outside = np.flatnonzero(network.table < 0)
    parents = Scopes.of(len(copied), copy[outside], outside)
    solution = compiler(Subproblem(network, replace(settings, method="ve"), kept=parents)).run()
    log_tables, peaks = rescaled(solution.log_remainder, parents.cells(network.sizes))
    return _Likelihoods(
        parents.renamed(place[outside]), log_tables, peaks + solution.log_z_by(copy, len(copied))
    )


def _first_places(template: Template, populations: Ints) -> Ints:
    """Return the place of the first variable of each population's stand-in."""
    place = np.flatnonzero(template.stands_in)
    instances, first = np.unique(template.network.variables.instance[place], return_index=True)
    return place[first][np.searchsorted(instances, populations)]
