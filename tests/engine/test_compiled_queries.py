"""What is kept between calls is never stale, and is bounded."""

import random
import subprocess
import sys

import numpy as np
import pytest

import prmkb
from prmkb.inference.settings import Strategy
from prmkb.store.cache import Cache
from prmkb.store.file.database import Database
from tests.bases import from_case, grid
from tests.generator.cases import random_case, random_world, reveal
from tests.oracle.comparison import cells, close, close_in_logs
from tests.oracle.elimination import Impossible
from tests.oracle.networks import bif_text

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")


@pytest.mark.parametrize(("seed", "repeats"), [(200, "auto"), (201, "auto"), (202, "auto"), (201, "sliced")])
@pytest.mark.slow
def test_a_long_conversation_follows_enumeration(seed, repeats, tmp_path):
    """Findings come and go, with the call and in the file, through this object and through another."""
    case, rng = random_case(seed, zeros=True, soft=seed % 2 == 0), random.Random(seed)
    names, stored, prior = list(case.labels), case.stored, case.truth.but(given={})
    few, strategy = rng.sample(names, 3), Strategy(repeats=repeats)

    def findings(count):
        return reveal(
            rng, case.ground, random_world(rng, prior), rng.sample(names, count), case.switches.soft
        )

    with from_case(tmp_path, case, tmp_path / "kb.duckdb") as kb, prmkb.open(tmp_path / "kb.duckdb") as other:
        for turn in range(60):
            if turn % 12 == 11:
                before, stored = stored, findings(3)
                rng.choice([kb, other]).observe(*case.texts(stored), retract=list(before))
            given, targets, weighed = (
                findings(rng.randint(0, 2)),
                rng.choice([few, names[:2], []]),
                turn % 2 == 0,
            )
            try:
                truth = prior.but(given=stored | given)
            except Impossible:
                with pytest.raises(prmkb.ImpossibleEvidenceError):
                    kb.query(*targets, given=case.texts(given), log_evidence=weighed, strategy=strategy)
                continue
            result = kb.query(*targets, given=case.texts(given), log_evidence=weighed, strategy=strategy)
            assert cells(result) == close(cells(truth.marginals(targets or names)))
            assert not weighed or result.log_evidence == close_in_logs(truth.log_evidence)


@pytest.mark.parametrize("seed", [1, 2])
def test_sliced_plans_follow_findings_that_change_one_at_a_time(seed, tmp_path):
    """Most turns keep the plan and change a state. The findings may be on targets, soft, or impossible."""
    case = random_case(seed, zeros=True, soft=seed % 2 == 0, time=False, decisions=False, approximation=False)
    rng, prior = random.Random(seed), case.truth.but(given={})
    names = rng.sample(list(case.labels), 5)
    targets, given = names[:2], {}
    options = {"log_evidence": seed > 1, "strategy": Strategy(repeats="sliced")}
    with from_case(tmp_path, case) as kb:
        for _ in range(40):
            name = rng.choice(names[1:])
            given.pop(name, None)
            if rng.random() < 0.8:
                given |= reveal(rng, case.ground, random_world(rng, prior), [name], case.switches.soft)
            try:
                truth = prior.but(given=case.stored | given)
            except Impossible:
                with pytest.raises(prmkb.ImpossibleEvidenceError):
                    kb.query(*targets, given=case.texts(given), **options)
                continue
            result = kb.query(*targets, given=case.texts(given), **options)
            assert cells(result) == close(cells(truth.marginals(targets)))
            assert seed < 2 or result.log_evidence == close_in_logs(truth.log_evidence)


@pytest.mark.slow
def test_a_parfactor_counts_in_a_repeated_question(tmp_path):
    case = random_case(26)
    name = next(iter(case.labels))
    with from_case(tmp_path, case) as kb:
        for _ in range(3):
            result = kb.query(name, log_evidence=True, **case.options)
            assert result.log_evidence == close_in_logs(case.truth.log_evidence)


def test_open_and_sliced_plans_take_turns(tmp_path):
    """Findings near the target get sliced plans, and those in the far corner the open plan."""
    (tmp_path / "grid.bif").write_text(bif_text(grid(12)))
    turns = [{"g13": "on"}, {"g143": "on"}, {"g14": "off"}, {"g143": "off", "g13": "on"}, {"g142": "on"}] * 2
    with prmkb.open() as kb:
        kb.load(tmp_path / "grid.bif")
        kb.query()
        for given in turns:
            assert kb.query("g1", given=given)["g1"] == close(kb.query("g1", given=given, method="ve")["g1"])


def test_a_network_too_wide_for_an_open_plan_is_asked_again_without_duckdb(tmp_path, monkeypatch):
    (tmp_path / "grid.bif").write_text(bif_text(grid(22)))
    turns = [{"g24": "on"}, {"g24": "off"}, {"g24": "off", "g46": "on"}, {"g2": [0.2, 0.7]}]
    with prmkb.open(tmp_path / "kb.duckdb") as kb:
        kb.load(tmp_path / "grid.bif")
        expected = [kb.query("g1", given=given, method="ve")["g1"] for given in turns]
        kb.query("g1")
        monkeypatch.setattr(Database, "__init__", None)

        for given, probs in zip(turns, expected, strict=True):
            assert kb.query("g1", given=given)["g1"] == close(probs)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "grid.bif").write_text(bif_text(grid(4)))
    with prmkb.open(tmp_path / "kb.duckdb") as kb:
        kb.load(tmp_path / "grid.bif")
    return tmp_path / "kb.duckdb"


def warmed(path):
    kb = prmkb.open(path)
    for state in ("on", "off") * 2:
        kb.query("g0", given={"g15": state})
    return kb


def test_a_repeated_question_does_not_reach_duckdb(path, monkeypatch):
    with warmed(path) as kb:
        expected = prmkb.open(path).query("g0", given={"g15": "on"})["g0"]
        monkeypatch.setattr(Database, "__init__", None)

        assert kb.query("g0", given={"g15": "on"})["g0"] == close(expected)


@pytest.mark.parametrize(
    "given",
    [
        {np.str_("g15"): np.str_("on")},
        {"g15": {"on"}},
        {"g15": (0.2, 0.7)},
        {"g15": np.array([0.2, 0.7])},
        {"g15": [np.float32(0.25), np.int64(1)]},
        {"g15": "on", "g14": None, "g13": np.nan, "g12": ""},
        "g15~0.2,0.7",
    ],
    ids=str,
)
def test_no_form_of_a_single_finding_reaches_duckdb(given, path, monkeypatch):
    with warmed(path) as kb:
        # A finding that is given twice, in two forms, is read in SQL.
        expected = prmkb.open(path).query("g0", given=[given, "g0~1,1", {"g0": [1, 1]}])["g0"]
        monkeypatch.setattr(Database, "__init__", None)

        assert kb.query("g0", given=given)["g0"] == close(expected)


def test_an_earlier_answer_does_not_change(path):
    with warmed(path) as kb:
        first = kb.query("g0", given={"g15": "on"})
        before = first["g0"]

        assert kb.query("g0", given={"g15": "off"})["g0"] != before == first["g0"]


@pytest.mark.slow
def test_the_write_of_another_process_is_seen_at_once(path):
    with warmed(path) as kb:
        subprocess.run([sys.executable, "-m", "prmkb.cli", "observe", path, "g0=on"], check=True)

        assert kb.query("g0", given={"g15": "on"})["g0"]["on"] == 1


def test_a_file_that_is_replaced_is_read_again(path, tmp_path):
    (tmp_path / "other.bif").write_text(bif_text(grid(4) | {"g0": (["off", "on"], [], [(0, 1)])}))
    with prmkb.open(tmp_path / "other.duckdb") as other:
        other.load(tmp_path / "other.bif")
    with warmed(path) as kb:
        (tmp_path / "other.duckdb").replace(path)

        assert kb.query("g0", given={"g15": "on"})["g0"]["on"] == 1


def test_new_tables_are_used_at_once_and_a_dry_run_leaves_no_trace(path):
    with warmed(path) as kb:
        before = kb.query("g0", given={"g15": "on"})["g0"]
        kb.observe("g0=on", dry_run=True)
        assert kb.query("g0", given={"g15": "on"})["g0"] == close(before)

        kb.observe("g1=on")
        kb.fit(iterations=1)
        after = kb.query("g0", given={"g15": "on"})["g0"]
        assert after == close(prmkb.open(path).query("g0", given={"g15": "on"})["g0"]) != before


def test_the_cache_drops_what_was_used_least_recently():
    cache = Cache(limit=100_000)
    for key in range(50):
        cache.put(key, str(key), 9000)
        assert cache.get(0) == "0" and cache.size <= 100_000
    cache.put("huge", "value", 90_000)

    assert [cache.get(key) for key in (1, 49, "huge")] == [None, "49", None]
