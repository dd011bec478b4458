"""`draft`, `fit --structure --target` and `evaluate` on raw tables whose signal lies in numbers."""

import datetime

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import prmkb
from prmkb.learning.splits import Split
from prmkb.tasks.evidence_folds import EvidenceFolds
from tests.bases import from_files, write_table
from tests.conftest import SHARED, needs_shared


def drafted(folder, **tables):
    for name, columns in tables.items():
        write_table(folder / f"{name}.csv", list(columns), zip(*columns.values(), strict=True))
    kb = prmkb.open()
    kb.draft(folder)
    return kb


def chances(kb, target):
    answer = kb.query(target, ignore=target)
    return np.array([answer[name]["true"] for name in sorted(answer, key=lambda name: (len(name), name))])


def separates(kb, target, truth):
    found = chances(kb, target)
    return found[truth].min() > found[~truth].max()


def test_children_are_counted_past_three_and_their_blanks_skipped(tmp_path):
    rng = np.random.default_rng(0)
    visits = rng.integers(5, 30, 200)
    owner = np.arange(200).repeat(visits)
    warned = rng.random(200) < 0.3
    note = np.where(warned[owner] & np.append(True, np.diff(owner) > 0), "warned", "")
    note[rng.choice(np.flatnonzero(note == ""), 100)] = "fine"
    members = {"member_id": [f"m{k}" for k in range(200)], "keen": visits > 17, "barred": warned}
    kb = drafted(tmp_path, member=members, visit={"member_id": [f"m{k}" for k in owner], "note": note})
    fitted = kb.fit(structure=True, target=["member.keen", "member.barred"])
    assert fitted.forms == {"member.keen": "logistic", "member.barred": "logistic"}
    assert separates(kb, "member.keen", visits > 17)
    assert separates(kb, "member.barred", warned)
    kb.export(tmp_path / "out")
    assert chances(prmkb.open(tmp_path / "out"), "member.keen") == pytest.approx(chances(kb, "member.keen"))
    slots = "SELECT slot, count(*) FROM links GROUP BY slot ORDER BY slot"
    assert list(kb.sql(slots)) == [("member_id", len(owner)), ("visit_member_id", len(owner))]
    kb.fit(structure=True, target="member.keen", max_parents=0)
    assert list(kb.sql(slots)) == [("member_id", len(owner))]


def test_a_rare_tail_is_not_lost_in_its_bin_and_years_are_numbers(tmp_path):
    rng = np.random.default_rng(0)
    level = rng.normal(2000, 900, 1500).round()
    columns = {
        "tank_id": range(1500),
        "yearID": rng.integers(2001, 2005, 1500),
        "level": level,
        "dry": level < 0,
    }
    kb = drafted(tmp_path, tank=columns)
    kb.fit(structure=True, target="tank.dry")
    assert separates(kb, "tank.dry", level < 0)
    (tmp_path / "next").mkdir()
    kb.load(write_table(tmp_path / "next/tank.csv", ["tank_id", "yearID", "level"], [[2000, 2031, -400]]))
    assert kb.query("tank[2000].dry")["tank[2000].dry"]["true"] > 0.9
    assert list(
        kb.sql("SELECT measurement FROM evidence WHERE instance = '2000' AND attribute = 'yearID'")
    ) == [(2031,)]


def test_a_dated_event_sees_only_its_past(tmp_path):
    """A fine follows each bad loan, and would give it away. Earlier payments tell a little."""
    rng = np.random.default_rng(0)
    granted, paid = rng.integers(100, 200, 400), rng.normal(size=400).round(2)
    bad = rng.random(400) < expit(-2 * paid)

    def dates(days):
        return [str(datetime.date(2025, 1, 1) + datetime.timedelta(int(day))) for day in days]

    ids = [f"a{k}" for k in range(400)]
    kb = drafted(
        tmp_path,
        account={"account_id": ids, "birth_date": dates(rng.integers(-9000, -8000, 400))},
        loan={"loan_id": range(400), "account_id": ids, "granted": dates(granted), "bad": bad},
        payment={
            "account_id": ids * 2,
            "day": dates([*granted - 30, *granted + 30]),
            "amount": [*paid, *np.where(bad, -50, 1)],
            "kind": ["usual"] * 400 + ["fine" if each else "usual" for each in bad],
        },
    )
    fitted = kb.fit(structure=True, target="loan.bad")
    assert fitted.arcs[0].parent.endswith(".amount) if day before granted")
    assert np.abs(chances(kb, "loan.bad") - expit(-2 * paid)).mean() < 0.05


def loans_and_later_fines(folder, granted, before, after):
    """Only the payment `after` each loan says anything of it."""
    rng = np.random.default_rng(0)
    ids, bad = [f"a{k}" for k in range(len(granted))], rng.random(len(granted)) < 0.5
    amounts = rng.normal(size=2 * len(ids)).round(2) - 50 * np.append(np.zeros(len(ids)), bad)
    return drafted(
        folder,
        account={"account_id": ids, "kind": rng.choice(["own", "joint"], len(ids))},
        loan={"loan_id": range(len(ids)), "account_id": ids, "granted": granted, "bad": bad},
        payment={"account_id": ids * 2, "day": before + after, "amount": amounts},
    )


def days(first, spelling="%Y-%m-%d"):
    return [
        (datetime.date(2025, 1, 1) + datetime.timedelta(first + 2 * k)).strftime(spelling) for k in range(80)
    ]


@pytest.mark.filterwarnings("ignore:.*which is no date")
@pytest.mark.parametrize(
    "dates",
    [
        (["pending", *days(9)[1:]], ["2025-02-30", *days(0)[1:]], days(20)),
        (days(9, "%Y%m%d"), days(0, "%Y%m%d"), days(20)),
        (days(9, "%Y-%m-%d 09:00"), days(0), days(9)),
    ],
    ids=["stray cells", "compact", "the same day"],
)
def test_the_future_stays_hidden_however_dates_are_written(tmp_path, dates):
    assert not loans_and_later_fines(tmp_path, *dates).fit(structure=True, target="loan.bad").arcs


@pytest.mark.filterwarnings("ignore:.*which is no date")
@pytest.mark.parametrize(("shift", "is_found"), [(400, False), (-800, True)], ids=["later", "earlier"])
def test_a_date_after_the_event_is_no_input(tmp_path, shift, is_found):
    ids, bad = [f"a{k}" for k in range(80)], np.random.default_rng(0).random(80) < 0.5
    kb = drafted(
        tmp_path,
        account={"account_id": ids, "seen": np.where(bad, days(shift), days(shift + 300))},
        loan={"loan_id": range(160), "account_id": ids * 2, "granted": days(0) * 2, "bad": [*bad, *bad]},
    )
    arcs = kb.fit(structure=True, target="loan.bad").arcs
    assert any(arc.parent.endswith("seen") for arc in arcs) == is_found


def test_evaluate_orders_dates_as_the_model_reads_them(tmp_path):
    late = [k >= 60 or k % 8 == 0 for k in range(81)]
    sale = {"sale_id": range(81), "day": [*days(0, "%d.%m.%Y"), "pending"], "late": late}
    scores = drafted(tmp_path, sale=sale).evaluate("sale.late", by="day", folds=2)
    assert scores.cases == 53
    assert scores.accuracy == pytest.approx(29 / 53)  # of days 27 to 59, all but four are on time


def test_why_tells_apart_the_uses_of_one_number(tmp_path):
    write_table(tmp_path / "Row.csv", ["id", "x", "b"], [[1, 2, True]])
    model = "class Row { param real x; boolean a = logistic(x) { x: 1; }; boolean b = logistic(x, a) "
    kb = from_files(tmp_path, model + "{ x: 1; a = true: 1; }; }")
    found = {row[0] for row in kb.why("Row[1].a=true")}
    assert found == {"Row[1].b=true", "Row[1].x=2", "Row[1].x=2 in b"}


@pytest.mark.filterwarnings("ignore:.*could be two dates")
@pytest.mark.parametrize(("name", "spelling"), [("paid", "0{}/07/2026"), ("date", "day {} of July")])
def test_no_aggregate_is_offered_where_dates_cannot_be_read(tmp_path, name, spelling):
    ids, bad = [f"a{k}" for k in range(80)], np.random.default_rng(0).random(80) < 0.5
    payment = {
        "account_id": ids * 2,
        name: [spelling.format(1 + k % 5) for k in range(160)],
        "fine": [*bad, *bad],
    }
    loan = {"loan_id": range(80), "account_id": ids, "granted": days(0), "bad": bad}
    kb = drafted(
        tmp_path, account={"account_id": ids, "kind": ["own", "joint"] * 40}, loan=loan, payment=payment
    )
    assert not kb.fit(structure=True, target="loan.bad").arcs


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spelling", "columns"),
    [("%Y-%m", ["when"]), ("%Y %m", ["year", "month"]), ("%m", ["month"])],
    ids=["months", "two columns", "a counter"],
)
def test_rows_of_the_events_own_month_are_not_seen(tmp_path, spelling, columns):
    def dated(spelt):
        return dict(zip(columns, zip(*map(str.split, spelt), strict=True), strict=True))

    rng, ids = np.random.default_rng(0), [f"a{k}" for k in range(80)]
    bad, warned = rng.random((2, 80)) < 0.5
    granted = dated(days(70, spelling)) if columns == ["month"] else {"granted": days(70)}
    amounts = rng.normal(size=240).round(2) + 50 * np.concatenate([warned, bad, bad])
    kb = drafted(
        tmp_path,
        account={"account_id": ids, "kind": ["own", "joint"] * 40},
        loan={"loan_id": range(80), "account_id": ids, "bad": bad, "warned": warned} | granted,
        payment={"account_id": ids * 3, "amount": amounts}
        | dated(days(10, spelling) + 2 * days(70, spelling)),
    )
    arcs = kb.fit(structure=True, target=["loan.bad", "loan.warned"]).arcs
    assert {arc.child for arc in arcs} == {"loan.warned"}


def test_a_written_aggregate_does_not_give_a_row_its_own_target(tmp_path):
    won = np.random.default_rng(0).random(60) < 0.5
    write_table(tmp_path / "Team.csv", ["id"], [[k] for k in range(30)])
    write_table(tmp_path / "Game.csv", ["id", "team", "won"], [[k, k // 2, won[k]] for k in range(60)])
    model = """class Team { Game[] games inverse team; param real rate = share(games.won, true); }
        class Game { Team team; param real form = share(team.games.won, true); boolean won %s { ? }; }"""
    assert not from_files(tmp_path, model % "").fit(structure=True, target="Game.won").arcs
    for path in ("form", "team.rate"):
        with pytest.raises(prmkb.PrmkbError, match=f"from {path}, which counts an instance's own finding"):
            from_files(tmp_path, model % f"= logistic({path})").evaluate("Game.won")


def test_a_cut_off_that_lets_a_row_see_itself_hides_the_target(tmp_path):
    rng = np.random.default_rng(0)
    won, is_early = rng.random(80) < 0.5, np.arange(80) % 4 > 0
    ended = np.where(is_early, days(-1), days(300))
    game = {"game_id": range(80), "team_id": np.arange(80) // 2, "began": days(0), "ended": ended, "won": won}
    kb = drafted(tmp_path, team={"team_id": range(40), "kind": ["a", "b"] * 20}, game=game)
    assert not kb.fit(structure=True, target="game.won").arcs


@pytest.mark.slow
@pytest.mark.parametrize("by", [None, "day"])
def test_a_fold_scores_as_a_base_that_never_had_its_findings(tmp_path, monkeypatch, by):
    """The folds share what they read, and the model's inputs change in place. The oracle starts afresh."""
    rng = np.random.default_rng(0)
    team, pace = rng.integers(40, size=800), rng.normal(size=800).round(2)
    won = rng.random(800) < expit(2 * rng.normal(size=40)[team] + pace)
    game = {"game_id": range(800), "team_id": team, "day": np.repeat(days(0), 10), "pace": pace, "won": won}
    teams = {"team_id": range(40), "kind": ["a", "b"] * 20}
    options = {"structure": True, "target": "game.won"}
    kb = drafted(tmp_path, team=teams, game=game)
    kb.fit(**options)
    fold = np.arange(800) // 267 - 1 if by else np.arange(800) % 2
    split = Split(fold, "others", is_forward=bool(by), keeps_together="instances" if by else "findings")
    monkeypatch.setattr(EvidenceFolds, "split", lambda _: split)
    scores, losses = kb.evaluate("game.won", folds=2, by=by), []
    for number in range(2):
        is_known = fold < number if by else fold != number
        other = prmkb.open()
        (model := tmp_path / "model.o3prm").write_text(prmkb.open().draft(tmp_path, dry_run=True).model)
        rows = pd.DataFrame(game).assign(won=np.where(is_known, won.astype(str), None))
        other.load(
            model, team=pd.DataFrame(teams), game=rows.assign(pace=rows.pace.where(is_known | (not by)))
        )
        other.fit(**options)
        other.load(game=rows[fold == number])
        answer = other.query("game.won")
        losses += [
            -np.log(answer[f"game[{k}].won"][str(won[k]).lower()]) for k in np.flatnonzero(fold == number)
        ]
        model.unlink()
    assert scores.log_loss == pytest.approx(np.mean(losses), rel=1e-6)


def test_the_search_keeps_to_what_is_required_and_forbidden(tmp_path):
    rng = np.random.default_rng(0)
    x, z, wet = rng.normal(size=500).round(2), rng.normal(size=500).round(2), rng.random(500) < 0.5
    y = rng.random(500) < expit(2 * x + 2 * wet - 1)
    write_table(
        tmp_path / "Row.csv", ["id", "x", "z", "wet", "y"], zip(range(500), x, z, wet, y, strict=True)
    )
    kb = from_files(tmp_path, "class Row { param real x; param real z; boolean wet { ? }; boolean y { ? }; }")

    def parents(**options):
        return {arc.parent for arc in kb.fit(structure=True, target="y", **options).arcs}

    assert parents(forbid="x->y") == {"wet"}
    assert parents(require=["z->y", "wet->y"]) == {"x", "z", "wet"}
    wetter = [
        kb.query("Row[0].y", ignore="Row[0].y", do={"Row[0].wet": k})["Row[0].y"]["true"]
        for k in (False, True)
    ]
    assert np.diff(np.log(np.divide(wetter, np.subtract(1, wetter)))) == pytest.approx(2, abs=0.5)
    assert parents(max_parents=0) == set()
    assert not len(kb.sql("FROM effect_entries"))


@needs_shared
@pytest.mark.slow
def test_all_stars_are_told_by_their_seasons():
    kb = prmkb.open()
    kb.draft(SHARED / "corpus/data/lahman")
    kb.fit(structure=True, target="people.allstar")
    assert kb.evaluate("people.allstar", folds=2).auc > 0.96


def test_an_interaction_is_found_beside_a_curve(tmp_path):
    rng = np.random.default_rng(0)
    a, b, x = rng.integers(2, size=1500), rng.integers(2, size=1500), rng.normal(size=1500).round(2)
    truth = expit(3 * a * b + 2 * x - 1)
    columns = {"id": range(1500), "a": a, "b": b, "x": x, "y": rng.random(1500) < truth}
    kb = drafted(tmp_path, row=columns)
    assert any(" by " in arc.parent for arc in kb.fit(structure=True, target="y").arcs)
    assert np.abs((found := chances(kb, "row.y")) - truth).mean() < 0.03
    kb.export(tmp_path / "out")
    assert chances(prmkb.open(tmp_path / "out"), "row.y") == pytest.approx(found)
