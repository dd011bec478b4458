"""Tables `per` instance, against a Dirichlet-multinomial that is written out here."""

import csv
import json
import math

import numpy as np
import pytest

import prmkb
from tests.bases import from_files, write_table
from tests.conftest import SHARED, needs_shared
from tests.oracle.comparison import cells, close

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")

FLIGHTS = """
class Airline { }
class Plane { Airline owner; }
class Flight { Plane plane; boolean late per plane.owner { [0.75, 0.25] }; }
class Charter extends Flight { }
"""
LATE = {"a": (1, 9), "b": (8, 2), "c": (3, 3)}
"""How many of each airline's flights were on time, and how many late."""
CROWD = """type kind int(0, %d);
class Item { kind truth { ? }; }
class Worker { }
class Answer { Item question; Worker worker;
  kind answer dependson question.truth per worker { ? }; }"""


def flights(folder):
    seen = [(k, late) for k, counts in LATE.items() for late in ["false"] * counts[0] + ["true"] * counts[1]]
    rows = [f"{n},{plane},{late}" for n, (plane, late) in enumerate(seen)]
    return from_files(
        folder,
        FLIGHTS,
        Airline="id a b c d",
        Plane="id,owner a,a b,b c,c d,d",
        Flight=" ".join(["id,plane,late", *rows[::2], "a,a, d,d, none,,"]),
        Charter=" ".join(["id,plane,late", *rows[1::2], "b,b,"]),
    )


def shrunk(counts, mean):
    """Return the concentration, found on a fine grid, and each instance's chance of the second state."""

    def score(c):
        pairs = [(n, c * m) for row in counts.values() for n, m in zip(row, (1 - mean, mean), strict=True)]
        rising = sum(math.log(a + k) for n, a in pairs for k in range(n))
        return rising - sum(math.log(c + k) for row in counts.values() for k in range(sum(row))) - 1 / c

    c = max(np.geomspace(0.1, 100, 5000), key=score)
    return c, {name: (row[1] + c * mean) / (sum(row) + c) for name, row in counts.items()}


def late(kb, *names):
    return [kb.query(f"{name}.late")[f"{name}.late"]["true"] for name in names]


def own(kb):
    return dict(kb.sql("SELECT per, probability FROM cpt_entries WHERE state = 'true' AND per IS NOT NULL"))


def test_tables_are_shrunk_and_follow_their_instances(tmp_path):
    concentration, expected = shrunk(LATE, mean := 15 / 28)
    with flights(folder := tmp_path / "model") as kb:
        assert (own(kb), late(kb, "Flight[a]")) == ({}, close([0.25]))
        assert kb.fit().shrinkage == pytest.approx({"Flight.late": concentration}, rel=1e-3)
        assert (tables := own(kb)) == pytest.approx(expected, rel=1e-3)
        assert late(kb, "Flight[a]", "Charter[b]") == close([tables["a"], tables["b"]])
        assert late(kb, "Flight[d]", "Flight[none]") == close([mean, mean])

        (folder / "model.o3prm").write_text(FLIGHTS + "class Other { }")
        kb.load(folder)
        assert late(kb, "Flight[a]", "Flight[d]") == close([tables["a"], mean])
        kb.load(Plane=write_table(tmp_path / "sold.csv", ["id", "owner"], [["d", "c"]]))
        assert late(kb, "Flight[d]") == close([tables["c"]])
        kb.remove("Airline[c]")
        assert (set(own(kb)), late(kb, "Flight[d]")) == ({"a", "b"}, close([mean]))

        kb.fit(write_table(tmp_path / "more.csv", ["Flight[a].late"], [["false"]] * 2), add=True)
        assert own(kb) == pytest.approx(shrunk({"a": (3, 9), "b": (8, 2)}, 15 / 30)[1], rel=1e-3)


@pytest.mark.slow
def test_exports_keep_the_tables_of_instances(tmp_path):
    with flights(tmp_path / "model") as kb:
        kb.fit()
        answers, tables = cells(kb.query()), own(kb)
        kb.export(tmp_path / "out")
        kb.export(tmp_path / "out.xmlbif")
    with prmkb.open(tmp_path / "out.xmlbif") as kb:
        assert late(kb, "Flight[a]") == close([tables["a"]])
    with prmkb.open(tmp_path / "out") as kb:
        assert (cells(kb.query()), own(kb)) == (close(answers), close(tables))
        assert not kb.load(tmp_path / "out")
        lists = json.loads((path := tmp_path / "out" / "prmkb-tables.json").read_text())
        for fault in ({"per": list("aabbzz")}, {"probability": [0.7] * 6}, {"cell": [0] * 6}, {"cell": [0]}):
            path.write_text(json.dumps(lists | fault))
            with pytest.raises(prmkb.PrmkbError, match=r"prmkb-tables\.json: error"):
                kb.load(tmp_path / "out")


def test_over_time_a_population_is_split_by_its_own_tables(tmp_path):
    model = """
    class Town { boolean wet dependson prev.wet { [0.5, 0.5, 0.5, 0.5] } initially { [0.5, 0.5] }; }
    class Gauge { Town town; boolean high dependson town.wet per instance { [0.5, 0.5, 0.5, 0.5] }; }
    """
    counts = {str(k): (6 - k % 7, k % 7) for k in range(9)}
    gauges = "id,town " + " ".join(f"{k},t" for k in counts)
    with from_files(tmp_path, model, Town="id t", Gauge=gauges) as kb:
        kb.observe({f"Town[t].wet@{step}": "true" for step in range(6)})
        kb.observe({f"Gauge[{k}].high@{t}": t < n for k, (_, n) in counts.items() for t in range(6)})
        kb.fit(only="Gauge.high")
        wet = kb.query("Town[t].wet@6", given={f"Gauge[{k}].high@6": "true" for k in counts})
        kb.observe({f"Gauge[{k}].high@6": "true" for k in counts})

        odds = math.prod(2 * p for p in shrunk(counts, 23 / 56)[1].values())
        for found in (wet, kb.query("Town[t].wet@6")):
            assert found["Town[t].wet@6"]["true"] == pytest.approx(odds / (1 + odds), rel=2e-3)


def test_one_case_for_each_instance_is_pooled(tmp_path):
    with from_files(
        tmp_path, "class A { boolean x per instance { ? }; }", A="id,x 1,true 2,true 3,false"
    ) as kb:
        kb.fit()

        assert own(kb) == pytest.approx(dict.fromkeys("123", 0.6), abs=1e-5)


@pytest.mark.parametrize("spread", [0, 0.45])
def test_workers_with_few_answers_are_told_apart_only_if_they_differ(spread, tmp_path):
    rng, item = np.random.default_rng(0), np.arange(1500).repeat(5)
    truth, care = rng.integers(3, size=1500), rng.uniform(0.5 - spread, 0.5 + spread, 200)
    worker = rng.integers(200, size=len(item))
    answer = np.where(rng.random(len(item)) < care[worker], truth[item], rng.integers(3, size=len(item)))
    rows = (",".join(map(str, row)) for row in zip(range(len(item)), item, worker, answer, strict=True))
    ids = {name: " ".join(["id", *map(str, range(n))]) for name, n in (("Item", 1500), ("Worker", 200))}
    with from_files(tmp_path, CROWD % 2, Answer=" ".join(["id,question,worker,answer", *rows]), **ids) as kb:
        (concentration,) = kb.fit().shrinkage.values()

    assert 5 < concentration < 50 if spread else concentration > 200


@needs_shared
@pytest.mark.parametrize(("name", "last", "accuracy"), [("duck", 1, 0.87), ("dog", 3, 0.83)])
def test_the_truth_is_found_in_published_crowd_labels(name, last, accuracy, tmp_path):
    (header, *answers), (_, *truth) = (
        csv.reader((SHARED / f"corpus/data/crowd/{name}_{kind}.csv").read_text().splitlines())
        for kind in ("answer", "truth")
    )
    tables = {
        "Item": " ".join(["id", *dict(truth)]),
        "Worker": " ".join(["id", *{worker for _, worker, _ in answers}]),
        "Answer": " ".join(",".join([str(k or "id"), *row]) for k, row in enumerate([header, *answers])),
    }
    with from_files(tmp_path, CROWD % last, **tables) as kb:
        assert kb.fit().converged
        found = kb.query("Item.truth")

    beliefs = [(found[f"Item[{item}].truth"], label) for item, label in truth]
    assert np.mean([max(belief, key=belief.get) == label for belief, label in beliefs]) >= accuracy
