"""The time that the planner allows for seeking an elimination order."""

import prmkb
from prmkb.inference import cost
from prmkb.inference.elimination import variable_elimination
from prmkb.inference.elimination.ordering import best_order


def test_no_long_search_goes_before_branches_that_are_cheap(tmp_path, monkeypatch):
    prmkb.generate(tmp_path / "model", instances=1000, domain=8)
    searches = []

    def noted(*arguments):
        order = best_order(*arguments)
        searches.append(min(arguments[-1], cost.SEARCH_SHARE * cost.CELL * order.cells.sum()))
        return order

    monkeypatch.setattr(variable_elimination, "best_order", noted)
    with prmkb.open(tmp_path / "model") as kb:
        assert kb.explain().exact
    assert max(searches) == cost.FIRST_SEARCH
