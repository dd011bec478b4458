"""Guided runs that agree on one explanation of some alarms, and miss a likelier one."""

import pytest

import prmkb
from prmkb.inference.settings import Strategy
from tests.conftest import SHARED, needs_shared


@needs_shared
@pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")
@pytest.mark.slow
def test_the_margins_cover_an_outage_that_every_guided_run_misses():
    folder, kb = SHARED / "corpus/networks", prmkb.open()
    kb.load(folder / "model.o3prm", folder / "supply.dl", folder / "water_Net3")
    given = {f"Site[{site}].alarm": "true" for site in (125, 189, 101, 273)}
    exact = kb.query("Site.served", given=given)
    sampled = Strategy(without=("sparse",))
    rough = kb.query("Site.served", given=given, approximate=True, max_table=64, seconds=1, strategy=sampled)
    assert exact["Site[103].served"]["false"] > 0.8 and not rough.converged
    assert all(abs(rough[name]["true"] - exact[name]["true"]) <= rough.margins[name] for name in exact)
