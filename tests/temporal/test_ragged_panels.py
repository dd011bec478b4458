"""Sequences of different lengths: `--at last`, and `batch` over a long table, against a filter in NumPy."""

import math

import numpy as np
import pandas as pd
import pytest

import prmkb
from prmkb.inference.settings import Strategy
from tests.oracle.comparison import close

MODEL = """class Pump {
  labels(new, worn, dead) wear dependson prev.wear { new: 0.8, 0.2, 0; worn: 0, 0.5, 0.5; dead: 0, 0, 1; }
    initially { [0.9, 0.1, 0] };
  labels(quiet, loud) noise dependson wear { new: 0.9, 0.1; worn: 0.3, 0.7; dead: 1, 0; };
}"""
MOVES = np.array([[0.8, 0.2, 0], [0, 0.5, 0.5], [0, 0, 1]])
NOISES = {"quiet": np.array([0.9, 0.3, 1]), "loud": np.array([0.1, 0.7, 0]), None: 1}
SEQUENCES = {"b": ["quiet", None, "loud", "quiet"], "a": ["loud"], "c": [None, "quiet", "quiet"]}


def filtered(readings):
    belief = np.array([0.9, 0.1, 0]) * NOISES[readings[0]]
    for reading in readings[1:]:
        belief = belief @ MOVES * NOISES[reading]
    return belief / belief.sum(), math.log(belief.sum())


def long_table(sequences):
    rows = [(name, time, noise) for name, own in sequences.items() for time, noise in enumerate(own) if noise]
    return pd.DataFrame(rows, columns=["id", "time", "noise"])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    (path := tmp_path_factory.mktemp("pumps") / "pump.o3prm").write_text(MODEL)
    return path


@pytest.fixture(scope="module")
def kb(model):
    with prmkb.open() as kb:
        kb.load(model, Pump=long_table(SEQUENCES))
        yield kb


def test_last_is_each_instances_own(kb):
    now, ahead = kb.query("Pump.wear", at="last"), kb.query("Pump.wear", at="last+1")
    for name, readings in SEQUENCES.items():
        assert list(now[f"Pump[{name}].wear@{len(readings) - 1}"].values()) == close(filtered(readings)[0])
        assert list(ahead[f"Pump[{name}].wear@{len(readings)}"].values()) == close(
            filtered([*readings, None])[0]
        )
    assert len(now) == len(ahead) == 3
    assert len(kb.query("Pump.wear", at="0..last")) == 4 + 1 + 3
    assert list(kb.query("Pump[a].wear", at="last", given="Pump[a].noise@6=quiet")) == ["Pump[a].wear@6"]
    assert list(kb.query("Pump[b].wear", at="last", until=1)) == ["Pump[b].wear@0"]


@pytest.mark.parametrize("copies", [1, 60], ids=["windows", "plate"])
def test_each_sequence_gets_its_own_likelihood(model, copies):
    sequences = {f"{name}{k}": own for k in range(copies) for name, own in SEQUENCES.items()}
    rows = prmkb.open(model).batch(long_table(sequences), "wear")

    assert rows.columns == [
        "id",
        "time",
        "wear=new",
        "wear=worn",
        "wear=dead",
        "log_evidence",
        "exact",
        "error",
    ]
    for (name, own), row in zip(sequences.items(), rows, strict=True):
        assert row[:2] == (name, len(own) - 1)
        assert row[2:6] == close((*filtered(own)[0], filtered(own)[1]))


def test_a_stored_id_goes_on_from_its_findings_and_a_new_one_starts_afresh(kb):
    stored, new = kb.batch(long_table({"a": [None, "loud"], "z": [None, "loud"]}), "Pump.wear", at="+1")
    assert stored[1:6] == close((2, *filtered(["loud", "loud", None])[0], filtered(["loud", "loud"])[1]))
    assert new[1:6] == close((2, *filtered([None, "loud", None])[0], filtered([None, "loud"])[1]))


def test_a_course_leaves_the_targets_own_cells_out(kb):
    table = long_table({"z": ["quiet", "loud"]}).assign(wear=["new", None])
    rows = list(kb.batch(table, "wear", at="0..last", filter=True))
    assert [row[2] for row in rows] == close([filtered(["quiet"])[0][0], filtered(["quiet", "loud"])[0][0]])
    assert rows[0][5] == close(math.log(0.9 * 0.9 * (0.8 * 0.1 + 0.2 * 0.7)))


def test_a_faulty_sequence_spoils_only_its_own_row(kb):
    table = pd.DataFrame(
        [
            ("x", 0, "loud", "dead"),
            ("y", 0, "lowd", None),
            ("w", 1, "loud", None),
            ("w", 1, "quiet", None),
            ("z", 0, "loud", None),
        ],
        columns=["id", "time", "noise", "wear"],
    )
    with pytest.warns(prmkb.PrmkbWarning, match="3 ids have no answer"):
        x, y, w, z = answers = kb.batch(table, "wear", impute=True)
    assert list(zip(*(column.tolist() for column in answers.to_numpy().values()), strict=True)) == [
        x,
        y,
        w,
        z,
    ]
    assert "impossible" in x[-1] and "'lowd'" in y[-1] and "two rows" in w[-1] and x[2] is None
    assert z[5] == close(filtered(["loud"])[1])
    with pytest.raises(prmkb.PrmkbError, match="cannot have the target"):
        kb.batch(table, "Pump[a].wear")


def test_fit_counts_a_long_table_as_its_own_worlds(model):
    """One iteration gives the expected counts of enumeration. The stored findings play no part."""
    counts = np.zeros((3, 2))
    for readings in SEQUENCES.values():
        paths = np.indices((3,) * len(readings)).reshape(len(readings), -1)
        weights = np.array([0.9, 0.1, 0])[paths[0]] * MOVES[paths[:-1], paths[1:]].prod(axis=0)
        seen = [(path, noise) for path, noise in zip(paths, readings, strict=True) if noise]
        for path, noise in seen:
            weights = weights * NOISES[noise][path]
        for path, noise in seen:
            counts[:, ["quiet", "loud"].index(noise)] += np.bincount(path, weights / weights.sum(), 3)

    for time in ("chains", "windows"):
        with prmkb.open() as kb:
            kb.load(model, Pump=long_table({"a": ["quiet", "quiet"]}))
            options = {"only": "Pump.noise", "prior": 0, "iterations": 1, "strategy": Strategy(time=time)}
            fitted = kb.fit(long_table(SEQUENCES), **options)
            learned = kb.query("Pump[a].noise@3", given="Pump[a].wear@3=worn")["Pump[a].noise@3"]
        assert fitted.log_likelihoods[0] == close(sum(filtered(own)[1] for own in SEQUENCES.values()))
        assert list(learned.values()) == close(counts[1] / counts[1].sum())


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([("z", 0, "loud", None), ("y", 0, "lowd", None)], {}, "'y' cannot be learned from.*'lowd'"),
        ([("w", 1, "loud", None), ("w", 1, "quiet", None)], {}, "two rows of this id differ"),
        ([("z", 1, "loud", None), ("x", 0, "loud", "dead")], {}, "rule out the rows of 'x'"),
        ([("z", 0, "loud", None)], {"structure": True}, "is learned from without"),
    ],
)
def test_fit_refuses_a_faulty_long_table(kb, rows, options, message):
    with pytest.raises(prmkb.PrmkbError, match=message):
        kb.fit(pd.DataFrame(rows, columns=["id", "time", "noise", "wear"]), dry_run=True, **options)
