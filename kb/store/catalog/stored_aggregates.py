"""The parameters that are aggregates, as rows of the table `number_aggregate` and back."""

from prmkb.model.records import CutOff, NumberAggregate
from prmkb.store.file.database import Database


def as_row(aggregate: NumberAggregate) -> tuple[str | None, ...]:
    """Return the cells that follow the class and the name."""
    cut_off = aggregate.cut_off
    ends = (cut_off.dated, cut_off.before) if cut_off else (None, None)
    return aggregate.function, ".".join(aggregate.slots), aggregate.source, aggregate.label, *ends


def stored_aggregates(database: Database) -> dict[tuple[str, str], NumberAggregate]:
    """Return them by class and name."""
    return {
        (cls, name): NumberAggregate(
            function, tuple(route.split(".")), source, label, CutOff(dated, until) if dated else None
        )
        for cls, name, function, route, source, label, dated, until in database.execute(
            "FROM number_aggregate"
        )
    }
