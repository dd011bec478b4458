"""The tables that were learned `per` instance, as a file: a model's text has no place for them.

It is a JSON object of equally long lists, with an item for each cell.
"""

import json
from pathlib import Path

import numpy as np

from prmkb.errors import Location, PrmkbError
from prmkb.formats.text import read_text
from prmkb.store.file.database import Database

FILE = "prmkb-tables.json"
_COLUMNS = {
    **dict.fromkeys(("class", "attribute", "per_class", "per"), object),
    **dict.fromkeys(("initially", "otherwise", "cell"), np.int64),
    "probability": np.float64,
}
_HINT = "it belongs with the model and the tables of its export: export again, or delete it."


def exported(database: Database) -> str | None:
    """Return the file's text, if there are such tables. `export/instances` must have run."""
    columns = database.columns("export/own_tables")
    lists = {name: columns[name].tolist() for name in _COLUMNS}
    return json.dumps(lists, ensure_ascii=False) + "\n" if lists["cell"] else None


def restore(database: Database, path: Path) -> bool:
    """Store the tables of a file as learned ones. Return whether that changed any."""
    try:
        lists = json.loads(read_text(path))
        columns = {name: np.array(lists[name], kind) for name, kind in _COLUMNS.items()}
        ((_,),) = {column.shape for column in columns.values()}
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        raise PrmkbError("this is not a file of learned tables", Location(str(path)), _HINT) from None
    if misfits := database.run("load/stage_own_tables", given=columns):
        raise PrmkbError(f"the table of {misfits[0][0]} does not fit", Location(str(path)), _HINT)
    return bool(database.count("load/write_own_tables"))
