"""Margins under very unlikely evidence, where samplers miss explanations. The exact answers are the truth."""

import os

import numpy as np
import pytest

from benchmarks.suite.coverage import measure
from benchmarks.unlikely import FAMILIES, MESH, SUPPLY, rare_causes
from prmkb.inference.settings import Strategy
from tests.bases import from_files
from tests.commands import run

SEEDS = int(os.environ.get("PRMKB_SEEDS", 4))

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_margins_hold_and_say_something(family, tmp_path):
    held, margins = measure(FAMILIES[family], range(100, 100 + SEEDS), tmp_path, "query")["query"]
    assert np.mean(held) >= 0.95 and np.median(margins) < 0.2


@pytest.mark.slow
def test_an_outage_behind_two_ties_is_not_denied(tmp_path):
    """A district of six has lost both its ties to a grid of 144, which is too wide, and five sites say so."""
    side, district = 12, [f"d{k}" for k in range(6)]
    grid = [(k, k + step) for k in range(side**2) for step in (1, side) if k + step < side**2]
    ring = [(one, district[k - 1]) for k, one in enumerate(district)]
    links = [f"{a}-{b},{a},{b}" for a, b in [*grid, *ring, (140, "d0"), (100, "d3")]]
    sites = [f"{k},{'no' if k else 'yes'}," for k in range(side**2)] + [f"{d},no,true" for d in district[1:]]
    (tmp_path / "supply.dl").write_text(SUPPLY)
    tables = {"Site": " ".join(["id,source,alarm d0,no,", *sites]), "Link": " ".join(["id,a,b", *links])}
    sampled = {"approximate": True, "seconds": 2, "strategy": Strategy(without=("sparse",))}
    result = from_files(tmp_path, MESH, **tables).query("Link[140-d0].up", **sampled)

    down, margin = result["Link[140-d0].up"]["false"], result.widest_margin
    assert not result.exact and 0.5 < down <= 1 and abs(down - 0.999) <= margin


@pytest.mark.parametrize(
    "command",
    [
        ["query", "Fault.present"],
        ["query", "Fault[0].present", "Fault[1].present", "--joint"],
        ["query", "Fault.present", "--select", "FROM result"],
        ["ask", "?- Fault.present(F)."],
        ["why", "Fault[0].present=true"],
        ["sensitivity", "Fault[0].present=true"],
        ["voi", "Fault[0].present"],
        ["importance", "Fault[0].present=true", "--among", "Fault[0].present"],
        ["sample"],
    ],
    ids=" ".join,
)
def test_where_the_methods_cannot_tell_the_status_is_3(command, tmp_path):
    rare_causes(tmp_path, np.random.default_rng(13))
    outcome = run(
        command[0], tmp_path, *command[1:], "--approximate", "--max-table", 4, "--seconds", 0.001, "--seed", 1
    )
    assert outcome.status == 3 and outcome.out and "cannot tell" in outcome.err
