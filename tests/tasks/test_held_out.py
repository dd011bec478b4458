"""What `evaluate` may learn from: test tables, groups, order, the past, and approximations."""

import json

import numpy as np
import pandas as pd
import pytest

import prmkb
from prmkb import PrmkbError, PrmkbWarning
from tests.bases import from_network, grid
from tests.commands import run, succeed
from tests.learning.test_structure import base, table, unknown
from tests.oracle.scores import log_loss
from tests.tasks.test_evaluate import FLAT, assert_scores

CLINIC = """class Owner { labels(north, south) side { ? }; }
class Visit { Owner owner; boolean thin { ? }; boolean ill %s { ? }; }"""


def visits(owners=range(60), seed=0):
    """Whether a pet is ill is a toss of a coin, and the same at each of its six visits."""
    rng, owner = np.random.default_rng(seed), np.repeat(owners, 6)
    ill = (rng.random(len(owners)) < 0.5).repeat(6)
    ids = [f"{k}-{n % 6}" for n, k in enumerate(owner)]
    return pd.DataFrame({"id": ids, "owner": owner, "thin": rng.random(len(owner)) < 0.5, "ill": ill})


def clinic(tmp_path, parents="per owner"):
    owners = table(side=["north", "south"] * 60)
    return base(tmp_path, CLINIC % parents, Owner=owners, Visit=visits())


@pytest.mark.slow
def test_a_table_of_new_instances_is_only_tested_on(tmp_path):
    kb, new = clinic(tmp_path), visits(range(60, 120), seed=1)
    share = (visits().ill.sum() + 1) / 362
    for found in (kb.evaluate("Visit.ill", new), kb.evaluate("Visit.ill", test=new)):
        assert_scores(found, new.ill, np.tile([1 - share, share], (len(new), 1)))
        assert (found.auc, found.learned_from, found.unseen_groups) == (0.5, "the stored evidence", None)
    later = visits().assign(id=lambda frame: frame.id + "b")
    assert kb.evaluate("Visit.ill", test=later).auc == 1
    both = kb.evaluate("Visit.ill", new, test=new.assign(id=new.id + "b"))
    assert (both.auc, both.learned_from) == (1, "the stored evidence and a data frame")
    assert kb.info().instances == 480


def test_the_tested_findings_do_not_give_each_other_away(tmp_path):
    model = """class Owner { boolean lax { [0.5, 0.5] }; }
    class Visit { Owner owner; boolean ill dependson owner.lax { false: 0.99, 0.01; true: 0.01, 0.99; }; }"""
    kb = base(tmp_path, model, Owner=pd.DataFrame({"id": range(120)}), Visit=visits().drop(columns="thin"))
    new = visits(range(60, 120), seed=1).drop(columns="thin")
    assert kb.evaluate("Visit.ill", test=new, no_fit=True).log_loss == pytest.approx(np.log(2))


def test_labels_for_stored_instances_test_what_was_learned_without_any(tmp_path):
    truth = np.arange(40) % 2 == 0
    model = (
        "class Item { boolean good { ? }; } class Vote { Item item; boolean good dependson item.good { ? }; }"
    )
    votes = table(item=np.arange(40).repeat(3), good=truth.repeat(3))
    kb = base(tmp_path, model, Item=pd.DataFrame({"id": range(40)}), Vote=votes)
    found = kb.evaluate("Item.good", test=table(good=truth))
    assert (found.cases, found.accuracy, found.baseline.accuracy) == (40, 1, 0.5)


def test_cases_are_tested_with_what_other_cases_teach(tmp_path):
    kb = base(tmp_path, FLAT)
    table(x=[0, 0, 1], y=[0, 1, 2]).to_csv(train := tmp_path / "train.csv")
    table(x=[0, 1, 1], y=[0, 1, 2]).to_csv(test := tmp_path / "test.csv")
    kb.fit(train, prior=1)
    probs = np.array([[0.4, 0.4, 0.2], [0.25, 0.25, 0.5], [0.25, 0.25, 0.5]])
    assert_scores(again := kb.evaluate("y", train, test=test), [0, 1, 2], probs)
    assert_scores(as_they_are := kb.evaluate("y", test=test), [0, 1, 2], probs)
    assert (again.learned_from, as_they_are.learned_from) == ("train.csv", "train.csv, by an earlier fit")
    with pytest.warns(PrmkbWarning, match="learned from train.csv, so the scores on it flatter"):
        kb.evaluate("y", test=train)


def test_a_table_of_stored_rows_is_refused_with_a_cure_that_evaluate_has(tmp_path):
    rows = visits()[["thin", "ill"]]
    for name, frame in (("visits", rows[:100]), ("all", rows), ("new", rows[100:])):
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    succeed("draft", kb := tmp_path / "kb.duckdb", tmp_path / "visits.csv")
    for name, cause in (("all", "cumulative export"), ("visits", "not stored already")):
        status, _, error = run("evaluate", kb, "visits.ill", tmp_path / f"{name}.csv")
        assert status == 1 and cause in error and "only the new rows" in error
        assert "--sync" not in error and "--append" not in error
    assert "260 findings" in succeed("evaluate", kb, "visits.ill", "--test", tmp_path / "new.csv")


@pytest.mark.parametrize("group", ["owner", "Visit.owner", "owner.id"])
@pytest.mark.slow
def test_a_group_is_predicted_from_the_other_groups_alone(tmp_path, group):
    kb, frame = clinic(tmp_path), visits()
    found = kb.evaluate("Visit.ill", group=group, folds=60)
    share = (frame.ill.sum() - 6 * frame.ill.to_numpy() + 1) / 356
    assert found.log_loss == pytest.approx(log_loss(frame.ill, share))
    assert found.learned_from.startswith("the stored evidence: other values of")
    assert kb.evaluate("Visit.ill", group=group).auc == 0.5


@pytest.mark.slow
def test_a_table_for_each_instance_is_also_scored_on_new_instances(tmp_path):
    found = clinic(tmp_path).evaluate("Visit.ill")
    assert (found.auc, found.unseen_groups.group, found.unseen_groups.auc) == (1, "owner", 0.5)
    assert found.unseen_groups.log_loss == pytest.approx(found.unseen_groups.baseline.log_loss)


def test_so_is_a_hidden_parent_that_they_share(tmp_path):
    model = CLINIC.replace("side { ? }", "side { ? }; boolean lax { ? }") % "dependson owner.lax"
    kb = base(tmp_path, model, Owner=table(side=["north"] * 60), Visit=visits())
    found = kb.evaluate("Visit.ill")
    assert (found.auc, found.unseen_groups.group, found.unseen_groups.auc) == (1, "owner", 0.5)


@pytest.mark.parametrize(("pets", "role"), [(30, "attribute"), (250, "property")])
@pytest.mark.slow
def test_so_is_a_drafted_table_whose_columns_say_whose_a_row_is(pets, role):
    rng, kb = np.random.default_rng(0), prmkb.open()
    each = pd.DataFrame({name: rng.choice([*"pqrstuv"], pets) for name in ("breed", "coat", "town")})
    each = each.assign(pet=[f"pet {k}" for k in range(pets)], ill=rng.random(pets) < 0.5)
    drafted = kb.draft(visits=each.loc[each.index.repeat(12)].reset_index(drop=True))
    assert {column.column: column.role for column in drafted.columns}["pet"] == role
    kb.fit(structure=True, target="ill")
    found = kb.evaluate("visits.ill")
    assert found.auc > 0.9 and found.unseen_groups.group == "pet"
    assert found.unseen_groups.auc == kb.evaluate("visits.ill", group="pet").auc < 0.6


@pytest.mark.parametrize("is_code", [True, False])
def test_a_number_that_names_a_subject_is_told_from_one_that_measures(is_code):
    rng, kb, number = np.random.default_rng(1), prmkb.open(), np.arange(1, 21).repeat(200)
    ill = (rng.random(21) < 0.5)[number] if is_code else rng.random(len(number)) < number / 21
    kb.draft(visits=pd.DataFrame({"id": np.arange(len(number)), "subject": number, "ill": ill}))
    kb.fit(structure=True, target="ill")
    found = kb.evaluate("visits.ill")
    assert found.auc > 0.75
    if is_code:
        assert (found.unseen_groups.group, found.unseen_groups.auc) == ("subject", 0.5)
    else:
        assert found.unseen_groups is None


def test_a_model_that_tells_by_a_trait_of_the_groups_gets_one_score(tmp_path):
    frame = visits().assign(ill=lambda f: (f.owner % 2 == 0) ^ (np.arange(360) % 7 == 0))
    kb = clinic(tmp_path, "dependson owner.side")
    kb.load(Visit=frame)
    found = kb.evaluate("Visit.ill")
    assert found.auc > 0.8 and found.unseen_groups is None


@pytest.mark.filterwarnings("ignore:.*name no variable")
def test_cases_are_grouped_by_any_column(tmp_path):
    names = [f"pet{k}" for k in range(20)]
    cases = visits(names)[["owner", "ill"]].assign(file=lambda frame: frame.owner.str.upper())
    kb = base(
        tmp_path,
        f"class N {{ labels({', '.join(names)}) owner {{ ? }}; boolean ill dependson owner {{ ? }}; }}",
    )
    found = kb.evaluate("ill", cases)
    assert (found.auc, found.unseen_groups.group, found.unseen_groups.auc) == (1, "owner", 0.5)
    assert kb.evaluate("ill", cases, group="file").auc == 0.5


@pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")
@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(
    "days", [(9, 10, 11), ("2025-12-31", "2026-01-01", "2026-01-01 08:00"), ("2025-11", "2025-12", "2026-01")]
)
def test_later_values_are_predicted_from_earlier_ones(tmp_path, stored, days):
    ill = np.array([1, 1, 0, 0, 1, 0, 0, 0, 0, 1])
    frame = table(day=[*np.repeat(days, 3), None], ill=ill)[::-1]
    kb = base(tmp_path, f"class N {{ {unknown(['ill'])} }}", **{"N": frame} if stored else {})
    found = kb.evaluate("ill", *[frame] * (not stored), by="day")
    assert found.log_loss == pytest.approx(log_loss(ill[3:9], [3 / 5] * 3 + [4 / 8] * 3))
    assert found.cases == 6 and found.learned_from.endswith("earlier values of day")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"group": "onwer"}, "did you mean 'owner'"),
        ({"group": "owner.size"}, "names no slot, attribute or property of Owner"),
        ({"group": ["owner"]}, "must name one slot or column"),
        ({"by": "owner.side"}, "cannot put the values of owner.side in order"),
        ({"group": "owner", "by": "owner"}, "two ways"),
        ({"group": "owner", "test": visits()}, "only tested on"),
    ],
)
def test_folds_that_cannot_be_made_are_refused(tmp_path, options, cause):
    with pytest.raises(PrmkbError, match=cause):
        clinic(tmp_path).evaluate("Visit.ill", **options)


@pytest.mark.slow
def test_a_model_that_knows_nothing_has_an_auc_of_a_half_though_a_state_is_rare(tmp_path):
    kb = base(tmp_path, f"class N {{ {unknown('y')} }}", N=table(y=np.arange(100) < 7))
    assert kb.evaluate("y").auc == 0.5
    alone = kb.evaluate("y", folds=100)
    assert alone.auc == alone.baseline.auc == 0


def test_weighted_cases_count_as_the_latest_fit_counted_them(tmp_path):
    kb, counted = base(tmp_path, FLAT), pd.DataFrame({"x": [0, 0, 1], "y": [0, 1, 2], "n": [30, 10, 20]})
    kb.fit(counted, weight="n")
    found, each = (
        kb.evaluate("y", counted),
        kb.evaluate("y", counted.loc[counted.index.repeat(counted.n), ["x", "y"]]),
    )
    assert found.cases == 60 and found == each
    with pytest.raises(PrmkbError, match="not whole numbers"):
        kb.evaluate("y", counted.assign(n=[0.5, 2, 3]))


ROOM = """class Room { boolean busy dependson prev.busy { ? } initially { ? };
    boolean hum dependson busy { ? }; }"""


def rooms(ids="abcd", every=1, seed=0):
    rng = np.random.default_rng(seed)
    busy = (rng.random((len(ids), 150)) < 0.02).cumsum(axis=1) % 2
    room, time = np.indices(busy.shape).reshape(2, -1)
    busy = np.where(time % every == 0, busy.ravel(), np.nan)
    return pd.DataFrame(
        {"id": np.array([*ids])[room], "time": time, "busy": busy, "hum": rng.random(len(time)) < 0.5}
    )


@pytest.mark.parametrize("options", [{}, {"group": "id"}, {"no_fit": True}, {"test": rooms("ef", seed=1)}])
@pytest.mark.filterwarnings("ignore:.*flatter")
def test_over_time_a_useless_sensor_does_not_beat_the_baseline(tmp_path, options):
    kb = base(tmp_path, ROOM, Room=rooms())
    kb.fit()
    found = kb.evaluate("Room.busy", **options)
    assert found.accuracy > 0.95 and found.baseline.accuracy == pytest.approx(found.accuracy, abs=0.01)
    assert found.baseline.log_loss == pytest.approx(found.log_loss, abs=0.02)
    assert found.baseline.auc > 0.9 and found.baseline_knows == "the last finding"


def test_the_baseline_learns_what_follows_the_last_finding_however_long_ago(tmp_path):
    frame = rooms(every=5).dropna()
    model = ROOM.replace(
        "prev.busy { ? } initially { ? }", "prev.busy { [0.98, 0.02, 0.02, 0.98] } initially { [0.9, 0.1] }"
    )
    kb = base(tmp_path, model.replace("busy { ? }", "busy { *: 0.5, 0.5; }"), Room=frame)
    last = frame.groupby("id").busy.shift()
    shares = frame.busy.groupby(last).agg(lambda busy: (busy.sum() + 1) / (len(busy) + 2))
    expected = last.map(shares).fillna((frame.busy.sum() + 1) / (len(frame) + 2))
    found = kb.evaluate("Room.busy", no_fit=True)
    assert found.baseline.log_loss == pytest.approx(log_loss(frame.busy, expected))
    assert found.log_loss < found.baseline.log_loss + 0.05


def test_the_baseline_of_cases_sees_their_earlier_steps(tmp_path):
    first = np.arange(40) % 2
    found = base(tmp_path, ROOM).evaluate("busy", pd.DataFrame({"busy@0": first, "busy@1": first}))
    assert found.accuracy == found.baseline.accuracy == 1


def mesh(tmp_path, side):
    """Return a grid as a network file, and cases that have its last row and its first cell."""
    with from_network(tmp_path, grid(side)) as kb:
        cases = kb.sample(6, seed=0).rows().to_pandas()
    cases[["g0", *(f"g{side * side - 1 - k}" for k in range(side))]].to_csv(
        tmp_path / "cases.csv", index=False
    )
    return tmp_path / "network.bif", "g0", tmp_path / "cases.csv", "--no-fit", "--folds", 2


@pytest.mark.slow
def test_an_approximate_score_says_so_and_is_near_the_exact_one(tmp_path):
    arguments, rough = mesh(tmp_path, 5), ("--approximate", "--max-table", 16, "--seconds", 2)
    exact = json.loads(succeed("evaluate", *arguments, "--format", "json"))
    found = json.loads(succeed("evaluate", *arguments, *rough, "--format", "json"))
    assert (exact["exact"], exact["converged"], exact["widest_margin"]) == (True, True, 0)
    assert (found["exact"], found["converged"]) == (False, True) and 0 < found["widest_margin"] <= 0.1
    assert found["brier"] == pytest.approx(exact["brier"], abs=2 * found["widest_margin"])
    assert "approximate, not exact. The widest margin" in succeed("evaluate", *arguments, *rough)


def test_where_the_methods_cannot_tell_the_status_is_3(tmp_path):
    rng = np.random.default_rng(0)
    model = """class Bit { boolean on { [0.5, 0.5] }; }
    class Check { Bit a; Bit b; Bit c; boolean odd = xor([a.on, b.on, c.on]);
        boolean seen dependson odd { false: 0.999, 0.001; true: 0.001, 0.999; }; }"""
    on, ends = rng.random(120) < 0.5, np.array([rng.permutation(120)[:3] for _ in range(150)])
    (tmp_path / "m.o3prm").write_text(model)
    table(on=np.where(np.arange(120) < 4, on, np.nan)).to_csv(tmp_path / "Bit.csv")
    checks = table(a=ends[:, 0], b=ends[:, 1], c=ends[:, 2], seen=on[ends].sum(axis=1) % 2)
    checks.to_csv(tmp_path / "Check.csv")
    options = "--no-fit", "--folds", 2, "--approximate", "--max-table", 64, "--seconds", 1
    status, out, error = run("evaluate", tmp_path, "Bit.on", *options, "--format", "json")
    found = json.loads(out)
    assert (status, found["exact"], found["converged"]) == (3, False, False) and found["widest_margin"] > 0.1
    assert "cannot tell" in error


def test_so_it_is_where_em_has_not_converged(tmp_path):
    frame = visits().assign(thin=lambda frame: frame.ill.where(np.arange(360) % 3 == 0))
    clinic(tmp_path, "dependson thin").export(kb := tmp_path / "kb.duckdb")
    prmkb.open(kb).observe(retract="Visit.thin", Visit=frame[["id", "thin"]])
    assert run("fit", kb, "--iterations", 2).status == 3
    status, out, error = run("evaluate", kb, "Visit.ill", "--group", "owner")
    assert status == 3 and "auc" in out and "EM had not converged" in error


@pytest.mark.slow
def test_the_command_shows_both_scores_and_small_numbers(tmp_path):
    clinic(tmp_path).export(kb := tmp_path / "kb.duckdb")
    found = prmkb.open(kb).evaluate("Visit.ill", out=tmp_path / "roc.svg")
    shown = succeed("evaluate", kb, "Visit.ill")
    assert found.brier < 0.001 and float(shown.split("brier")[1].split()[0]) == pytest.approx(
        found.brier, rel=0.005
    )
    assert "The model tells by owner" in shown and shown.count("Learned from the stored evidence") == 2
    for _ in range(2):  # the second call knows the file for its own
        succeed("evaluate", kb, "Visit.ill", "--out", tmp_path / "scores.json")
    assert json.loads((tmp_path / "scores.json").read_text())["unseen_groups"]["auc"] == 0.5


@pytest.mark.parametrize("stored", [False, True])
def test_columns_that_together_say_whose_a_row_is_count_as_a_group(tmp_path, stored):
    rng = np.random.default_rng(0)
    each = pd.DataFrame({name: rng.integers(0, 6, 40) for name in "abc"}).assign(ill=rng.random(40) < 0.5)
    frame = each.loc[each.index.repeat(10)].reset_index(drop=True).rename_axis("id")
    traits = " ".join(f"int(0, 5) {name} {{ ? }};" for name in "abc")
    model = f"class N {{ {traits} boolean ill dependson a, b, c {{ ? }}; }}"
    kb, cases = (base(tmp_path, model, N=frame), ()) if stored else (base(tmp_path, model), (frame,))
    found = kb.evaluate("ill", *cases)
    assert found.auc > 0.95 and found.unseen_groups.group == "a,b,c"
    named = kb.evaluate("ill", *cases, group="a, b,c")
    assert found.unseen_groups.log_loss == named.log_loss > named.baseline.log_loss

    frame = table(**{name: rng.integers(0, 6, 2000) for name in "abc"}).assign(
        ill=lambda f: f.sum(axis=1) > 7
    )
    kb, cases = (base(tmp_path, model, N=frame), ()) if stored else (base(tmp_path, model), (frame,))
    assert kb.evaluate("ill", *cases).unseen_groups is None
