"""Reading what is given for instances at some steps, where links and parameters may change over time."""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Floats, Ints, places
from prmkb.model.effects import Input, Values, crossed
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.steps import FOREVER, STEP_BITS
from prmkb.store.file.database import Database
from prmkb.store.numbers import NumberReader


class DatedReader:
    """Reads columns with an entry for each of some instances, each at a step. The instance -1 is blank."""

    def __init__(self, database: Database, catalog: Catalog, cls: str, instance: Ints, step: Ints) -> None:
        self._database, self._catalog, self._cls = database, catalog, cls
        self._instance, self._step = instance, step.clip(min=0)
        self._has_past = catalog.temporal and bool(database.execute("FROM span LIMIT 1"))
        self._latest = NumberReader(database, catalog, cls)
        self._row = places(self._latest.instances, instance)

    @staticmethod
    def of_users(
        database: Database, catalog: Catalog, cls: str, user: Ints, blanks: int = 0
    ) -> "DatedReader":
        """Return a reader for so many `blanks`, and then for some instances at their end, or past eras."""
        is_era = user < 0
        instance = np.where(is_era, ~user >> STEP_BITS, user)
        step = np.where(is_era, ~user & (1 << STEP_BITS) - 1, FOREVER)
        nobody = np.full(blanks, -1)
        return DatedReader(database, catalog, cls, np.append(nobody, instance), np.append(nobody, step))

    def targets(self, route: str) -> Ints:
        """Return the instance that some single slots lead to, or -1."""
        if route and not self._has_past:
            return np.append(self._latest.targets(route), -1)[self._row]
        reached = self._instance
        for slot in filter(None, route.split(".")):
            row, target = self._database.columns(
                "numbers/links_at", wanted=self._wanted(reached), slot=slot
            ).values()
            reached = np.full(len(reached), -1)
            reached[row] = target
        return reached

    def numbers(self, path: str) -> Floats:
        """Return the number at the end of a path, or NaN for a blank."""
        if not self._has_past:
            return np.append(self._latest.numbers(path), np.nan)[self._row]
        route, _, name = path.rpartition(".")
        end, target = self._end_of(route), self.targets(route)
        numbers = np.append(end.numbers(name), np.nan)[places(end.instances, target)]
        row, value = self._database.columns(
            "numbers/parameters_at", wanted=self._wanted(target), name=name
        ).values()
        numbers[row] = value
        return numbers

    def values(self, each: Input) -> Values:
        """Return what is given for an input."""
        if each.by:
            return crossed(*map(self.values, each.parts))
        if each.kind == "number":
            return Values(self.numbers(each.name))
        if not self._has_past:
            return self._latest.values(each).at(self._row)
        route = ".".join(each.chain.slots)
        end = self._end_of(route)
        own = end.values(replace(each, chain=replace(each.chain, slots=())))
        return own.at(places(end.instances, self.targets(route)))

    def _end_of(self, route: str) -> NumberReader:
        slots = self._catalog.follow(self._cls, route)
        return NumberReader(self._database, self._catalog, slots[-1].target) if slots else self._latest

    def _wanted(self, instance: Ints) -> dict[str, Ints]:
        return {"row": np.arange(len(instance)), "instance": instance, "step": self._step}
