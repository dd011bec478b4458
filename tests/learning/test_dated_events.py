"""The search reads nothing from the future of a dated event, and still reads its past."""

import numpy as np
import pytest

from tests.learning.test_effect_search import days, drafted

COUNT = 80


def keys(prefix, numbers=range(COUNT)):
    return [f"{prefix}{k}" for k in numbers]


def coins(count=COUNT, seed=0):
    return np.random.default_rng(seed).random(count) < 0.5


def parents(fitted):
    return [arc.parent for arc in (*fitted.arcs, *fitted.per)]


def orders_and_calls(folder, called):
    """Each order has a call, whose mood gives both of its targets away."""
    bad = coins()
    cost = (50 * bad + np.random.default_rng(1).normal(size=COUNT)).round(2)
    return drafted(
        folder,
        order={"order_id": keys("o"), "placed": days(9), "call_id": keys("c"), "bad": bad, "cost": cost},
        call={"call_id": keys("c"), "made": called, "angry": bad},
    )


@pytest.mark.parametrize(("target", "other"), [("bad", "cost"), ("cost", "bad")])
def test_a_slot_to_a_later_row_is_read_only_if_it_is_required(tmp_path, target, other):
    kb = orders_and_calls(tmp_path, days(12))
    options = {"structure": True, "target": target, "forbid": [f"{other}->{target}", f"{target}->{other}"]}
    fitted = kb.fit(**options)
    assert not parents(fitted)
    assert fitted.withheld == ["order.call_id leads to later rows"]
    assert parents(kb.fit(**options, require=f"call_id.angry->{target}")) == ["call_id.angry"]


@pytest.mark.parametrize("called", [days(3), days(9, "%Y-%m-%d 10:00")], ids=["earlier", "the same day"])
def test_a_slot_to_a_row_that_is_not_later_is_read(tmp_path, called):
    fitted = orders_and_calls(tmp_path, called).fit(structure=True, target="cost", forbid="bad->cost")
    assert parents(fitted) == ["call_id.angry"]


def test_the_previous_order_is_read_and_the_next_is_not(tmp_path):
    bad, late, ids = coins(), coins(seed=1), keys("o")
    order = {"order_id": ids, "placed": days(0), "bad": bad, "late": late}
    order |= {"next_order": [*ids[1:], ""], "sore": [False, *bad[:-1]]}
    order |= {"previous_order": ["", *ids[:-1]], "rushed": [*late[1:], False]}
    fitted = drafted(tmp_path, order=order).fit(structure=True, target=["bad", "late"])
    assert parents(fitted) == ["previous_order.rushed"]
    assert fitted.withheld == ["order.next_order leads to later rows"]


def test_an_event_with_a_counter_is_not_dated_by_its_return(tmp_path):
    back = np.flatnonzero(bad := coins())
    order = {"order_id": keys("o"), "day": np.arange(COUNT) // 2, "bad": bad}
    order["return_id"] = np.where(bad, keys("r"), "")
    returns = {"return_id": keys("r", back), "sent": np.array(days(9))[back], "paid": back % 2}
    assert not parents(drafted(tmp_path, order=order, returns=returns).fit(structure=True, target="bad"))


def test_a_line_reads_its_order_and_its_product_but_not_its_return(tmp_path):
    rushed, broken = coins(), coins(2 * COUNT, seed=1)
    back = np.flatnonzero(broken)
    line = {"line_id": keys("l", range(2 * COUNT)), "order_id": keys("o") * 2}
    line |= {"product_id": keys("p", range(20)) * 8, "late": [*rushed, *rushed], "broken": broken}
    line["return_id"] = np.where(broken, keys("r", range(2 * COUNT)), "")
    kb = drafted(
        tmp_path,
        line=line,
        order={"order_id": keys("o"), "visit_id": keys("v"), "rushed": rushed},
        visit={"visit_id": keys("v"), "began": days(100), "wet": coins(seed=2)},
        product={"product_id": keys("p", range(20)), "launched": days(0)[:20]},
        returns={"return_id": keys("r", back), "sent": np.array(days(110) * 2)[back], "paid": back % 2},
    )
    fitted = kb.fit(structure=True, target=["late", "broken"])
    assert [(arc.parent, arc.child) for arc in fitted.arcs] == [("order_id.rushed", "line.late")]
    assert fitted.withheld == ["line.return_id leads to later rows"]


@pytest.mark.parametrize(
    ("dated", "sold"),
    [({"last_update": days(900)}, days(0)), ({"joined": days(0)}, days(0, "%Y-%m"))],
    ids=["updated since", "joined that month"],
)
def test_a_customer_who_was_there_is_read(tmp_path, dated, sold):
    keen = coins()
    kb = drafted(
        tmp_path,
        customer={"customer_id": keys("c"), "keen": keen} | dated,
        sale={"customer_id": keys("c") * 2, "sold": sold * 2, "big": [*keen, *keen]},
    )
    assert parents(kb.fit(structure=True, target="big")) == ["customer_id.keen"]


def test_the_parts_of_a_later_date_are_no_inputs(tmp_path):
    bad = coins()
    closed = {"closed_year": 2026 + bad, "closed_month": 3 + 5 * bad}
    kb = drafted(tmp_path, loan={"loan_id": keys("l"), "granted": days(0), "bad": bad} | closed)
    assert not parents(kb.fit(structure=True, target="bad"))


@pytest.mark.parametrize(
    ("seasons", "has_years"),
    [
        ({"season_id": ["s7", "s8", "s9"], "year": [2023, 2024, 2025]}, True),
        ({"year": [2023, 2024, 2025], "wet": [True, False, True]}, True),
        ({"season_id": ["s7", "s8", "s9"], "wet": [True, False, True]}, False),
    ],
    ids=["a column", "the key", "unknown"],
)
def test_a_month_that_starts_again_gives_way_to_its_year(tmp_path, seasons, has_years):
    """Each account pays late in the year before its loan, which tells of `warned`, and early in the year
    after it, which tells of `bad`."""
    bad, warned, month = coins(), coins(seed=1), np.arange(COUNT) % 4
    amounts = np.random.default_rng(2).normal(size=2 * COUNT).round(2) + 50 * np.append(warned, bad)
    before, during, after = ([key] * COUNT for key in next(iter(seasons.values())))
    loan = {"loan_id": keys("l"), "account_id": keys("a"), "season": during, "month": 5 + month}
    payment = {"account_id": keys("a") * 2, "season": before + after, "month": [*9 + month, *1 + month]}
    kb = drafted(
        tmp_path,
        account={"account_id": keys("a"), "kind": ["own", "joint"] * 40},
        loan=loan | {"bad": bad, "warned": warned},
        payment=payment | {"amount": amounts},
        seasons=seasons,
    )
    arcs = kb.fit(structure=True, target=["bad", "warned"]).arcs
    expected = {("season.year before season.year", "loan.warned")} if has_years else set()
    assert {(arc.parent.partition(" if ")[2], arc.child) for arc in arcs} == expected


def test_a_year_that_may_not_be_the_rows_own_gives_no_cut_off(tmp_path):
    contract = {"contract_id": keys("h", range(4)), "year": [2023, 2023, 2024, 2025]}
    bad, month = coins(), np.arange(COUNT) % 4
    loan = {"account_id": keys("a"), "contract_id": ["h2"] * COUNT, "month": 5 + month, "bad": bad}
    payment = {"account_id": keys("a"), "contract_id": ["h0", "h1", "h3", "h3"] * 20, "month": 1 + month}
    kb = drafted(
        tmp_path,
        account={"account_id": keys("a"), "kind": ["own", "joint"] * 40},
        contract=contract,
        loan={"loan_id": keys("l")} | loan,
        payment={"payment_id": keys("p")} | payment | {"fine": bad},
    )
    fitted = kb.fit(structure=True, target="bad")
    assert not parents(fitted)
    assert any("payment_account_id has rows whose times" in each for each in fitted.withheld)


@pytest.mark.parametrize("name", ["sales_last_year", "season"])
def test_a_number_that_is_only_named_like_a_year_dates_nothing(tmp_path, name):
    bad = coins()
    kb = drafted(
        tmp_path,
        account={"account_id": keys("a"), "kind": ["own", "joint"] * 40},
        loan={"loan_id": keys("l"), "account_id": keys("a"), "granted": days(0), "bad": bad},
        batch={"batch_id": keys("b"), "sent": days(9)},
        payment={"payment_id": keys("p"), "account_id": keys("a"), "batch_id": keys("b"), "fine": bad}
        | {name: 1 + np.arange(COUNT) % 4},
    )
    assert not parents(kb.fit(structure=True, target="bad"))


def test_one_later_row_among_many_is_enough_to_withhold_a_slot(tmp_path):
    keen, sold = coins(), days(10)
    kb = drafted(
        tmp_path,
        customer={"customer_id": keys("c"), "keen": keen, "joined": [*days(0)[:-1], days(900)[-1]]},
        sale={"customer_id": keys("c") * 2, "sold": sold * 2, "big": [*keen, *keen]},
    )
    fitted = kb.fit(structure=True, target="big")
    assert "customer_id.keen" not in parents(fitted)
    assert "sale.customer_id leads to later rows" in fitted.withheld
