"""Finding the components of a template that are built alike, and small enough to go as a plate."""

import numpy as np

from prmkb.base.arrays import (
    Bools,
    Floats,
    Ints,
    factorize,
    factorize_records,
    factorize_rows,
    float_totals,
    marks,
    offsets,
    pack_pairs,
    places_in_runs,
)
from prmkb.base.frozen import frozen
from prmkb.store.catalog.steps import FOREVER
from prmkb.temporal.template import Template

MAX_STEP_BITS = 12
"""A plate's interfaces before and after a step have at most 2 to this power of joint states."""
MAX_INTERFACE = 60
"""The variables of a plate's interface each get a bit of one number."""
MAX_VARIABLES = 200
"""The most variables that a component of a plate may have."""


@frozen
class Cohorts:
    """The cohorts of a template. A cohort is all the components that have the same tables and arcs."""

    of_variable: Ints
    """The cohort of each place."""
    components: Ints
    variables: Ints
    """By cohort: how many components it has, and how many variables each of those."""
    small: Bools
    """Marks the cohorts that can go as a plate."""
    bits: Floats
    """By cohort: log2 of the joint states of the interfaces before and after a step."""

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
            pack_pairs(local[order][arcs.child], local[arcs.parent]),
            arcs.chain,
        )
        life = pack_pairs(template.first_step, template.last_step)
        always = (template.first_step == 0) & (template.last_step == FOREVER)
        # In a plate, a component has one life, which is all of time if it has a static variable.
        is_odd = (
            (life != life[first][component]) | (static & ~always) | template.stands_in | template.irregular
        )
        in_messages = np.where(template.interface, np.where(static, 1, 2), 0)
        bits = float_totals(component, np.log2(template.sizes) * in_messages, count)
        small = ~marks(count, component[is_odd]) & marks(count, component[~static])
        small &= (bits <= MAX_STEP_BITS + 1e-6) & (variables <= MAX_VARIABLES)
        small &= np.bincount(component[template.interface], minlength=count) <= MAX_INTERFACE
        cohort, example = factorize_rows(tables, wiring, small)
        return Cohorts(
            cohort[component], np.bincount(cohort), variables[example], small[example], bits[example]
        )
