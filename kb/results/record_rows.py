"""A record as a table, with a row for each of its values."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from prmkb.results.layout import Layout
from prmkb.results.rows import Rows
from prmkb.store.write_report import Record

RECORD_LAYOUT = Layout(["name", "value"])


def record_rows(record: Record) -> Rows:
    values = list(_flattened(asdict(record)))
    columns = {
        "name": np.array([name for name, _ in values], object),
        "value": np.array([str(value) for _, value in values], object),
    }
    return Rows.of(RECORD_LAYOUT.arranged(columns))


def _flattened(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Give each nested value under a dotted name. The items of a list are numbered from one."""
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _flattened(member, (*path, str(key)))
    elif isinstance(value, list):
        for number, item in enumerate(value, 1):
            yield from _flattened(item, (*path, str(number)))
    elif value is not None:
        yield ".".join(path), value
