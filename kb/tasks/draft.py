"""`draft`: write a model of some raw tables, and load both as `load` would."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from prmkb.engine.session import Write
from prmkb.errors import Location, PrmkbError, ignoring_warnings
from prmkb.formats.models import read_model
from prmkb.formats.tables.frames import Frame, is_frame
from prmkb.inference.budget import Budget
from prmkb.learning.drafting.drafter import Draft
from prmkb.loading.load import Load
from prmkb.results import overwriting, seals
from prmkb.results.learned import Drafted
from prmkb.store.tables.conventions import Dangling, Keys, check_dangling, noted_in, parse_keys
from prmkb.store.tables.inputs import NamedTable
from prmkb.tasks.after_write import after_load
from prmkb.tasks.sources import tables_in

_KINDS = "a table ends in .csv, .tsv, .parquet or .xlsx, or is in a .duckdb file."


def raw_tables(
    given: Iterable[str | Path | Frame], named: Mapping[str, str | Path | Frame]
) -> list[NamedTable]:
    """A folder stands for the tables in it, a workbook for its sheets, and a database for its tables."""
    tables = []
    for each in given:
        if isinstance(each, Mapping):
            tables += raw_tables((), each)
        elif is_frame(each):
            raise PrmkbError(
                "a data frame has no name for its class", hint="give it as a keyword: flights=frame."
            )
        elif isinstance(each, str | Path) and Path(each).is_dir():
            tables += [table for path in tables_in(Path(each)) for table in NamedTable.parse(path)]
        elif found := NamedTable.parse(each):
            tables += found
        else:
            message = "this is not a table" if Path(each).exists() else "there is no such file or folder"
            raise PrmkbError(message, Location(str(each)), _KINDS)
    tables = [table for table in tables if not table.is_notes(())]
    if not (tables := tables + [NamedTable.of(*pair) for pair in named.items()]):
        raise PrmkbError("there is no table to draft a model from", hint=_KINDS)
    return tables


def check_out(out: Path, tables: Sequence[NamedTable], overwrite: bool) -> None:
    if out.suffix.lower() != ".o3prm":
        raise PrmkbError("a model is written as .o3prm", Location(str(out)), "end its name in that.")
    if not out.parent.is_dir():
        raise PrmkbError(f"there is no folder {out.parent}", Location(str(out)), "create it first.")
    overwriting.check(out, [table.source for table in tables if isinstance(table.source, Path)], overwrite)


def draft(
    write: Write,
    tables: Sequence[NamedTable],
    key: Keys | None,
    dangling: Dangling,
    replace: bool,
    append: bool,
    budget: Budget,
) -> Drafted:
    database = write.database
    if not replace and database.execute("FROM prmkb WHERE model_digest IS NOT NULL"):
        hint = "`load` adds tables to it. To discard it and draft anew, use --replace."
        raise PrmkbError("the knowledge base has a model already", hint=hint)
    database.runtime.limit(budget.load_bytes)
    found = Draft(database, tables, parse_keys(key, may_number=True), check_dangling(dangling))
    database.execute("DROP TABLE drafted_value; DROP TABLE IF EXISTS drafted_row")
    text = seals.sealed(found.text, ".o3prm")
    with database.scratch() as folder:
        (path := folder / "the draft.o3prm").write_bytes(text.encode())
        load = Load(database, read_model([path]), replace)
        load.conventions.update(noted_in([path]))
    with ignoring_warnings("is left unset|has no state for|could be two dates"):  # the report has these
        load.add(found.tables, [], sync=False, lifted=False, append=append)
    after_load(write, load, budget, replace)
    return Drafted(found.classes, found.columns, found.unsure, load.report, text)
