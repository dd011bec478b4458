"""Findings into the store, and out of it."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prmkb.base.arrays import NO_INTS, Bools, Ints, distinct, places, run_starts
from prmkb.graph.findings import Findings
from prmkb.store.catalog import steps
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.names import describe_variables
from prmkb.store.catalog.steps import at_step, step_of, variable_of
from prmkb.store.damage import check_findings
from prmkb.store.file.database import Database, Table
from prmkb.store.write_report import Changes

SLAB_KEYS = 250_000
"""So many findings are compared with the stored ones at a time."""


def from_rows(rows: dict[str, NDArray[Any]]) -> Findings:
    """Return findings from the columns of a table of them."""
    return unsorted(rows).sorted()


def unsorted(rows: dict[str, NDArray[Any]]) -> Findings:
    """Do as `from_rows`, but keep the order of the rows."""
    keys, measurement = at_step(rows["variable"], rows["step"]), rows.get("measurement")
    if measurement is not None and np.isnan(measurement).all():
        measurement = None
    return Findings(keys, rows["state"], rows["weight"], measurement)


def as_rows(findings: Findings) -> dict[str, NDArray[Any]]:
    """Return findings as the columns of a table of them."""
    rows: dict[str, NDArray[Any]] = key_columns(findings.variable)
    rows |= {"state": findings.state, "weight": findings.weight}
    if findings.measurement is not None:
        rows["measurement"] = findings.measurement
    return rows


def store(database: Database, findings: Findings, retracted: Ints = NO_INTS) -> tuple[Changes, Ints]:
    """Remove the findings on `retracted`, and put `findings` in place. Also return the keys that changed."""
    keys = distinct(np.append(findings.variable, retracted))
    bounds = np.append(np.searchsorted(findings.variable, keys[::SLAB_KEYS]), len(findings))
    changes, changed = Changes(), [NO_INTS]
    for slab, (first, end) in enumerate(pairwise(bounds)):
        more, some = _replace(database, keys[slab * SLAB_KEYS :][:SLAB_KEYS], findings[first:end])
        changes, changed = changes + more, [*changed, some]
    return changes, np.concatenate(changed)


def _replace(database: Database, keys: Ints, findings: Findings) -> tuple[Changes, Ints]:
    """Make `findings` the only ones on these keys, writing only those that differ from the stored ones."""
    if not len(old := stored_on(database, keys)):
        insert(database, findings)
        added = findings.variable[run_starts(findings.variable)]
        return Changes(added=len(added)), added
    difference = Difference.of(
        len(keys), *(each.moved(places(keys, each.variable)) for each in (old, findings))
    )
    changed = difference.changed
    delete(database, keys[changed & difference.was])
    insert(database, findings[changed[np.searchsorted(keys, findings.variable)]])
    return difference.changes, keys[changed]


class Difference(NamedTuple):
    """Marks on some variables: those whose finding differs, those that had one, and those that have one."""

    changed: Bools
    was: Bools
    stays: Bools

    @staticmethod
    def of(count: int, old: Findings, new: Findings) -> "Difference":
        """Compare findings on variables that are numbered from zero to `count`."""
        # Doubling keeps the last old finding apart from the first new one.
        both = Findings.joined([old.moved(2 * old.variable), new.moved(2 * new.variable + 1)])
        kinds, (which, kind) = np.full(2 * count, -1), both.kinds()
        kinds[which] = kind
        before, after = kinds[::2], kinds[1::2]
        changed = before != after
        if both.measurement is not None:
            numbers = np.full(2 * count, np.inf)
            numbers[both.variable[both.measured]] = both.measurement[both.measured]
            changed |= numbers[::2] != numbers[1::2]
        return Difference(changed, was=before >= 0, stays=after >= 0)

    @property
    def changes(self) -> Changes:
        changed, was, stays = self
        return Changes(
            added=int(np.count_nonzero(changed & ~was)),
            changed=int(np.count_nonzero(changed & was & stays)),
            removed=int(np.count_nonzero(changed & ~stays)),
        )


def insert(database: Database, findings: Findings) -> None:
    steps.provide(database, step_of(findings.variable))
    for table, rows in _by_table(database, findings.variable):
        database.insert(table, **as_rows(findings[rows]))


def delete(database: Database, keys: Ints) -> None:
    for table, rows in _by_table(database, keys):
        database.run("load/delete_findings", findings=table, wanted=key_columns(keys[rows]))


def stored_on(database: Database, keys: Ints) -> Findings:
    """Return the findings on some sorted keys."""
    return Findings.joined(
        [
            from_rows(database.columns("load/findings_on", findings=table, wanted=key_columns(keys[rows])))
            for table, rows in _by_table(database, keys)
        ]
    )


def describe(database: Database, catalog: Catalog, findings: Findings) -> list[tuple[str, str]]:
    """Write findings as users type them: the name, and then `=a|b` or `~0.8,0.2`."""
    first = np.flatnonzero(run_starts(findings.variable))
    variables, names = describe_variables(database, findings.variable[first])
    return list(zip(names, values(catalog, findings, variables.attribute), strict=True))


def values(catalog: Catalog, findings: Findings, attributes: Ints) -> list[str]:
    """Write what follows the name of each finding, whose variables have these attributes."""
    first, texts = np.flatnonzero(run_starts(findings.variable)), []
    for start, end, attribute in zip(first, [*first[1:], len(findings)], attributes, strict=False):
        ours, labels = findings[start:end], catalog.type_of(attribute).labels
        check_findings(ours, np.array(len(labels)))
        if catalog.attribute_numeric[attribute] and ours.measured.any():
            texts.append(f"={ours.measurements[0]:.15g}")
        elif (ours.weight == 1).all():
            texts.append(f"={'|'.join(labels[state] for state in ours.state)}")
        else:
            weights = np.bincount(ours.state, ours.weight, len(labels))
            texts.append(f"~{','.join(f'{weight:g}' for weight in weights)}")
    return texts


def _by_table(database: Database, keys: Ints) -> Iterator[tuple[Table, slice]]:
    """Split sorted keys by the partition that stores their findings. Yield each table with its slice."""
    part = step_of(keys) // steps.PARTITION_STEPS
    for number in [steps.STATIC, *(steps.partitions(database) if len(keys) and part[-1] >= 0 else ())]:
        first, end = np.searchsorted(part, [number, number + 1])
        if end > first:
            yield steps.table("finding", number), slice(first, end)


def key_columns(keys: Ints) -> dict[str, Ints]:
    """Return some keys as the tables of evidence have them."""
    return {"step": step_of(keys), "variable": variable_of(keys)}
