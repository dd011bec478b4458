"""Keeping the table `computed` current: the number of each date, and then each aggregate of numbers."""

import graphlib
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from prmkb.base.arrays import Floats, Ints, places
from prmkb.errors import PrmkbError, warn
from prmkb.model.records import NumberAggregate
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.stored_aggregates import stored_aggregates
from prmkb.store.dates import LAST_DAY, read_dates
from prmkb.store.file.database import Database
from prmkb.store.numbers import NumberReader
from prmkb.store.tables.conventions import Conventions

Member = tuple[str, str]
"""A class, and the name of a parameter or an attribute."""
_DATE_HINT = "write it like 2026-01-31 or 2026-01-31 14:30."


def compute_dates(database: Database) -> None:
    """Start the table afresh, with the numbers of the dates."""
    database.clear("computed")
    database.define("load/cells")
    texts = database.columns("numbers/date_texts")
    if not len(texts["row"]):
        return
    read = read_dates(database, texts)
    lenient = set(Conventions(database).keeping)
    unread = np.flatnonzero(np.isnan(read.days))
    for k in unread[np.unique(texts["source"][unread], return_index=True)[1]].tolist():
        fault = "could be two dates" if read.ambiguous[k] else "is no date"
        message = f"{texts['class'][k]}.{texts['name'][k]} has {texts['text'][k]!r}, which {fault}"
        if texts["class"][k] not in lenient:
            raise PrmkbError(message, hint=_DATE_HINT)
        warn(f"{message}, and counts as blank", hint=_DATE_HINT)
    days = {"row": texts["row"], "days": read.days, "last_days": read.last_days}
    database.run_in_turn("numbers/store_dates", read=days, last_day=LAST_DAY)


def compute_aggregates(database: Database, catalog: Catalog) -> None:
    """Compute all aggregates. Those that read another come after it."""
    aggregates = stored_aggregates(database)
    database.run("numbers/clear_aggregates")
    needs = {key: set(read_by(catalog, key[0], each)) & set(aggregates) for key, each in aggregates.items()}
    order = graphlib.TopologicalSorter(needs)
    order.prepare()
    while ready := order.get_ready():
        alike = defaultdict(list)
        for cls, name in ready:
            alike[cls, aggregates[cls, name].slots, aggregates[cls, name].cut_off].append(name)
        for (cls, slots, _), names in alike.items():
            reader = NumberReader(database, catalog, cls)
            values = reader.aggregates(
                catalog.follow(cls, ".".join(slots)), [aggregates[cls, n] for n in names]
            )
            own = database.arrays("SELECT instance FROM instance WHERE class = $cls ORDER BY 1", cls=cls)[
                "instance"
            ]
            for name, column in zip(names, values[:, places(reader.instances, own)], strict=True):
                _store(database, name, own, column)
        order.done(*ready)


def _store(database: Database, name: str, instance: Ints, values: Floats) -> None:
    known = ~np.isnan(values)
    rows = {"instance": instance[known], "value": values[known]}
    database.execute("INSERT INTO computed SELECT instance, $name, value FROM new", name=name, new=rows)


def read_by(catalog: Catalog, cls: str, aggregate: NumberAggregate) -> Iterator[Member]:
    """Yield the parameters and attributes that an aggregate of a class reads, in every subclass."""
    route, cut_off = ".".join(aggregate.slots), aggregate.cut_off
    paths = [aggregate.chain] if aggregate.source else []
    for path in [*paths, f"{route}.{cut_off.dated}", cut_off.before] if cut_off else paths:
        yield from ends_of(catalog, cls, path)


def ends_of(catalog: Catalog, cls: str, path: str) -> list[Member]:
    """Return the members in which a chain from a class may end."""
    route, _, name = path.rpartition(".")
    slots = catalog.follow(cls, route)
    return [(each, name) for each, _ in catalog.subclasses[slots[-1].target if slots else cls]]
