"""Actions on the inputs of random logic, by walking two diagrams side by side."""

import pytest

from prmkb.engine.plan import Plan
from tests.bases import from_case, records
from tests.generator.cases import random_case
from tests.oracle.comparison import DIAGRAMS, close

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")


@pytest.mark.slow
def test_each_edge_is_forced_after_findings_on_what_rules_derive(tmp_path, monkeypatch):
    walks, flips = [], Plan.flipped
    monkeypatch.setattr(Plan, "flipped", lambda *each: walks.append(flips(*each)) or walks[-1])
    for seed in range(8):
        case = random_case(seed, rules=True, tiny=seed % 2 == 1, linked=False)
        (folder := tmp_path / str(seed)).mkdir()
        kb, lit = from_case(folder, case), [name for name in case.labels if name.endswith(".lit")]
        seen = int(
            case.truth.marginal(lit[1]).argmin()
            if case.truth.marginal(lit[1]).all()
            else case.truth.marginal(lit[1]).argmax()
        )
        truth = case.truth.but(given=case.truth.given | {lit[1]: (1 - seen, seen)})
        for goal, names in [("Node.lit=true", lit), (f"{lit[2]}=true", lit[2:])]:
            for row in records(kb.importance(goal, "Edge.up", given=case.texts(truth.given), **DIAGRAMS)):
                expected = [truth.but(do={row["variable"]: state}).value(names, 1)[0] for state in (1, 0)]
                assert [row["if_so"], row["if_not"]] == close(expected)
    assert sum(map(bool, walks)) >= 4
