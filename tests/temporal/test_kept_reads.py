"""What repeated questions about a history keep in memory never outlasts a write that changes it."""

import numpy as np

import prmkb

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
