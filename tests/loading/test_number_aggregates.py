"""Parameters that may be blank, dates, and aggregates of numbers. The oracle is a loop over the rows."""

import datetime
import statistics

import numpy as np
import pytest

import prmkb
from tests.bases import from_files, records, write_table

MODEL = """
class Account { Trans[] trans inverse account; }
class Trans {
  Account account;
  param date day;
  param real fee;
  real(-inf, 0, inf) balance { [0.5, 0.5] };
  labels(cash, card) way { [0.5, 0.5] };
}
class Loan {
  Account account;
  param date granted;
  param int rows = count(account.trans) CUT;
  param real lowest = min(account.trans.balance) CUT;
  param real highest = max(account.trans.fee) CUT;
  param real usual = mean(account.trans.balance) CUT;
  param real fees = sum(account.trans.fee) CUT;
  param real cards = count(account.trans.way, card) CUT;
  param real cash = share(account.trans.way, cash) CUT;
}
"""


def expected(loan, trans, cut):
    _, account, granted = loan
    if not account or (cut and not granted):
        return [None] * 7
    ours = [row for row in trans if row[1] == account and (not cut or (row[2] and row[2] < granted))]
    fees, balances, ways = ([row[k] for row in ours if row[k] != ""] for k in (3, 4, 5))
    return [
        len(ours),
        min(balances, default=None),
        max(fees, default=None),
        statistics.mean(balances) if balances else None,
        sum(fees),
        ways.count("card"),
        ways.count("cash") / len(ways) if ways else None,
    ]


@pytest.mark.parametrize("cut", ["", "if day before granted"])
def test_aggregates_follow_every_write(tmp_path, cut):
    rng = np.random.default_rng(1)

    def maybe(value):
        return "" if rng.random() < 0.2 else value

    def day():
        return maybe(str(datetime.date(2026, 1, int(rng.integers(1, 9)))))

    def number():
        return maybe(round(float(rng.normal()), 2))

    def way():
        return maybe(str(rng.choice(["cash", "card"])))

    trans = [[k, f"a{rng.integers(5)}", day(), number(), number(), way()] for k in range(40)]
    loans = [[k, maybe(f"a{rng.integers(6)}"), day()] for k in range(20)]
    write_table(tmp_path / "Account.csv", ["id"], [[f"a{k}"] for k in range(6)])
    write_table(tmp_path / "Trans.csv", ["id", "account", "day", "fee", "balance", "way"], trans)
    write_table(tmp_path / "Loan.csv", ["id", "account", "granted"], loans)
    kb = from_files(tmp_path, MODEL.replace("CUT", cut))

    def check(kb):
        found = kb.sql("SELECT rows, lowest, highest, usual, fees, cards, cash FROM Loan ORDER BY id::INT")
        for row, loan in zip(found, loans, strict=True):
            assert list(row) == pytest.approx(expected(loan, trans, cut))

    check(kb)
    for row in trans[:10]:
        row[4] = -7.5
    kb.observe({f"Trans[{row[0]}].balance": row[4] for row in trans[:10]})
    check(kb)
    kb.remove(*(f"Trans[{row[0]}]" for row in trans[30:]))
    del trans[30:]
    check(kb)
    kb.export(tmp_path / "out")
    check(prmkb.open(tmp_path / "out"))


def test_a_formula_reads_an_aggregate_of_an_aggregate(tmp_path):
    model = """
    class Item { Box box; real(0, 1, 9) mass { [0.5, 0.5] }; }
    class Box { Van van; Item[] items inverse box; param real mass = sum(items.mass); }
    class Van {
      Box[] boxes inverse van;
      param real load = max(boxes.mass) default 0;
      boolean late { ["1 - load / 10", "load / 10"] };
    }"""
    kb = from_files(tmp_path, model, Van="id v w", Box="id,van a,v b,v", Item="id,box,mass 1,a,2 2,a,3 3,b,4")
    assert [kb.query(name)[name]["true"] for name in ("Van[v].late", "Van[w].late")] == pytest.approx(
        [0.5, 0]
    )
    kb.observe("Item[3].mass=7")
    assert kb.query("Van[v].late")["Van[v].late"]["true"] == pytest.approx(0.7)
    assert {"class": "Van", "id": "v", "name": "load", "value": "7"} in records(
        kb.sql("SELECT class, id, name, value FROM properties")
    )


@pytest.mark.parametrize(
    ("members", "table", "message"),
    [
        ("param real x = median(all.y);", "id 1", "cannot be the median"),
        ("param real x = min(all.b);", "id 1", "which is no number"),
        ("param real x = share(all.b);", "id 1", "names no label"),
        ("param real x = share(all.b, yes);", "id 1", "has no label 'yes'"),
        ("param real x = min(y);", "id 1", "follows no slot"),
        ("param real x = min(all.x);", "id 1", "cycle among the parameters"),
        ("param real x = min(all.y) if y before all.y;", "id 1", "multiple slot"),
        ('boolean c { ["1 - y", "y"] };', "id 1", "which may be blank"),
        ("param real x = count(all);", "id,x 1,2", "cannot be set"),
        ("param date d;", "id,d 1,soon", "'soon', which is no date"),
    ],
)
def test_faults_are_named(tmp_path, members, table, message):
    model = f"class A {{ A[] all; param real y; boolean b {{ [0.5, 0.5] }}; {members} }}"
    with pytest.raises(prmkb.PrmkbError, match=message):
        from_files(tmp_path, model, A=table)
