"""Tables at other parameter values than their class's defaults: those of subclasses and of instances."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from prmkb.errors import Location
from prmkb.model.formulas import evaluate, parameters_of
from prmkb.model.influence_diagrams import evaluated_rows
from prmkb.model.records import Formula, Noisy, Table

Stochastic = TypeVar("Stochastic", bound=Table | Noisy)

CELLS_AT_ONCE = 1 << 22


class Setting(NamedTuple):
    """The values of all of a class's parameters, with the subclass or instance that has them."""

    owner: str
    values: Mapping[str, float]
    place: Location


def evaluated_at(table: Stochastic, attribute: str, setting: Setting) -> Stochastic:
    """Return `table` with its probabilities computed anew, if they depend on parameters."""
    if not table.formulas:
        return table
    return replace(table, probs=_probs(table.formulas, table.probs.shape[1], attribute, [setting]))


def check_settings(table: Table | Noisy, attribute: str, settings: Sequence[Setting]) -> None:
    """Refuse a setting under which `table` does not hold distributions."""
    states = table.probs.shape[1]
    rows = dict.fromkeys(table.formulas[at : at + states] for at in range(0, len(table.formulas), states))
    formulas = [formula for row in rows for formula in row]
    names = parameters_of(formulas)
    if any("." in name for name in names):
        return  # the values of linked instances are known, and checked, when the system is grounded
    distinct: dict[tuple[float, ...], Setting] = {}
    for setting in settings:
        distinct.setdefault(tuple(setting.values[name] for name in names), setting)
    pending = list(distinct.values())
    step = max(CELLS_AT_ONCE // len(formulas), 1)
    for start in range(0, len(pending), step):
        _probs(formulas, states, attribute, pending[start : start + step])


def _probs(
    formulas: Sequence[Formula], states: int, attribute: str, settings: Sequence[Setting]
) -> NDArray[np.float64]:
    """Return the checked rows of the first setting, then those of the second, and so on."""
    names = parameters_of(formulas)

    def describe(row: int) -> tuple[str, Location]:
        owner, values, place = settings[row * states // len(formulas)]
        used = ", ".join(f"{name} = {values[name]:.15g}" for name in names)
        return f"{owner}.{attribute} with {used}", place

    columns = {name: np.array([setting.values[name] for setting in settings]) for name in names}
    return evaluated_rows(evaluate(formulas, columns).reshape(-1, states), describe)
