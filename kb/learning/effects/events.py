"""Which classes are dated events, so that an aggregate for one must see only the rows before it."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from prmkb.learning.drafting.names import is_of_birth, is_year
from prmkb.learning.structure.candidates import Schema
from prmkb.model.records import CutOff, Slot

MAX_SLOTS = 2


class _Dates(NamedTuple):
    paths: list[str]
    are_years: bool


class Events:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._nearest = cache(self._find_nearest)

    def dates(self, cls: str) -> list[str]:
        """Return the paths of the nearest dates of a class, or else of its nearest years. There may be
        none."""
        return self._nearest(cls).paths

    def is_year(self, cls: str) -> bool:
        return self._nearest(cls).are_years

    def earliest(self, cls: str, mean_of: Callable[[str, str], float]) -> str:
        """Return the path of the date that counts as that of an event."""
        ours = self.dates(cls)
        return min(ours, key=lambda path: mean_of(cls, path)) if len(ours) > 1 else ours[0]

    def _find_nearest(self, cls: str) -> _Dates:
        schema = self._schema
        found: dict[tuple[int, bool], list[str]] = {}
        for slots in schema.single_chains(cls, MAX_SLOTS):
            end = slots[-1].target if slots else cls
            if any(slot.target == cls or slot.inverse for slot in slots):
                continue
            parameters = schema.model.classes[end].parameters
            dates = [each.name for each in parameters if each.kind == "date"]
            computed = [each.name for each in parameters if each.aggregate]
            for name in schema.numbers(end):
                if (name in dates or is_year(name)) and not is_of_birth(name) and name not in computed:
                    path = ".".join([*(slot.name for slot in slots), name])
                    found.setdefault((len(slots), name not in dates), []).append(path)
        if not found:
            return _Dates([], are_years=False)
        _, are_years = nearest = min(found)
        return _Dates(found[nearest], are_years)

    def is_cut_off(self, cls: str, route: tuple[Slot, ...]) -> bool:
        """Say whether an aggregate along a route needs a cut-off: the class and the rows are both dated."""
        rows = next(slot.target for slot in route if slot.multiple)
        return bool(self.dates(cls)) and bool(self.dates(rows))

    def cut_off(self, cls: str, rows: str, mean_of: Callable[[str, str], float]) -> CutOff:
        """Of several dates, take the event's earliest and the rows' latest, which is the safe side."""
        theirs = self.dates(rows)
        dated = max(theirs, key=lambda path: mean_of(rows, path)) if len(theirs) > 1 else theirs[0]
        return CutOff(dated, self.earliest(cls, mean_of))
