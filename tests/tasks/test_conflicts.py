"""Conflicts are minimal, and `check` finds them all."""

import itertools
import random
from collections import Counter, defaultdict

import pytest

import prmkb
from tests.bases import from_files
from tests.conftest import ROOT
from tests.plant import plant, write

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning")
SIZE = 8
ROWS = {"1.0, 0.0": {0}, "0.0, 1.0": {1}, "0.4, 0.6": {0, 1}}


def random_network(rng):
    """Return a model with many zeros, and all its possible worlds."""
    lines, worlds = [], list(itertools.product((0, 1), repeat=SIZE))
    for child in range(SIZE):
        parents = rng.sample(range(child), min(child, rng.randint(0, 2)))
        rows = {
            states: rng.choice(list(ROWS)) if parents else "0.4, 0.6"
            for states in itertools.product((0, 1), repeat=len(parents))
        }
        worlds = [w for w in worlds if w[child] in ROWS[rows[tuple(w[parent] for parent in parents)]]]
        rules = (f"{', '.join('ab'[s] for s in states)}: {row};" for states, row in rows.items())
        reads = f"dependson {', '.join(f'x{parent}' for parent in parents)} {{ {' '.join(rules)} }}"
        lines.append(f"two x{child} {reads if parents else '{ [0.4, 0.6] }'};")
    return f"type two labels(a, b);\nclass Net {{ {' '.join(lines)} }}", worlds


def grouped(conflicts):
    groups = defaultdict(list)
    for number, target, _ in conflicts:
        groups[number].append(target)
    return list(groups.values())


@pytest.mark.parametrize("seed", range(8))
def test_conflicts_are_minimal_and_the_rest_is_possible(seed, tmp_path):
    rng = random.Random(seed)
    model, worlds = random_network(rng)
    kb = prmkb.open(*write(tmp_path, {"model.o3prm": model}))

    def possible(names):
        return any(all(world[int(name[1:])] == states[name] for name in names) for world in worlds)

    for _ in range(3):
        states = {f"x{k}": rng.randrange(2) for k in rng.sample(range(SIZE), 6)}
        conflicts = grouped(kb.check({name: "ab"[state] for name, state in states.items()}))
        for conflict in conflicts:
            assert not possible(conflict)
            assert all(possible(set(conflict) - {name}) for name in conflict)
        assert possible(set(states).difference(*conflicts))


def test_a_conflict_is_stored_with_a_warning_and_refuses_the_queries_that_touch_it(tmp_path):
    kb = plant(tmp_path)
    kb.load(*write(tmp_path, {"Hall.csv": "id\n3"}))
    named = r"Pump\[9\].idle=false, Unit\[7\].idle=true cannot hold"
    with pytest.warns(prmkb.PrmkbWarning, match=named):
        kb.observe("Unit[7].idle=true", "Unit[9].idle=false", "Unit.load=low")
    with pytest.raises(prmkb.ImpossibleEvidenceError, match=named):
        kb.query("Unit[7].idle")
    with pytest.warns(prmkb.PrmkbWarning, match="conflict in a component"):
        assert kb.query("Hall[3].dark").exact
    kb.load(*write(tmp_path, {"Unit.csv": "id,feed\n8,"}))
    assert list(kb.check()) == []
    assert kb.query("Unit[8].idle")["Unit[8].idle"]["false"] == 1


def test_check_finds_every_wrong_parent_in_a_large_pedigree(tmp_path):
    families, wrong = range(2000), set(random.Random(0).sample(range(2000), 20))
    lines = ["id,sire,dam,test"]
    for k in families:
        lines += [
            f"s{k},,,clear",
            f"d{k},,,carrier",
            f"a{k},s{k},d{k},{'affected' if k in wrong else 'clear'}",
        ]
        lines += [f"b{k},s{k},d{k},carrier", f"c{k},s{k},d{k},"]
    kb = prmkb.open()
    kb.load(ROOT / "fixtures/pedigree/model.o3prm", *write(tmp_path, {"Animal.csv": "\n".join(lines)}))
    conflicts = list(kb.check())
    assert sorted(map(sorted, grouped(conflicts))) == sorted(
        [f"Animal[a{k}].test", f"Animal[s{k}].test"] for k in wrong
    )
    listed = "\n".join(["conflict,target,finding", *(",".join(map(str, row)) for row in conflicts)])
    assert kb.observe(retract=write(tmp_path, {"conflicts.csv": listed})).findings.removed == 40
    sound = min(set(families) - wrong)
    assert kb.query("Animal.genotype")[f"Animal[c{sound}].genotype"]["carrier"] == pytest.approx(0.5)


@pytest.mark.slow
def test_among_a_million_findings_the_few_conflicts_are_found(tmp_path):
    marks = [f"mark{k}" for k in range(49)]
    model = f"""class Cell {{
        Cell parent;
        boolean on dependson parent.on {{ false: 0.5, 0.5; true: 0.0, 1.0; }} otherwise {{ [0.5, 0.5] }};
        {" ".join(f"boolean {mark} {{ [0.5, 0.5] }};" for mark in marks)}
    }}"""
    table = "\n".join(["id,parent", *(f"{k},{k - 1 if k % 2 else ''}" for k in range(20_000))])
    kb = prmkb.open()
    kb.load(*write(tmp_path, {"model.o3prm": model, "Cell.csv": table}))
    wrong = range(1, 20_000, 1000)
    findings = {f"Cell.{name}": True for name in ["on", *marks]} | {f"Cell[{k}].on": False for k in wrong}
    assert kb.observe(findings).findings.added == 1_000_000

    assert grouped(kb.check()) == [[f"Cell[{k - 1}].on", f"Cell[{k}].on"] for k in wrong]


def tangle(folder, states):
    """Forty variables, each pair of which is found to differ."""
    names, rows = [f"s{k}" for k in range(states)], ", ".join([str(1 / states)] * states)
    same = " ".join(f"{name}, {name}: 1, 0;" for name in names)
    model = f"""
        type side labels({", ".join(names)});
        class P {{ side on {{ [{rows}] }}; }}
        class Pair {{ P a; P b; boolean differ dependson a.on, b.on {{ *, *: 0, 1; {same} }}; }}"""
    pairs = " ".join(f"{a}-{b},{a},{b},true" for a in range(40) for b in range(a))
    people = " ".join(["id", *map(str, range(40))])
    with pytest.warns(prmkb.PrmkbWarning, match="impossible|too wide to check"):
        return from_files(folder, model, P=people, Pair=f"id,a,b,differ {pairs}")


def test_local_conflicts_are_found_in_a_part_that_is_too_wide(tmp_path):
    with tangle(tmp_path, 2) as kb:
        conflicts = kb.check()
        with pytest.raises(prmkb.ImpossibleEvidenceError):
            kb.query("P[0].on", approximate=True, seconds=0.1)

    sizes = Counter(number for number, *_ in conflicts).values()
    assert sizes and all(size % 2 for size in sizes)  # only an odd cycle cannot alternate


def test_check_does_not_call_sound_what_it_could_not_check(tmp_path):
    with tangle(tmp_path, 32) as kb, pytest.raises(prmkb.TooWideError, match="too tangled to check"):
        kb.check()
