"""Meshes on sparse tables, against the enumeration of their worlds and against published answers."""

import csv
import itertools
import json
import random
from dataclasses import dataclass

import numpy as np
import pytest

import prmkb
from prmkb.errors import ImpossibleEvidenceError, TooWideError
from prmkb.inference.settings import Strategy
from tests.bases import from_files, records
from tests.conftest import SHARED, needs_shared

SPARSE = Strategy(forced="sparse")
DUG, UNPOWERED, MISSED, FALSE_ALARM = 0.01, 0.003, 0.02, 0.001
MODEL = f"""
class Duct {{ boolean dug {{ [{1 - DUG}, {DUG}] }}; }}
class Site {{ boolean powered {{ [{UNPOWERED}, {1 - UNPOWERED}] }}; boolean served;
  boolean alarm dependson served {{
    false: {MISSED}, {1 - MISSED}; true: {1 - FALSE_ALARM}, {FALSE_ALARM}; }}; }}
class Link {{ Site a; Site b; Duct duct; param real q default 0.1;
  boolean up dependson duct.dug {{ false: "q", "1 - q"; true: 1, 0; }}; }}"""
RULES = """
joins(L, A, B) :- Link.a(L, A), Link.b(L, B).
joins(L, A, B) :- Link.a(L, B), Link.b(L, A), Link.both(L, yes).
Site.served(S) :- Site.source(S, yes), Site.powered(S).
Site.served(B) :- Site.served(A), joins(L, A, B), Link.up(L), Site.powered(B).
"""
SITES, LINKS, DUCTS = 5, 8, 2


@dataclass
class Worlds:
    """A random mesh with links one way and both, sites that fail, shared ducts and one or two sources."""

    kb: prmkb.KnowledgeBase
    tables: dict
    arcs: list
    sources: list
    up: np.ndarray
    powered: np.ndarray
    dug: np.ndarray
    prior: np.ndarray

    def served(self, up=None):
        up = self.up if up is None else up
        served = self.powered & np.isin(np.arange(SITES), self.sources)[:, None]
        for _ in range(SITES):
            for link, a, b in self.arcs:
                served[b] |= served[a] & up[link] & self.powered[b]
        return served

    def weights(self, alarms):
        weights = self.prior.copy()
        for site, rings in alarms.items():
            ringing = np.where(self.served()[site], FALSE_ALARM, 1 - MISSED)
            weights *= ringing if rings else 1 - ringing
        return weights

    def variables(self):
        tables = {"Site.served": self.served(), "Link.up": self.up, "Duct.dug": self.dug}
        return {
            name.replace(".", f"[{k}]."): row for name, rows in tables.items() for k, row in enumerate(rows)
        }


@pytest.fixture(scope="module", params=range(3))
def mesh(request, tmp_path_factory):
    rng, folder = random.Random(request.param), tmp_path_factory.mktemp("mesh")
    ends = [(k, k + 1) for k in range(SITES - 1)]
    ends += [rng.sample(range(SITES), 2) for _ in range(LINKS - len(ends))]
    links = [(a, b, rng.randrange(DUCTS), rng.choice([1e-4, 0.02, 0.3]), rng.random() < 0.7) for a, b in ends]
    sources = [0, *rng.sample([1, 2], request.param % 2)]
    (folder / "supply.dl").write_text(RULES)
    tables = {
        "Duct": "id 0 1",
        "Site": "id,source " + " ".join(f"{k},{'yes' if k in sources else 'no'}" for k in range(SITES)),
        "Link": "id,a,b,duct,q,both "
        + " ".join(
            f"{k},{a},{b},{d},{q},{'yes' if both else 'no'}" for k, (a, b, d, q, both) in enumerate(links)
        ),
    }
    kb = from_files(folder, MODEL, **tables)
    bits = np.indices([2] * (LINKS + SITES + DUCTS)).reshape(LINKS + SITES + DUCTS, -1).astype(bool)
    up, powered, dug = np.split(bits, [LINKS, LINKS + SITES])
    prior = np.where(dug, DUG, 1 - DUG).prod(axis=0) * np.where(powered, 1 - UNPOWERED, UNPOWERED).prod(
        axis=0
    )
    for k, (_, _, duct, q, _) in enumerate(links):
        prior *= np.where(dug[duct], ~up[k], np.where(up[k], 1 - q, q))
    arcs = [(k, a, b) for k, (a, b, *_) in enumerate(links)]
    arcs += [(k, b, a) for k, (a, b, _, _, both) in enumerate(links) if both]
    with kb:
        yield Worlds(kb, tables, arcs, sources, up, powered, dug, prior)


ALARMS = {4: True, 3: True, 1: False}
GIVEN = {f"Site[{site}].alarm": rings for site, rings in ALARMS.items()}
TARGETS = ("Site.served", "Link.up", "Duct.dug")
GOAL = "Site[4].served=false"


def chance(weights, event):
    return weights[event].sum() / weights.sum()


def test_all_marginals_are_exact(mesh):
    given = GIVEN | {"Site[2].served": True, "Link[6].up": False}
    weights = mesh.weights(ALARMS) * mesh.served()[2] * ~mesh.up[6]
    result = mesh.kb.query(*TARGETS, given=given, strategy=SPARSE)

    assert mesh.kb.explain(*TARGETS, given=given, strategy=SPARSE).method == "sparse"
    assert result.exact
    for name, holds in mesh.variables().items():
        for state, event in (("true", holds), ("false", ~holds)):
            assert result[name][state] == pytest.approx(chance(weights, event), rel=1e-9, abs=0)


@pytest.mark.parametrize("floor", [1e-3, 1e-5, 1e-8])
@pytest.mark.parametrize("alarms", [{}, ALARMS])
def test_the_truth_never_leaves_a_proved_margin(mesh, floor, alarms):
    coarse = Strategy(forced="sparse", floor=floor)
    result = mesh.kb.query(*TARGETS, given=GIVEN if alarms else {}, approximate=True, strategy=coarse)
    weights = mesh.weights(alarms)

    assert result.margins_are_proved
    assert not result.exact
    for name, holds in mesh.variables().items():
        assert abs(result[name]["true"] - chance(weights, holds)) <= result.margins[name]
    if not alarms:
        assert result.widest_margin < 300 * floor


def test_the_best_world(mesh):
    weights = mesh.weights(ALARMS)
    best = mesh.kb.mpe("Link.up", "Site.powered", "Duct.dug", given=GIVEN, strategy=SPARSE)

    assert best.log_probability == pytest.approx(np.log(weights.max()), abs=1e-9)


def test_an_action_after_the_findings(mesh):
    weights, repaired = mesh.weights(ALARMS), mesh.up.copy()
    repaired[3] = True
    result = mesh.kb.query("Site.served", given=GIVEN, do="Link[3].up=true", strategy=SPARSE)

    for site, served in enumerate(mesh.served(repaired)):
        assert result[f"Site[{site}].served"]["false"] == pytest.approx(chance(weights, ~served), rel=1e-9)


@pytest.mark.parametrize("goal", [GOAL, "Site.served=false"])
def test_every_repair_is_weighed(mesh, goal):
    weights = mesh.weights(ALARMS)
    rows = records(mesh.kb.importance(goal, "Link.up=true", given=GIVEN, strategy=SPARSE))
    found = {row["variable"]: row["if_so"] for row in rows}

    for link in range(LINKS):
        repaired = mesh.up.copy()
        repaired[link] = True
        cut_off = [chance(weights, ~served) for served in mesh.served(repaired)]
        assert found[f"Link[{link}].up"] == pytest.approx(
            cut_off[4] if goal == GOAL else sum(cut_off), rel=1e-9
        )


def test_the_best_repairs_are_chosen_by_their_options(mesh, tmp_path):
    model = MODEL.replace(
        "boolean served;", "boolean served; boolean restored; utility loss dependson restored { [-50, 0] };"
    )
    model += "class Repair { Link link; decision boolean done; utility cost dependson done { [0, -3] }; }"
    rules = RULES + RULES.replace("served", "restored").replace("Link.up", "works")
    (tmp_path / "supply.dl").write_text(
        rules + "works(L) :- Link.up(L). works(L) :- Repair.link(R, L), Repair.done(R)."
    )
    weights, values = mesh.weights(ALARMS), {}
    for option in itertools.product([False, True], repeat=3):
        repaired = mesh.up.copy()
        repaired[1:4] |= np.array(option)[:, None]
        values[option] = -3 * sum(option) - 50 * sum(chance(weights, ~each) for each in mesh.served(repaired))
    best = max(values, key=values.get)
    with from_files(tmp_path, model, Repair="id,link 1,1 2,2 3,3", **mesh.tables) as kb:
        result = kb.decide(given=GIVEN, strategy=SPARSE)

    assert [row["state"] == "true" for row in records(result.rows())] == list(best)
    assert result.expected_utility == pytest.approx(values[best], rel=1e-9)


def test_findings_that_no_world_allows_are_refused(mesh):
    with pytest.raises(ImpossibleEvidenceError):
        mesh.kb.query("Link.up", given={"Site[4].served": True, "Site[4].powered": False}, strategy=SPARSE)


def test_drawn_worlds_follow_the_posterior(mesh):
    drawn = mesh.kb.sample(2000, given=GIVEN, seed=1, strategy=SPARSE).to_pandas()
    share = (drawn["Site[4].served"].astype(str).str.lower() == "false").mean()

    assert share == pytest.approx(chance(mesh.weights(ALARMS), ~mesh.served()[4]), abs=0.04)


def real_network(name, folder):
    networks = SHARED / "corpus/networks"
    kb = prmkb.open(folder / "net.duckdb")
    kb.load(networks / "model.o3prm", networks / "supply.dl", *sorted((networks / name).iterdir()))
    return kb


@needs_shared
@pytest.mark.parametrize(
    "name", ["power_300", "water_ky4", pytest.param("water_Net6", marks=pytest.mark.slow)]
)
def test_real_networks_are_exact_by_default(name, tmp_path):
    answers = json.loads((SHARED / "corpus/networks/answers.json").read_text())[name]
    with real_network(name, tmp_path) as kb:
        result = kb.query("Site.served")

    assert result.exact
    assert result.margins_are_proved
    assert 0 < max(result.margins.values()) < 1e-18
    assert "margin" not in result.rows().columns
    for site in answers.keys() - {"some site"}:
        expected = pytest.approx(answers[site]["cut_off"], rel=1e-11, abs=answers[site]["bound"])
        assert result[f"Site[{site}].served"]["false"] == expected


@needs_shared
def test_an_outage_in_a_real_network_is_found_or_refused(tmp_path):
    with (SHARED / "faults/approx-misses-outage/ky4-alarms.csv").open() as file:
        given = {f"Site[{row['id']}].alarm": row["alarm"] for row in csv.DictReader(file)}
    with real_network("water_ky4", tmp_path) as kb:
        result = kb.query("Site[J-140].served", given=given)
        with pytest.raises(TooWideError):
            kb.query("Site[J-140].served", given=given, seconds=0.02)
        with pytest.raises(TooWideError, match="worlds with many failures") as refusal:
            kb.query("Site[J-140].served", given=given, memory="8MB")

    assert "cells" not in str(refusal.value)
    assert result.exact
    assert result["Site[J-140].served"]["false"] == pytest.approx(0.999999, abs=1e-6)
