"""`cuts` against enumeration on random logic and meshes, and against SCRAM on published fault trees."""

import json
import random
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass
from itertools import product

import numpy as np
import pytest
from lxml import etree

import prmkb
from prmkb.inference.cuts.functions import Nodes
from prmkb.inference.settings import Strategy
from tests.bases import from_files, records
from tests.conftest import ROOT, SHARED, needs_shared
from tests.oracle import cuts as oracle
from tests.oracle.comparison import close

WAYS = [{"strategy": Strategy(forced=name)} for name in ("diagram", "cut search")]
SEEDS = [*range(7), *(pytest.param(k, marks=pytest.mark.slow) for k in range(7, 24))]
BACKBONE, LAKE = ROOT / "fixtures/backbone", "Site[lake].served=false"


@dataclass
class Worlds:
    """Each array has an axis for each of the causes."""

    names: list[str]
    holds: np.ndarray
    prior: np.ndarray
    likelihood: np.ndarray | float = 1.0
    is_fault_tree: bool = False

    @property
    def states(self):
        if self.is_fault_tree:
            return [1] * len(self.names)
        priors = [np.moveaxis(self.prior, k, 0).reshape(2, -1).sum(axis=1) for k in range(len(self.names))]
        return oracle.cause_states(self.holds, priors)

    @property
    def posterior(self):
        return self.prior * self.likelihood / (self.prior * self.likelihood).sum()

    def assert_cuts(self, kb, goal, top, order, **options):
        states = self.states
        literals = [(name, ["false", "true"][state]) for name, state in zip(self.names, states, strict=True)]
        truth = {
            frozenset(literals[k] for k in chosen): figures
            for chosen, figures in oracle.rows(self.holds, states, self.posterior).items()
            if order is None or len(chosen) <= order
        }
        assert list(kb.cuts(goal, order=order, count=True, **options)) == sorted(
            Counter(map(len, truth)).items()
        )
        found = kb.cuts(goal, top, order, **options)
        likeliest = sorted((prob for prob, _ in truth.values()), reverse=True)[:top]
        assert [row["probability"] for row in records(found)] == close(likeliest)
        assert found.goal.value == close(self.posterior[self.holds].sum())
        for rank, (row, cut) in enumerate(zip(records(found), found.sets, strict=True), 1):
            assert (row["rank"], row["order"]) == (rank, len(cut))
            assert [row["probability"], row["share"]] == close(list(truth.pop(frozenset(cut.items()))))


def independent(probs):
    """Return the value of each of some causes in every world, and the worlds' probabilities."""
    values = np.indices([2] * len(probs)).astype(bool)
    return values, np.prod([np.where(each, p, 1 - p) for each, p in zip(values, probs, strict=True)], axis=0)


def random_logic(rng, folder, negates):
    """Return a knowledge base whose last gate is `top`, the value of each variable, and the prior."""
    probs = [rng.choice([0.01, 0.1, 0.1, round(rng.uniform(0.01, 0.99), 2) + 0.001]) for _ in range(8)]
    causes, prior = independent(probs)
    values = {f"e{k}": each for k, each in enumerate(causes)}
    lines = [f"boolean e{k} {{ [{1 - p}, {p}] }};" for k, p in enumerate(probs)]
    for name in [*(f"g{k}" for k in range(7)), "top"]:
        inputs = list(dict.fromkeys([*rng.sample(list(values), 3), list(values)[-1 - rng.randrange(2)]]))
        total, listed = sum(values[each].astype(int) for each in inputs), ", ".join(inputs)
        table = np.array([rng.random() < 0.5 if negates else row > 2 for row in range(8)])
        cells = ", ".join(str(int(each)) for each in [*~table, *table])
        a, b, c = (values[each] for each in inputs[:3])
        kinds = [
            (f"= exists([{listed}], true)", total > 0),
            (f"= forall([{listed}], true)", total == len(inputs)),
            (f"= atleast(2, [{listed}])", total >= 2),
            (f"dependson {', '.join(inputs[:3])} {{ [{cells}] }}", table[4 * a + 2 * b + c]),
        ]
        if negates:
            kinds += [(f"= xor([{listed}])", total % 2 == 1), (f"= forall([{listed}], false)", total == 0)]
        text, values[name] = rng.choice(kinds)
        lines.append(f"boolean {name} {text};")
    lines.append("boolean alarm dependson g3 { false: 0.9, 0.1; true: 0.2, 0.8; };")
    is_fault_tree = rng.random() < 0.4
    head = "interface FaultTree {} class model implements FaultTree" if is_fault_tree else "class model"
    kb, state = from_files(folder, f"{head} {{ {' '.join(lines)} }}"), rng.random() < 0.7
    worlds = Worlds(list(values)[:8], values["top"] == state, prior, is_fault_tree=is_fault_tree)
    options = {}
    if rng.random() < 0.4:
        options["given"] = ["alarm=true", "e1=true"]
        worlds.likelihood = np.where(values["g3"], 0.8, 0.1) * values["e1"]
    return kb, {"top": state}, worlds, options


def random_mesh(rng, folder):
    """Some links work one way only, some share a duct, and one site may lose its power."""
    ends = [(rng.randrange(k), k) for k in range(1, 6)] + [rng.sample(range(6), 2) for _ in range(4)]
    both, chance = ([rng.choice(each) for _ in ends] for each in ([True, True, False], [0.01, 0.01, 0.2]))
    ducted, weak = rng.sample(range(9), rng.choice([0, 2, 6])), rng.randrange(6)
    model = """class Duct { boolean dug { [0.97, 0.03] }; }
    class Site { param real q default 0; boolean on { ["q", "1 - q"] }; boolean served;
      boolean alarm dependson served { false: 0.1, 0.9; true: 0.99, 0.01; }; }
    class Link { Site a; Site b; Duct duct; param real q default 0;
      boolean up dependson duct.dug { false: "q", "1 - q"; true: 1, 0; } otherwise { ["q", "1 - q"] }; }"""
    folder.mkdir()
    (folder / "supply.dl").write_text("""joins(L, A, B) :- Link.a(L, A), Link.b(L, B).
    joins(L, A, B) :- Link.a(L, B), Link.b(L, A), Link.both(L, yes).
    Site.served(s0) :- Site.on(s0).
    Site.served(B) :- Site.served(A), joins(L, A, B), Link.up(L), Site.on(B).""")
    links = [
        f"l{k},s{a},s{b},{'d' if k in ducted else ''},{chance[k]},{'yes' if both[k] or k == 0 else 'no'}"
        for k, (a, b) in enumerate(ends)
    ]
    sites = [f"s{k},{0.05 if k == weak else 0}" for k in range(6)]
    kb = from_files(
        folder,
        model,
        Duct="id d",
        Site=" ".join(["id,q", *sites]),
        Link=" ".join(["id,a,b,duct,q,both", *links]),
    )
    (*up, on), intact = independent([*(1 - q for q in chance), 0.95])
    dug = independent([*(0 if k in ducted else 1 - q for k, q in enumerate(chance)), 0.95])[1]
    served = np.zeros([6, *on.shape], bool)
    served[0] = on | (weak != 0)
    for _, (k, (a, b)) in product(range(6), enumerate(ends)):
        for start, end in [(a, b), (b, a)] if both[k] or k == 0 else [(a, b)]:
            served[end] |= served[start] & up[k] & (on | (weak != end))
    names, state = [*(f"Link[l{k}].up" for k in range(9)), f"Site[s{weak}].on"], rng.random() < 0.25
    worlds, options = Worlds(names, served[5] == state, 0.97 * intact + 0.03 * dug), {}
    if rng.random() < 0.4:
        options["given"], worlds.likelihood = "Site[s4].alarm=true", np.where(served[4], 0.01, 0.9)
    return kb, {"Site[s5].served": state}, worlds, options


def random_case(seed, folder):
    rng = random.Random(seed)
    return random_mesh(rng, folder) if seed % 4 == 3 else random_logic(rng, folder, negates=seed % 4 > 0)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_sets_are_those_of_enumeration(tmp_path, seed):
    kb, goal, worlds, options = random_case(seed, tmp_path / "model")
    for way, (top, order) in product(WAYS, [(100, None), (3, 2 + seed % 3)]):
        worlds.assert_cuts(kb, goal, top, order, **options, **way)


@pytest.mark.parametrize("seed", SEEDS)
def test_fussell_vesely_is_that_of_enumeration(tmp_path, seed):
    kb, goal, worlds, options = random_case(seed, tmp_path / "model")
    states = worlds.states
    among = {name: bool(state) for name, state in zip(worlds.names, states, strict=True)}
    found = {row["variable"]: row["fussell_vesely"] for row in records(kb.importance(goal, among, **options))}
    if worlds.posterior[worlds.holds].sum():
        expected = oracle.fussell_vesely(worlds.holds, states, worlds.posterior)
        assert [found[name] or 0 for name in worlds.names] == close(expected)
    else:
        assert set(found.values()) == {None}


def test_the_search_stays_short_where_links_share_ducts(tmp_path):
    """In a grid, the two links at either far corner share a duct, and each corner can lose its power."""
    side, ducts = 6, 15
    ends = [(k, k + 1) for k in range(side**2) if (k + 1) % side]
    ends += [(k, k + side) for k in range(side**2 - side)]
    (tmp_path / "supply.dl").write_text((BACKBONE / "supply.dl").read_text())
    kb = from_files(
        tmp_path,
        (BACKBONE / "model.o3prm").read_text(),
        Duct="id " + " ".join(map(str, range(ducts))),
        Site="id,gateway " + " ".join(f"{k},{'no' if k else 'yes'}" for k in range(side**2)),
        Link="id,a,b,duct " + " ".join(f"{k},{a},{b},{k % ducts}" for k, (a, b) in enumerate(ends)),
    )
    found = kb.cuts("Site[35].served=false", top=20, seconds=0.5, strategy=Strategy(forced="cut search"))

    in_one_duct = 0.005 + 0.995 * 0.004**2
    assert [row["probability"] for row in records(found)[:4]] == close([in_one_duct] * 2 + [0.002] * 2)


def test_an_action_takes_its_variable_out_of_the_sets():
    kb = prmkb.open(BACKBONE)
    found = kb.cuts(LAKE, top=2, do="Link[L7].up=false")
    assert found.sets[0] == {"Link[L8].up": "false"}
    assert records(found)[0]["probability"] == close(0.005 + 0.995 * 0.0004 * 28)
    assert list(kb.cuts(LAKE, do="Site[lake].powered=false")) == [(1, 0, 1.0, 1.0, "")]
    assert list(kb.cuts(LAKE, do="Site[lake].served=true")) == []


def test_json_maps_each_cause_to_its_state_and_a_result_replaces_the_last(tmp_path):
    kb = prmkb.open(BACKBONE)
    first = json.loads(kb.cuts(LAKE).to_json())[0]
    assert list(first) == ["rank", "order", "probability", "share", "cut"]
    assert first["cut"] == {"Link[L7].up": "false", "Link[L8].up": "false"}
    for name, count in product(["cuts.json", "cuts.csv"], [False, False, True, False]):
        prmkb.write(kb.cuts(LAKE, count=count), tmp_path / name)


def test_counts_past_63_bits(tmp_path):
    events = "".join(f"boolean e{k} {{ [0.9, 0.1] }};" for k in range(140))
    gates = "".join(f"boolean g{k} = or([e{2 * k}, e{2 * k + 1}]);" for k in range(70))
    tops = "".join(f"boolean all{n} = and([{', '.join(f'g{k}' for k in range(n))}]);" for n in (61, 70))
    kb = from_files(tmp_path, f"class model {{ {events} {gates} {tops} }}")
    assert list(kb.cuts("all61=true", count=True)) == [(61, 2**61)]
    assert list(kb.cuts("all70=true", count=True)) == [(70, 2.0**70)]


@pytest.mark.parametrize(
    ("source", "goal", "options", "message"),
    [
        ("backbone", "Site.served=false", {}, "stands for 9 variables"),
        ("backbone", "Site[lake].answers=false", {}, "is left to chance"),
        ("backbone", LAKE, {"top": 0}, "top"),
        ("backbone", LAKE, {"order": 1.5}, "order"),
        ("backbone", LAKE, {"count": True, "max_table": 8}, "none fits"),
    ],
)
def test_refusals(source, goal, options, message):
    with pytest.raises(prmkb.PrmkbError, match=message):
        prmkb.open(ROOT / "fixtures" / source).cuts(goal, **options)


def test_a_cause_of_three_states_must_be_fixed(tmp_path):
    kb = from_files(
        tmp_path,
        """type level labels(low, normal, high);
        class model { level a { [0.2, 0.5, 0.3] }; boolean b { [0.9, 0.1] };
          boolean full = exists(a, high); boolean top = and([full, b]); }""",
    )
    with pytest.raises(prmkb.PrmkbError, match="rests on a, and a cause in a cut set must have two states"):
        kb.cuts("top=true")
    assert kb.cuts("top=true", given="a=high").sets == [{"b": "true"}]
    assert kb.cuts("top=true", do="a=low").sets == []


@needs_shared
@pytest.mark.skipif(not shutil.which("scram"), reason="SCRAM is not installed")
@pytest.mark.parametrize("name", ["chinese", "isp9603", "isp9605"])
def test_published_trees_have_the_sets_that_scram_finds(tmp_path, name):
    path, report = SHARED / f"corpus/faulttrees/{name}.xml", tmp_path / "report.xml"
    subprocess.run(["scram", "--bdd", "-o", report, path], check=True)
    result = etree.parse(report).find("results/sum-of-products")
    theirs = {frozenset(event.get("name") for event in each) for each in result}
    kb, goal = prmkb.open(path), {result.get("name"): True}
    assert set(map(frozenset, kb.cuts(goal, top=10_000).sets)) == theirs
    assert dict(kb.cuts(goal, count=True)) == Counter(map(len, theirs))
    searched = kb.cuts(goal, top=10_000, order=3, **WAYS[1])
    assert set(map(frozenset, searched.sets)) == {each for each in theirs if len(each) <= 3}


def test_nodes_are_in_the_order_of_their_levels_however_many_there_are():
    levels = 70_000
    level = np.append([levels, levels], np.arange(levels)[::-1])
    low, high = np.append([0, 1, 0], np.arange(2, levels + 1)), np.append(0, np.ones(levels + 1, np.int64))
    nodes = Nodes.below(np.array([levels + 1]), level, low, high)
    assert (nodes.level == level).all() and (nodes.low == low).all()
