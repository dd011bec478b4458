"""A formula that reads the parameter of a linked instance."""

import pytest

import prmkb
from prmkb.errors import PrmkbError
from tests.bases import from_files

MODEL = """
class Team { param real care default 1; }
class Worker { Team team; param real acc default 0.7; }
class Expert extends Worker { param real acc default 0.9; }
class Answer {
  Worker w;
  param real ease default 1;
  boolean ok { ["1 - ease * w.acc * w.team.care", "ease * w.acc * w.team.care"] };
}
class Review extends Answer { Expert w; }
"""
TABLES = {
    "Team": "id t",
    "Worker": "id,class,acc,team 1,Worker,0.99,t 2,Worker,,t 3,Expert,,",
    "Answer": "id,class,w,ease a,Answer,1, b,Answer,2,0.5 c,Answer,3, d,Answer,, e,Review,,",
}


def chances(kb):
    return {name[7]: each["true"] for name, each in kb.query("Answer.ok").items()}


def write(kb, folder, name, lines):
    (folder / f"{name}.csv").write_text("\n".join(lines.split()))
    kb.load(folder / f"{name}.csv")


@pytest.mark.slow
def test_it_reads_the_instance_and_follows_later_writes(tmp_path):
    kb, expected = from_files(tmp_path, MODEL, **TABLES), {"a": 0.99, "b": 0.35, "c": 0.9, "d": 0.7, "e": 0.9}
    assert chances(kb) == pytest.approx(expected)
    for name, lines, changes in [
        ("Worker", "id,acc 2,0.2", {"b": 0.1}),
        ("Team", "id,care t,0.5", {"a": 0.495, "b": 0.05}),
        ("Answer", "id,w d,1", {"d": 0.495}),
        ("Worker", "id,team 3,t", {"c": 0.45}),
        ("Worker", "id,class 3,Worker", {"c": 0.35}),
    ]:
        write(kb, tmp_path, name, lines)
        expected |= changes
        assert chances(kb) == pytest.approx(expected)
    kb.export(tmp_path / "backup")
    assert chances(prmkb.open(tmp_path / "backup")) == pytest.approx(expected)
    kb.remove("Team[t]")
    assert chances(kb) == pytest.approx({"a": 0.99, "b": 0.1, "c": 0.7, "d": 0.99, "e": 0.9})


@pytest.mark.slow
def test_a_write_two_links_away_reaches_saved_answers_and_conflicts(tmp_path):
    from_files(tmp_path / "source", MODEL, **TABLES)
    kb = prmkb.open(tmp_path / "kb.duckdb")
    kb.load(tmp_path / "source")
    kb.query("Answer[a].ok", save=True)
    write(kb, tmp_path, "Team", "id,care t,0.5")
    assert list(kb.sql("SELECT DISTINCT stale FROM posteriors")) == [(True,)]
    with pytest.raises(PrmkbError, match=r"Answer\.ok with .*w\.team\.care = 3"):
        write(kb, tmp_path, "Team", "id,care t,3")
    assert chances(kb)["a"] == pytest.approx(0.495)
    kb.observe("Answer[a].ok=true")
    with pytest.warns(prmkb.PrmkbWarning, match="impossible|conflict"):
        write(kb, tmp_path, "Team", "id,care t,0")


def test_a_system_is_checked_at_its_linked_values(tmp_path):
    system = "system S { Worker low(acc=0.25); Answer a(ease=2); a.w = low; }"
    assert from_files(tmp_path, MODEL + system).query("a.ok")["a.ok"]["true"] == pytest.approx(0.5)


def test_a_multiple_slot_is_refused(tmp_path):
    with pytest.raises(PrmkbError, match="single slots only"):
        from_files(tmp_path, MODEL.replace("Team team", "Team[] team"))
