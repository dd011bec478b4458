"""The tables of `decision` and `utility` members."""

from dataclasses import replace

from prmkb.errors import PrmkbError
from prmkb.formats.o3prm import syntax
from prmkb.formats.o3prm.signatures import Signature
from prmkb.model.influence_diagrams import UTILITY
from prmkb.model.records import Attribute


def check_utility(written: syntax.Member, owner: Signature) -> None:
    """Refuse what only the table of a chance attribute may have."""
    tables = [*written.tables, *written.initially] if isinstance(written, syntax.Attribute) else []
    if not tables or any(table.unknown or table.per for table in tables):
        hint = "write its values, as in: utility cost dependson broken { false: 0; true: -900; };"
        raise PrmkbError(
            f"the utility {owner.name}.{written.name} needs a table of numbers", written.place, hint
        )


def check_readable(attribute: Attribute, written: syntax.Chain) -> None:
    if attribute.type == UTILITY.name:
        message = f"{written} is a utility, on which nothing can depend"
        raise PrmkbError(message, written.place, "read its parents instead. All utilities are added up.")


def as_decision(attribute: Attribute) -> Attribute:
    """Turn tables that were read as `{ ? }` into placeholders. At the first step no earlier one is known."""
    (later,), (first,) = attribute.definitions, attribute.initially
    reads_the_past = any(parent.previous for parent in later.parents)
    return replace(
        attribute,
        definitions=(replace(later.stored(), unknown=False).restored(),),
        initially=(replace(first, unknown=False),) if reads_the_past else (),
        decision=True,
    )
