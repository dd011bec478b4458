"""Which of a model's tables `fit` learns, and why it keeps the others."""

from collections.abc import Sequence

import numpy as np

from prmkb.base.arrays import Bools, Ints, distinct
from prmkb.errors import PrmkbError, suggest
from prmkb.store.snapshot import Snapshot

NO_DATA = "the data says nothing of it"


class Selection:
    """The tables to learn.

    A *tie* is all the definitions that subclasses inherit from one declaration. They are learned as one
    table, and known by the number of the first.
    """

    def __init__(self, snapshot: Snapshot, only: Sequence[str], used: Ints) -> None:
        """`used` are the definitions on which the data bears."""
        self._catalog = catalog = snapshot.catalog
        self.definitions = rows = snapshot.database.columns("fit/definitions")
        """The columns of `fit/definitions.sql`."""
        names = np.array([catalog.table_name(tie) for tie in rows["tie"]], object)
        idle = ~np.isin(rows["tie"], self.tie_of(used))
        reasons = np.select(
            [rows["has_formulas"], rows["cells"] == 0, idle],
            ["its table is a formula", "it is an aggregate", NO_DATA],
            "",
        )
        asked = self._asked(only) & ~rows["is_filler"]
        learned = asked & (reasons == "")
        partly = np.isin(rows["attribute"], rows["attribute"][learned])
        kept = asked & ~learned & (rows["has_formulas"] | ~partly)
        self.kept: dict[str, str] = dict(zip(names[kept], reasons[kept].tolist(), strict=True))
        """The attributes that keep their tables, each with the reason."""
        for tie in rows["tie"][asked & idle & partly & rows["unlearned"]].tolist():
            self.kept[self.name(tie)] = str(reasons[tie])
        is_numeric = catalog.attribute_numeric[rows["attribute"]]
        self.ties = distinct(rows["tie"][learned & ~is_numeric])
        """The tables that are learned."""
        self.densities = distinct(rows["tie"][learned & is_numeric])
        """The ties of the numeric attributes that are learned."""
        if not learned.any():
            raise self._nothing_to_learn()
        self.names: list[str] = list(dict.fromkeys(names[distinct(rows["tie"][learned])]))
        self.has_noisy = bool((rows["function"][self.ties] != "").any())
        self.lacking: list[str] = names[rows["unlearned"] & ~idle & ~learned].tolist()
        """The tables on which the data bears, and which are to stay a placeholder."""

    def keep(self, blocks: Ints) -> None:
        """Report some of the `ties`, given by place, as kept, since their data has turned out to be blank."""
        learned = set(map(self._catalog.table_name, [*np.delete(self.ties, blocks), *self.densities]))
        self.names = [name for name in self.names if name in learned]
        self.kept |= {self.name(tie): NO_DATA for tie in self.ties[blocks].tolist()}
        if not self.names:
            raise self._nothing_to_learn()

    def _nothing_to_learn(self) -> PrmkbError:
        hint = "; ".join(f"{name}: {reason}" for name, reason in self.kept.items())
        return PrmkbError("there is no table to learn", hint=f"{hint}." if hint else None)

    def tie_of(self, definitions: Ints) -> Ints:
        """Return the tie of each definition, or -1 for the gates of rules, which are numbered last."""
        ties = self.definitions["tie"]
        return np.append(ties, -1)[definitions.clip(max=len(ties))]

    def name(self, definition: int) -> str:
        """Name a definition, as in `Pump.worn initially`."""
        initial, rank = (self.definitions[column][definition] for column in ("initial", "rank"))
        name = self._catalog.table_name(definition)
        if initial:
            name += " initially"
        return f"{name} otherwise" if rank else name

    def _asked(self, names: Sequence[str]) -> Bools:
        """Mark the definitions of some attributes or factors, or of all, and those that are tied to them."""
        rows, catalog, attributes = self.definitions, self._catalog, list[int]()
        for name in map(catalog.real_name, names):
            owner, _, attribute = name.rpartition(".")
            if len(declarers := catalog.declarers.get(name, ())) == 1:
                owner, attribute = next(iter(declarers)), name
            cls = catalog.spellings.get(owner, "")
            named = catalog.attribute_name == attribute
            if cls not in catalog.attribute_class[named]:
                known = map(catalog.subject, np.flatnonzero(~catalog.attribute_of_links).tolist())
                raise PrmkbError(f"there is no attribute {name!r}", hint=suggest(name, known, "attributes"))
            subclasses = {subclass for subclass, _ in catalog.subclasses[cls]}
            attributes += [
                k for k in np.flatnonzero(named).tolist() if catalog.attribute_class[k] in subclasses
            ]
        tie = rows["tie"]
        return np.isin(tie, tie[np.isin(rows["attribute"], attributes)] if names else tie)
