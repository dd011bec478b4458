"""Reading the cells of a `param date`: times as people write them, periods, and dates that are numbers."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Bools, Floats
from prmkb.store.catalog.clock import DAY
from prmkb.store.file.database import Database

LAST_DAY = " ends"
"""After the name of a date in the table `computed`, it stands for the last day of a period."""


class Dates(NamedTuple):
    days: Floats
    """The days from 1970 to the start of each, or NaN if it is no date."""
    last_days: Floats
    """The same, but for a period such as a month: there it is its last day."""
    ambiguous: Bools


def read_dates(database: Database, texts: Mapping[str, np.ndarray]) -> Dates:
    """Read the columns `row`, `source` and `text`, which are in order of row. A source has one form."""
    written = {name: texts[name] for name in ("row", "source", "text")}
    times = database.columns("load/read_times", written=written)
    first, last = times["seconds"].copy(), times["seconds"].copy()
    if (unread := np.isnan(first)).any():
        others = {name: column[unread] for name, column in written.items()}
        first[unread], last[unread] = database.columns("numbers/read_periods", written=others).values()
    return Dates(first / DAY, last / DAY, times["ambiguous"])
