"""What the column names of a table stand for, and what is wrong with them."""

from collections import Counter

from prmkb.errors import Location, PrmkbError, listing, suggest, warn
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.file.database import Database
from prmkb.store.tables.likelihoods import Heading, heading_of
from prmkb.store.tables.opened import Input

SHOWN = ("name", "lon", "lat", "longitude", "latitude")
"""The properties that pages and reports show, and that are therefore no slips."""


def no_id(rows: Input) -> PrmkbError:
    hint = f"its columns are {listing(rows.names)}. Name the key with --key CLASS=COLUMN, or use --select."
    return PrmkbError("the table has no column named id", rows.place(0), hint)


def member_names(catalog: Catalog, rows: Input, members: set[str]) -> list[str]:
    """Return the column names as the model spells them."""
    known, written = {*members, "id"}, set(rows.names)
    names = [name if (meant := catalog.column_name(name, known)) in written else meant for name in rows.names]
    if repeated := [name for name, uses in Counter(names).items() if name and uses > 1]:
        raise PrmkbError(f"there are two columns named {repeated[0]!r}", rows.place(0), "keep one of them.")
    return names


def likelihood_heading(catalog: Catalog, name: str, roles: dict[str, str]) -> Heading | None:
    """Return the attribute and the state of a column such as `topic~a`."""
    subject, sign, state = heading_of(name, lambda text: catalog.column_name(text, roles) in roles)
    if sign != "~" or roles[attribute := catalog.column_name(subject, roles)] != "attribute":
        return None
    return Heading(attribute, sign, state)


def unread(database: Database, names: list[str], roles: dict[str, str]) -> list[str]:
    """Leave out the properties that Datalog rules read, since those are meant."""
    if roles.keys() >= set(names):
        return names
    read = {name for (name,) in database.run("rules/members_named")}
    return [name for name in names if name in roles or name not in read]


def check_columns(
    others: list[str], place: Location, roles: dict[str, str], slot: str | None, findings_only: bool
) -> None:
    """Refuse a table that lacks the column it is there for, and warn of the columns that are not used."""
    if findings_only:
        attributes = [name for name, role in roles.items() if role == "attribute"]
        if not set(others) & set(attributes):
            hint = suggest(others[0] if others else "", attributes, "attributes")
            raise PrmkbError("the table has no column named for an attribute", place, hint)
        if ignored := [name for name in others if name not in attributes]:
            warn(f"only findings are read here, so these columns are passed over: {listing(ignored)}", place)
    elif slot:
        if slot not in others:
            raise PrmkbError(
                f"the table has no column named {slot}", place, f"its columns are id and {slot}."
            )
        if ignored := [name for name in others if name != slot and roles.get(name) != "attribute"]:
            warn(f"a table of links holds only id and {slot}; passed over: {listing(ignored)}", place)
    elif unknown := [name for name in others if name not in roles and name.lower() not in SHOWN]:
        warn(
            f"the model does not know these columns, which are kept as properties: {listing(unknown)}", place
        )


def check_unnamed(database: Database, rows: Input) -> None:
    """Spreadsheets add empty columns. One that has no name but holds a value would be lost."""
    if unnamed := [f"c{k}" for k, name in enumerate(rows.names) if not name]:
        filled = f"SELECT min(row) FROM ({rows.relation}) WHERE coalesce({', '.join(unnamed)}) IS NOT NULL"
        if (row := database.execute(filled)[0][0]) is not None:
            hint = "name the column, or delete it; pandas writes one unless given index=False."
            raise PrmkbError("the row has a value in a column without a name", rows.place(row), hint)
