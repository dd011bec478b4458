"""Stored forward messages. Each component has its own, so a change drops only those that it affects.

A row is a variable of a factor. Rows with a negative factor hold a component's scale, its bound under taming,
or an individual of a counted message, with its group.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from prmkb.base.arrays import (
    Floats,
    Ints,
    distinct,
    factorize,
    factorize_records,
    offsets,
    pack_pairs,
    places,
    ranges,
    run_starts,
)
from prmkb.graph.factors import Scopes
from prmkb.store.catalog import steps
from prmkb.store.catalog.steps import STATIC, variable_of
from prmkb.store.damage import require, within
from prmkb.store.file.database import Database
from prmkb.store.snapshot import Snapshot
from prmkb.temporal.messages import Counted, Message
from prmkb.temporal.template import Template

EXACT = 0.0
"""The eps of a message that is not tamed."""
SCALE, BOUND, FIRST_GROUP = -1, -2, -3
"""The factors of the special rows. An individual of group g has FIRST_GROUP - g."""
SPACING = 100
"""By default, a message is kept for every step that is a multiple of this."""


class Start(NamedTuple):
    """Some components whose last usable messages are stored alike."""

    step: int
    """It is STATIC for those that have no message."""
    tame: float
    components: Ints


def are_stored(snapshot: Snapshot) -> bool:
    """Say whether any component has a stored message."""

    def read() -> bool:
        return len(snapshot.database.execute("SELECT 1 FROM all_message LIMIT 1")) > 0

    return snapshot.cached("has messages", read)


def latest(database: Database, components: Ints, bounds: Ints, eps: float | None) -> Iterator[Start]:
    """Find for each component its last stored message that is no later than its bound. A tamed message serves
    only a query with the same `eps`."""
    last = int(bounds.max(initial=STATIC))
    parts = steps.partitions(database, 0, last)[::-1]
    # From day to day all have a recent message, and then the earlier checkpoints are not read.
    searches = [(part, last - 1) for part in parts[:1]] + [(part, 0) for part in parts]
    for part, earliest in searches:
        if not len(components):
            return
        scope, table = {"component": components, "bound": bounds}, steps.table("message", part)
        component, step, tame = database.columns(
            "time/latest", scope=scope, messages=table, eps=eps or EXACT, first=earliest
        ).values()
        kind, first = factorize(pack_pairs(step, (tame > 0).astype(np.int64)))
        for number, row in enumerate(first):
            yield Start(int(step[row]), float(tame[row]), component[kind == number])
        left = places(component, components) < 0
        components, bounds = components[left], bounds[left]
    if len(components):
        yield Start(STATIC, EXACT, components)


def read(database: Database, template: Template, components: Ints, step: int, tame: float) -> Message:
    """Return the stored message of some components after a step. `tame` is its eps, or EXACT."""
    part = step // steps.PARTITION_STEPS
    which = {"step": step, "tame": tame, "scope": {"component": components}}
    component, factor, variable, shape, log_scale = database.columns(
        "time/message", messages=steps.table("message", part), **which
    ).values()
    shapes, values = database.columns(
        "time/shapes", shapes=steps.table("shape", part), step=step, tame=tame
    ).values()
    rows, scale, bounded = factor >= 0, factor == SCALE, factor == BOUND
    owner, first = factorize(pack_pairs(component[rows], factor[rows]))
    place = template.network.places(variable[rows])
    require(within(place, len(template)), "message", "a variable that is not of its component")
    keys = template.keys(place, step)
    order = np.lexsort((keys, owner))
    starts, ends = (np.searchsorted(shapes, shape[rows][first], side) for side in ("left", "right"))
    scopes = Scopes.of(len(first), owner[order], keys[order])
    cells = scopes.renamed(place[order]).cells(template.sizes)
    require((cells == ends - starts).all(), "shape", "too few or too many cells for a message")
    require((values < np.inf).all() and (log_scale[scale] < np.inf).all(), "shape", "a number out of range")
    message = Message(scopes, component[rows][first], starts, ends - starts, values)
    message += Message.scales(component[scale], log_scale[scale])
    counted = []
    members = np.flatnonzero(factor <= FIRST_GROUP)
    members = members[np.lexsort((variable[members], component[members]))]
    for ours in np.split(members, np.flatnonzero(run_starts(component[members])))[1:]:
        first_cell, end = shapes.searchsorted([shape[ours[0]], shape[ours[0]] + 1])
        counted.append(
            Counted(
                component=int(component[ours[0]]),
                variable=variable[ours],
                group=FIRST_GROUP - factor[ours],
                group_bound=log_scale[ours],
                log_values=values[first_cell:end],
            )
        )
    # A tamed message that has no bound may be wrong in any way.
    bounds = np.full(len(components), np.inf)
    bounds[components.searchsorted(component[bounded])] = log_scale[bounded]
    message = replace(message, counted=tuple(counted))
    return message.within(components, bounds) if tame else message


def write(database: Database, step: int, tame: float, message: Message) -> None:
    """Store a message after a step. Equal tables, called *shapes*, are stored once."""
    steps.provide(database, np.array([step]))
    part, scale = step // steps.PARTITION_STEPS, message.scopes.lengths == 0
    tables, scales = message.select(~scale), message.select(scale)
    table, first = factorize(tables.starts)
    cells = tables.cells[first]
    values = message.log_values[ranges(tables.starts[first], cells)]
    lengths = np.array([len(each.log_values) for each in message.counted], np.int64)
    values = np.concatenate([values, *(each.log_values for each in message.counted)])
    shape = _store_shapes(database, step, tame, np.append(cells, lengths), values)
    order = np.argsort(tables.component, kind="stable")
    factor = np.empty(len(order), np.int64)
    factor[order] = ranges(0, np.unique(tables.component, return_counts=True)[1])
    owner = tables.scopes.owner

    def rows(
        component: ArrayLike,
        factor: ArrayLike,
        variable: ArrayLike = -1,
        shape: ArrayLike = -1,
        log_scale: ArrayLike = 0.0,
    ) -> dict[str, np.ndarray]:
        columns = np.broadcast_arrays(component, factor, variable, shape, log_scale)
        return dict(zip(("component", "factor", "variable", "shape", "log_scale"), columns, strict=True))

    parts = [
        rows(
            tables.component[owner], factor[owner], variable_of(tables.scopes.variable), shape[table][owner]
        ),
        rows(scales.component, SCALE, log_scale=scales.log_values[scales.starts]),
    ]
    if tame:
        parts.append(rows(message.tamed, BOUND, log_scale=message.bounds))
    for each, number in zip(message.counted, shape[len(cells) :], strict=True):
        parts.append(rows(each.component, FIRST_GROUP - each.group, each.variable, number, each.group_bound))
    columns = {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}
    count = len(columns["component"])
    database.insert(
        steps.table("message", part), step=np.full(count, step), tame=np.full(count, tame), **columns
    )


def _store_shapes(database: Database, step: int, tame: float, cells: Ints, values: Floats) -> Ints:
    """Return the number of each table's shape, and store the shapes that this step does not have yet. The
    tables have so many `cells` each, and are joined in `values`."""
    table = steps.table("shape", step // steps.PARTITION_STEPS)
    stored, old_values = database.columns("time/shapes", shapes=table, step=step, tame=tame).values()
    known = distinct(stored)
    lengths = np.append(np.diff(stored.searchsorted(known), append=len(stored)), cells)
    bounds, values = offsets(lengths), np.append(old_values, values)
    kind, first = factorize_records(bounds, values)
    numbers = np.append(known, known.max(initial=-1) + 1 + np.arange(len(cells)))
    new = first[first >= len(known)]
    count = int(lengths[new].sum())
    database.insert(
        table,
        step=np.full(count, step),
        tame=np.full(count, tame),
        shape=numbers[new].repeat(lengths[new]),
        cell=ranges(0, lengths[new]),
        log_p=values[ranges(bounds[new], lengths[new])],
    )
    return numbers[first][kind[len(known) :]]


def drop(database: Database, components: Ints, since: Ints) -> None:
    """Drop the messages of some components, each from a step on."""
    for part in steps.partitions(database, int(since.min(initial=steps.MAX_STEPS + 1))):
        stale = {"component": components, "since": since}
        if database.count("time/drop_messages", messages=steps.table("message", part), stale=stale):
            _drop_unused_shapes(database, part)


def carry_over(database: Database) -> Ints:
    """After a load that has noted its changes, hand the messages of the touched components to those that they
    are now part of. Return for each of them, in order, the first step whose message is stale."""
    database.run("dated/merged")
    for part in steps.partitions(database):
        database.run("dated/carry_messages", messages=steps.table("message", part))
        _drop_unused_shapes(database, part)
    return database.columns("dated/since")["since"]


def thin(database: Database, tame: float, spacing: int, since: int, last: int) -> None:
    """Between two steps, keep only the messages of the checkpoints and of the two last steps."""
    for part in steps.partitions(database, since, last):
        for kind in ("message", "shape"):
            table = steps.table(kind, part)
            database.run("time/thin_messages", partition=table, tame=tame, spacing=spacing, last=last)


def _drop_unused_shapes(database: Database, part: int) -> None:
    database.run("time/drop_shapes", shapes=steps.table("shape", part), messages=steps.table("message", part))
