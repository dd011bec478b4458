"""Reading what is given for the instances of a class: numbers, aggregates of them, and observed states.

A *number* is a parameter, or what the stored finding on a static attribute measures. A *path* is single slots
and then a name, as in `account.opened`. The statements are made from the model's slots.
"""

from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np

from prmkb.base.arrays import Floats, Ints, places
from prmkb.base.lazy import cached_property
from prmkb.model.effects import Input, Values, crossed
from prmkb.model.records import CutOff, NumberAggregate, Slot, end_of
from prmkb.model.types import ancestors
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.stored_aggregates import stored_aggregates
from prmkb.store.dates import LAST_DAY
from prmkb.store.file.database import Database, literal
from prmkb.store.remembered import Key, remembered

_PARTS = {"min": "min", "max": "max", "sum": "sum", "count": "sum"}
"""The functions that are taken of each date's rows, each with the one that joins the dates."""


class NumberReader:
    """Reads columns that have an entry for each instance of a class and its subclasses."""

    def __init__(self, database: Database, catalog: Catalog, cls: str) -> None:
        self._database, self._catalog, self._cls = database, catalog, cls
        self._remembered = remembered(database)
        self.instances: Ints = self._remembered.column(
            Key(("instances", cls), frozenset()),
            lambda: database.arrays(f"{self._members(cls)} ORDER BY 1")["instance"],
        )

    def numbers(self, path: str) -> Floats:
        """Return the number at the end of a path, or NaN for a blank."""
        return self._column("numbers", path, self._along(self._cls, path), np.nan)

    def states(self, path: str, kind: str) -> Ints:
        """Return the one state that is observed at the end of a path, read as a type; or -1."""
        return self._column(("states", kind), path, self._along(self._cls, path, kind), -1)

    def values(self, each: Input) -> Values:
        """Return what is given for an input. The levels of `per` are the ids of all that its slot may
        hold."""
        if each.by:
            return crossed(*map(self.values, each.parts))
        if each.kind == "number":
            return Values(self.numbers(each.name))
        if each.kind != "per":
            return Values(self.states(each.name, each.chain.type), each.labels)
        route = ".".join(each.chain.slots)
        slots = self._catalog.follow(self._cls, route)
        end = end_of(self._cls, slots)
        level = self._remembered.column(
            self._key("levels", [route]), lambda: places(self._named(end, "instance"), self.targets(route))
        )
        return Values(level, self._named(end, "id").tolist())

    def _named(self, cls: str, column: str) -> np.ndarray:
        """Return a column of the table `instance`, for those of a class that have ids, in their order."""
        ours = f"{self._is_of(cls)} AND naming <> 'plain'"
        select = f"SELECT {column} FROM instance WHERE {ours} ORDER BY instance"
        key = Key(("named", cls, column), frozenset())
        return self._remembered.column(key, lambda: self._database.arrays(select)[column])

    def targets(self, route: str) -> Ints:
        """Return the instance that some single slots lead to, or -1."""
        reach = self._reach(self._cls, self._catalog.follow(self._cls, route))
        return self._column("targets", route, f"SELECT instance, target AS value FROM ({reach})", -1)

    def aggregates(self, slots: Sequence[Slot], aggregates: Sequence[NumberAggregate]) -> Floats:
        """Return [aggregate, instance] for aggregates that follow the same `slots` with the same cut-off."""
        keys = [self._key(each, _paths(each)) for each in aggregates]
        lacking = [each for each, key in zip(aggregates, keys, strict=True) if key not in self._remembered]
        read = dict(zip(lacking, self._aggregated(slots, lacking), strict=True)) if lacking else {}
        columns = (
            self._remembered.column(key, partial(read.__getitem__, each))
            for each, key in zip(aggregates, keys, strict=True)
        )
        return np.array(list(columns))

    def _aggregated(self, slots: Sequence[Slot], aggregates: Sequence[NumberAggregate]) -> Floats:
        """Compute them. The single slots at the start lead to a *hub*, whose rows are aggregated once for all
        that share it. With a cut-off, that is a running aggregate, which each instance reads at its own date.
        """
        leading = _leading(slots)
        hub = slots[leading - 1].target if leading else self._cls
        rows, cut_off = slots[-1].target, aggregates[0].cut_off
        sources = list(dict.fromkeys((each.source, each.label) for each in aggregates))
        source_of = [sources.index((each.source, each.label)) for each in aggregates]
        parts = sorted(
            {(part, k) for each, k in zip(aggregates, source_of, strict=True) for part in _parts(each)}
        )
        reader = NumberReader(self._database, self._catalog, rows)
        read = {"instance": reader.instances} | {
            f"v{k}": reader._source(*each) for k, each in enumerate(sources)
        }
        tables = {"read": read}
        taken = ", ".join(f"{part}(nullif(v{k}, 'nan')) AS {part}{k}" for part, k in parts)
        gathered = f"({self._reach(hub, slots[leading:])}) AS r JOIN read ON read.instance = r.target"
        owners = f"({self._reach(self._cls, slots[:leading])}) AS owner"
        if cut_off:
            dated, before = self._comparable(self._cls, rows, cut_off)
            read["day"] = reader._column(("rows of", self._cls, cut_off), cut_off.dated, dated, np.nan)
            until = self._column(("event for", rows, cut_off), cut_off.before, before, np.nan)
            tables["events"] = {
                "instance": self.instances[~np.isnan(until)],
                "until": until[~np.isnan(until)],
            }
            running = ", ".join(f"{_PARTS[part]}({part}{k}) OVER so_far AS {part}{k}" for part, k in parts)
            joined = f"""(FROM {owners} JOIN events USING (instance))
                AS owner ASOF LEFT JOIN (
                    SELECT hub, day, {running}
                    FROM (
                        SELECT r.instance AS hub, day, {taken} FROM {gathered} WHERE NOT isnan(day)
                        GROUP BY ALL
                    )
                    WINDOW so_far AS (PARTITION BY hub ORDER BY day ROWS UNBOUNDED PRECEDING)
                ) ON hub = owner.target AND until > day"""
        else:
            joined = f"""{owners}
                LEFT JOIN (SELECT r.instance AS hub, {taken} FROM {gathered} GROUP BY ALL)
                ON hub = owner.target"""
        results = [f"({_result(each, source_of[j])})::DOUBLE AS a{j}" for j, each in enumerate(aggregates)]
        instance, *columns = self._database.arrays(
            f"SELECT owner.instance, {', '.join(results)} FROM {joined}", **tables
        ).values()
        values = np.full((len(aggregates), len(self.instances)), np.nan)
        values[:, places(self.instances, instance)] = columns
        values[np.isinf(values)] = np.nan
        return values

    def counts_own(self, route: Sequence[Slot], name: str, attribute: str) -> bool:
        """Say whether the number at the end of a route aggregates an instance's own finding on an attribute.

        A cut-off within another is taken to leave the instance out.
        """
        is_cut_off = False
        while aggregate := self._aggregates.get((holder := end_of(self._cls, route), name)):
            if not aggregate.source or (is_cut_off and aggregate.cut_off):
                break
            slots = self._catalog.follow(holder, ".".join(aggregate.slots))
            if aggregate.source == attribute and self.reaches_itself(route, slots, aggregate.cut_off):
                return True
            route, name, is_cut_off = (
                [*route, *slots],
                aggregate.source,
                is_cut_off or bool(aggregate.cut_off),
            )
        return False

    @cached_property
    def _aggregates(self) -> dict[tuple[str, str], NumberAggregate]:
        return stored_aggregates(self._database) if self._catalog.aggregated else {}

    def reaches_itself(self, start: Sequence[Slot], slots: Sequence[Slot], cut_off: CutOff | None) -> bool:
        """Say whether some instance is among the rows of an aggregate that the slots `start` lead it to."""
        holder, rows, leading = end_of(self._cls, start), slots[-1].target, _leading(slots)
        if cut_off and not start and cut_off.dated == cut_off.before:
            return False
        if set(self._catalog.subclasses[rows]).isdisjoint(self._catalog.subclasses[self._cls]):
            return False
        hub = slots[leading - 1].target if leading else holder
        select = f"""SELECT 1 FROM ({self._reach(self._cls, start)}) AS own
            JOIN ({self._reach(holder, slots[:leading])}) AS owner ON owner.instance = own.target
            JOIN ({self._reach(hub, slots[leading:])}) AS r
                ON r.instance = owner.target AND r.target = own.instance"""
        if cut_off:
            dated, before = self._comparable(holder, rows, cut_off)
            select += f""" JOIN ({dated}) AS dated ON dated.instance = own.instance
                JOIN ({before}) AS until ON until.instance = own.target WHERE dated.value < until.value"""
        return bool(self._database.execute(f"{select} LIMIT 1"))

    def is_date(self, path: str) -> bool:
        return self._is_date(self._cls, path)

    def _key(self, what: Hashable, paths: Sequence[str]) -> Key:
        """Return the key of a column that reads some paths. It has the aggregates behind those too."""
        names, behind = {path.rpartition(".")[2] for path in paths}, set[NumberAggregate]()
        while more := {each for (_, name), each in self._aggregates.items() if name in names} - behind:
            behind |= more
            names |= {path.rpartition(".")[2] for each in more for path in _paths(each)}
        return Key((self._cls, what, *paths, frozenset(behind)), frozenset(names))

    def _column(self, what: Hashable, path: str, select: str, blank: float) -> np.ndarray:
        return self._remembered.column(self._key(what, [path]), partial(self._read, select, blank))

    def _read(self, select: str, blank: float) -> np.ndarray:
        instance, value = self._database.arrays(f"FROM ({select}) WHERE value IS NOT NULL").values()
        column = np.full(len(self.instances), blank)
        column[places(self.instances, instance)] = value
        return column

    def _is_of(self, cls: str) -> str:
        return f"class IN ({', '.join(literal(name) for name, _ in self._catalog.subclasses[cls])})"

    def _members(self, cls: str) -> str:
        return f"SELECT instance FROM instance WHERE {self._is_of(cls)}"

    def _reach(self, cls: str, slots: Sequence[Slot]) -> str:
        """Return a SELECT of each (instance, target) that some slots join. An inverse need not be stored."""
        select = f"SELECT instance, instance AS target FROM ({self._members(cls)})"
        for k, slot in enumerate(slots):
            links = f"SELECT instance, target FROM link WHERE slot = {literal(slot.name)}"
            if slot.inverse:
                links = f"""SELECT target AS instance, link.instance AS target FROM link
                    WHERE slot = {literal(slot.inverse)}
                        AND link.instance IN ({self._members(slot.target)})"""
            once = "DISTINCT" if any(each.multiple for each in slots[:k]) else ""
            select = f"""SELECT {once} a.instance, b.target
                FROM ({select}) AS a JOIN ({links}) AS b ON b.instance = a.target"""
        return select

    def _along(self, cls: str, path: str, kind: str | None = None) -> str:
        """Return a SELECT of (instance, value): the number at the end of a path, or the state in a type."""
        route, _, name = path.rpartition(".")
        slots = self._catalog.follow(cls, route)
        end = end_of(cls, slots)
        values = self._state(end, name, kind) if kind else self._number(end, name)
        if not slots:
            return values
        return f"""SELECT r.instance, value
            FROM ({self._reach(cls, slots)}) AS r JOIN ({values}) AS v ON v.instance = r.target"""

    def _comparable(self, cls: str, rows: str, cut_off: CutOff) -> list[str]:
        """Return the SELECTs of the two sides of a cut-off. Beside a plain number, a date is its year.

        A row that is dated by a period counts from its last day. If no row has a time of day, the event loses
        its own: a row of the same day may have come after it.
        """
        are_dates = [self._is_date(rows, cut_off.dated), self._is_date(cls, cut_off.before)]
        dated = cut_off.dated + LAST_DAY if are_dates[0] else cut_off.dated
        as_year = "year(DATE '1970-01-01' + floor(value)::INTEGER)::DOUBLE"
        theirs, ours = (
            f"""SELECT instance, {as_year if is_date and not all(are_dates) else "value"} AS value
            FROM ({self._along(*side)}) WHERE value IS NOT NULL"""
            for side, is_date in zip([(rows, dated), (cls, cut_off.before)], are_dates, strict=True)
        )
        if all(are_dates):
            has_times = f"EXISTS (FROM ({theirs}) WHERE value <> floor(value))"
            ours = f"SELECT instance, if({has_times}, value, floor(value)) AS value FROM ({ours})"
        return [theirs, ours]

    def _is_date(self, cls: str, path: str) -> bool:
        route, _, name = path.rpartition(".")
        slots = self._catalog.follow(cls, route)
        return (end_of(cls, slots), name) in self._catalog.dates

    def _source(self, name: str | None, label: str | None) -> Floats:
        """Return what an aggregate takes of each row: a number, one for a label, or one for being there."""
        if name is None:
            return np.ones(len(self.instances))
        if label is None:
            return self.numbers(name)
        kind = self._catalog.type_of(self._catalog.attributes[self._cls][name])
        states = self.states(name, kind.name)
        return np.where(states < 0, np.nan, states == kind.labels.index(label))

    def _number(self, cls: str, name: str) -> str:
        if name.endswith(LAST_DAY):
            return f"""SELECT instance, max(value) AS value FROM computed
                WHERE name IN ({literal(name)}, {literal(name.removesuffix(LAST_DAY))}) GROUP BY instance"""
        if name not in self._catalog.attributes[cls]:
            return f"""SELECT instance, value FROM parameter_value
                WHERE name = {literal(name)} AND {self._is_of(cls)}"""
        kind = self._catalog.type_of(self._catalog.attributes[cls][name])
        if kind.intervals or kind.is_numeric:
            return f"""SELECT instance, measurement AS value FROM finding JOIN variable USING (variable)
                WHERE attribute IN ({", ".join(map(str, self._attributes(cls, name)))})"""
        return f"""SELECT instance, try_cast(label AS DOUBLE) AS value
            FROM ({self._state(cls, name, kind.name)})
            JOIN label ON state = value AND type = {literal(kind.name)}"""

    def _attributes(self, cls: str, name: str) -> list[int]:
        return [self._catalog.attributes[each][name] for each, _ in self._catalog.subclasses[cls]]

    def _state(self, cls: str, name: str, kind: str) -> str:
        catalog, cases = self._catalog, []
        for attribute in (attributes := self._attributes(cls, name)):
            own = catalog.attribute_type[attribute]
            meant = (
                "state"
                if own == kind
                else f"{list(map(int, dict(ancestors(catalog.types, own))[kind]))}[state + 1]"
            )
            cases.append(f"WHEN {attribute} THEN {meant}")
        return f"""SELECT instance, min(meant) AS value
            FROM (
                SELECT instance, CASE attribute {" ".join(cases)} END AS meant
                FROM finding JOIN variable USING (variable)
                WHERE attribute IN ({", ".join(map(str, attributes))})
            )
            GROUP BY instance HAVING min(meant) = max(meant)"""


def _paths(aggregate: NumberAggregate) -> list[str]:
    """Return the paths that an aggregate reads: from its rows, and from its own instance."""
    cut_off = aggregate.cut_off
    return [aggregate.source or "", *((cut_off.dated, cut_off.before) if cut_off else ())]


def _leading(slots: Sequence[Slot]) -> int:
    """Return how many slots lead to the hub of an aggregate."""
    return next((k for k, slot in enumerate(slots) if slot.multiple), len(slots) - 1)


def _parts(aggregate: NumberAggregate) -> list[str]:
    """Return the functions from which an aggregate follows."""
    if aggregate.function in ("mean", "share"):
        return ["sum", "count"]
    return ["sum" if aggregate.function == "count" else aggregate.function]


def _result(aggregate: NumberAggregate, source: int) -> str:
    if aggregate.function in ("mean", "share"):
        return f"sum{source} / nullif(count{source}, 0)"
    if aggregate.function in ("sum", "count"):
        return f"coalesce(sum{source}, 0)"
    return f"{aggregate.function}{source}"
