"""Noisy attributes. What each input draws, and the leak, are read as tables and then stacked."""

from collections.abc import Sequence

import numpy as np

from prmkb.errors import PrmkbError
from prmkb.formats.o3prm import syntax
from prmkb.formats.o3prm.aggregates import check_positions
from prmkb.formats.o3prm.expressions import to_postfix
from prmkb.formats.o3prm.problems import refuse_repeated
from prmkb.formats.o3prm.scope import Scope
from prmkb.model.records import Noisy, Table, Type


def as_noisy_max(written: syntax.NoisyOr, result: Type, scope: Scope) -> syntax.NoisyMax:
    name, place = f"{scope.owner.name}.{written.name}", written.place
    if len(result.labels) != 2:
        message = f"{name} has {len(result.labels):,} states, but noisy_or gives false or true"
        raise PrmkbError(message, place, "declare it boolean, or use noisy_max.")
    check_positions("exists", result, name, place)
    effects = []
    for chain, strength in written.causes:
        if (type_ := scope.chain(chain, multiple=True).type) != "boolean":
            message = f"in {name}, noisy_or needs boolean inputs, not {type_}"
            raise PrmkbError(message, chain.place, "cast it, as in parts.(boolean)state, or use noisy_max.")
        rule = syntax.Rule(["true"], _with_complement(strength, scope), chain.place)
        effects.append(syntax.Table([chain], [], [rule], chain.place))
    leak = _with_complement(written.leak, scope)
    return syntax.NoisyMax(written.name, written.type, effects, leak, strongest_first=False, place=place)


def _with_complement(strength: float | syntax.Quoted, scope: Scope) -> list[float | syntax.Quoted]:
    if isinstance(strength, float):
        return [1 - strength, strength]
    to_postfix(strength, scope)  # so that a fault is shown in the formula as it was written
    return [strength._replace(text=f"1 - ({strength.text})"), strength]


def draws(written: syntax.NoisyMax, result: Type) -> list[syntax.Table]:
    """Return a table for each input and one for the leak, with "no effect" wherever nothing is written."""
    no_effect: list[float | syntax.Quoted] = [0.0] * len(result.labels)
    no_effect[-1 if written.strongest_first else 0] = 1.0
    unlisted = syntax.Rule(["*"], no_effect, written.place)
    effects = [
        each._replace(rules=[unlisted, *each.rules]) if each.rules else each for each in written.effects
    ]
    return [*effects, syntax.Table([], written.leak or no_effect, [], written.place)]


def stack(tables: Sequence[Table], written: syntax.NoisyMax, name: str) -> Noisy:
    parents = tuple(parent for table in tables for parent in table.parents)
    refuse_repeated(parents, name, written.place)
    formulas: list[str] = []
    if any(table.formulas for table in tables):
        for table in tables:
            formulas += table.formulas or map(repr, table.probs.ravel().tolist())
    probs = np.concatenate([table.probs for table in tables])
    return Noisy(parents, probs, tuple(formulas), written.strongest_first)
