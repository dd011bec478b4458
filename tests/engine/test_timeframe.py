"""An action or a candidate late in a long history needs only the steps from there on."""

import pandas as pd
import pytest

from prmkb.inference.settings import Strategy
from tests.bases import from_files
from tests.oracle.comparison import cells, close

PUMP = """class Pump {
  boolean worn dependson prev.worn { false: 0.95, 0.05; true: 0.1, 0.9; } initially { [0.9, 0.1] };
  boolean loud dependson worn { false: 0.9, 0.1; true: 0.3, 0.7; }; }"""
LAST = 599
CALLS = {
    "do": lambda kb, **options: cells(
        kb.query("Pump[a].loud", do=f"Pump[a].worn@{LAST}=false", at="+2", **options)
    ),
    "voi": lambda kb, **options: [
        row[1] for row in kb.voi("Pump[a].worn", among=f"Pump[a].loud@{LAST + 1}", **options)
    ],
    "importance": lambda kb, **options: [
        row[2] for row in kb.importance("Pump[a].loud=true", f"Pump[a].worn@{LAST}=false", at="+1", **options)
    ],
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("advanced", [False, True])
def test_a_message_stands_in_for_the_steps_before(call, advanced, tmp_path):
    kb = from_files(tmp_path, PUMP, Pump="id a")
    kb.observe(
        Pump=pd.DataFrame({"id": "a", "time": range(LAST + 1), "loud": [k % 7 > 3 for k in range(LAST + 1)]})
    )
    unrolled = CALLS[call](kb)
    if advanced:
        kb.advance()
    # All the steps would not fit in this memory.
    assert CALLS[call](kb, memory="300kB", strategy=Strategy(steps=20)) == close(unrolled)
