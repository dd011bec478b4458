"""Stored messages, taming and projection: what is kept and used, and how far off inexact answers are."""

import duckdb
import numpy as np
import pytest

import prmkb
from benchmarks import workloads
from prmkb.inference.settings import Strategy
from tests.bases import from_files
from tests.oracle.comparison import close


def base(folder, kind, size, **options):
    files = workloads.write(workloads.generate(kind, size, workloads.Options(**options)), folder / kind)
    kb = prmkb.open(folder / f"{kind}.duckdb")
    kb.load(files)
    kb.observe(*files.glob("later/*"))
    return kb


def steps_stored(kb, where="true"):
    return [step for (step,) in kb.sql(f"SELECT DISTINCT time FROM messages WHERE {where} ORDER BY 1")]


def test_a_daily_run_does_only_the_new_steps_and_late_evidence_drops_only_its_own(tmp_path):
    kb = base(tmp_path, "machines", 30, steps=25, observed=0.3)
    expected = kb.query(at="22..24").probs

    assert kb.advance(every=10).steps == 25
    assert steps_stored(kb) == [10, 20, 23, 24]
    assert [kb.explain(at=at).time.first_step for at in (24, 22, 20, 3)] == [24, 21, 11, 0]
    assert kb.query(at="22..24").probs == close(expected)

    kb.observe("Machine[3].scrap@25=true")
    assert (kb.advance().steps, steps_stored(kb)) == (1, [10, 20, 24, 25])

    kb.observe("Machine[7].scrap@15=true", "Machine[7].health@15=broken")
    assert steps_stored(kb, "variables = ['Machine[7].health']") == [10]
    assert steps_stored(kb, "variables = ['Machine[8].health']") == [10, 20, 24, 25]
    assert kb.advance(every=20).steps == 15
    assert steps_stored(kb) == [20, 24, 25]


def test_readings_and_messages_lie_in_partitions_by_step(tmp_path):
    kb = base(tmp_path, "machines", 2, steps=2100, observed=1.0)
    expected = kb.query("Machine.health", at="1020..1030", log_evidence=True)
    kb.advance(every=1000)

    rows = list(kb.sql("SELECT first_step, last_step, findings, checkpoints FROM partitions"))
    assert rows == [(0, 1023, 4096, 1), (1024, 2047, 4096, 1), (2048, 3071, 208, 2)]
    result = kb.query("Machine.health", at="1020..1030", log_evidence=True)
    assert (result.probs, result.log_evidence) == (close(expected.probs), close(expected.log_evidence))


def test_machines_without_readings_are_one_group(tmp_path):
    kb = base(tmp_path, "machines", 500, steps=3, observed=0.002)
    ((seen,),) = kb.sql("SELECT count(DISTINCT instance) FROM evidence")

    assert 1 < kb.advance().groups == kb.explain(at="+20").time.groups <= seen + 1 < 20


def test_taming_merges_groups_stays_close_and_is_used_only_when_asked_for(tmp_path):
    kb = base(tmp_path, "machines", 3000, steps=60, observed=0.05)
    exact = kb.query("Machine.health", at="50..59", filter=True, log_evidence=True)
    tamed = kb.query("Machine.health", at="50..59", filter=True, log_evidence=True, tame=1e-6)

    assert not tamed.exact and not tamed.rows().to_numpy()["exact"].any()
    assert 0 < np.abs(tamed.probs - exact.probs).max() < 0.002
    assert tamed.log_evidence == pytest.approx(exact.log_evidence, rel=2e-5)

    advanced = kb.advance(tame=1e-6)
    assert advanced.groups < kb.explain().time.groups / 2 and advanced.anova_p < 0.01 and not advanced.exact
    assert [kb.explain(tame=tame).time.first_step for tame in (1e-6, 1e-5, None)] == [59, 0, 0]
    assert kb.query("Machine.health").probs == close(exact.probs.reshape(3000, 10, 3)[:, -1].ravel())


def test_projection_is_close_to_the_exact_answer_that_a_larger_budget_allows(tmp_path):
    kb = base(tmp_path, "flu", 16, steps=16, observed=0.5)
    for options in ({"at": "10..15"}, {"at": "13..15", "filter": True}):
        exact = kb.query(**options)
        projected = kb.query(**options, approximate=True, memory="300kB", seconds=0.5)

        assert exact.exact and not projected.exact
        assert np.abs(projected.probs - exact.probs).mean() < 0.01
        assert projected.log_evidence == pytest.approx(exact.log_evidence, rel=0.004)


def test_a_population_is_counted_not_unrolled(tmp_path):
    kb = base(tmp_path, "epidemic", 400, steps=12, observed=0.2)
    counted = kb.query("Town.epidemic", at="0..11", log_evidence=True)
    plan = kb.explain("Town.epidemic", at="0..11")
    unrolled = kb.query(
        "Town.epidemic", at="0..11", log_evidence=True, strategy=Strategy(count_populations=False)
    )

    assert (plan.time.populations, plan.variables) == (1, 12)
    assert (counted.probs, counted.log_evidence) == (close(unrolled.probs), close(unrolled.log_evidence))


def test_readings_are_counted_as_alike_only_if_they_are(tmp_path):
    """Two sets of readings are made to have the same exclusive-or of DuckDB's hashes, by linear algebra."""
    readings = [f"a{k}" for k in range(70)]
    members = " ".join(f"boolean {name} dependson w.h {{ [0.52, 0.48, 0.48, 0.52] }};" for name in readings)
    model = f"""class W {{ boolean h dependson prev.h {{ [0.9, 0.1, 0.1, 0.9] }}
          initially {{ [0.5, 0.5] }}; }}
        class S {{ W w; boolean z dependson w.h {{ [1, 0, 0, 1] }}; {members.replace("w.h", "z")} }}"""
    kb = from_files(tmp_path, model, W="id w", S=" ".join(["id,w", *(f"{k},w" for k in range(8))]))
    flips = duckdb.sql("""
        SELECT xor(hash(hash(k::INTEGER, 0, 1::DOUBLE)), hash(hash(k::INTEGER, 1, 1::DOUBLE)))
        FROM range(1, 71) AS attributes(k) ORDER BY k""").fetchall()
    basis, true = {}, set()
    for name, (bits,) in zip(readings, flips, strict=True):
        true = {name}
        while bits.bit_length() in basis:
            bits, true = bits ^ basis[bits.bit_length()][0], true ^ basis[bits.bit_length()][1]
        if not bits:
            break
        basis[bits.bit_length()] = bits, true
    kb.observe({f"S[{k}].{name}@0": bool(k) and name in true for k in (0, 1) for name in readings})

    odds = (0.52 / 0.48) ** (2 * len(true) - 140)
    assert kb.query("W[w].h")["W[w].h@0"]["true"] == close(odds / (1 + odds))
