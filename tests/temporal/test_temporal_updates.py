"""Stored messages are never stale: after any run of writes, answers are those of the data as it stands."""

import random

import pytest

import prmkb
from tests.generator.cases import HORIZON, random_case
from tests.generator.histories import History
from tests.oracle.comparison import cells, close, close_in_logs
from tests.oracle.description import last_step
from tests.oracle.truth import over_time

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")

CHANGES = [History.observe, History.retract, History.add_instance, History.change_links, History.change_life]
CHANGES += [History.repair]


def check_answers(history):
    """Ask for a random step or range, so that stored messages are met from either side."""
    rng, findings = history.rng, history.findings
    first, filter = rng.randint(0, last_step(findings)), rng.random() < 0.4
    last = rng.choice([first, last_step(findings)])
    result = history.kb.query(at=f"{first}..{last}", filter=filter)

    expected, log_evidence = over_time(history.ground, findings, range(first, last + 1), filter)
    assert cells(result) == close(cells(expected))
    assert result.log_evidence == close_in_logs(log_evidence)
    assert result.exact


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_any_interleaving_of_writes_equals_the_unrolled_final_data(seed, tmp_path):
    rng, case = (
        random.Random(seed),
        random_case(seed, time=True, zeros=True, repeats=seed > 0, factors=seed == 1),
    )
    with prmkb.open(tmp_path / "kb.duckdb") as kb:
        history = History(rng, case, kb, tmp_path)
        for change in rng.sample(CHANGES, len(CHANGES)):
            rng.choice([History.advance, History.advance, History.advance_tamed])(history)
            change(history)
            check_answers(history)
        history.advance()
        history.advance_tamed()

    with prmkb.open(tmp_path / "kb.duckdb") as reopened:
        result = reopened.query(at=f"0..{HORIZON}")

    expected, log_evidence = over_time(history.ground, history.findings, range(HORIZON + 1))
    assert cells(result) == close(cells(expected))
    assert result.log_evidence == close_in_logs(log_evidence)
    assert result.exact
