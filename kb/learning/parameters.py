"""The cells that `fit` learns, tied across the instances, steps and subclasses that share a declaration."""

from collections.abc import Sequence

import numpy as np

from prmkb.arrays import Floats, Ints, distinct, float_totals, offsets, owners, places, ranges
from prmkb.errors import PrmkbError, suggest
from prmkb.store.ground import Tables
from prmkb.store.snapshot import Snapshot


class Parameters:
    def __init__(self, snapshot: Snapshot, only: Sequence[str]) -> None:
        self._snapshot, catalog = snapshot, snapshot.catalog
        self._rows = rows = snapshot.database.columns("fit/definitions")
        names = np.array([catalog.subject(attribute) for attribute in rows["attribute"][rows["tie"]]], object)
        reasons = np.where(
            rows["has_formulas"],
            "its table is a formula",
            np.where(rows["cells"] == 0, "it is an aggregate", ""),
        )
        asked = np.ones(len(names), bool) if not only else np.isin(rows["tie"], self._ties_of(only))
        self.kept = dict(
            zip(names[asked & (reasons != "")], reasons[asked & (reasons != "")].tolist(), strict=True)
        )
        """The attributes that keep their written tables, each with the reason."""
        self.ties = distinct(rows["tie"][asked & (reasons == "")])
        if not len(self.ties):
            hint = "; ".join(f"{name}: {reason}" for name, reason in self.kept.items())
            raise PrmkbError("there is no table to learn", hint=f"{hint}.")
        self.names: list[str] = list(dict.fromkeys(names[self.ties]))
        self.has_noisy = bool((rows["function"][self.ties] != "").any())
        cells = rows["cells"][self.ties]
        self._starts, self._states = offsets(cells), catalog.attribute_states[rows["attribute"][self.ties]]
        self.row = owners(np.repeat(self._states, cells // self._states))
        """The distribution that each cell belongs to."""
        entries = snapshot.database.columns("infer/entries", used={"cpt": self.ties})
        self.probs: Floats = np.empty(cells.sum())
        self.probs[self._starts[places(self.ties, entries["cpt"])] + entries["cell"]] = entries["probability"]

    def index(self, tables: Tables) -> Ints:
        """Return the parameter of each cell of some tables, or -1 where it is not learned."""
        tie, cells = places(self.ties, self._rows["tie"][tables.definition]), np.diff(tables.starts)
        return np.where(np.repeat(tie >= 0, cells), ranges(self._starts[tie], cells), -1)

    def estimate(self, counts: Floats) -> Floats:
        """Divide each row by its sum. A row without counts stays as it is."""
        sums = float_totals(self.row, counts, 0)[self.row]
        return np.divide(counts, sums, out=self.probs.copy(), where=sums > 0)

    def describe(self, row: int) -> str:
        """Return such as `Server.ping given state=down`."""
        catalog, cell = self._snapshot.catalog, int(np.searchsorted(self.row, row))
        k = int(np.searchsorted(self._starts, cell, side="right")) - 1
        definition, row = self.ties[k], (cell - self._starts[k]) // self._states[k]
        chains = np.flatnonzero(catalog.chain_definition == definition)
        causes = [
            [f"{catalog.chain_text(c)}={label}" for label in catalog.types[catalog.chain_type[c]].labels]
            for c in chains
        ]
        if self._rows["function"][definition]:
            given = [*(text for texts in causes for text in texts), "the leak"][row : row + 1]
        else:
            given = [
                texts[state]
                for texts, state in zip(causes, np.unravel_index(row, list(map(len, causes))), strict=True)
            ]
        which = " initially" * bool(self._rows["initial"][definition]) + " otherwise" * bool(
            self._rows["rank"][definition]
        )
        return (
            catalog.subject(self._rows["attribute"][definition])
            + which
            + (f" given {', '.join(given)}" if given else "")
        )

    def store(self) -> None:
        cells = np.diff(self._starts)
        keys = {
            column: self._rows[column][self.ties].repeat(cells) for column in ("declarer", "name", "digest")
        }
        new = {"class": keys.pop("declarer"), **keys, "cell": ranges(0, cells), "probability": self.probs}
        self._snapshot.database.run("fit/store", new=new)
        self._snapshot.database.run("fit/apply")

    def _ties_of(self, names: Sequence[str]) -> Ints:
        catalog, attributes = self._snapshot.catalog, []
        for name in names:
            owner, _, attribute = name.rpartition(".")
            if len(declarers := catalog.declarers.get(name, ())) == 1:
                owner, attribute = declarers[0], name
            if attribute not in catalog.attributes.get(cls := catalog.spellings.get(owner, ""), ()):
                known = map(catalog.subject, np.flatnonzero(~catalog.attribute_hidden))
                raise PrmkbError(f"there is no attribute {name!r}", hint=suggest(name, known, "attributes"))
            attributes += [catalog.attributes[subclass][attribute] for subclass, _ in catalog.subclasses[cls]]
        return self._rows["tie"][np.isin(self._rows["attribute"], attributes)]
