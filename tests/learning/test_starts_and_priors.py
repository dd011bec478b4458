"""Where EM starts, and what `trust` and `add` make of written tables and earlier fits."""

import math

import numpy as np
import pandas as pd
import pytest

import prmkb
from prmkb.base import progress
from tests.bases import from_files, from_network, write_table
from tests.learning.test_fit import chance
from tests.oracle.comparison import close

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")

FLU = {
    "Flu": (["yes", "no"], [], [(0.1, 0.9)]),
    "Fever": (["yes", "no"], ["Flu"], [(0.8, 0.2), (0.1, 0.9)]),
}
LATENT = (
    "class model { labels(a, b, c) h { ? };"
    + "".join(f"labels(a, b, c) {name} dependson h {{ ? }};" for name in "xyz")
    + "}"
)


@pytest.mark.parametrize("prior", [(0.5, 0.5), (0.3, 0.7)])
def test_a_symmetric_start_is_perturbed_in_the_same_way_each_time(prior, tmp_path):
    network = {"H": (["a", "b"], [], [prior])} | dict.fromkeys("XYZ", (["y", "n"], ["H"], [(0.5, 0.5)] * 2))
    cases = write_table(tmp_path / "cases.csv", "XYZ", ["yyy", "nnn"] * 10)
    with from_network(tmp_path, network) as kb:
        first, again, other = (kb.fit(cases, prior=0, seed=seed, dry_run=True) for seed in (0, 0, 1))

    assert first == again != other
    assert [first.log_likelihood, other.log_likelihood] == pytest.approx([20 * math.log(0.5)] * 2)


@pytest.mark.parametrize(
    ("labelled", "meant"), [([], "abc"), (["baaa", "cbbb", "accc"], "bca"), (["baaa"], "b")]
)
def test_hidden_states_follow_the_labels_or_else_their_children(labelled, meant, tmp_path):
    rows = [*labelled, *[["", *state * 3] for state in "abc"] * 300]
    with from_files(tmp_path / "model", LATENT) as kb:
        kb.fit(write_table(tmp_path / "cases.csv", "hxyz", rows), restarts=3)

        for seen, hidden in zip("abc", meant, strict=False):
            assert chance(kb, "h", hidden, x=seen) > 0.95


def test_restarts_leave_a_poor_optimum_and_report_their_progress(tmp_path):
    # Two states of H start on one cluster, and the third on the other two.
    rows = [(0.9, 0.05, 0.05), (0.91, 0.045, 0.045), (0.02, 0.49, 0.49)]
    network = {"H": (list("abc"), [], [(0.3, 0.3, 0.4)])} | dict.fromkeys("XYZ", (list("pqr"), ["H"], rows))
    cases, stages = write_table(tmp_path / "cases.csv", "XYZ", ["ppp", "qqq", "rrr"] * 10), []
    with from_network(tmp_path, network) as kb:
        stuck = kb.fit(cases, prior=0, dry_run=True)
        token = progress.listener.set(lambda stage, *_: stages.append(stage))
        best = kb.fit(cases, prior=0, restarts=4)
        progress.listener.reset(token)

    assert stuck.log_likelihood < best.log_likelihood - 10
    assert best.log_likelihood == pytest.approx(30 * math.log(1 / 3))
    assert any(stage.startswith("Fitting, start 4 of 4: iteration 1, log likelihood -") for stage in stages)


def test_trust_counts_the_written_table_and_add_the_earlier_cases(tmp_path):
    well = write_table(tmp_path / "well.csv", FLU, [["no", "no"]] * 98)
    ill = write_table(tmp_path / "ill.csv", FLU, [["yes", "yes"]] * 2)
    with from_network(tmp_path, FLU) as kb:
        kb.fit(well)
        assert chance(kb, "Fever", "yes", Flu="yes") == close(0.8)
        kb.fit(ill, add=True)
        assert chance(kb, "Flu", "yes") == close(3 / 102)
        kb.fit(ill, add=True, trust=10, prior=0)
        assert chance(kb, "Flu", "yes") == close((4 + 1) / (102 + 10))
        kb.fit(ill, trust=10)
        assert chance(kb, "Fever", "yes", Flu="yes") == close((2 + 8 + 1) / (2 + 10 + 2))


def test_em_keeps_a_row_that_it_hardly_meets(tmp_path):
    network = FLU | {"Flu": (["yes", "no"], [], [(1e-4, 1 - 1e-4)])}
    with from_network(tmp_path, network) as kb:
        fitted = kb.fit(write_table(tmp_path / "cases.csv", ["Fever"], [["no"]] * 20), only="Fever")

        assert fitted.unseen_rows == ["Fever given Flu=yes"]
        assert chance(kb, "Fever", "yes", Flu="yes") == close(0.8)


@pytest.mark.parametrize("option", [{"restarts": 0}, {"seed": -1}, {"trust": np.nan}, {"restarts": 1.5}])
def test_a_faulty_option_is_named(option):
    with prmkb.open() as kb, pytest.raises(prmkb.PrmkbError, match=f"{next(iter(option))}.* must be"):
        kb.fit(**option)


def test_more_cells_than_fit_in_memory_are_refused(tmp_path):
    model = "class A { int(1, 600) x { ? }; int(1, 600) y dependson x { ? }; }"
    with (
        from_files(tmp_path, model, A="id,x,y 1,1,1") as kb,
        pytest.raises(prmkb.PrmkbError, match="learning 360,600 table cells needs"),
    ):
        kb.fit(memory="100MB")


def test_stored_evidence_is_not_added_to_its_own_counts(tmp_path):
    def plants(first, wilted):
        return pd.DataFrame({"id": range(first, first + 30), "wilted": np.arange(30) < wilted})

    kb = from_files(tmp_path, "class Plant { boolean wilted { ? }; }")
    kb.load(Plant=plants(0, 3))
    kb.fit()
    kb.load(Plant=plants(30, 20))
    with pytest.raises(prmkb.PrmkbError, match="would count them twice"):
        kb.fit(add=True)
    kb.load(Plant=plants(30, 20), sync=True)
    kb.fit(add=True)
    assert kb.query("Plant[30].wilted", ignore="Plant.wilted").probs[1] == pytest.approx(24 / 62)


def test_weights_that_are_shares_need_a_prior_that_is_given(tmp_path):
    kb = from_files(tmp_path, "class Plant { boolean wilted { ? }; }")
    shares = pd.DataFrame({"wilted": [False, True], "share": [0.9, 0.1]})
    with pytest.raises(prmkb.PrmkbError, match="add up to one"):
        kb.fit(shares, weight="share")
    kb.fit(shares, weight="share", prior=0)
    assert kb.query("wilted").probs == pytest.approx([0.9, 0.1])
