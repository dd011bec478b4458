"""pandas, Polars and Arrow tables, made ready for DuckDB to read without changing a value or a name."""

import sys
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

Frame = Any
"""A pandas, Polars or Arrow table."""

_PLAIN = {str, bool, Decimal, date, datetime, time, UUID, list, dict, np.ndarray}
"""DuckDB takes a column of objects as it is if all are of one of these types."""


def is_frame(value: object) -> bool:
    return _is_lazy(value) or hasattr(value, "__arrow_c_stream__") or hasattr(value, "__dataframe__")


def _is_lazy(value: object) -> bool:
    return (polars := sys.modules.get("polars")) is not None and isinstance(value, polars.LazyFrame)


def is_series(value: object) -> bool:
    return (pandas := sys.modules.get("pandas")) is not None and isinstance(value, pandas.Series)


def is_missing(value: object) -> bool:
    """Say whether `value` is None, NaN, blank text, or pandas' NA or NaT."""
    if isinstance(value, str):
        return not value.strip()
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return True
    return value is None or (isinstance(value, float | np.floating | Decimal) and value != value)


def readable(frame: Frame) -> tuple[Frame, list[str] | None]:
    """Return a table that DuckDB can read, and the names of its columns if it tells them.

    A Series is a table of one column, and the named levels of a pandas index are columns.
    """
    frame = frame.collect() if _is_lazy(frame) else frame
    frame = frame.to_frame() if hasattr(frame, "to_frame") and not hasattr(frame, "columns") else frame
    if (pandas := sys.modules.get("pandas")) is None or not isinstance(frame, pandas.DataFrame):
        names = getattr(schema := getattr(frame, "schema", None), "names", None)
        if callable(names):  # the schema of Polars is a mapping, and that of Arrow has a list of names
            names = list(schema or ()) or None
        return frame, names
    frame = frame.reset_index([name for name in frame.index.names if name and name not in frame.columns])
    columns = {f"c{k}": _column(column) for k, (_, column) in enumerate(frame.reset_index(drop=True).items())}
    return pandas.DataFrame(columns, copy=False), list(map(str, frame.columns))


def _column(column: Any) -> Any:
    """Return a pandas column as it is if it has one plain type, and otherwise each cell as text."""
    import pandas

    if isinstance(column.dtype, pandas.CategoricalDtype):
        if pandas.api.types.infer_dtype(categories := column.cat.categories) == "string":
            return column
        cells = np.array([*categories.astype(object), None], object)[column.cat.codes]
        column = pandas.Series(cells, column.index, object)
    elif isinstance(column.dtype, pandas.SparseDtype):
        column = column.sparse.to_dense()
    if column.dtype.kind in "biufmMU" or isinstance(column.dtype, pandas.StringDtype | pandas.ArrowDtype):
        return column.astype(str).astype(float) if column.dtype == np.float16 else column
    column = column.astype(object).where(column.notna(), None)
    kinds = set(map(type, filled := column.dropna().to_numpy()))
    if len(kinds) <= 1 and kinds <= {*_PLAIN, pandas.Timestamp}:
        return column
    if kinds <= {int, float, np.int64, np.float64} and np.abs(filled).max() <= 2**53:
        return column.astype("Int64" if kinds <= {int, np.int64} else "Float64")
    return column.map(_text, na_action="ignore")


def _text(value: Any) -> str:
    """Return a value as a cell would hold it: `true`, and 7 for 7.0."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float | np.floating | Decimal) and abs(float(value)) < 1e38 and value == int(value):
        return str(int(value))
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
