"""What `sensitivity` returns: the derivatives of a goal, and their tornado chart."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from prmkb.base.arrays import Floats, Ints
from prmkb.base.lazy import cached_property
from prmkb.results.charts import MAX_BARS, Bar, Chart
from prmkb.results.rankings import Goal, Ranking, descending, layout_with_margin
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.file.database import quote

Columns = dict[str, NDArray[Any]]
SWING = 0.1
"""A tornado chart moves the odds of each entry, and each parameter, by this share."""
_ALWAYS_SHOWN = ("class", "attribute", "parent_states", "state", "probability", "derivative")
_FURTHER_KEYS = ("parameter", "otherwise", "parameters", "initially", "learned", "per", "per_class")
_KEYS_OF_A_DISTRIBUTION = (
    "class",
    "attribute",
    "parent_states",
    "parameter",
    "otherwise",
    "parameters",
    "initially",
    "per",
)
_SQL_TYPES = {
    "parent_states": "VARCHAR::JSON::VARCHAR[]",
    "parameters": "VARCHAR::JSON::MAP(VARCHAR, DOUBLE)",
    "otherwise": "INTEGER",
    "initially": "BOOLEAN",
    "learned": "BOOLEAN",
}


class Derivatives(Ranking):
    """The derivative of a goal by each entry of `cpt_entries` and each parameter, the steepest first.

    A parameter's row has only its class, its name and the derivative. So has that of an effect, which is
    named as in `bad: region = north`. An entry of `density_entries` has its term as the `parameter`.
    """

    layout = layout_with_margin(*_ALWAYS_SHOWN, *_FURTHER_KEYS)
    goal: Goal
    _values: Floats
    """The number that each row is about: the entry, or the parameter's default."""
    _definitions: Ints
    _cpts: Ints
    _catalog: Catalog

    @classmethod
    def ranked(cls, goal: Goal, catalog: Catalog, groups: Sequence[Columns], has_margins: bool) -> Self:
        """Rank some groups of rows, such as the entries and the parameters. Each has a `value` and a
        `margin`, and is blank in the columns that it lacks."""
        groups = [groups[0], *(group for group in groups[1:] if len(group["class"]))]

        def joined(name: str, blank: object = None) -> NDArray[Any]:
            return np.concatenate([group.get(name, np.full(len(group["class"]), blank)) for group in groups])

        columns = {name: joined(name) for name in cls.layout.names()}
        columns["probability"] = joined("probability", np.nan)
        order = descending(np.abs(columns["derivative"]))
        margins = np.where(np.isfinite(columns["derivative"]), joined("margin"), 0.0)  # a blank has none
        arranged = cls.layout.arranged({**columns, "margin": margins if has_margins else None})
        derivatives = cls(arranged, order, goal)
        derivatives._values = joined("value")[order]
        derivatives._definitions = joined("definition", 0)[order]
        derivatives._cpts = joined("cpt", 0)[order]
        derivatives._catalog = catalog
        return derivatives

    def _cell(self, name: str) -> str:
        return f"{quote(name)}::{_SQL_TYPES[name]}" if name in _SQL_TYPES else super()._cell(name)

    @cached_property
    def _shown(self) -> Sequence[str]:
        """The columns of the summary, which leaves out the further ones that no row has."""
        further = [name for name in self._columns if name not in (*_ALWAYS_SHOWN, "learned")]
        return [*_ALWAYS_SHOWN, *(name for name in further if self._columns[name].astype(bool).any())]

    def chart(self, users: Callable[[Ints], Mapping[int, str]] = lambda _: {}) -> Chart:
        """Return a tornado chart. To first order, odds that rise by 10% move an entry p by 0.1 p (1 - p).

        `users` names the instances that use each of some tables.
        """
        columns, value = self._columns, self._values
        is_entry = np.not_equal(columns["state"], np.array(None)) & (columns["state"] != "")
        swing = np.nan_to_num(SWING * value * np.where(is_entry, 1 - value, 1) * columns["derivative"])
        # In a distribution over two states both entries swing alike, and only the rarer one gets a bar.
        rarer_first = np.abs(swing) * np.where(value < 0.5, 1 + 1e-8, 1)
        bars, seen = [], set()
        rows = descending(rarer_first)[: 4 * MAX_BARS]
        users_of = users(self._cpts[rows])
        for row in rows.tolist():
            entry = {name: column[row] for name, column in columns.items()}
            distribution = tuple(entry[name] for name in _KEYS_OF_A_DISTRIBUTION)
            size = f"{abs(swing[row]):.6g}"
            if swing[row] == 0 or (distribution, size) in seen:
                continue
            seen.add((distribution, size))
            change = 100 * abs(swing[row]) / self.goal.value if self.goal.value else 0.0
            label = _described(self._catalog, int(self._definitions[row]), entry, value[row])
            if entry["parameters"] and self._cpts[row] in users_of:
                label += f" in {users_of[self._cpts[row]]}"
            bars.append(Bar(label, (swing[row], -swing[row]), f"±{change:.2g}% of it"))
        remark = (
            f"How far it would move from {self.goal.shown(self.goal.value)} if one number of the model were "
            "10% higher (blue) or lower (amber), in odds for a probability. These are first-order estimates."
        )
        if not bars:
            remark = "No small change in a number of the model would move it."
        return Chart(f"What {self.goal.text} rests on", remark, bars[:MAX_BARS], self.exact)


def _described(catalog: Catalog, definition: int, entry: Mapping[str, Any], value: float) -> str:
    """Write a number of the model as in `Pump.runs=false if worn=true (0.8)`."""
    if entry["parameter"] and not entry["attribute"]:
        is_effect = ":" in entry["parameter"]
        return f"{entry['class']}.{entry['parameter']} ({'' if is_effect else 'default '}{value:.3g})"
    text = catalog.table_name(definition)
    if entry["parameter"]:
        text = f"{entry['parameter']} of {text}"
    if entry["state"]:
        text += f"={entry['state']}"
    parents = map(catalog.chain_text, np.flatnonzero(catalog.chain_definition == definition).tolist())
    states = zip(parents, json.loads(entry["parent_states"]), strict=False)
    conditions = [f"{parent}={state}" for parent, state in states if state is not None]
    if conditions:
        text += f" if {', '.join(conditions)}"
    notes = [f"{value:.3g}"]
    notes += [f"{name}={number:g}" for name, number in json.loads(entry["parameters"] or "{}").items()]
    if entry["initially"]:
        notes.append("at first")
    if entry["per"]:
        notes.append(f"for {entry['per']}")
    return f"{text} ({', '.join(notes)})"
