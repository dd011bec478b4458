"""No verb lets out a number that cannot be a probability, whatever the solver gives it."""

import numpy as np
import pytest

import prmkb
from prmkb.planning.compiled import CompiledQuery
from prmkb.results.soundness import checked
from tests.bases import write_table
from tests.conftest import ROOT

GOAL = "Rack[1].dark=true"


@pytest.mark.parametrize(
    ("probs", "sizes", "margins"),
    [
        ([1.3e9], [], []),
        ([np.nan], [], []),
        ([0.5, 0.4], [2], []),
        ([1.5, -0.5], [2], []),
        ([], [], [np.inf]),
    ],
)
def test_what_is_unsound_is_withheld(probs, sizes, margins):
    with pytest.raises(prmkb.PrmkbError, match="withheld"):
        checked(np.array(probs), np.array(sizes, np.int64), np.array(margins))


def test_rounding_is_taken_off():
    assert checked(np.array([1 + 2e-16, -1e-17, 0.3])).tolist() == [1, 0, 0.3]


@pytest.mark.parametrize("verb", ["query", "joint", "ask", "batch", "why"])
def test_a_solver_that_goes_wrong_is_caught(verb, monkeypatch, tmp_path):
    kb, run = prmkb.open(ROOT / "fixtures" / "datacenter"), CompiledQuery.run
    cases = write_table(tmp_path / "cases.csv", ["Server[7].ping"], [["true"]])
    arguments = {"ask": ["?- Rack.dark(R)."], "batch": [cases, "Rack[1].dark"], "why": [GOAL]}

    def wrong(*given):
        solution = run(*given)
        solution.beliefs[1::2] -= 7
        solution.gradients = solution.gradients - 30
        return solution

    monkeypatch.setattr(CompiledQuery, "run", wrong)
    with pytest.raises(prmkb.PrmkbError, match="withheld"):
        getattr(kb, verb)(
            *arguments.get(verb, ["Rack[1].dark"]), strategy=prmkb.inference.settings.Strategy("copies")
        )
