"""The forms in which `draft` finds dates, and the days that they stand for."""

import datetime

import numpy as np

import prmkb
from tests.bases import write_table

DAYS = [datetime.datetime(2003, 1, 1, tzinfo=datetime.UTC) + datetime.timedelta(37 * k) for k in range(120)]


def spelt(form):
    return [day.strftime(form) for day in DAYS]


def test_periods_and_numbers_are_read_as_their_first_days(tmp_path):
    months = [day.replace(day=1) for day in DAYS]
    quarters = [day.replace(month=(day.month - 1) // 3 * 3 + 1) for day in months]
    columns = {
        "a": (spelt("%Y-%m"), months),
        "b": (spelt("%m/%Y"), months),
        "c": (spelt("%B %Y"), months),
        "d": (spelt("%b-%y"), months),
        "e": (spelt("%Y%m"), months),
        "f": ([f"{day.year}Q{day.month // 3 + 1}" for day in quarters], quarters),
        "g": ([f"Q{day.month // 3 + 1} {day.year}" for day in quarters], quarters),
        "h": (spelt("%G-W%V"), [day - datetime.timedelta(day.weekday()) for day in DAYS]),
        "i": (spelt("%Y%m%d.0"), DAYS),
        "j": ([int(day.timestamp()) for day in DAYS], DAYS),
        "k": ([1000 * int(day.timestamp()) for day in DAYS], DAYS),
        "l": (spelt("%Y%m%d%H%M%S"), DAYS),
        "m": ([f"{day.year}-{day.year - 1999:02}" for day in DAYS], [d.replace(month=7) for d in months]),
        "sent_on": (list(map(int, spelt("%y%m%d"))), DAYS),
        "date_key": (spelt("%Y%m%d"), DAYS),
        "sheet_date": ([int(day.timestamp()) // 86400 + 25569 for day in DAYS], DAYS),
    }
    parts = {"paid_year": spelt("%Y"), "paid_month": spelt("%b"), "paid_day": spelt("%d")}
    cells = {"id": range(120)} | {name: texts for name, (texts, _) in columns.items()} | parts
    kb = prmkb.open()
    kb.draft(write_table(tmp_path / "sale.csv", list(cells), zip(*cells.values(), strict=True)))
    read = dict(iter(kb.sql("SELECT name, list(value ORDER BY instance) FROM parameter_value GROUP BY name")))
    expected = {name: days for name, (_, days) in columns.items()} | {"paid_date": DAYS}
    assert read == {name: [day.timestamp() / 86400 for day in days] for name, days in expected.items()}


def test_amounts_and_codes_are_no_dates(tmp_path):
    rng = np.random.default_rng(0)
    cells = {
        "price": rng.integers(100_000, 900_000, 120),
        "revenue": rng.integers(10**8, 10**9, 120),
        "phone": rng.integers(10**9, 2 * 10**9, 120),
        "salary": rng.integers(30_000, 60_000, 120),
        "lap_time": rng.integers(60_000, 200_000, 120),
        "model": rng.choice(["XL 2020", "GT 2021"], 120),
    }
    drafted = prmkb.open().draft(
        write_table(tmp_path / "sale.csv", list(cells), zip(*cells.values(), strict=True))
    )
    assert {column.role for column in drafted.columns} == {"attribute"}


def test_a_key_that_is_a_date_dates_its_rows(tmp_path):
    kb = prmkb.open()
    rows = zip(spelt("%Y-%m-%d"), [True, False] * 60, strict=True)
    drafted = kb.draft(write_table(tmp_path / "sale.csv", ["paid", "late"], rows))
    assert drafted.classes == {"sale": "120 rows, key paid"}
    kb.export(tmp_path / "out")
    for base in (kb, prmkb.open(tmp_path / "out")):
        read = [day for (day,) in base.sql("SELECT value FROM parameter_value ORDER BY value")]
        assert read == [day.timestamp() / 86400 for day in DAYS]


def test_many_columns_of_dates_are_drafted(tmp_path):
    """A plan that joined rows to texts by their class alone would not end."""
    days = np.datetime64("2000-01-01") + np.random.default_rng(0).integers(9000, size=(1000, 30))
    kb = prmkb.open()
    kb.draft(write_table(tmp_path / "sale.csv", [f"d{k}" for k in range(30)], days))
    assert list(kb.sql("SELECT count(*), sum(value) FROM parameter_value")) == [
        (days.size, days.astype(int).sum())
    ]
