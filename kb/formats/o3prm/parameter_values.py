"""Tables at other parameter values than their class's defaults: those of subclasses and of instances."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from prmkb.errors import Location
from prmkb.model.formulas import evaluate, parameters_of
from prmkb.model.influence_diagrams import evaluated_rows
from prmkb.model.records import Definition, Formula

AnyDefinition = TypeVar("AnyDefinition", bound=Definition)

CELLS_AT_ONCE = 1 << 22


class Setting(NamedTuple):
    """The values of all of a class's parameters, with the subclass or instance that has them."""

    owner: str
    values: Mapping[str, float]
    place: Location


def evaluated_at(definition: AnyDefinition, attribute: str, setting: Setting) -> AnyDefinition:
    """Return a definition with its probabilities computed anew, if they depend on parameters."""
    if not definition.formulas:
        return definition
    stored = definition.stored()
    probs = _probs(stored.formulas, stored.probs.shape[1], attribute, [setting])
    return cast(AnyDefinition, replace(stored, probs=probs).restored())


def check_settings(definition: Definition, attribute: str, settings: Sequence[Setting]) -> None:
    """Refuse a setting under which the formulas of a definition do not give distributions."""
    cells = definition.formulas
    if not cells:
        return
    states = definition.stored().probs.shape[1]
    rows = dict.fromkeys(cells[at : at + states] for at in range(0, len(cells), states))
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
