"""Which classes are dated events, and what lies in their future, so that the search reads none of it."""

from collections.abc import Callable
from functools import cache
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Floats, Ints, distinct, factorize_rows
from prmkb.learning.drafting import names
from prmkb.learning.structure.candidates import Schema
from prmkb.model.records import CutOff, Slot, end_of
from prmkb.store.dates import LAST_DAY
from prmkb.store.numbers import NumberReader
from prmkb.store.snapshot import Snapshot
from prmkb.store.tables.conventions import Conventions

Route = tuple[Slot, ...]

MAX_SLOTS = 2
CALENDAR, UNREAD = "calendar", "unread"
"""The scale of dates and years, and that of a column which is named as a date and is none."""
OTHER_YEARS = "other years"
"""The scale of a column that is named as a year, and whose numbers are not within `YEARS`."""
YEARS = (1000, 2500)
SURE_COUNTERS = ("month", "week")
"""These come before a date that is further away. The others may count within it, as a game's periods do."""
IN_A_YEAR = {"quarter": 4, "month": 12, "week": 53, "day": 366}
"""A counter that never passes this may start again each year."""
STRAY_SHARE = 0.01
"""A slot that is unset in no more than this share of the instances counts as always set."""
MIN_SHARING = 2
"""Rows are *shared* if so many events lead to each, on average."""


class _Time(NamedTuple):
    """A column that says when, so many `slots` away. These sort by how well they date an event."""

    slots: int
    is_year: bool
    path: str

    @property
    def route(self) -> str:
        return self.path.rpartition(".")[0]

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]


class Events:
    """Answers what the instances of a class could have known when they happened.

    A class may be dated on several *scales*: by the calendar, or by a counter such as `week`.
    """

    def __init__(self, schema: Schema, snapshot: Snapshot) -> None:
        self._schema, self._snapshot = schema, snapshot
        self._conventions = Conventions(snapshot.database)
        self._times = cache(self._nearest_times)
        self._own_times = cache(self._columns_of_time)
        self._anchors = cache(self._times_passed)
        self._is_later = cache(self._ends_later)
        self._has_own_calendar = cache(self._calendar_is_own)
        self.reader: Callable[[str], NumberReader] = cache(
            lambda cls: NumberReader(snapshot.database, snapshot.catalog, cls)
        )
        self.withheld: dict[tuple[str, str], str] = {}
        """For each class and path that was asked about and must not be read, the reason."""

    def is_cut_off(self, cls: str, route: Route) -> bool:
        """Say whether an aggregate along a route needs a cut-off: the class and the rows are both dated."""
        rows = next(slot.target for slot in route if slot.multiple)
        return bool(self._times(cls)) and bool(self._times(rows))

    def cut_off(self, cls: str, route: Route) -> CutOff | None:
        """Return the cut-off that keeps only the earlier rows at the end of a route, or None if no scale puts
        them in order with the event.

        Of several dates, take the event's earliest and the rows' latest, which is the safe side.
        """
        rows = route[-1].target
        for scale in self._common_scales(cls, rows):
            if scale == CALENDAR:
                is_sound = self._has_own_calendar(rows)
            else:
                restarts = self._restarts(cls, scale) or self._restarts(rows, scale)
                is_sound = not restarts or self._share_a_year(cls, route)
            if is_sound:
                return CutOff(self._in_order(rows, scale)[-1].path, self._in_order(cls, scale)[0].path)
        self.withheld[cls, _path(route)] = "has rows whose times cannot be compared with the event's"
        return None

    def is_future(self, cls: str, route: Route, name: str) -> bool:
        """Say whether a chain leads through a later row, or ends in a date that can lie after the event."""
        if not self._times(cls):
            return False
        single = tuple(takewhile(lambda slot: not slot.multiple, route))
        for length in range(1, len(single) + 1):
            if self._is_later(cls, single[:length]):
                self.withheld[cls, _path(single[:length])] = "leads to later rows"
                return True
        if single == route and self._may_follow(cls, route, name):
            self.withheld[cls, _path(route, name)] = "can lie after the event"
            return True
        return False

    def _may_follow(self, cls: str, route: Route, name: str) -> bool:
        """Say whether a column is a date or a year that ever lies after the event, or spells part of one."""
        if CALENDAR not in self._times(cls):
            return False
        end = end_of(cls, route)
        for column, scale, is_year in self._own_times(end):
            parts = self._conventions.get(f"{end}.{column}", "columns") or ()
            if scale == CALENDAR and name in (column, *parts):
                if self._has_only_years(cls) and not is_year and not names.is_of_birth(column):
                    return True
                if (self._lead(cls, CALENDAR, _path(route, column)) > 0).any():
                    return True
        return False

    def _ends_later(self, cls: str, route: Route) -> bool:
        """Say whether some single slots lead to rows that came after the event.

        Shared rows, such as customers, were there before their last update and before what their own slots
        lead to. A row that belongs to one event is taken to be later if its time cannot be compared.
        """
        end = route[-1].target
        if not self._times(end):
            return False
        is_shared = self._is_shared(cls, route)
        scales = self._common_scales(cls, end)
        for scale in scales:
            times = self._in_order(end, scale)
            if is_shared:
                times = [each for each in times if not each.slots and not names.is_of_an_end(each.name)]
            for start in _first_of_each_route(times):
                is_later = self._lead(cls, scale, _path(route, start.path), from_end=True) > 0
                if CALENDAR in scales and self._restarts(cls, scale):
                    year = self._in_order(end, CALENDAR)[0]
                    is_later &= ~(self._lead(cls, CALENDAR, _path(route, year.path)) < 0)
                if is_later.any():
                    return True
            if scale == CALENDAR and not self._has_only_years(cls):
                break
        return not scales and not is_shared

    def _linked(self, cls: str, route: Route) -> Ints:
        targets = self.reader(cls).targets(_path(route))
        return targets[targets >= 0]

    def _is_shared(self, cls: str, route: Route) -> bool:
        linked = self._linked(cls, route)
        return len(linked) >= MIN_SHARING * len(distinct(linked))

    def _is_set(self, cls: str, route: Route) -> bool:
        """Say whether some slots lead somewhere from nearly every instance."""
        return len(self._linked(cls, route)) >= (1 - STRAY_SHARE) * len(self.reader(cls).instances)

    def _has_only_years(self, cls: str) -> bool:
        return all(each.is_year for each in self._anchors(cls, CALENDAR))

    def _times_passed(self, cls: str, scale: str) -> list[_Time]:
        """Return the times that had come when the event happened.

        That is its own earliest. An event without one, such as the line of an order, came no sooner than the
        rows that every event has and shares with others: its order, and its product.
        """
        earliest, found = self._in_order(cls, scale)[0], list[_Time]()
        if not earliest.slots:
            return [earliest]
        for route in self._ways_to_times(cls):
            theirs = self._times(route[-1].target).get(scale) if route else None
            if not theirs or theirs[0].slots:
                continue
            if any(_path(route).startswith(f"{each.route}.") for each in found):
                continue
            first, linked = self._in_order(route[-1].target, scale)[0], self._linked(cls, route)
            path = _path(route, first.name)
            if (
                self._is_set(cls, route)
                and len(distinct(linked)) < len(linked)
                and not names.is_of_an_end(path)
            ):
                found.append(_Time(len(route), first.is_year, path))
        return found if earliest in found else [earliest, *found]

    def _lead(self, cls: str, scale: str, path: str, from_end: bool = False) -> Floats:
        """Return by how much a time lies after the event, in the coarser of their units.

        An event that is dated by a period counts from its first day, or `from_end`.
        """
        reader, leads = self.reader(cls), []
        for anchor in self._anchors(cls, scale):
            time, event = reader.numbers(path), reader.numbers(anchor.path)
            if reader.is_date(path) != reader.is_date(anchor.path):
                time, event = self._years(cls, path), self._years(cls, anchor.path)
            elif reader.is_date(path) and not (event % 1 > 0).any():
                time = np.floor(time)
                event = reader.numbers(anchor.path + LAST_DAY) if from_end else event
            leads.append(time - event)
        return np.asarray(np.fmin.reduce(leads))

    def _years(self, cls: str, path: str) -> Floats:
        numbers = self.reader(cls).numbers(path)
        if not self.reader(cls).is_date(path):
            return numbers
        days = np.floor(np.nan_to_num(numbers)).astype("datetime64[D]")
        return np.where(np.isnan(numbers), np.nan, 1970 + days.astype("datetime64[Y]").astype(int))

    def _common_scales(self, cls: str, other: str) -> list[str]:
        """Return the scales that two classes have, the best first."""
        scales = dict.fromkeys([*self._nearer_counters(cls), CALENDAR, OTHER_YEARS, *names.COUNTERS])
        return [scale for scale in scales if scale in self._times(cls) and scale in self._times(other)]

    def _nearer_counters(self, cls: str) -> list[str]:
        times = self._times(cls)
        calendar = times[CALENDAR][0].slots if CALENDAR in times else 0
        return [scale for scale in SURE_COUNTERS if scale in times and times[scale][0].slots < calendar]

    def _restarts(self, cls: str, scale: str) -> bool:
        """Say whether a counter may start again: it fits in a year, and the class has several years."""
        times = self._times(cls)
        if (
            scale not in IN_A_YEAR
            or (self.reader(cls).numbers(times[scale][0].path) > IN_A_YEAR[scale]).any()
        ):
            return False
        if CALENDAR not in times:  # a slot such as `season` may still tell years apart, in no known order
            seasons = [way for way in self._ways_to_times(cls) if way and names.is_year(way[-1].name)]
            return any(len(distinct(self._linked(cls, way))) > 1 for way in seasons)
        return len(np.unique(_known(self._years(cls, self._in_order(cls, CALENDAR)[0].path)))) > 1

    def _share_a_year(self, cls: str, route: Route) -> bool:
        """Say whether an aggregate's rows get their year where the event does, as the games of its season."""
        *start, last = route
        hub = end_of(cls, start)
        if start and names.is_year(start[-1].name):
            return True

        def has_it_from_hub(holder: str, way: str) -> bool:
            times = self._times(holder).get(CALENDAR, ())
            return all(each.path.startswith(f"{way}.") or not way for each in times)

        return (
            CALENDAR in self._times(hub)
            and has_it_from_hub(cls, _path(tuple(start)))
            and has_it_from_hub(last.target, last.inverse or last.name)
        )

    def _calendar_is_own(self, cls: str) -> bool:
        """Say whether the calendar dates the rows themselves, though their month or week is nearer.

        The year of their season does, and so does the date of their game. The day on which their account was
        opened does not.
        """
        if not (counters := self._nearer_counters(cls)):
            return True
        time, reader = self._in_order(cls, CALENDAR)[-1], self.reader(cls)
        counter = self._times(cls)[counters[0]][0].path
        moment, holder, count = reader.numbers(time.path), reader.targets(time.route), reader.numbers(counter)
        is_known = ~np.isnan(moment) & ~np.isnan(count)
        moment, holder, count = moment[is_known], holder[is_known], count[is_known]
        moments, holders = len(np.unique(moment)), len(distinct(holder))
        if names.is_year(time.name) and (moments == holders or names.is_year(time.route.rpartition(".")[2])):
            return not (count > IN_A_YEAR[counters[0]]).any()
        return len(factorize_rows(holder, count)[1]) == holders and len(holder) >= MIN_SHARING * holders

    def _in_order(self, cls: str, scale: str) -> list[_Time]:
        """Return a class's times on a scale. One that mostly comes before another in a row is the earlier."""
        times = self._times(cls)[scale]
        if len(times) == 1:
            return times
        columns = {each: self.reader(cls).numbers(each.path) for each in times}

        def rank(time: _Time) -> tuple[bool, float]:
            own = columns[time]
            follows = sum(np.sign((own > other).sum() - (own < other).sum()) for other in columns.values())
            return len(_known(own)) == 0, follows

        in_order = sorted(times, key=rank)
        return [each for each in in_order if len(_known(columns[each]))] or in_order

    def _ways_to_times(self, cls: str) -> list[Route]:
        chains = self._schema.single_chains(cls, MAX_SLOTS)
        return [slots for slots in chains if not any(slot.target == cls or slot.inverse for slot in slots)]

    def _nearest_times(self, cls: str) -> dict[str, list[_Time]]:
        """Return for each scale the times that the fewest slots lead to. Dates come before years.

        A row that only some instances have, each its own, may be their sequel, as a return is. Its time
        never displaces another, and does not count beside a column of the class itself.
        """
        found: dict[str, list[_Time]] = {}
        of_sequels: dict[str, list[_Time]] = {}
        for slots in self._ways_to_times(cls):
            for name, scale, is_year in self._own_times(end_of(cls, slots)):
                if names.is_of_birth(name):
                    continue
                is_sequel = slots and not self._is_set(cls, slots) and not self._is_shared(cls, slots)
                time = _Time(len(slots), is_year, _path(slots, name))
                (of_sequels if is_sequel else found).setdefault(scale, []).append(time)
        nearest = {scale: _nearest(times) for scale, times in found.items()}
        if all(times[0].slots for times in nearest.values()):
            for scale, times in of_sequels.items():
                nearest[scale] = [*nearest.get(scale, ()), *_nearest(times)]
        return nearest

    def _columns_of_time(self, cls: str) -> list[tuple[str, str, bool]]:
        """Return the name and the scale of each column that says when, and whether it is a year."""
        declared = self._schema.model.classes[cls]
        dates = {each.name for each in declared.parameters if each.kind == "date"}
        aggregates = {each.name for each in declared.parameters if each.aggregate}
        numbers = self._schema.numbers(cls)
        properties = self._conventions.of_class(self._snapshot.catalog, cls, "properties") or ()
        found = []
        for name in dict.fromkeys([*numbers, *(each.name for each in declared.attributes), *properties]):
            if name in aggregates:
                continue
            if name in dates:
                found.append((name, CALENDAR, False))
            elif name in numbers and names.is_year(name):
                years = _known(self.reader(cls).numbers(name))
                is_calendar = not len(years) or YEARS[0] <= np.median(years) <= YEARS[1]
                found.append((name, CALENDAR if is_calendar else OTHER_YEARS, True))
            elif name in numbers and (counter := names.counter_of(name)):
                found.append((name, counter, False))
            elif names.is_date(name):
                found.append((name, UNREAD, False))
        return found


def _path(route: Route, name: str = "") -> str:
    return ".".join(filter(None, [*(slot.name for slot in route), name]))


def _nearest(times: list[_Time]) -> list[_Time]:
    best = min(times)
    return [each for each in times if each.slots == best.slots and each.is_year == best.is_year]


def _first_of_each_route(times: list[_Time]) -> list[_Time]:
    return list({each.route: each for each in reversed(times)}.values())


def _known(numbers: Floats) -> Floats:
    return numbers[~np.isnan(numbers)]
