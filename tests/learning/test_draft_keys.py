"""`draft` takes a table's own ids for its key, invents no links, and says what is amiss."""

import numpy as np
import pandas as pd
import pytest

import prmkb
from prmkb import PrmkbError
from tests.commands import succeed

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")

OWNERS = pd.DataFrame({"owner_id": range(1, 51), "kind": ["p", "q"] * 25})


def drafted(**tables):
    """Return the key of each class, each slot with its target, and the doubts as one text."""
    kb = prmkb.open()
    report = kb.draft(**tables)
    keys = {cls: has.partition(", ")[2].removeprefix("key ") for cls, has in report.classes.items()}
    slots = {f"{cls}.{slot}": to for cls, slot, to in kb.sql("SELECT class, slot, target_class FROM slots")}
    return keys, slots, "\n".join(report.unsure)


@pytest.mark.parametrize("rows", [8, 40, 50])
@pytest.mark.parametrize(
    ("name", "pattern", "is_first"),
    [
        ("boat_id", "{}", True),
        ("boat_id", "{}", False),
        ("boat_no", "{}", False),
        ("hull_ref", "{}", False),
        ("hull", "{}", True),
        ("sail", "GB-{:03}", True),
    ],
)
def test_a_reference_that_happens_not_to_repeat_is_not_the_key(name, pattern, is_first, rows):
    boats = pd.DataFrame({name: map(pattern.format, range(1, rows + 1)), "owner_id": range(rows, 0, -1)})
    boats = (boats if is_first else boats[["owner_id", name]]).assign(afloat=[0, 1] * (rows // 2))
    fees = pd.DataFrame({"owner_id": [1, 2, 3, 4] * 6, "paid": [0, 1, 1] * 8, "late": [0, 1] * 12})
    keys, slots, _ = drafted(boats=boats, owners=OWNERS, fees=fees)
    assert (keys["boats"], keys["owners"]) == (name, "owner_id")
    assert slots == {"boats.owner_id": "owners", "fees.owner_id": "owners"}


def test_a_table_without_ids_of_its_own_has_the_reference_as_its_key():
    mails = [f"u{k * k}@example.org" for k in range(40)]
    profiles = pd.DataFrame({"owner_id": range(1, 41), "mail": mails, "income": range(900, 5900, 125)})
    keys, slots, unsure = drafted(profiles=profiles, owners=OWNERS)
    assert (keys["profiles"], slots) == ("owner_id", {"profiles.owner_id": "owners"})
    assert "a later row replaces the one with its key" in unsure
    assert drafted(profiles=profiles, owners=OWNERS, key="profiles=")[0]["profiles"] == "numbered"


def test_a_reference_does_not_stand_in_for_an_id_that_repeats_once():
    boats = pd.DataFrame(
        {"owner_id": range(1, 31), "boat_id": [*range(100, 129), 100], "afloat": [0, 1] * 15}
    )
    with pytest.raises(PrmkbError, match=r":30: error: '100' repeats"):
        drafted(boats=boats, owners=OWNERS)


def test_a_table_keeps_its_own_id_beside_one_whose_name_ends_alike():
    owners = OWNERS.assign(tax_no=range(7000, 7500, 10))
    former = pd.DataFrame({"owner_id": range(1, 41), "sold": [0, 1] * 20})
    keys, slots, _ = drafted(owners=owners, former_owners=former)
    assert (keys["owners"], slots) == ("owner_id", {"former_owners.owner_id": "owners"})


def test_ids_of_something_else_are_no_references_to_their_own_table():
    rng = np.random.default_rng(0)
    boats = pd.DataFrame(
        {"id": range(1, 101), "yard_id": rng.integers(1, 101, 100), "berth_no": rng.permutation(100) + 1}
    )
    assert drafted(boats=boats)[1] == {}


@pytest.mark.parametrize(
    ("name", "root"), [("mentor_id", 1), ("related_sailor_id", 1), ("chief_id", None), ("chief_id", 0)]
)
def test_a_hierarchy_is_still_found(name, root):
    sailors = pd.DataFrame({"id": range(1, 61), name: [root, *(k * 3 // 4 + 1 for k in range(59))]})
    assert drafted(sailors=sailors)[1] == {f"sailors.{name}": "sailors"}


def test_a_column_that_is_named_for_its_own_table_is_no_reference_to_a_namesake():
    marks = {
        kind: pd.DataFrame({"pupil": range(k, k + 40), "mark": [0, 1] * 20})
        for kind, k in (("art_mark", 0), ("gym_mark", 90))
    }
    assert drafted(**marks, key=["art_mark=pupil", "gym_mark=pupil"])[1] == {}


@pytest.mark.parametrize(("ours", "theirs"), [("{}", "{:03}"), ("{:03}", "{}"), ("p{}", "P{}")])
def test_codes_that_are_spelt_otherwise_give_no_link_and_the_cause(ours, theirs):
    ports = pd.DataFrame({"code": map(theirs.format, range(3, 90, 3)), "deep": [0, 1, 1] * 9 + [0, 0]})
    calls = pd.DataFrame({"id": range(1, 91), "port_code": [ours.format(k % 29 * 3 + 3) for k in range(90)]})
    _, slots, unsure = drafted(ports=ports, calls=calls)
    assert slots == {}
    assert "where ports.code has" in unsure and "so 90 of its rows get no link" in unsure


def test_the_cause_is_also_given_where_only_some_codes_have_lost_their_zeros():
    ports = pd.DataFrame({"code": ["007", "042", "310", "455", "800"]})
    _, slots, unsure = drafted(ports=ports, calls=pd.DataFrame({"port": [7, 310, 455, 800] * 5}))
    assert slots == {"calls.port": "ports"}
    assert "calls.port has '7' where ports.code has '007', so 5 of its rows" in unsure


@pytest.mark.parametrize(
    ("key", "reference"),
    [("id", "port_id"), ("port_id", "port_id"), ("locode", "locode"), ("locode", "home_port")],
)
@pytest.mark.parametrize(
    ("last", "message"),
    [("p4", r":27: error: 'p4' repeats \(also at .*csv:6\)"), ("", ":27: error: the row has no")],
)
def test_one_flawed_id_is_refused_by_its_line(key, reference, last, message, tmp_path):
    rows = [f"p{k},{k % 2},Port{k}" for k in range(25)]
    (ports := tmp_path / "ports.csv").write_text("\n".join([f"{key},deep,name", *rows, f"{last},1,New", ""]))
    calls = pd.DataFrame({reference: [f"p{k % 25}" for k in range(80)], "late": [0, 1] * 40})
    with pytest.raises(PrmkbError, match=message):
        drafted(ports=ports, calls=calls)


def test_a_table_that_was_pasted_twice_is_refused_unless_its_rows_are_to_be_numbered(tmp_path):
    pd.concat([OWNERS, OWNERS]).to_csv(path := tmp_path / "owners.csv", index=False)
    with pytest.raises(PrmkbError, match=r"csv:52: error: '1' repeats"):
        drafted(owners=path)
    assert "100 rows, numbered" in succeed("draft", tmp_path / "kb.duckdb", path, "--key", "owners=")


def test_ids_that_are_meant_to_repeat_are_no_flaw():
    orders = pd.DataFrame({"order_id": [k // 2 for k in range(40)], "item": ["a", "b"] * 20})
    calls = pd.DataFrame({"owner_id": [*range(1, 40), 1], "late": [0, 1] * 20})
    lines = pd.DataFrame({"line_id": range(40), "id": [f"x{k % 39}" for k in range(40)]})
    keys, slots, _ = drafted(orders=orders, calls=calls, owners=OWNERS, lines=lines)
    assert (keys["orders"], keys["calls"], keys["lines"]) == ("numbered", "numbered", "line_id")
    assert slots == {"calls.owner_id": "owners"}


AMOUNTS = [f"{k * 0.37 + 10:.2f}" for k in range(60)]


@pytest.mark.parametrize(
    ("cells", "role", "doubt"),
    [
        ([*AMOUNTS, *["-999"] * 5], "attribute", "has -999 in 5 of its rows, far from"),
        ([*AMOUNTS, "9999"], "attribute", "has 9999 in 1 of its rows, far from"),
        ([*AMOUNTS, *["-998", "-997", "888"] * 2], "attribute", "has -997 in 2 of its rows, far from"),
        ([*AMOUNTS, *["-1"] * 5], "attribute", "has -1 in 5 of its rows, far from"),
        ([*"12345" * 10, *["99"] * 5], "attribute", "has 99 in 5 of its rows, far from"),
        (
            [*AMOUNTS, "?", "?"],
            "attribute",
            "has '?' among its numbers, in 2 of its rows, which count as blank",
        ),
        (
            [*AMOUNTS, *["n.a."] * 40],
            "property",
            "has 'n.a.' among its numbers, in 40 of its rows, and so is",
        ),
        ([*AMOUNTS, "(3.5)"], "property", "which may be negative"),
        ([*AMOUNTS[:30], *(f"{text}-" for text in AMOUNTS[30:])], "property", "which may be negative"),
    ],
)
def test_what_is_amiss_among_numbers_is_reported(cells, role, doubt):
    report = prmkb.open().draft(t=pd.DataFrame({"id": range(len(cells)), "x": cells}))
    assert report.columns[1].role == role
    assert doubt in "\n".join(report.unsure)


@pytest.mark.parametrize(
    "cells",
    [
        [*AMOUNTS, *["0"] * 200],
        [*AMOUNTS, "5000"],
        [str(2**k) for k in range(8)] * 5,
        ["-1", "0", "1"] * 10,
        ["(1)", "(2)", "(3)"] * 10,
    ],
)
def test_zeros_outliers_and_scales_are_not_reported(cells):
    report = prmkb.open().draft(t=pd.DataFrame({"id": range(len(cells)), "x": cells}))
    assert (report.columns[1].role, report.unsure) == ("attribute", [])


def test_an_open_ended_level_is_a_label_and_no_blank():
    kb = prmkb.open()
    kb.draft(homes=pd.DataFrame({"rooms": [*"123" * 10, "4+", "4+"]}))
    assert list(kb.sql("SELECT count(*) FROM homes WHERE rooms = '4+'")) == [(2,)]


def test_na_among_codes_is_reported_and_an_edit_makes_it_a_label(tmp_path):
    (path := tmp_path / "firms.csv").write_text("region,size\n" + "EU,big\nNA,NA\nAPAC,small\n" * 5)
    kb = prmkb.open()
    report = kb.draft(path)
    assert [doubt.split()[:3] for doubt in report.unsure] == [["firms.region", "has", "NA,"]]
    (model := tmp_path / "m.o3prm").write_text(report.model.replace("(APAC, EU)", "(APAC, EU, NA)"))
    kb.load(model, path)
    assert list(kb.sql("SELECT count(*), count(region), count(size) FROM firms")) == [(15, 15, 10)]


def test_serial_numbers_go_before_a_reference_wherever_their_column_is():
    accounts = pd.DataFrame({"account_id": range(1, 101), "kind": ["a", "b"] * 50})
    loans = pd.DataFrame(
        {"account_id": range(1, 61), "contract": range(7000, 7060), "bad": [True, False] * 30}
    )
    kb = prmkb.open()
    kb.draft(accounts=accounts, loans=loans)
    kb.load(loans=loans[:20].assign(contract=range(7060, 7080)))
    assert list(kb.sql("SELECT count(*) FROM instances WHERE class = 'loans'")) == [(80,)]
