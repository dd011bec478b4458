"""Slots with candidates. The oracle has one table for each attribute, made by enumerating them."""

import itertools

import numpy as np
import pytest

import prmkb
from prmkb.inference.settings import Strategy
from tests.bases import from_case, from_files, write_table
from tests.conftest import ROOT
from tests.generator.cases import random_case
from tests.generator.skeletons import LAST
from tests.oracle.comparison import cells, close, close_in_logs

GRID = """
class Feeder {
  Meter[] meters inverse feeder;
  boolean down { [0.8, 0.2] };
  boolean called = exists(meters.dark, true);
}
class Meter {
  Feeder feeder;
  boolean dark dependson feeder.down { false: 0.9, 0.1; true: 0.2, 0.8; };
}
"""
SERVICES = """
type load int(0, 2);
class Server { load busy { [0.5, 0.3, 0.2] }; boolean down { [0.5, 0.5] }; }
class Service { Server[] replicas; %s }
"""
CANDIDATES = "id,feeder,probability 7,a,0.75 7,b,0.25 8,b,"
REPLICAS = {
    "Server": "id 7 8",
    "Service": "id web",
    "Service_replicas": "id,replicas,probability web,7,0.4 web,8,",
}


def table(folder, name, lines):
    header, *rows = (line.split(",") for line in lines.split())
    return write_table(folder / f"{name}.csv", header, rows)


def grid(folder, model=GRID, candidates=CANDIDATES):
    return from_files(folder, model, Feeder="id,down a,true b,false", Meter="id 7 8", Meter_feeder=candidates)


@pytest.fixture(scope="module")
def kb(tmp_path_factory):
    with grid(tmp_path_factory.mktemp("grid")) as kb:
        yield kb


def marginal(kb, name, **options):
    return dict(kb.query(name, **options)[name])


def test_a_slot_is_a_target_a_finding_and_an_action(kb, tmp_path):
    assert marginal(kb, "Meter[7].feeder", given="Meter[7].dark=true") == close({"a": 0.96, "b": 0.04})
    assert list(kb.query("Meter.feeder")) == ["Meter[7].feeder"]
    assert marginal(kb, "Meter[7].dark", given="Meter[7].feeder=b")["true"] == close(0.1)
    assert marginal(kb, "Meter[7].dark", do="Meter[7].feeder=a")["true"] == close(0.8)
    checked = table(tmp_path, "Meter", "id,feeder 7,a 8,b")
    assert marginal(kb, "Feeder[a].called", given=checked)["true"] == close(0.8)
    assert kb.mpe("Meter.feeder").states == {"Meter[7].feeder": "a"}
    assert [row[:2] for row in kb.ask('?- Meter.feeder("7", F).')] == [("a", close(0.75)), ("b", close(0.25))]


def test_the_views_and_a_network_file_have_the_candidates(kb, tmp_path):
    links = kb.sql("SELECT id, target_id, prior FROM links WHERE slot = 'feeder' ORDER BY ALL")
    assert list(links) == [("7", "a", 0.75), ("7", "b", 0.25), ("8", "b", 1)]
    with pytest.warns(prmkb.PrmkbWarning, match="no evidence"):
        kb.export(tmp_path / "ground.xmlbif")
    with prmkb.open(tmp_path / "ground.xmlbif") as flat:
        name = next(name for name in flat.query() if "feeder" in name)
        assert marginal(flat, name) == close({"a": 0.75, "b": 0.25})


@pytest.mark.slow
def test_findings_and_candidates_outlast_other_writes(tmp_path):
    with grid(tmp_path / "grid") as kb:
        kb.observe("Meter[7].feeder=b")
        assert not kb.load(tmp_path / "grid")
        kb.load(
            table(tmp_path, "Feeder", "id c"),
            table(tmp_path, "Meter.feeder", "id,feeder,probability 8,c,0.5 8,a,0.5"),
        )
        assert marginal(kb, "Meter[7].feeder") == {"a": 0, "b": 1}
        kb.observe(retract="Meter.feeder")
        kb.load(table(tmp_path, "Meter", "id,feeder 7,a 8,a"))
        with pytest.raises(prmkb.PrmkbError, match="no uncertain link"):
            kb.query("Meter[7].feeder")
        assert marginal(kb, "Meter[8].dark")["true"] == close(0.8)


@pytest.mark.slow
def test_what_is_missing_from_one_leaves_the_slot_unset(tmp_path):
    candidates = "id,feeder,probability 7,a,0.5 8,b,"
    with pytest.raises(prmkb.PrmkbError, match=r"Meter\[7\].feeder may be unset"):
        grid(tmp_path / "refused", candidates=candidates)
    with grid(
        tmp_path / "grid", GRID.replace("0.8; };", "0.8; } otherwise { [0.1, 0.9] };"), candidates
    ) as kb:
        assert marginal(kb, "Meter[7].feeder", given="Meter[7].dark=false") == close({"a": 2 / 3, "-": 1 / 3})
        assert kb.mpe().states["Meter[7].feeder"] == "-"


@pytest.mark.parametrize(
    ("rows", "fault"),
    [
        ("7,a,0.75 7,b,0.5", "add up to 1.25"),
        ("7,a,80% 7,b,0.2", "'80%' is no probability"),
        ("7,a,0.5 7,b,", "an empty cell is no probability"),
        ("7,a,0.5 7,a,0.5", "the candidate a twice"),
        ("7,a,0.5 7,z,0.5", "no Feeder with that id"),
    ],
)
def test_faulty_candidates_are_refused(kb, tmp_path, rows, fault):
    with pytest.raises(prmkb.PrmkbError, match=fault):
        kb.load(table(tmp_path, "Meter.feeder", f"id,feeder,probability {rows}"))


def test_each_link_of_a_multiple_slot_is_there_on_its_own(tmp_path):
    members = "load most = max(replicas.busy); boolean slow = noisy_or([replicas.down: 0.5], 0);"
    with from_files(tmp_path, SERVICES % members, **REPLICAS) as kb:
        assert marginal(kb, "Service[web].most")["0"] == close(0.5 * (0.6 + 0.4 * 0.5))
        linked = marginal(kb, "Service[web].replicas[7]", given="Service[web].slow=false")
        assert linked["true"] == close(0.3 / 0.9)


@pytest.mark.slow
def test_an_aggregate_without_a_state_for_nothing_is_refused(tmp_path):
    with pytest.raises(prmkb.PrmkbError, match="each state of that has an effect"):
        from_files(tmp_path, SERVICES % "load middle = median(replicas.busy);", **REPLICAS)


@pytest.mark.slow
def test_many_candidates_need_no_wide_table(tmp_path):
    feeders = "id,down " + " ".join(f"f{k},{k == 3}" for k in range(40))
    rows = "id,feeder,probability " + " ".join(f"7,f{k},0.025" for k in range(40))
    with from_files(tmp_path, GRID, Feeder=feeders, Meter="id,dark 7,true", Meter_feeder=rows) as kb:
        assert marginal(kb, "Meter[7].feeder")["f3"] == close(0.8 / (0.8 + 39 * 0.1))


@pytest.mark.slow
def test_fit_learns_a_table_in_spite_of_uncertain_links(tmp_path):
    """Of the meters likely on a, 62% are dark, and of the others 38%. That is 0.7 on a, and 0.3 on b."""
    meters = [(k, k < 50, k % 50 < (31 if k < 50 else 19)) for k in range(100)]
    rows = " ".join(f"{k},a,{0.8 if near else 0.2} {k},b,{0.2 if near else 0.8}" for k, near, _ in meters)
    tables = {"Meter": "id,dark " + " ".join(f"{k},{dark}" for k, _, dark in meters)}
    tables |= {"Feeder": "id,down a,true b,false", "Meter_feeder": f"id,feeder,probability {rows}"}
    with from_files(tmp_path, GRID, **tables) as kb:
        kb.fit(only="Meter.dark", prior=0)
        learned = kb.sql("SELECT probability FROM cpt_entries WHERE attribute = 'dark' AND state = 'true'")
        assert [prob for (prob,) in learned] == pytest.approx([0.3, 0.7], abs=5e-3)
        assert marginal(kb, "Meter[0].feeder", ignore="Meter.dark") == close({"a": 0.8, "b": 0.2})


def test_an_attribute_whose_slot_may_be_unset_is_a_cause(tmp_path):
    model = GRID.replace("0.2, 0.8; };", "0.2, 0.8; } otherwise { [0.5, 0.5] };")
    with grid(tmp_path, model, "id,feeder,probability 7,a,0.5 8,b,") as kb:
        assert "Meter[7].dark" in kb.importance("Feeder[a].called=true").to_numpy()["variable"]
        assert [row[-1] for row in kb.cuts("Feeder[a].called=true")] == [
            "Meter[7].dark=true, Meter[7].feeder=a"
        ]


def test_an_action_that_sets_a_slot_changes_as_little_as_it_can(tmp_path):
    """The chance of a dark meter rises from 0.5 to 0.8, so one that was dark stays so."""
    model = GRID.replace("0.2, 0.8; };", "0.2, 0.8; } otherwise { [0.5, 0.5] };")
    with grid(tmp_path, model, "id,feeder,probability 7,a,0.5 8,b,") as kb:
        for was, expected in (("true", 1), ("false", 0.3 / 0.5)):
            given = ["Meter[7].feeder=-", f"Meter[7].dark={was}"]
            assert marginal(kb, "Meter[7].dark", given=given, do="Meter[7].feeder=a")["true"] == close(
                expected
            )


@pytest.mark.slow
def test_margins_hold_where_the_candidates_are_hidden():
    folder = ROOT / "fixtures" / "feeders"
    with prmkb.open() as kb:
        kb.load(folder, folder / "doubts")
        kb.observe(folder / "outages" / "Meter.csv")
        exact = kb.query("Meter.feeder")
        rough = kb.query("Meter.feeder", approximate=True, max_table=64, seconds=1)
    assert exact.exact and not rough.exact
    for name in exact:
        assert dict(rough[name]) == pytest.approx(dict(exact[name]), abs=2 * rough.margins[name] + 1e-9)


OUTAGES = """
class Feeder {
  boolean down dependson prev.down { false: 0.9, 0.1;  true: 0.7, 0.3; } initially { [0.9, 0.1] };
}
class Meter { Feeder feeder; boolean dark dependson feeder.down { false: 0.99, 0.01;  true: 0.1, 0.9; }; }
"""


def hidden_feeders(folder, priors, days):
    """Return a base in which three feeders are never observed, and each meter's posterior by enumeration."""
    rng, meters = np.random.default_rng(0), len(priors)
    true = [rng.choice(3, p=prior) for prior in priors]
    dark = rng.random((days, meters)) < np.where(np.eye(days, 3, dtype=bool)[:, true], 0.9, 0.01)
    links = " ".join(f"{m},{k},{p}" for (m, k), p in np.ndenumerate(priors))
    ids = " ".join(map(str, range(meters)))
    kb = from_files(
        folder, OUTAGES, Feeder="id 0 1 2", Meter=f"id {ids}", Meter_feeder=f"id,feeder,probability {links}"
    )
    kb.observe(*(f"Meter[{m}].dark@{t}={str(state).lower()}" for (t, m), state in np.ndenumerate(dark)))

    down = np.array(list(itertools.product([False, True], repeat=3 * days))).reshape(-1, 3, days)
    chance = np.full(down.shape, 0.1)
    chance[:, :, 1:][down[:, :, :-1]] = 0.3
    weight = np.where(down, chance, 1 - chance).prod(axis=(1, 2))
    if_dark = np.where(down, 0.9, 0.01)[:, None]
    joint = priors * np.where(dark.T[None, :, None], if_dark, 1 - if_dark).prod(axis=3)
    weight *= joint.sum(axis=2).prod(axis=1)
    return kb, np.einsum("w,wmk->mk", weight / weight.sum(), joint / joint.sum(axis=2, keepdims=True))


@pytest.mark.parametrize("options", [{}, {"at": "+1"}, {"strategy": Strategy(steps=2)}])
def test_readings_under_hidden_candidates_give_what_enumeration_does(tmp_path, options):
    kb, expected = hidden_feeders(tmp_path, np.tile([0.5, 0.3, 0.2], (5, 1)), days=3)
    with kb:
        result = kb.query("Meter.feeder", "Feeder.down", **options)
    found = [list(result[f"Meter[{m}].feeder"].values()) for m in range(5)]
    assert np.array(found) == pytest.approx(expected, rel=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("can_trade", [False, True])
def test_margins_are_narrow_unless_hidden_feeders_can_trade_their_meters(tmp_path, can_trade):
    priors = np.tile([0.6, 0.2, 0.2], (90, 1)) if can_trade else np.tile(0.1 + 0.7 * np.eye(3), (30, 1))
    kb, expected = hidden_feeders(tmp_path, priors, days=4)
    with kb:
        result = kb.query(
            *(f"Meter[{m}].feeder" for m in range(90)), approximate=True, max_table=16, seconds=1
        )
    rows = result.rows().to_numpy()
    assert not result.exact and result.converged != can_trade
    assert (np.abs(rows["probability"] - expected.ravel()) <= rows["margin"]).all()


def test_wide_components_of_different_sizes_share_the_seconds(tmp_path):
    group = np.arange(6).repeat(np.arange(4, 10))
    links = " ".join(
        f"{m},{3 * g + k},{p}" for m, g in enumerate(group) for k, p in enumerate([0.5, 0.3, 0.2])
    )
    tables = {
        "Feeder": " ".join(["id", *map(str, range(18))]),
        "Meter": " ".join(["id", *map(str, range(len(group)))]),
        "Meter_feeder": f"id,feeder,probability {links}",
    }
    with from_files(tmp_path, OUTAGES, **tables) as kb:
        kb.observe("Meter.dark@0=false", "Meter.dark@1=true", "Meter.dark@2=false")
        plan = kb.explain("Meter.feeder", approximate=True, max_table=16, seconds=3)
    assert not plan.exact and plan.parts == 6
    assert plan.seconds <= 3


FEATURES = [{}, {"time": True}, {"rules": True}, {"counting": True}, {"time": True, "counting": True}]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 4])
@pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")
def test_marginals_equal_enumeration_of_the_candidates(seed, tmp_path):
    case = random_case(seed, uncertain=True, **FEATURES[seed % 5])
    with from_case(tmp_path, case) as kb:
        result = kb.query(**case.options, **({"at": f"0..{LAST}"} if case.switches.time else {}))
    assert cells(result) == close(cells(case.truth.marginals()))
    assert result.log_evidence == close_in_logs(case.truth.log_evidence)


@pytest.mark.slow
def test_readings_under_known_candidates_are_summed_to_what_unrolling_gives():
    """One feeder is hidden at one step. A meter with a likelihood, or that is asked about, is unrolled."""
    folder = ROOT / "fixtures" / "feeders"
    with prmkb.open(folder) as kb:
        kb.load(folder / "doubts")
        kb.observe(*(folder / "outages").iterdir(), "Meter[m1].dark@12~0.3,0.6", "Feeder.down@12=true")
        kb.observe(retract="Feeder[hill].down@5")
        targets = ("Meter.feeder", "Meter[m2].dark@3", "Feeder.down@5")
        summed = kb.query(*targets, log_evidence=True)
        unrolled = kb.query(*targets, log_evidence=True, strategy=Strategy(time="windows"))
    assert cells(summed) == close(cells(unrolled))
    assert summed.log_evidence == close_in_logs(unrolled.log_evidence)


def test_a_link_that_was_found_can_be_made_certain(tmp_path):
    kb = grid(tmp_path / "grid")
    kb.observe("Meter[7].feeder=b")
    with pytest.raises(prmkb.PrmkbError, match="feeder=b no longer fits"):
        kb.load(table(tmp_path, "Meter", "id,feeder 7,a"))
    assert kb.load(table(tmp_path, "Meter", "id,feeder 7,b")).findings.removed == 1
    assert marginal(kb, "Meter[7].dark")["true"] == close(0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("found", "right", "wrong"), [("true", "web,7", "web,8"), ("false", "web,8", "web,7")]
)
def test_so_can_one_of_a_multiple_slot(tmp_path, found, right, wrong):
    kb = from_files(tmp_path / "web", SERVICES % "boolean hit = or(replicas.down);", **REPLICAS)
    kb.observe(do=f"Service[web].replicas[7]={found}")
    with pytest.raises(prmkb.PrmkbError, match="no longer fits"):
        kb.load(table(tmp_path, "Service.replicas", f"id,replicas {wrong}"))
    assert kb.load(table(tmp_path, "Service.replicas", f"id,replicas {right}")).actions.removed == 1


@pytest.mark.slow
def test_candidates_do_not_move_past_readings_in_silence(tmp_path):
    memory = "dependson prev.down { *: 0.8, 0.2; } initially { [0.8, 0.2] }"
    model = GRID.replace("{ [0.8, 0.2] }", memory)
    kb = from_files(tmp_path / "grid", model, Feeder="id a b c", Meter="id,feeder 7,a")
    kb.observe("Meter[7].dark@1=true")
    elsewhere = table(tmp_path, "Meter.feeder", "id,feeder,probability 7,b,0.5 7,c,0.5")
    with pytest.raises(prmkb.PrmkbError, match="at all steps"):
        kb.load(elsewhere)
    assert kb.load(elsewhere, rewrite_past=True, dry_run=True)
    assert kb.load(table(tmp_path, "Meter.feeder", "id,feeder,probability 7,a,0.5 7,c,0.5"))
    with pytest.raises(prmkb.PrmkbError, match="is a slot, and no variable of a step"):
        kb.observe("Feeder[a].meters@1=7")


def test_too_many_candidates_are_refused(tmp_path):
    feeders = range(5001)
    tables = {
        "Feeder": " ".join(["id", *map(str, feeders)]),
        "Meter": "id 7",
        "Meter_feeder": " ".join(["id,feeder,probability", *(f"7,{k},{1 / len(feeders)}" for k in feeders)]),
    }
    with pytest.raises(prmkb.PrmkbError, match="5,001 candidates; the limit is 5,000"):
        from_files(tmp_path, GRID, **tables)
