"""Instances' own tables: one for each distinct set of parameter values, and those learned `per` instance."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from prmkb.base.arrays import NO_INTS, Floats, Ints, distinct
from prmkb.errors import Location, PrmkbError
from prmkb.loading.blame import PlacesOf, no_places
from prmkb.model import limits
from prmkb.model.formulas import evaluate, parameters_of
from prmkb.model.influence_diagrams import evaluated_rows
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.steps import STEP_BITS
from prmkb.store.file.database import Database

_Settings = dict[tuple[str, str], tuple[Ints, Floats]]
"""By class and parameter: the instances that set it, and their values."""


class _FormulaTable(NamedTuple):
    """A definition that reads parameters: a row of `queries/ground/formulas.sql`."""

    definition: int
    attribute: int
    formulas: Any
    defaults: dict[str, float]
    candidates: Any
    """The instances that may need a table of their own."""


def give_own_tables(
    database: Database,
    catalog: Catalog,
    places_of: PlacesOf = no_places,
    every: bool = False,
    with_effects: bool = True,
) -> None:
    """Store the tables that differ from instance to instance, and make the variables use them.

    An instance gets its own version of a `per` table if it has learned one, or with `every` in any case.
    Effects may read findings, so a load adds their tables only once it has stored those.
    """
    parts: dict[str, list[dict[str, Any]]] = defaultdict(list)
    cpt = database.count("ground/clear_own_tables")
    rows = database.columns("ground/parameters") if catalog.has_formulas else {}
    settings: _Settings = {
        (cls, name): (np.asarray(instances, np.int64), np.asarray(values))
        for cls, name, instances, values in zip(*rows.values(), strict=True)
    }
    formulas = database.columns("ground/formulas") if catalog.has_formulas else {}
    for row in zip(*formulas.values(), strict=True):
        cpt += _add_tables(_FormulaTable(*row), parts, cpt, catalog, settings, places_of)
    for table, chunks in parts.items():
        columns = {name: np.concatenate([part[name] for part in chunks]) for name in chunks[0]}
        if table == "uses":
            database.run("ground/use_own_tables", own=columns)
        else:
            database.insert(table, **columns)
    if catalog.has_fixed_inputs and with_effects:
        from prmkb.loading.effect_tables import add_effect_tables

        cpt = add_effect_tables(database, catalog, cpt)
    if catalog.has_per:
        database.run("ground/per_owners", first=cpt, every=every)
        database.run("ground/per_tables")
        database.run("ground/use_own_tables")
        database.execute("DROP TABLE own")
    if catalog.has_uncertain_links:
        database.run("uncertain/priors")


def _add_tables(
    table: _FormulaTable,
    parts: dict[str, list[dict[str, Any]]],
    first_cpt: int,
    catalog: Catalog,
    settings: _Settings,
    places_of: PlacesOf,
) -> int:
    """Add the rows for one definition to `parts`, and return the number of CPTs in them."""
    definition, attribute, formulas, defaults, candidates = table
    cls, names = catalog.attribute_class[attribute], parameters_of(formulas)
    instances, values = _values([settings.get((cls, name)) for name in names], [defaults[n] for n in names])
    users = np.isin(instances, np.asarray(candidates, np.int64))
    if not users.any():
        return 0
    sets, first, which = np.unique(values[users], axis=0, return_index=True, return_inverse=True)
    instances, states = instances[users], catalog.attribute_states[attribute]
    subject = f"{cls}.{catalog.attribute_name[attribute]}"
    if len(sets) * len(formulas) > limits.CELLS.most:
        message = (
            f"{subject} needs over {limits.CELLS.most:,} table cells for {len(sets):,} sets of parameters"
        )
        raise PrmkbError(message, hint="round the parameters, so that instances share their values.")

    def describe(row: int) -> tuple[str, Location]:
        chosen = row * states // len(formulas)
        instance = int(instances[first[chosen]])
        if instance < 0:  # a past era
            instance = ~instance >> STEP_BITS
        setting = ", ".join(f"{name} = {value:g}" for name, value in zip(names, sets[chosen], strict=True))
        return f"{subject} with {setting}", places_of([instance]).get(instance, Location("stored parameters"))

    cells = evaluate(list(formulas), dict(zip(names, sets.T, strict=True)))
    probs = evaluated_rows(cells.reshape(-1, states), describe)
    cpts, size = first_cpt + np.arange(len(sets)), len(formulas)
    parts["uses"].append(
        {"instance": instances, "definition": np.full_like(instances, definition), "cpt": cpts[which]}
    )
    parts["cpt"].append(
        {"cpt": cpts, "definition": np.full_like(cpts, definition), "cells": np.full_like(cpts, size)}
    )
    parts["cpt_parameter"].append(
        {"cpt": cpts.repeat(len(names)), "name": np.array(names * len(sets), object), "value": sets.ravel()}
    )
    parts["entry"].append(
        {"cpt": cpts.repeat(size), "cell": np.tile(np.arange(size), len(sets)), "probability": probs.ravel()}
    )
    return len(sets)


def _values(settings: list[tuple[Ints, Floats] | None], defaults: list[float]) -> tuple[Ints, Floats]:
    """Return the instances that depart from the defaults, and their values, one column per parameter."""
    instances = distinct(np.concatenate([NO_INTS, *(setting[0] for setting in settings if setting)]))
    values = np.tile(defaults, (len(instances), 1))
    for column, setting in zip(values.T, settings, strict=True):
        if setting:
            column[np.searchsorted(instances, setting[0])] = setting[1]
    own = (values != defaults).any(axis=1)
    return instances[own], values[own]
