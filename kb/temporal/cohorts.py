"""Finding the components of a template that are built alike, and small enough to go as a plate."""

from dataclasses import dataclass

import numpy as np

from prmkb.base.arrays import (
    Bools,
    Ints,
    factorize,
    factorize_records,
    factorize_rows,
    float_totals,
    offsets,
    places_in_runs,
    totals,
)
from prmkb.store.catalog.steps import FOREVER
from prmkb.temporal.template import Template

MAX_STEP_BITS = 12
"""A plate's interfaces before and after a step have at most 2 to this power of joint states."""
MAX_VARIABLES = 200


@dataclass(frozen=True)
class Cohorts:
    """A cohort is all the components of one build."""

    of_variable: Ints
    components: Ints
    variables: Ints
    """By cohort: how many components it has, and how many variables each of those."""
    small: Bools
    """Whether its components can go as a plate."""

    @staticmethod
    def of(template: Template) -> "Cohorts":
        network, static = template.network, template.static
        component, first = factorize(network.variables.component)
        count, order = len(first), np.argsort(component, kind="stable")
        variables, local = np.bincount(component, minlength=count), np.empty(len(network), np.int64)
        local[order] = places_in_runs(component[order])
        arcs = network.arcs_into(order)
        tables, _ = factorize_records(offsets(variables), network.table[order], template.first_table[order])
        wiring, _ = factorize_records(
            offsets(np.bincount(component[order][arcs.child], minlength=count)),
            local[order][arcs.child] << 32 | local[arcs.parent],
            arcs.chain,
        )
        life = template.first_step << 32 | template.last_step
        odd = (life != life[first][component]) | (static & (life != FOREVER)) | template.stands_in
        bits = float_totals(component, np.log2(template.sizes) * template.interface * (2 - static), count)
        small = (
            (totals(component, odd, count) == 0)
            & (bits <= MAX_STEP_BITS + 1e-6)
            & (variables <= MAX_VARIABLES)
        )
        small &= totals(component, ~static, count) > 0
        cohort, example = factorize_rows(tables, wiring, small)
        return Cohorts(cohort[component], np.bincount(cohort), variables[example], small[example])
