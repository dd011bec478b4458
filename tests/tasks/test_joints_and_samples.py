"""Samples of large models, by seeded goodness of fit."""

import numpy as np
import pytest

import prmkb
from prmkb.results import output
from tests.bases import from_network, grid
from tests.conftest import ROOT
from tests.oracle.comparison import assert_fits

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")

WORLDS = 3000


def test_the_prior_of_a_model_too_wide_to_query_is_sampled(tmp_path):
    with from_network(tmp_path, grid(30)) as kb:
        worlds = kb.sample(WORLDS, 0).rows().to_numpy()
        with pytest.raises(prmkb.TooWideError):
            kb.sample(given="g899=on", memory="100MB", seconds=0.2)

    assert_fits(worlds["g899"][(worlds["g898"] == "on") & (worlds["g869"] == "off")] == "on", 0.5)
    assert_fits(worlds["g899"][(worlds["g898"] == "off") & (worlds["g869"] == "on")] == "on", 0.6)


@pytest.mark.parametrize("given", [None, "x1999=a"])
def test_a_long_chain(given, tmp_path):
    chain = {f"x{k}": (["a", "b"], [f"x{k - 1}"], [(0.9, 0.1), (0.1, 0.9)]) for k in range(1, 2000)}
    with from_network(tmp_path, {"x0": (["a", "b"], [], [(0.5, 0.5)])} | chain) as kb:
        states = kb.sample(20, 0, given=given).states

    assert_fits(np.diff(states).ravel() != 0, 0.1)
    assert states[:, -1].any() == (given is None)


def test_a_seed_gives_the_same_world_and_its_folder_loads_again(tmp_path):
    with prmkb.open(ROOT / "fixtures" / "datacenter") as kb:
        assert np.array_equal(kb.sample(50, 1).states, kb.sample(50, 1).states)
        assert not np.array_equal(kb.sample(50, 1).states, kb.sample(50, 2).states)
        sample = kb.sample(seed=1)
        output.write(sample, tmp_path / "world")
        kb.load(tmp_path / "world")

        world = {name: column[0] for name, column in sample.rows().to_numpy().items()}
        result = kb.query()
        assert {result[name][label] for name, label in world.items()} == {1.0}
