"""What `query` can answer, every verb can: the manual's table of verbs against solvers is true."""

import pytest

from tests import solver_table
from tests.solver_table import REASONS, SOLVERS, VERBS, serves

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")


def test_the_page_is_up_to_date():
    assert solver_table.PAGE.read_text(encoding="utf-8") == solver_table.page()


@pytest.mark.slow
@pytest.mark.parametrize("solver", SOLVERS)
def test_a_solver_serves_each_verb_for_which_no_reason_is_given(solver):
    assert {verb for verb in VERBS if not serves(solver, verb)} == {
        verb for verb in VERBS if (solver, verb) in REASONS
    }
