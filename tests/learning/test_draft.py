"""`draft`: what it decides, and that no cell is lost or misread."""

import math

import duckdb
import numpy as np
import pandas as pd
import pytest

import prmkb
from prmkb import PrmkbError, PrmkbWarning
from prmkb.model.bins import bin_of


def shop(seed=0, orders=120):
    rng = np.random.default_rng(seed)
    people, codes = np.arange(1, 31), [f"K-{k}" for k in range(8)]
    pairs = rng.choice(240, 50, replace=False)
    return {
        "customers": pd.DataFrame(
            {
                "Unnamed: 0": range(30),
                "CustomerID": people,
                "Größe (cm)": rng.normal(170, 9, 30).round(1),
                "class": rng.choice(['5" A', "b, c", "9E"], 30),
                "parent": np.where(people > 3, people // 2, np.nan),
            }
        ),
        "stock items": pd.DataFrame({"sku": codes, "note": [f"about {code}" for code in codes]}),
        "orders": pd.DataFrame(
            {
                "customer_id": rng.integers(1, 34, orders),
                "bought": rng.choice(codes, orders),
                "stars": rng.integers(1, 4, orders),
                "price": np.where(rng.random(orders) < 0.05, "?", rng.lognormal(3, 2, orders).round(2)),
                "gift": rng.integers(0, 2, orders),
                "id": rng.choice(["p", "q"], orders),
                "day": [f"2026-03-{day:02}" for day in rng.integers(1, 29, orders)],
            }
        ),
        "wishes": pd.DataFrame({"customer": pairs // 8 + 1, "sku": np.array(codes)[pairs % 8]}),
    }


def saved(folder, tables):
    folder.mkdir()
    for name, frame in tables.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    return folder


def contents(kb):
    views = ("instances", "links", "properties", "evidence")
    return [sorted(kb.sql(f"FROM {view}"), key=repr) for view in views]


@pytest.fixture
def drafted(tmp_path):
    kb = prmkb.open()
    return kb, kb.draft(saved(tmp_path / "raw", shop()), out=tmp_path / "shop.o3prm")


def test_it_finds_keys_references_and_links_and_stores_every_cell(drafted):
    kb, report = drafted
    assert sorted(kb.sql("SELECT class, slot, target_class, multiple FROM slots")) == [
        ("customers", "parent", "customers", False),
        ("customers", "sku", "stock_items", True),
        ("orders", "bought", "stock_items", False),
        ("orders", "customer_id", "customers", False),
    ]
    assert report.classes["customers"] == "30 rows, key CustomerID"
    assert any("orders.bought" in doubt for doubt in report.unsure)
    assert [c.column for c in report.columns if c.role == "property"] == ["Unnamed: 0", "day", "note"]

    _, links, properties, evidence = contents(kb)
    stored = {(cls, row, name): value for cls, row, name, value, *_ in properties}
    stored |= {(cls, row, slot): target for cls, row, slot, _, target, *_ in links}
    stored |= {(cls, row, name): state for cls, row, name, _, _, state, _, _ in evidence}
    for number, order in enumerate(shop()["orders"].to_dict("records"), 1):
        cells = {
            name: value for (cls, row, name), value in stored.items() if (cls, row) == ("orders", str(number))
        }
        if order["price"] == "?":
            assert cells.pop("price_text") == "?"
        else:
            low, high = bin_of(cells.pop("price"))
            assert low <= float(order["price"]) <= high
        assert cells == {
            "customer_id" + "_text" * (order["customer_id"] > 30): str(order["customer_id"]),
            "gift": ["false", "true"][order["gift"]],
            "id_": order["id"],
            **{name: str(order[name]) for name in ("bought", "stars", "day")},
        }
    wished = {(int(row), target) for _, row, slot, _, target, *_ in links if slot == "sku"}
    assert wished == set(shop()["wishes"].itertuples(index=False, name=None))
    assert [stored["customers", str(k), "class"] for k in range(1, 31)] == list(shop()["customers"]["class"])


@pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")
@pytest.mark.slow
def test_every_kind_of_input_gives_the_same_base_and_so_does_the_written_model(drafted, tmp_path):
    tables, expected = shop(), contents(drafted[0])
    with pd.ExcelWriter(tmp_path / "all.xlsx") as book, duckdb.connect(tmp_path / "all.duckdb") as database:
        for name, frame in tables.items():
            frame.to_excel(book, sheet_name=name, index=False, startrow=2)
            database.from_df(frame).create(f'"{name}"')
    for given in (tmp_path / "all.xlsx", tmp_path / "all.duckdb", tables):
        (kb := prmkb.open()).draft(given)
        assert contents(kb) == expected
    (kb := prmkb.open()).load(tmp_path / "shop.o3prm", tmp_path / "raw")
    assert contents(kb) == expected
    kb.export(tmp_path / "out")
    kb = prmkb.open(tmp_path / "out")
    assert contents(kb) == expected
    assert not kb.load(tmp_path / "raw")


@pytest.mark.filterwarnings("ignore:.*(left unset|for '\\?')")
@pytest.mark.slow
def test_tomorrows_rows_are_added_and_todays_are_not_added_twice(drafted, tmp_path):
    kb, new = drafted[0], shop(1, 5)["orders"].assign(price=[1e9, -4, 1, 2, 3], stars=[1, 2, 3, 3, 7])
    path = saved(tmp_path / "next", {"orders_2026-04-01": new})
    with pytest.warns(PrmkbWarning, match="orders.stars has no state for '7'"):
        assert kb.load(path).instances.added == 5
        assert not kb.load(path, tmp_path / "raw")
    pd.concat([shop()["orders"], new[:2]]).to_csv(tmp_path / "raw" / "orders.csv", index=False)
    assert kb.load(tmp_path / "raw").instances.added == 2
    prices = dict(kb.sql("SELECT instance, state FROM evidence WHERE attribute = 'price'"))
    assert (bin_of(prices["121"])[1], bin_of(prices["122"])[0]) == (math.inf, -math.inf)
    assert list(kb.sql("SELECT id, value FROM properties WHERE name = 'stars_text'")) == [("125", "7")]
    assert kb.load(orders=new[:3], sync=True).instances.removed == 124


@pytest.mark.slow
def test_an_edit_may_delete_members_and_join_intervals(drafted, tmp_path):
    kb, lines = drafted[0], drafted[1].model.splitlines()
    price = next(line for line in lines if " price {" in line)
    cut = price.split(", ")[1]
    kept = [line for line in lines if " gift {" not in line and " bought;" not in line]
    (model := tmp_path / "shop.o3prm").write_text(
        "\n".join(kept).replace(price, f"real(-inf, {cut}, inf) price {{?}};"), "utf-8"
    )
    kb.load(model)
    orders = shop()["orders"]
    cheap = (pd.to_numeric(orders.price, errors="coerce") < float(cut)).sum()
    assert len(kb.sql(f"FROM evidence WHERE state = '[-inf;{cut}['")) == cheap
    assert len(kb.sql("FROM properties WHERE name IN ('gift', 'bought')")) == 2 * len(orders)
    with pytest.raises(PrmkbError, match="has been changed since"):
        kb.draft(tmp_path / "raw", out=model, replace=True)
    with pytest.raises(PrmkbError, match="has a model already"):
        kb.draft(tmp_path / "raw")


def test_small_numbers_are_no_references_and_a_title_is_no_header(tmp_path):
    rng = np.random.default_rng(0)
    rows = "".join(f"{k};{age};{age % 4}\n" for k, age in enumerate(rng.integers(18, 60, 100), 1))
    (tmp_path / "staff.csv").write_text(f"Staff, March\n\nid;age;children\n{rows}")
    report = prmkb.open().draft(tmp_path / "staff.csv", rooms=pd.DataFrame({"id": range(80), "floor": 1}))
    assert [column.role for column in report.columns] == ["key", "attribute", "attribute", "key", "property"]


@pytest.mark.filterwarnings("ignore:.*left unset")
@pytest.mark.parametrize("key", [None, "lines=line,order"])
def test_several_columns_name_a_row_of_a_table_that_they_are_the_key_of(tmp_path, key):
    rng, (order, line) = np.random.default_rng(0), np.indices((12, 3)).reshape(2, -1)
    lines = pd.DataFrame({"order": [f"A|{k}" for k in order], "line": line, "size": rng.integers(0, 2, 36)})
    returns = lines.iloc[rng.integers(0, 36, 20), :2].rename(columns=str.title).assign(paid=rng.random(20))
    returns.iloc[0, 1] = 9
    kb = prmkb.open()
    report = kb.draft(lines=lines, returns=returns[:-1], spares=lines[:9], key=key, out=tmp_path / "m.o3prm")
    assert report.classes["spares"].endswith("numbered") and "key" in report.classes["lines"]
    kb.load(returns=returns[-1:].astype({"Line": float}))
    pairs = kb.sql(
        """SELECT r.id::INT, l."order", l.line FROM class.returns AS r JOIN class.lines AS l ON l.id = r.lines
        ORDER BY ALL"""
    )
    expected = [(k, row.Order, str(row.Line)) for k, row in enumerate(returns.itertuples(), 1)]
    assert list(pairs) == expected[1:]


def test_dates_in_words_and_numbers_with_units_are_no_labels():
    frame = pd.DataFrame(
        {"day": ["2 Mar 2026", "March 3, 2026"] * 20, "load": [f"{k} kg" for k in range(40)]}
    )
    report = prmkb.open().draft(trips=frame.loc[[*range(40), 0]])
    assert [column.detail for column in report.columns] == ["dates or times", "numbers with units"]


@pytest.mark.filterwarnings("ignore:.*no state for")
def test_a_table_without_rows_gets_a_class_for_tomorrows(tmp_path):
    kb, empty = prmkb.open(), pd.DataFrame({"id": [], "kind": []})
    kb.draft(folder := saved(tmp_path / "raw", {"returns": empty, "orders": shop()["orders"]}))
    assert not kb.load(folder)
    assert kb.load(returns=pd.DataFrame({"id": [7], "kind": ["torn"]})).instances.added == 1


def test_free_text_and_amounts_are_no_keys_though_they_never_repeat():
    reviews = pd.DataFrame(
        {
            "review": [f"it came {k} days late" for k in range(30)],
            "paid": [f"${k}.50" for k in range(30)],
            "votes": [f"{1000 + 37 * k:,}" for k in range(30)],
        }
    )
    report = prmkb.open().draft(reviews=reviews)
    assert report.classes == {"reviews": "30 rows, numbered"}
    assert {column.role for column in report.columns} == {"property"}


def test_dated_files_are_parts_of_one_class_which_takes_tomorrows(tmp_path):
    days = [pd.DataFrame({"kind": ["a", "b"] * 10, "size": [day] * 20}) for day in range(3)]
    days[1] = days[1][["size", "kind"]].assign(extra=["x", "y"] * 10)
    paths = [tmp_path / f"trips_{date}.csv" for date in ("2026-04-01", "02.04.2026", "20260403")]
    for day, path in zip(days, paths, strict=True):
        day.to_csv(path)
    kb = prmkb.open()
    report = kb.draft(*paths[:2], paths[0], f"route_2026={paths[0]}", route_66=days[0])
    assert list(report.classes) == ["trips", "route_2026", "route_66"]
    assert [c.role for c in report.columns if c.table == "trips"] == ["property", *["attribute"] * 3]
    assert list(kb.sql("SELECT size, count(extra), count(*) FROM class.trips GROUP BY 1 ORDER BY 1")) == [
        ("false", 0, 20),
        ("true", 20, 20),
    ]
    with pytest.warns(PrmkbWarning, match="no state for '2'"):
        assert kb.load(*paths).instances.added == 20


@pytest.mark.parametrize("named", [True, False])
def test_numbers_that_only_share_the_range_of_a_key_are_no_references(named):
    rng = np.random.default_rng(0)
    orders = pd.DataFrame(rng.integers(1, 31, (300, 3)), columns=["qty", "day", "bought"])
    orders = orders.assign(product_id=rng.integers(1, 31, 300)) if named else orders
    report = prmkb.open().draft(orders=orders, products=pd.DataFrame({"id": range(1, 31)}))
    assert [c.column for c in report.columns if c.role == "slot"] == ["product_id" if named else "bought"]


@pytest.mark.filterwarnings("ignore:.*left unset")
def test_a_reference_that_was_left_unset_is_set_when_the_row_that_it_names_arrives():
    trips, kb = pd.DataFrame({"id": range(16), "van": ["a", "b", "c", "d"] * 4}), prmkb.open()
    kb.draft(trips=trips, vans=pd.DataFrame({"van": ["a", "b"]}))
    moved = pd.DataFrame({"id": [2], "van": ["a"]})
    assert kb.load(trips=moved, vans=pd.DataFrame({"van": ["c"]})).links.added == 4
    assert list(kb.sql("SELECT id::INT FROM links WHERE target_id = 'c' ORDER BY 1")) == [(6,), (10,), (14,)]
    assert list(kb.sql("SELECT value, count(*) FROM properties GROUP BY 1")) == [("d", 4)]


@pytest.mark.filterwarnings("ignore:.*no state for")
def test_the_text_that_was_kept_for_a_cell_goes_when_the_cell_is_corrected():
    kb = prmkb.open()
    kb.draft(parts=pd.DataFrame({"id": range(40), "size": ["?", "?", *map(str, range(38))]}))
    kb.load(parts=pd.DataFrame({"id": [0], "size": [5]}))
    assert list(kb.sql("SELECT id, name, value FROM properties")) == [("1", "size_text", "?")]
