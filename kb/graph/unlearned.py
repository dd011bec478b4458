"""Tables that hold only a placeholder. No answer may rest on one.

They are those that are written `{ ? }`, until `fit` has run, and those of the *undefined* attributes, which
have no table, no factor and no rule.
"""

from collections.abc import Sequence
from typing import NamedTuple

from prmkb.base.arrays import Bools, distinct
from prmkb.errors import PrmkbError, listing
from prmkb.graph.network import GroundNetwork


class Placeholder(NamedTuple):
    definition: int
    name: str
    undefined: bool = False


Unlearned = tuple[Placeholder, ...]

HINT = "run `fit` on data that bears on it, or write numbers in place of the '?'."


def refuse_unlearned(network: GroundNetwork, needed: Bools, unlearned: Unlearned) -> None:
    """Refuse if one of the `needed` variables has such a table.

    An undefined variable has no parents, so where its state is observed, nothing rests on its table.
    """
    if unlearned:
        observed = network.mark(network.findings.variable[network.findings.hard])
        used, open_ = _definitions(network, needed), _definitions(network, needed & ~observed)
        if found := [each for each in unlearned if each.definition in (open_ if each.undefined else used)]:
            raise lacking(found)


def _definitions(network: GroundNetwork, variables: Bools) -> set[int]:
    table = distinct(network.table[variables])
    return set(network.tables.definition[table[table >= 0]].tolist())


def lacking(placeholders: Sequence[Placeholder]) -> PrmkbError:
    """Return the error for an answer that needs some placeholders."""
    if not (names := list(dict.fromkeys(each.name for each in placeholders if each.undefined))):
        return still_to_be_learned([each.name for each in placeholders])
    has = "has" if len(names) == 1 else "have"
    return PrmkbError(
        f"this needs {listing(names)}, which {has} no table, no factor and no rule",
        hint="load the .dl file with its rules, or write a table in the model: numbers, or { ? } for `fit`.",
    )


def still_to_be_learned(names: Sequence[str], hint: str = HINT) -> PrmkbError:
    names = list(dict.fromkeys(names))
    tables, are = ("table", "is") if len(names) == 1 else ("tables", "are")
    return PrmkbError(
        f"this needs the {tables} of {listing(names)}, which {are} still to be learned", hint=hint
    )
