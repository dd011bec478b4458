"""`evaluate`, against predictions and scores by hand."""

import numpy as np
import pandas as pd
import pytest

import prmkb
from prmkb import PrmkbError
from tests.learning.test_structure import base, table, unknown
from tests.oracle import scores

FLAT = "class N { boolean x { ? }; int(0, 2) y dependson x { ? }; }"


def assert_scores(found, truth, probs):
    probs = probs.round(13)
    assert (found.cases, found.exact) == (len(truth), True)
    assert found.accuracy == pytest.approx(scores.accuracy(truth, probs))
    assert found.log_loss == pytest.approx(scores.log_loss(truth, probs))
    assert found.brier == pytest.approx(scores.brier(truth, probs))
    assert found.auc == pytest.approx(scores.auc(truth, probs))


@pytest.mark.parametrize("stored", [False, True])
def test_leaving_one_out_forgets_it_and_keeps_the_prior_of_the_last_fit(tmp_path, stored):
    frame = table(x=[0, 0, 0, 0, 0, 1, 1, 1], y=[0, 0, 1, 2, 0, 1, 1, 2])
    frame.loc[len(frame)] = [1, 0]
    kb, cases = (base(tmp_path, FLAT, N=frame), ()) if stored else (base(tmp_path, FLAT), (frame,))
    kb.fit(*cases, prior=0.5)
    before = list(kb.sql("FROM cpt_entries")), list(kb.sql("FROM evidence"))
    others = [frame.drop(k) for k in frame.index]
    counts = (
        np.array(
            [np.bincount(rest.y[rest.x == x], minlength=3) for rest, x in zip(others, frame.x, strict=True)]
        )
        + 0.5
    )
    found = kb.evaluate("y", *cases, folds=100)
    assert_scores(found, frame.y, counts / counts.sum(axis=1, keepdims=True))
    shares = [((rest.y == y).sum() + 1) / 11 for rest, y in zip(others, frame.y, strict=True)]
    assert found.baseline.log_loss == pytest.approx(-np.log(shares).mean())
    assert (list(kb.sql("FROM cpt_entries")), list(kb.sql("FROM evidence"))) == before


def test_without_a_fit_it_predicts_from_the_other_instances_and_draws_that(tmp_path):
    ping = np.array([1, 1, 0, 0, 0, 1])
    kb = base(
        tmp_path,
        """class Rack { boolean up { [0.3, 0.7] }; }
        class Server { Rack rack; boolean ping dependson rack.up { false: 0.9, 0.1; true: 0.2, 0.8; }; }""",
        Rack=pd.DataFrame({"id": [0, 1]}),
        Server=table(rack=[0, 0, 0, 1, 1, 1], ping=ping),
    )
    given = np.array([[0.9, 0.1], [0.2, 0.8]])
    racks = np.array(
        [[0.3, 0.7] * given[:, np.delete(ping.reshape(2, 3)[k // 3], k % 3)].prod(axis=1) for k in range(6)]
    )
    found = kb.evaluate("Server.ping", folds=6, no_fit=True, out=tmp_path / "roc.png")
    assert_scores(found, ping, racks @ given / racks.sum(axis=1, keepdims=True))
    assert (tmp_path / "roc.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(PrmkbError, match="fewer than two findings"):
        kb.evaluate("Rack.up")


def test_a_structure_that_rests_on_the_hidden_fold_is_not_kept(tmp_path):
    """Among many columns of noise one fits by chance. Searching again shows that it predicts nothing."""
    rng = np.random.default_rng(0)
    y = np.arange(24) % 2 == 0
    cases = pd.DataFrame({"y": y, "luck": y ^ (np.arange(24) < 7)} | {"z": rng.random(24) < 0.5})
    kb = base(tmp_path, f"class N {{ {unknown(cases)} }}")
    assert [arc.parent for arc in kb.fit(cases, structure=True, target="y").arcs] == ["luck"]
    written = base(tmp_path, f"class N {{ {unknown(['luck', 'z'])} boolean y dependson luck {{ ? }}; }}")
    assert kb.evaluate("y", cases, folds=4).log_loss > written.evaluate("y", cases, folds=4).log_loss


def test_over_time_it_learns_from_the_past_and_sees_no_later_step(tmp_path):
    on = (np.random.default_rng(0).random((3, 12)) < 0.25).cumsum(axis=1) % 2
    lamp, time = np.indices(on.shape).reshape(2, -1)
    kb = base(
        tmp_path,
        "class Lamp { boolean on dependson prev.on { ? } initially { ? }; }",
        Lamp=pd.DataFrame({"id": lamp, "time": time, "on": on.ravel()}),
    )
    kb.fit(prior=1)
    probs = []
    for step in range(4, 12):
        counts, known = np.ones((2, 2)), on[:, : step // 4 * 4]
        np.add.at(counts, (known[:, :-1], known[:, 1:]), 1)
        probs += list((counts / counts.sum(axis=1, keepdims=True))[on[:, step - 1]])
    assert_scores(kb.evaluate("Lamp.on", folds=2), on[:, 4:].T.ravel(), np.array(probs))


def test_a_refusal_in_a_fold_leaves_the_file_usable(tmp_path):
    (tmp_path / "m.o3prm").write_text(FLAT)
    (kb := prmkb.open(tmp_path / "kb.duckdb")).load(tmp_path / "m.o3prm", N=table(x=[0, 1], y=[1, 2]))
    with pytest.raises(PrmkbError, match="still to be learned"):
        kb.evaluate("y", no_fit=True)
    assert (kb.evaluate("y").cases, kb.info().learned) == (2, [])


def test_a_table_of_new_instances_is_scored_by_itself(tmp_path):
    kb = base(tmp_path, FLAT, N=table(x=[0, 0, 1], y=[0, 1, 2]))
    kb.fit(prior=1)
    new = pd.DataFrame({"id": ["a", "b", "c"], "x": [0, 1, 1], "y": [0, 1, 2]})
    probs = np.array([[0.4, 0.4, 0.2], [0.25, 0.25, 0.5]])[new.x]
    assert_scores(kb.evaluate("N.y", new, folds=2, no_fit=True), new.y, probs)
    assert kb.info().instances == 3
