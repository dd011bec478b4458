"""What repeated questions about a history keep in memory never outlasts a write that changes it."""

import numpy as np
import pytest

import prmkb
from prmkb.store import lookups
from prmkb.store.file.database import Database

MODEL = """
class Pump {
  boolean broken dependson prev.broken { false: 0.9, 0.1; true: 0.2, 0.8; } initially { [0.7, 0.3] };
  boolean loud dependson broken { false: 0.8, 0.2; true: 0.1, 0.9; };
}"""


def test_a_repeated_question_follows_every_write(tmp_path):
    (model := tmp_path / "pumps.o3prm").write_text(MODEL)
    (pumps := tmp_path / "Pump.csv").write_text("id,time,loud\na,0,true\na,1,false\nb,0,true\n")
    (more := tmp_path / "more.csv").write_text("id,time,loud\nc,0,false\nb,1,true\n")
    kept = prmkb.open(path := tmp_path / "kb.duckdb")
    writes = [
        lambda kb: kb.load(model, pumps),
        lambda kb: kb.observe({"Pump[a].loud@1": "true"}),
        lambda kb: kb.observe({"Pump[b].loud@3": "false"}),
        lambda kb: kb.load(Pump=more),
        lambda kb: kb.observe(retract=["Pump[b].loud@3"]),
    ]
    seen = []
    for number, write in enumerate(writes):
        write(kept if number % 2 else prmkb.open(path))
        fresh = prmkb.open(path).query("Pump.broken", at="0..last").probs
        for _ in range(3):
            np.testing.assert_allclose(kept.query("Pump.broken", at="0..last").probs, fresh, rtol=1e-12)
        seen.append(tuple(fresh))
    assert len(set(seen)) == len(writes)


def test_questions_about_one_instance_after_another_follow_every_write(tmp_path, monkeypatch):
    monkeypatch.setattr(lookups, "LEAST_LOOKUPS", 0)
    (model := tmp_path / "pumps.o3prm").write_text(MODEL.replace("true: 0.2, 0.8", "true: 0, 1"))
    (pumps := tmp_path / "Pump.csv").write_text("id,first_step\na,0\nb,0\nc,2\n")
    kept, other = prmkb.open(path := tmp_path / "kb.duckdb"), prmkb.open(path)
    other.load(model, pumps)
    change, loud = np.array([[0.9, 0.1], [0, 1]]), {True: np.array([0.2, 0.9]), False: np.array([0.8, 0.1])}
    readings = {}
    for pump, step, state in [("a", 1, True), ("c", 2, True), ("a", 1, False), ("b", 3, True)]:
        other.observe({f"Pump[{pump}].loud@{step}": state})
        readings[pump, step] = state
        for asked, first in (("a", 0), ("b", 0), ("c", 2)):
            belief = np.array([0.7, 0.3])
            for time in range(first, 4):
                belief = (belief * loud.get(readings.get((asked, time)), 1)) @ change
            belief *= loud[True]
            found = kept.query(f"Pump[{asked}].broken@4", given=f"Pump[{asked}].loud@4=true")
            np.testing.assert_allclose(found.probs, belief / belief.sum(), rtol=1e-12)
    with pytest.raises(prmkb.PrmkbError, match="outside the life"):
        kept.query("Pump[c].broken", given="Pump[c].loud@1=true")
    with pytest.raises(prmkb.ImpossibleEvidenceError):
        kept.query("Pump[a].broken", given=["Pump[b].broken@1=true", "Pump[b].broken@2=false"])


def test_once_all_is_kept_a_question_about_another_instance_runs_no_statement(tmp_path, monkeypatch):
    (model := tmp_path / "pumps.o3prm").write_text(MODEL)
    (pumps := tmp_path / "Pump.csv").write_text(
        "id,time,loud\n" + "".join(f"{k},0,true\n" for k in range(40))
    )
    with prmkb.open() as kb:
        kb.load(model, pumps)
        *_, expected = (kb.query(f"Pump[{k}].broken@1", given=f"Pump[{k}].loud@1=true") for k in range(39))
        with monkeypatch.context() as patch:
            patch.setattr(Database, "fetch", lambda *_, **__: pytest.fail("a statement was run"))
            found = kb.query("Pump[39].broken@1", given="Pump[39].loud@1=true")
    assert found.probs.tolist() == expected.probs.tolist()
