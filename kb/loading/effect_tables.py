"""The tables of `logistic` and `ordinal` attributes: one for each distinct set of fixed inputs."""

import numpy as np

from prmkb.base.arrays import Ints, factorize_rows, inverse
from prmkb.errors import PrmkbError
from prmkb.model import limits
from prmkb.model.effects import Values
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.stored_effects import StoredAdditive, stored_additives
from prmkb.store.dated_numbers import DatedReader
from prmkb.store.file.database import Database


def add_effect_tables(database: Database, catalog: Catalog, first_cpt: int) -> int:
    """Store the tables, and make the variables use them. Return the number of the next CPT."""
    for stored in stored_additives(database, catalog):
        if stored.current.fixed:
            first_cpt = _add_tables(database, catalog, stored, first_cpt)
    return first_cpt


def _add_tables(database: Database, catalog: Catalog, stored: StoredAdditive, first_cpt: int) -> int:
    additive = stored.current
    user, definition = database.columns("numbers/users", wanted={"cpt": stored.definitions.ravel()}).values()
    reader = DatedReader.of_users(database, catalog, stored.cls, user)
    fixed = [reader.values(additive.inputs[k]) for k in additive.fixed]
    table, example = _distinct_rows(definition, fixed)
    cells = catalog.definition_cells[definition[example]]
    if cells.sum() > limits.CELLS.most:
        message = f"{stored.cls}.{stored.name} needs {cells.sum():,} table cells for {len(cells):,} instances"
        raise PrmkbError(message, hint="mark the inputs that are always observed with `given`.")

    offsets = additive.offsets([each.at(example) for each in fixed], len(example))
    cpt = first_cpt + np.arange(len(example))
    for numbers in stored.definitions:
        for number, variables in zip(numbers, additive.alternatives(), strict=True):
            ours, size = np.flatnonzero(definition[example] == number), catalog.definition_cells[number]
            probs = additive.probs(variables, offsets[ours]).ravel()
            database.insert(
                "entry",
                cpt=cpt[ours].repeat(size),
                cell=np.tile(np.arange(size), len(ours)),
                probability=probs,
            )
    database.insert("cpt", cpt=cpt, definition=definition[example], cells=cells)
    database.insert("cpt_example", cpt=cpt, instance=user[example])
    database.run("ground/use_own_tables", own={"instance": user, "definition": definition, "cpt": cpt[table]})
    return first_cpt + len(cpt)


def _distinct_rows(definition: Ints, fixed: list[Values]) -> tuple[Ints, Ints]:
    """Number the distinct rows, in order of definition. Return each row's number, and an example of each."""
    number, example = factorize_rows(definition, *(each.column for each in fixed))
    order = np.argsort(definition[example], kind="stable")
    return inverse(order)[number], example[order]
