"""How a knowledge base reads its user's tables: where the ids are, and what an unknown reference does.

They are stored, so that later loads need no options. A model file can carry them, as comments of the form
`// prmkb load: SUBJECT NAME VALUE`. The subject is a class, a slot such as `Service.replicas`, or `*`.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

from prmkb.errors import Location, PrmkbError, suggest
from prmkb.formats.tables.cells import blank_spellings
from prmkb.formats.text import read_text
from prmkb.model.types import composed
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.file.database import Database

Dangling = Literal["refuse", "unset", "create"]
Keys = str | Sequence[str] | Mapping[str, str | Sequence[str]]
"""`CLASS=COLUMN[,COLUMN]`, several of those, or a mapping from classes to columns."""
Stated = dict[tuple[str, str], Any]
"""Values by subject and name."""

EVERY, UNDECIDED = "*", "undecided"
_NOTE = re.compile(r"^[ \t]*// prmkb load: (\S*) *(\S*) *(.*?)\s*$")


def _is_list(value: Any, kind: type) -> bool:
    return isinstance(value, list) and all(type(item) is kind for item in value)


def _is_runs(value: Any) -> bool:
    return _is_list(value, int) and len(value) % 2 == 0 and bool(value)


def _is_numbered_table(value: Any) -> bool:
    match value:
        case {"file": str() | None, "digest": str(), "runs": runs, "halves": halves, **others}:
            return _is_runs(runs) and _is_list(halves, str) and not others
    return False


def _is_numbering(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_runs, value.values()))
    return isinstance(value, list) and all(map(_is_numbered_table, value))


_VALUES: dict[str, Callable[[Any], bool]] = {
    "key": lambda value: _is_list(value, str),  # with no column, the rows are numbered
    "dangling": lambda value: value in get_args(Dangling),
    "table": lambda value: isinstance(value, str),  # the name of the file or sheet
    "target": lambda value: isinstance(value, str),  # in a table of links, the column of the targets
    "columns": lambda value: _is_list(value, str) and bool(value),  # together they spell a slot's target
    "properties": lambda value: _is_list(value, str),  # columns that are expected, though no members
    "missing": lambda value: _is_list(value, str) and "\0" not in "".join(value),  # further blanks
    "unlisted": lambda value: value in ("refuse", "keep"),  # text that is no label or id
    "numbered": _is_numbering,  # see `numbering.py`
    UNDECIDED: lambda value: _is_list(value, str),  # parents of an attribute: see `undecided.py`
}


class Conventions:
    def __init__(self, database: Database) -> None:
        self._database = database
        rows = database.execute("SELECT subject, name, value FROM convention ORDER BY ALL")
        self.stated: Stated = {(subject, name): json.loads(value) for subject, name, value in rows}
        self.insisted: set[str] = set()
        """The classes whose keys this very write names. Their tables must have those columns."""

    def get(self, subject: str, name: str) -> Any:
        return self.stated.get((subject, name))

    def of_class(self, catalog: Catalog, cls: str, name: str) -> Any:
        """Return the value for a class, or else for the nearest ancestor that has one."""
        holders = [
            (len(below), subject)
            for subject, other in self.stated
            if other == name and cls in (below := dict(catalog.subclasses.get(subject, ())))
        ]
        return self.get(min(holders)[1], name) if holders else None

    def blanks(self, catalog: Catalog, cls: str, named: Iterable[str] = ()) -> list[str]:
        """Return the further texts that are blank in a class's cells: the stored ones and those `named`."""
        return blank_spellings([*(self.of_class(catalog, cls, "missing") or ()), *named])

    def spelt_slots(self, catalog: Catalog, cls: str) -> dict[str, list[str]]:
        """Return each slot or date of a class that several columns spell together, with those columns."""
        found = {}
        for (subject, name), columns in self.stated.items():
            owner, _, slot = subject.rpartition(".")
            if name == "columns" and cls in dict(catalog.subclasses.get(owner, ())):
                found[slot] = columns
        return {
            name: columns
            for name, columns in found.items()
            if catalog.roles(cls).get(name) == "slot" or (cls, name) in catalog.dates
        }

    @property
    def dangling(self) -> Dangling:
        return self.get(EVERY, "dangling") or "refuse"

    @property
    def keeping(self) -> list[str]:
        """The classes that keep, as a property, the text that fits no label or id."""
        return [subject for subject, name in self.stated if self.get(subject, name) == "keep"]

    def subject_of(self, table: str) -> str | None:
        """Return what the table of this name holds. A date or a number may follow the name."""
        name = composed(table).casefold()
        fitting = [
            (len(stem), subject)
            for (subject, kind), value in self.stated.items()
            if kind == "table"
            and re.fullmatch(rf"{re.escape(stem := composed(value).casefold())}([\W_]+\d[\W\d_]*)?", name)
        ]
        return max(fitting)[1] if fitting else None

    def update(self, stated: Stated) -> None:
        if any(self.stated.get(key) != value for key, value in stated.items()):
            self.stated |= stated
            self._database.clear("convention")
            self._database.insert_rows("convention", [(*k, json.dumps(v)) for k, v in self.stated.items()])

    def forget(self, name: str) -> None:
        """Drop the values of this name, whatever their subjects."""
        if any(other == name for _, other in self.stated):
            self.stated = {key: value for key, value in self.stated.items() if key[1] != name}
            self._database.execute("DELETE FROM convention WHERE name = $name", name=name)

    def choose(self, catalog: Catalog, key: Keys | None, dangling: Dangling | None) -> None:
        """Take the options of a load."""
        keys = {catalog.find_class(cls, Location("--key")): names for cls, names in parse_keys(key).items()}
        self.insisted = set(keys)
        self.update({(cls, "key"): columns for cls, columns in keys.items()})
        if dangling is not None:
            self.update({(EVERY, "dangling"): check_dangling(dangling)})


def check_dangling(dangling: Dangling) -> Dangling:
    if dangling not in get_args(Dangling):
        hint = suggest(str(dangling), get_args(Dangling), "choices")
        raise PrmkbError(f"--dangling cannot be {dangling!r}", hint=hint)
    return dangling


def parse_keys(key: Keys | None, may_number: bool = False) -> dict[str, list[str]]:
    """With `may_number`, `TABLE=` names no column, and so has the rows numbered."""
    pairs: Iterable[tuple[str, Any]]
    if isinstance(key, Mapping):
        pairs = key.items()
    else:
        parts = (str(text).partition("=") for text in ([key] if isinstance(key, str) else key or ()))
        pairs = ((cls, [] if sign and not value else value) for cls, sign, value in parts)
    keys: dict[str, list[str]] = {}
    for cls, value in pairs:
        listed = value if isinstance(value, list | tuple) else str(value).split(",")
        columns = [str(column).strip() for column in listed]
        is_named = all(columns) and (may_number or bool(columns))
        if not cls.strip() or not is_named or len(set(columns)) < len(columns):
            hint = "name a class and its columns, each once: planes=tailnum, or weather=origin,hour."
            raise PrmkbError(f"--key does not name the columns of {cls!r}", hint=hint)
        if keys.setdefault(cls.strip(), columns) != columns:
            raise PrmkbError(f"--key is given twice for {cls}", hint="join its columns with commas.")
    return keys


def noted_in(models: Iterable[Path]) -> Stated:
    """Return the conventions in the comments of some model files."""
    stated: Stated = {}
    for path in (path for path in models if path.suffix.lower() == ".o3prm"):
        text = read_text(path)
        for number, line in enumerate(text.split("\n") if "prmkb load:" in text else (), 1):
            if note := _NOTE.match(line):
                stated[note[1], note[2]] = _value(note[2], note[3], Location(str(path), number))
    return stated


def _value(name: str, text: str, place: Location) -> Any:
    if name not in _VALUES:
        raise PrmkbError(f"`load` has no setting {name!r}", place, suggest(name, _VALUES, "settings"))
    try:
        if _VALUES[name](value := json.loads(text)):
            return value
    except (ValueError, RecursionError):
        pass
    hint = 'write it as JSON: key ["tailnum"], or dangling "unset".'
    raise PrmkbError(f"the {name} cannot be {text[:50]!r}", place, hint)


def notes(stated: Stated) -> str:
    """Return the comments from which `noted_in` reads these conventions."""
    return "".join(
        f"// prmkb load: {subject} {name} {json.dumps(value, ensure_ascii=False)}\n"
        for (subject, name), value in stated.items()
    )
