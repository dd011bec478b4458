"""Rows on their way in. Tables and systems land in the same temporary tables, each row with its origin."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from prmkb.base.arrays import NO_FLOATS, NO_INTS, Floats, Ints, pack_pairs, places
from prmkb.base.faults import refuse_later, wants_all_faults
from prmkb.errors import InputProblem, Location, PrmkbError, refuse, suggest, warn
from prmkb.formats.tables.cells import MISSING_WORDS
from prmkb.formats.tables.delimited import table_name
from prmkb.model.records import Columns, System
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.clock import BAD_STEP, WHOLE_STEP, Clock
from prmkb.store.catalog.declared import closest_spelling
from prmkb.store.catalog.steps import at_step
from prmkb.store.file.database import Database
from prmkb.store.tables import checks, column_names
from prmkb.store.tables.conventions import Conventions
from prmkb.store.tables.inputs import NamedTable
from prmkb.store.tables.likelihoods import Heading
from prmkb.store.tables.numbering import Numbering
from prmkb.store.tables.opened import Input
from prmkb.store.tables.shaping import VERBATIM, Shaping
from prmkb.store.write_report import REJECTED_FROM

PROBABILITY = "probability"


class _Source(NamedTuple):
    """A row of `source` in `queries/load/staging.sql`."""

    declares: bool
    naming: str
    subject: str | None = None
    slot: str | None = None
    has_class: bool = False
    has_time: bool = False
    whole: bool = False
    verbatim: bool = False


class _Header(NamedTuple):
    """A row of `header` in `queries/load/staging.sql`: one column of a source."""

    source: int
    position: int
    name: str
    role: str | None
    state: str | None
    """For a column of likelihoods, the state whose likelihood it holds."""


class Staging:
    """Add tables and systems, then call `finish`, and then `locate` to match the rows with instances."""

    def __init__(
        self,
        database: Database,
        catalog: Catalog,
        sync: bool = False,
        conventions: Conventions | None = None,
        append: bool = False,
    ) -> None:
        """With `sync`, each source is the whole truth for its class or slot.

        With `append`, all numbered rows are new.
        """
        self.database, self.catalog, self.sync = database, catalog, sync
        self.conventions = conventions or Conventions(database)
        self._numbering = Numbering(database, self.conventions, sync, append)
        self._renumbered: dict[int, int] = {}
        """For each source that a sync has numbered anew, the first row whose number may have moved."""
        self.roles: set[str] = set()
        """The kinds of member that some staged column names."""
        self.names_classes = False
        """Whether some row may name its own class, and so move an instance to another."""
        self.has_likelihoods = False
        self._can_misfit = False
        """Whether a cell may be for a member that its row's class lacks or computes."""
        self._may_have_blanks = False
        self.has_dated_values = False
        """Whether a table with times has a column for a slot or a parameter."""
        self.with_probabilities: list[int] = []
        """The sources that are tables of links whose last cell is a probability."""
        self.checks_links = False
        """Whether a table of findings has a column for an uncertain slot."""
        self.unnamed: list[tuple[Location, str]] = []
        """The tables that are taken for the model's only class, each with that class."""
        self.without_ids: list[PrmkbError] = []
        """For each table that speaks of a flat network, the error if there are instances after all."""
        self._places: list[Callable[[int], Location]] = []
        self._sources: list[_Source] = []
        self._headers: list[_Header] = []
        self._has_bad_rows = False
        """Whether some rows are to be left out of the further checks, and refused after those."""
        self._seconds = NO_FLOATS
        """The different times into their steps that the rows have."""
        database.define("id_key")
        database.define("load/cells")
        database.run("load/staging")
        database.run("load/every_fault" if wants_all_faults() else "load/first_faults")

    def add_table(self, table: NamedTable, findings_only: bool = False, ids_suffice: bool = False) -> None:
        """Stage a table's rows, after checking its columns against the model."""
        if (table := self._as_agreed(table)).is_notes(self.catalog.spellings):
            return
        cls, slot = self.subject(self._name_of(table), table.place)
        roles = self.catalog.roles(cls)
        shaping = Shaping(self.database, self.catalog, self.conventions, cls, slot, table.missing)
        # A member that is really called `class` or `time` wins.
        special = {"class", VERBATIM, "time"} if self.catalog.temporal else {"class", VERBATIM}
        special -= {*roles, *shaping.expected}
        if slot:
            special.add(PROBABILITY)
        checked = self._uncertain_slots(cls) if findings_only and not slot else set()
        flat = cls == self.catalog.plain_class and not slot and not self._has_instances()
        keys = {"id", *map(str.casefold, [*roles, *special, *self.catalog.displayed_as, *shaping.expected])}
        slots = [name for name, role in roles.items() if role == "slot"]
        heading = partial(column_names.likelihood_heading, self.catalog, roles=roles)
        with table.open(
            self.database, lambda name: name.casefold() in keys or bool(heading(name)), slots
        ) as written:
            if not findings_only and not slot:
                checks.refuse_units(written, shaping.blanks, slots)
            rows = shaping.of(written, self._numbering, declares=not findings_only)
            names = column_names.member_names(self.catalog, rows, {*roles, *special})
            weighed = {name: parts for name in names if (parts := heading(name))}
            roles = roles | dict.fromkeys(weighed, "attribute")
            if "time" not in names and not checked.isdisjoint(names):  # beside readings it is a mere label
                roles, self.checks_links = roles | dict.fromkeys(checked, "attribute"), True
            own = names[:-2] if names[-2:-1] == [REJECTED_FROM] else names  # without a rejection's cause
            members = [name for name in own if name not in ("id", "", *special)]
            if "id" not in names:
                if not flat or not (findings_only or set(map(roles.get, members)) == {"attribute"}):
                    raise column_names.no_id(rows)
                self.without_ids.append(column_names.no_id(rows))
                findings_only = True
            if members or not ids_suffice:
                others = [name for name in members if name in roles or name not in shaping.expected]
                if not findings_only and not slot:
                    others = column_names.unread(self.database, others, roles)
                column_names.check_columns(others, rows.place(0), roles, slot, findings_only)
            if findings_only or slot:
                members = [name for name in members if name == slot or roles.get(name) == "attribute"]
            sets_parameters = "parameter" in map(roles.get, members)
            self._can_misfit |= sets_parameters or len(self.catalog.subclasses[cls]) > 1
            column = {name: f"c{k}" for k, name in enumerate(names)}
            subclass, time = (column.get(name) if name in special else None for name in ("class", "time"))
            self.has_dated_values |= bool(time) and not {"slot", "parameter"}.isdisjoint(
                map(roles.get, members)
            )
            if self.sync and time:
                warn("--sync removes nothing for a table of readings", table.place)
            kind = _Source(
                declares=not findings_only and not slot,
                naming="table",
                subject=cls,
                slot=slot,
                has_class=bool(subclass),
                has_time=bool(time),
                whole=self.sync and not time,
                verbatim=VERBATIM in names,
            )
            place = table.set_aside.noting(rows.place) if table.set_aside else rows.place
            source = self._add_source(place, kind, members, roles, weighed)
            self._name_blanks(source, shaping.blanks)
            if shaping.moved_from is not None:
                self._renumbered[source] = shaping.moved_from
            if slot and PROBABILITY in names:
                self.with_probabilities.append(source)
                members = [*members, PROBABILITY]
            count = self._add_rows(
                rows,
                source,
                cls,
                ids=column.get("id"),
                subclass=subclass,
                time=time,
                members=map(column.get, members),
            )
            if table.set_aside:
                if slot:
                    table.set_aside.complete_sets(self.database, rows, source, names, slot)
                table.set_aside.unstage(self.database, written, source)
            column_names.check_unnamed(self.database, rows)
            if "id" not in names and not time and count > 1:
                hint = "add an id column for instances. To answer each row as a case, use `batch`."
                raise PrmkbError(f"the table has {count:,} rows and no column named id", rows.place(0), hint)
        if kind.whole and not count:
            hint = "check the export, or use `remove` if that is meant."
            raise PrmkbError("the table has no rows, so --sync would remove everything", table.place, hint)

    def add_ids(self, table: NamedTable) -> None:
        """Stage only the ids of a table."""
        if (table := self._as_agreed(table)).is_notes(self.catalog.spellings):
            return
        cls = self.catalog.find_class(table.subject(self.catalog.spellings), table.place)
        shaping = Shaping(self.database, self.catalog, self.conventions, cls, None)
        keys = {"id", *map(str.casefold, shaping.expected)}
        with table.open(self.database, lambda name: name.casefold() in keys) as written:
            rows = shaping.of(written, self._numbering)
            if "id" not in (names := column_names.member_names(self.catalog, rows, set())):
                raise column_names.no_id(rows)
            source = self._add_source(rows.place, _Source(declares=False, naming="table"), [], {})
            self._add_rows(rows, source, cls, ids=f"c{names.index('id')}")

    def add_system(self, system: System, naming: str) -> None:
        instances, links, parameters = system.instances, system.links, system.parameters
        declaring = _Source(declares=True, naming=naming, whole=self.sync, verbatim=True)
        using = _Source(declares=False, naming=naming)
        targets = links["target_class"] + "[" + links["target_id"] + "]"
        for rows, source, names, values in (
            (instances, declaring, np.full(len(instances["id"]), ""), instances["id"]),
            (links, using, links["slot"], targets),
            (parameters, using, parameters["name"], parameters["value"]),
        ):
            self._add_columns(partial(_line, system.path, rows), rows, source, names, values)
        self.roles |= {"slot", "parameter"}

    def add_adopted(self) -> None:
        """After a change of the model, stage the properties that it has made slots or attributes."""
        columns = {
            "source": np.array([header.source for header in self._headers], np.int64),
            "name": np.array([header.name for header in self._headers], object),
        }
        rows = self.database.columns("load/adopt", columns=columns)
        self._add_properties(rows, {"slot", "attribute"})

    def add_awaited(self) -> None:
        """Stage the references that were left unset, where the instance that they name now exists."""
        keeping = {"class": np.array(self.conventions.keeping, object)}
        self._add_properties(self.database.columns("load/awaited", keeping=keeping), {"slot"})

    def renumbered_blanks(self) -> Ints:
        """Return the keys of the variables whose stored findings may be those of another row."""
        if not self._renumbered:
            return NO_INTS
        renumbered = {
            "source": np.array(list(self._renumbered)),
            "first_row": np.array(list(self._renumbered.values())),
        }
        return at_step(**self.database.columns("load/renumbered_blanks", renumbered=renumbered))

    def finish(self, clock: Clock) -> None:
        """End the staging: store what each source and column is, and turn the times into steps."""
        of_classes = [source for source in self._sources if source.subject and not source.slot]
        if 0 < len(self.unnamed) < len(of_classes):
            place, cls = self.unnamed[0]  # such as an old copy, in the folder of the real table
            message = f"the table is not named for a class, and another is named for {cls}"
            raise PrmkbError(message, place, f"leave it out, or name its class, as in {cls}=PATH.")
        self._describe_sources()
        self.database.execute("DROP TABLE IF EXISTS shaped")
        self.database.insert_rows("spelling", list(self.catalog.spellings.items()))
        ((has_words,),) = self.database.run("load/blank_rows")
        self._may_have_blanks |= has_words
        if "life" in self.roles or any(source.has_time for source in self._sources):
            self._read_times(clock)

    def _read_times(self, clock: Clock) -> None:
        source, time, row, opens, happened = self.database.columns("load/times").values()
        step, seconds = clock.times(
            self.database, time.tolist(), source, lambda k: self.place(source[k], row[k]), opens, happened
        )
        self._has_bad_rows = BAD_STEP in step
        self._seconds = np.unique(seconds[happened])
        moments = {"source": source, "time": time, "step": step, "seconds": seconds}
        self.database.execute("INSERT INTO moment SELECT DISTINCT * FROM moments", moments=moments)

    def seconds_of(self, source: Ints, row: Ints) -> Floats:
        """Return how long after the beginning of its step each of some rows with a time is, or WHOLE_STEP."""
        if len(self._seconds) <= 1:
            return np.broadcast_to(self._seconds.max(initial=WHOLE_STEP), len(row))
        *dated, seconds = self.database.columns("load/row_seconds").values()
        return np.append(seconds, WHOLE_STEP)[places(pack_pairs(*dated), pack_pairs(source, row))]

    def locate(self) -> None:
        """Fill `located` and `cell`, and refuse unknown ids and cells that do not fit."""
        if self.without_ids and self._has_instances():
            raise self.without_ids[0]
        if self.database.count("load/locate"):
            self.database.run("load/seek")
            unknown = self._problems("load/relocate")
            if not any(source.has_time for source in self._sources):
                refuse(unknown)
            refuse_later(unknown)
            self._has_bad_rows |= bool(unknown)
        if self._has_bad_rows:
            self.database.execute("DELETE FROM located WHERE instance IS NULL OR step = $bad", bad=BAD_STEP)
        if self._may_have_blanks:
            self.database.run("load/blank_cells")
        if self._can_misfit:
            self.check("load/check_cells")

    def check(self, name: str) -> None:
        """Run a file whose last statement lists faulty rows, and refuse them."""
        refuse(self._problems(name))

    def _problems(self, name: str) -> list[InputProblem]:
        faults = self.database.run(name)
        if wants_all_faults():  # both sides of a dispute are at fault
            faults += [
                (*other, text, hint, source, row)
                for source, row, text, hint, *other in faults
                if other[0] is not None
            ]
        return [self._problem(*fault) for fault in faults]

    def place(self, source: int, row: int) -> Location:
        return self._places[source](row)

    def places_of(self, instances: Iterable[int]) -> dict[int, Location]:
        """Return the row to blame for a fault of each of some instances, where this write has one."""
        wanted = {"instance": np.array(list(instances), np.int64)}
        rows = self.database.run("load/blamed_rows", wanted=wanted)
        return {instance: self.place(*origin) for instance, origin in rows}

    def _problem(self, source: int, row: int, message: str, hint: str, *other: Any) -> InputProblem:
        also = "" if other[0] is None else f" (also at {self.place(*other)})"
        return InputProblem(message + also, self.place(source, row), hint)

    def subject(self, name: str, place: Location) -> tuple[str, str | None]:
        """Return the class that `Server` or `Service.replicas` names, and the slot if there is one."""
        owner, _, slot = name.rpartition(".")
        spellings = self.catalog.spellings
        if closest_spelling(name, spellings) or not closest_spelling(owner, spellings):
            return self.catalog.find_class(name, place), None
        cls = self.catalog.find_class(owner, place)
        slots = [member for member, role in self.catalog.roles(cls).items() if role == "slot"]
        if (found := closest_spelling(slot, slots)) is None:
            raise PrmkbError(f"{cls} has no slot {slot!r}", place, suggest(slot, slots, "slots"))
        return cls, found

    def _uncertain_slots(self, cls: str) -> set[str]:
        """Return the single slots of a class or its subclasses that have candidates."""
        catalog, classes = self.catalog, dict(self.catalog.subclasses[cls])
        return {
            key[1] for key in catalog.links.slots if key[0] in classes and not catalog.slots[key].multiple
        }

    def _as_agreed(self, table: NamedTable) -> NamedTable:
        """Name a table for what the conventions say that it holds."""
        names = [name for name in (table.name, table.other_name) if name]
        if table.name not in self.catalog.spellings:
            for subject in filter(None, map(self.conventions.subject_of, names)):
                return replace(table, name=subject)
        return table

    def _name_of(self, table: NamedTable) -> str:
        """Return the name that says what a table holds. In a model of one class, a file may have any name."""
        name, spellings = table.subject(self.catalog.spellings), self.catalog.spellings
        own_names = (table_name(table.source), table.other_name) if isinstance(table.source, Path) else ("",)
        if name not in own_names or any(
            closest_spelling(n, spellings) for n in (name, name.rpartition(".")[0])
        ):
            return name
        classes = {
            cls for group in self.catalog.subclasses.values() for cls, interface in group if not interface
        }
        if len(classes) == 1:
            self.unnamed.append((table.place, name := classes.pop()))
        if not name:
            hint = "give it under the name of its class, as in Server=frame, or given={'Server': frame}."
            raise PrmkbError("the table has no name, and the model has several classes", hint=hint)
        return name

    def _describe_sources(self) -> None:
        self.database.insert_rows("source", [(k, *source) for k, source in enumerate(self._sources)])
        self.database.insert_rows("header", list(self._headers))

    def _add_properties(self, rows: Columns, roles: set[str]) -> None:
        """Stage what was stored as properties, after `finish`."""
        if len(rows["id"]):
            place = Location("the stored properties")
            self._add_columns(
                lambda _: place, rows, _Source(declares=False, naming="table"), rows["name"], rows["value"]
            )
            self.roles |= roles
            self._may_have_blanks |= bool(np.isin(rows["value"], MISSING_WORDS).any())
            self.database.clear("source", "header")
            self._describe_sources()

    def _name_blanks(self, source: int, texts: list[str]) -> None:
        self.database.insert_rows("named_blank", [(source, text) for text in texts])
        self._may_have_blanks |= bool(texts)

    def _has_instances(self) -> bool:
        return bool(self.database.execute("FROM instance WHERE naming NOT IN ('plain', 'atom') LIMIT 1"))

    def _add_rows(
        self,
        rows: Input,
        source: int,
        base: str,
        ids: str | None,
        subclass: str | None = None,
        time: str | None = None,
        members: Iterable[str | None] = (),
    ) -> int:
        """Stage the columns that hold each of these, and return the number of rows that are not empty.

        Without `ids`, the rows speak of the instance that stands in for a flat network.
        """
        ((count,),) = self.database.execute(
            f"""INSERT INTO staged
            SELECT $source, row, $base, {subclass or "NULL"}, {ids or "NULL"}, {time or "NULL"},
                [{", ".join(map(str, members))}]
            FROM ({rows.relation})""",
            source=source,
            base=base,
        )
        # Filtering on the way in would have DuckDB work out each cell twice.
        count -= self.database.count("load/drop_empty_rows", source=source)
        if not ids:
            self.database.execute("UPDATE staged SET id = '' WHERE source = $source", source=source)
        return int(count)

    def _add_source(
        self,
        place: Callable[[int], Location],
        kind: _Source,
        names: list[str],
        roles: dict[str, str],
        weighed: dict[str, Heading] | None = None,
    ) -> int:
        source = len(self._places)
        self._places.append(place)
        self._sources.append(kind)
        self.names_classes |= kind.has_class or kind.naming != "table"
        for position, name in enumerate(names, 1):
            subject, sign, state = (weighed or {}).get(name, Heading(name))
            self._headers.append(_Header(source, position, subject, roles.get(name), state if sign else None))
        self.has_likelihoods |= bool(weighed)
        self.roles |= {roles.get(name, "parameter") for name in names}
        return source

    def _add_columns(
        self, place: Callable[[int], Location], rows: Columns, source: _Source, names: Any, values: Any
    ) -> None:
        """Stage rows of one cell each, as one source per name."""
        if not len(names):
            return
        kinds, kind = np.unique(names.astype(str), return_inverse=True)
        sources = [self._add_source(place, source, [name] if name else [], {}) for name in kinds.tolist()]
        columns = {"source": np.array(sources)[kind], "row": np.arange(len(kind)), "value": values}
        self.database.execute(
            "INSERT INTO staged SELECT source, row, class, class, id, NULL, [value::VARCHAR] FROM new_rows",
            new_rows=columns | {"class": rows["class"], "id": rows["id"]},
        )


def find_targets(database: Database, query: str) -> None:
    """Run a file that fills `pointer` by bare ids, and look further for the targets that it seeks."""
    if database.count(query):
        database.run("load/seek")
        database.run("load/repoint")


def _line(path: str, rows: Columns, row: int) -> Location:
    return Location(path, int(rows["line"][row]))
