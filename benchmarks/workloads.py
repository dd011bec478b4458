"""Seeded workloads, written as a user would bring them: one model file and a CSV per class.

    python -m benchmarks.workloads datacenter 10000 out/           about 10,000 instances
    python -m benchmarks.workloads random 1000 out/ --domain 4     random classes, bounded width
    python -m benchmarks.workloads pipeline 3000 out/ --domain 16  a repeated unit, in a tree
    python -m benchmarks.workloads school 1000 out/                too wide to solve exactly
    python -m benchmarks.workloads machines 100 out/ --steps 50    independent hidden chains
    python -m benchmarks.workloads epidemic 100 out/ --steps 50    one chain that many people reflect
    python -m benchmarks.workloads flu 100 out/ --steps 50         that, with people who stay ill

Readings over time go into a Parquet table under later/, for `prmkb observe`.
The evidence is always possible. The tests hold reference answers for seed 0, so the order of the
random draws must not change.
"""

import argparse
import csv
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.parquet import BLANK, Codes, write_codes

Rng = np.random.Generator
Column = list[str]
BOOLEAN = ["false", "true"]
SENSORS = ["vibration", "scrap", "travels", "fever"]


@dataclass(frozen=True)
class Options:
    seed: int = 0
    domain: int = 2  # states of an attribute, in `random` and `pipeline`
    observed: float = 0.02  # share of variables with evidence, in `random` and over time
    steps: int = 50


DEFAULTS = Options()


@dataclass(frozen=True)
class Readings:
    """Boolean readings, drawn step by step as they are written, so they can be written only once."""

    of: str  # a class
    steps: Iterator[Codes]  # for each step, attribute -> every instance's state, or BLANK


@dataclass(frozen=True)
class Workload:
    model: str
    tables: dict[str, dict[str, Column]]  # file stem -> column -> cells
    slots: dict[str, str] = field(default_factory=dict)  # slot -> class of bare ids in its cells
    readings: Readings | None = None


def draw(rng: Rng, probabilities: np.ndarray) -> np.ndarray:
    """One state per row of `probabilities`."""
    u = rng.random((len(probabilities), 1))
    return np.asarray((u > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1))


def coin(rng: Rng, p_true: np.ndarray) -> np.ndarray:
    return (rng.random(p_true.shape) < p_true).astype(int)


def glimpse(rng: Rng, states: np.ndarray, rate: float) -> np.ndarray:
    """Each of `states` with probability `rate`, and otherwise BLANK."""
    return np.where(rng.random(len(states)) < rate, states, BLANK)


def seen(rng: Rng, states: np.ndarray, labels: list[str], rate: float) -> Column:
    """The labels of a glimpse of `states`, with an empty cell for each blank."""
    return list(np.array([*labels, ""], dtype=object)[glimpse(rng, states, rate)])


def ids(values: np.ndarray) -> Column:
    return list(map(str, values.tolist()))


def random_cpt(rng: Rng, *shape: int) -> np.ndarray:
    """Positive multiples of 1/1024, so that a reader of 32-bit floats gets the same numbers."""
    counts = (rng.dirichlet(np.ones(shape[-1]), shape[:-1]) * (1024 - shape[-1])).astype(int) + 1
    counts[..., -1] += 1024 - counts.sum(axis=-1)
    return np.asarray(counts / 1024)


def raw(cpt: np.ndarray) -> str:
    return "{ " + str(np.moveaxis(cpt, -1, 0).ravel().tolist()) + " }"


DATACENTER = """\
type wear labels(good, worn, failed);
type status labels(up, down);

class Site {
  boolean outage { [0.98, 0.02] };
  boolean heatwave { [0.9, 0.1] };
}

class Rack {
  Site site;
  boolean breaker { [0.97, 0.03] };
  boolean dark dependson site.outage, breaker {
    *, *: 0.02, 0.98;
    true, false: 0.7, 0.3;
    false, false: 0.999, 0.001;
  };
  boolean hot dependson site.heatwave { false: 0.95, 0.05; true: 0.5, 0.5; };
}

class Server {
  Rack rack;
  wear disk { [0.9, 0.08, 0.02] };
  boolean throttled dependson rack.hot { false: 0.98, 0.02; true: 0.4, 0.6; };
  status state dependson rack.dark, disk, throttled {
    false, *, false: 0.99, 0.01;
    false, *, true: 0.8, 0.2;
    false, failed, *: 0.1, 0.9;
    true, *, *: 0.01, 0.99;
  };
  boolean ping dependson state { up: 0.02, 0.98; down: 0.95, 0.05; };
  boolean smart dependson disk { good: 0.97, 0.03; worn: 0.4, 0.6; failed: 0.1, 0.9; };
}

class Service {
  Server[] replicas;
  boolean available = exists(replicas.state, up);
  boolean alert dependson available { false: 0.05, 0.95; true: 0.98, 0.02; };
}
"""


def datacenter(n: int, rng: Rng, _: Options) -> Workload:
    """Sites of 20 racks of 12 servers; a service has 2 replicas in a rack and 1 in the next."""
    sites = max(1, round(n / 341))
    rack, server = np.arange(sites * 20), np.arange(sites * 240)
    outage, heatwave = coin(rng, np.full(sites, 0.02)), coin(rng, np.full(sites, 0.1))
    breaker = coin(rng, np.full(len(rack), 0.03))
    dark = coin(rng, np.array([[0.001, 0.98], [0.3, 0.98]])[outage[rack // 20], breaker])
    hot = coin(rng, np.array([0.05, 0.5])[heatwave[rack // 20]])
    disk = draw(rng, np.tile([0.9, 0.08, 0.02], (len(server), 1)))
    throttled = coin(rng, np.array([0.02, 0.6])[hot[server // 12]])
    p_down = np.where(disk == 2, 0.9, np.array([0.01, 0.2])[throttled])
    down = coin(rng, np.where(dark[server // 12] == 1, 0.99, p_down))
    home, k = np.repeat(rack, 4), np.tile(np.arange(4), len(rack))
    neighbour = home // 20 * 20 + (home + 1) % 20
    replicas = np.stack([home * 12 + 3 * k, home * 12 + 3 * k + 1, neighbour * 12 + 3 * k + 2], 1)
    available = (down[replicas] == 0).any(axis=1).astype(int)
    service = np.arange(len(home))
    tables = {
        "Site": {"id": ids(np.arange(sites))},
        "Rack": {"id": ids(rack), "site": ids(rack // 20)},
        "Server": {
            "id": ids(server),
            "rack": ids(server // 12),
            "ping": seen(rng, coin(rng, np.array([0.98, 0.05])[down]), BOOLEAN, 0.7),
            "smart": seen(rng, coin(rng, np.array([0.03, 0.6, 0.9])[disk]), BOOLEAN, 0.3),
        },
        "Service": {
            "id": ids(service),
            "alert": seen(rng, coin(rng, np.array([0.95, 0.02])[available]), BOOLEAN, 0.5),
        },
        "Service.replicas": {"id": ids(np.repeat(service, 3)), "replicas": ids(replicas.ravel())},
    }
    return Workload(DATACENTER, tables, {"site": "Site", "rack": "Rack", "replicas": "Server"})


def random_classes(n: int, rng: Rng, options: Options) -> Workload:
    """Five classes of 15 attributes with 0 to 4 slots, on a random partial 4-tree."""
    attributes, shared, domain = 15, 3, options.domain
    labels = [f"s{k}" for k in range(domain)]
    lines = [f"type state labels({', '.join(labels)});", "interface Part {"]
    lines += [f"  state a{a};" for a in range(attributes - shared, attributes)] + ["}"]
    classes = []
    for c in range(5):
        parents: list[list[tuple[int | None, int]]] = [
            [(None, int(p)) for p in rng.choice(a, min(a, int(rng.integers(1, 3))), replace=False)]
            if a
            else []
            for a in range(attributes)
        ]
        for slot in range(c):
            parents[rng.integers(attributes)].append((slot, attributes - 1 - int(rng.integers(shared))))
        classes.append((parents, [random_cpt(rng, *[domain] * (len(p) + 1)) for p in parents]))
        lines += [f"class C{c} implements Part {{"] + [f"  Part r{slot};" for slot in range(c)]
        for a, (ps, t) in enumerate(zip(*classes[-1], strict=True)):
            names = ", ".join(f"a{p}" if s is None else f"r{s}.a{p}" for s, p in ps)
            lines.append(f"  state a{a} {'dependson ' + names if ps else ''} {raw(t)};")
        lines.append("}")

    cliques, targets = [[0, 1, 2, 3]], np.full((n, 4), -1)
    for i in range(4, n):
        clique = rng.permutation(cliques[rng.integers(len(cliques))]).tolist()
        count = rng.choice(5, p=[0.05, 0.45, 0.3, 0.15, 0.05])
        targets[i, :count] = clique[:count]
        cliques.append([*clique[:3], i])
    kind, depth = (targets >= 0).sum(axis=1), np.zeros(n + 1, int)
    for i, row in enumerate(targets.tolist()):
        depth[i] = 1 + max(depth[j] for j in row)

    states = np.zeros((n, attributes), int)
    for level in range(1, depth.max() + 1):
        for c, (parents, cpts) in enumerate(classes):
            rows = np.flatnonzero((depth[:n] == level) & (kind == c))
            for a in range(attributes):
                given = tuple(states[rows if s is None else targets[rows, s], p] for s, p in parents[a])
                states[rows, a] = draw(rng, np.broadcast_to(cpts[a][given], (len(rows), domain)))

    tables = {}
    for c in range(5):
        rows = np.flatnonzero(kind == c)
        table = {"id": ids(rows)}
        for slot in range(c):
            table[f"r{slot}"] = [f"C{kind[j]}[{j}]" for j in targets[rows, slot]]
        for a in range(attributes):
            table[f"a{a}"] = seen(rng, states[rows, a], labels, options.observed)
        tables[f"C{c}"] = table
    return Workload("\n".join(lines) + "\n", tables)


def pipeline(n: int, rng: Rng, options: Options) -> Workload:
    """No class has a costly inner attribute, but the three together hide four wide ones."""
    d, unit = options.domain, np.arange(n // 3)
    model = f"""\
type level labels({", ".join(f"s{k}" for k in range(d))});
interface Feed {{ boolean ok; }}
class Well implements Feed {{
  boolean ok {{ [0.125, 0.875] }};
}}
class Pump {{
  Feed feed;
  level flow dependson feed.ok {raw(random_cpt(rng, 2, d))};
  level heat dependson flow {raw(random_cpt(rng, d, d))};
}}
class Filter {{
  Pump pump;
  level flow dependson pump.flow, pump.heat {raw(random_cpt(rng, d, d, d))};
  level dirt dependson pump.flow, flow {raw(random_cpt(rng, d, d, d))};
}}
class Valve implements Feed {{
  Filter filter;
  boolean ok dependson filter.flow, filter.dirt {raw(random_cpt(rng, d, d, 2))};
  boolean alarm dependson ok {{ false: 0.25, 0.75; true: 0.875, 0.125; }};
}}
"""
    feed = ["Well[0]"] + [f"Valve[{rng.integers(k)}]" for k in unit[1:]]
    alarm = seen(rng, coin(rng, np.full(len(unit), 0.4)), BOOLEAN, 0.5)
    tables = {
        "Well": {"id": ["0"]},
        "Pump": {"id": ids(unit), "feed": feed},
        "Filter": {"id": ids(unit), "pump": ids(unit)},
        "Valve": {"id": ids(unit), "filter": ids(unit), "alarm": alarm},
    }
    return Workload(model, tables, {"pump": "Pump", "filter": "Filter"})


SCHOOL = """\
type level labels(low, high);
type mark labels(A, B, C);

class Student {
  level ability { [0.7, 0.3] };
}

class Course {
  level difficulty { [0.6, 0.4] };
}

class Enrolment {
  Student student;
  Course course;
  mark grade dependson student.ability, course.difficulty {
    low, low: 0.3, 0.4, 0.3;
    low, high: 0.05, 0.25, 0.7;
    high, low: 0.9, 0.08, 0.02;
    high, high: 0.5, 0.3, 0.2;
  };
}
"""


def school(n: int, rng: Rng, _: Options) -> Workload:
    """n students who each take 4 of n / 10 courses."""
    courses = max(4, n // 10)
    ability, difficulty = coin(rng, np.full(n, 0.3)), coin(rng, np.full(courses, 0.4))
    student = np.repeat(np.arange(n), 4)
    course = np.concatenate([rng.choice(courses, 4, replace=False) for _ in range(n)])
    marks = np.array([[[0.3, 0.4, 0.3], [0.05, 0.25, 0.7]], [[0.9, 0.08, 0.02], [0.5, 0.3, 0.2]]])
    grade = draw(rng, marks[ability[student], difficulty[course]])
    tables = {
        "Student": {"id": ids(np.arange(n))},
        "Course": {"id": ids(np.arange(courses))},
        "Enrolment": {
            "id": ids(np.arange(4 * n)),
            "student": ids(student),
            "course": ids(course),
            "grade": seen(rng, grade, ["A", "B", "C"], 0.9),
        },
    }
    return Workload(SCHOOL, tables, {"student": "Student", "course": "Course"})


MACHINES = """\
type condition labels(good, worn, broken);

class Machine {
  condition health dependson prev.health {
    good: 0.95, 0.04, 0.01;
    worn: 0.05, 0.85, 0.10;
    broken: 0.30, 0.00, 0.70;
  } initially { [0.9, 0.1, 0.0] };
  boolean vibration dependson health { good: 0.9, 0.1; worn: 0.4, 0.6; broken: 0.2, 0.8; };
  boolean scrap dependson health { good: 0.98, 0.02; worn: 0.9, 0.1; broken: 0.1, 0.9; };
}
"""


def machines(n: int, rng: Rng, options: Options) -> Workload:
    sensors = {"vibration": np.array([0.1, 0.6, 0.8]), "scrap": np.array([0.02, 0.1, 0.9])}
    wear = np.array([[0.95, 0.04, 0.01], [0.05, 0.85, 0.10], [0.30, 0.0, 0.70]])

    def steps() -> Iterator[Codes]:
        health = draw(rng, np.tile([0.9, 0.1, 0.0], (n, 1)))
        for _ in range(options.steps):
            yield {name: glimpse(rng, coin(rng, p[health]), options.observed) for name, p in sensors.items()}
            health = draw(rng, wear[health])

    return Workload(MACHINES, {"Machine": {"id": ids(np.arange(n))}}, readings=Readings("Machine", steps()))


EPIDEMIC = """\
class Town {
  boolean epidemic dependson prev.epidemic { false: 0.95, 0.05; true: 0.2, 0.8; }
    initially { [0.9, 0.1] };
}

class Person {
  Town town;
  boolean travels dependson town.epidemic { false: 0.7, 0.3; true: 0.72, 0.28; };
  boolean sick dependson town.epidemic, travels {
    false, false: 0.99, 0.01;
    false, true: 0.98, 0.02;
    true, false: 0.98, 0.02;
    true, true: 0.95, 0.05;
  };
  boolean fever dependson sick { false: 0.95, 0.05; true: 0.2, 0.8; };
}
"""


def town(model: str, n: int, steps: Iterator[Codes]) -> Workload:
    tables = {"Town": {"id": ["0"]}, "Person": {"id": ids(np.arange(n)), "town": ["0"] * n}}
    return Workload(model, tables, readings=Readings("Person", steps))


def fevers(rng: Rng, sick: np.ndarray, rate: float) -> np.ndarray:
    return glimpse(rng, coin(rng, np.array([0.05, 0.8])[sick]), rate)


def epidemic(n: int, rng: Rng, options: Options) -> Workload:
    def steps() -> Iterator[Codes]:
        raging, rate = int(rng.random() < 0.1), options.observed
        for _ in range(options.steps):
            travels = coin(rng, np.full(n, (0.3, 0.28)[raging]))
            sick = coin(rng, np.array([[0.01, 0.02], [0.02, 0.05]])[raging, travels])
            yield {"travels": glimpse(rng, travels, rate), "fever": fevers(rng, sick, rate)}
            raging = int(rng.random() < (0.05, 0.8)[raging])

    return town(EPIDEMIC, n, steps())


FLU = """\
class Town {
  boolean epidemic dependson prev.epidemic { false: 0.95, 0.05; true: 0.2, 0.8; }
    initially { [0.9, 0.1] };
}

class Person {
  Town town;
  boolean sick dependson town.epidemic, prev.sick {
    false, false: 0.99, 0.01;
    true, false: 0.9, 0.1;
    *, true: 0.3, 0.7;
  } initially dependson town.epidemic { false: 0.98, 0.02; true: 0.8, 0.2; };
  boolean fever dependson sick { false: 0.95, 0.05; true: 0.2, 0.8; };
}
"""


def flu(n: int, rng: Rng, options: Options) -> Workload:
    def steps() -> Iterator[Codes]:
        raging = int(rng.random() < 0.1)
        sick = coin(rng, np.full(n, (0.02, 0.2)[raging]))
        for _ in range(options.steps):
            yield {"fever": fevers(rng, sick, options.observed)}
            raging = int(rng.random() < (0.05, 0.8)[raging])
            sick = coin(rng, np.where(sick == 1, 0.7, (0.01, 0.1)[raging]))

    return town(FLU, n, steps())


KINDS: dict[str, Callable[[int, Rng, Options], Workload]] = {
    "datacenter": datacenter,
    "random": random_classes,
    "pipeline": pipeline,
    "school": school,
    "machines": machines,
    "epidemic": epidemic,
    "flu": flu,
}


def generate(kind: str, size: int, options: Options = DEFAULTS) -> Workload:
    return KINDS[kind](size, np.random.default_rng(options.seed), options)


def write(workload: Workload, folder: Path) -> Path:
    """Write the model and its tables, and return `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.o3prm").write_text(workload.model)
    for stem, table in workload.tables.items():
        with (folder / f"{stem}.csv").open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([table, *zip(*table.values(), strict=True)])
    if readings := workload.readings:
        (folder / "later").mkdir(exist_ok=True)
        path = folder / f"later/{readings.of}.parquet"
        write_codes(path, reading_rows(readings), dict.fromkeys(SENSORS, BOOLEAN))
    return folder


def reading_rows(readings: Readings) -> Iterator[Codes]:
    """Yield each step's rows, leaving out those in which nothing was seen."""
    for time, columns in enumerate(readings.steps):
        rows = np.flatnonzero(np.any([states != BLANK for states in columns.values()], axis=0))
        yield {"id": rows, "time": np.full(len(rows), time)} | {
            name: one[rows] for name, one in columns.items()
        }


def write_for_peer(workload: Workload, folder: Path) -> None:
    """Write the same system in plain O3PRM, where `Server[7]` is named `Server_7`, and its evidence."""
    declarations, assignments, evidence = [], [], {}
    for stem, table in workload.tables.items():
        name, _, link = stem.partition(".")
        for row in zip(*table.values(), strict=True):
            instance = f"{name}_{row[0]}"
            if not link:
                declarations.append(f"  {name} {instance};")
            for column, cell in zip(list(table)[1:], row[1:], strict=True):
                if column in workload.slots or cell.endswith("]"):
                    target = cell if cell.endswith("]") else f"{workload.slots[column]}[{cell}]"
                    plain = target[:-1].replace("[", "_")
                    assignments.append(f"  {instance}.{column} {'+=' if link else '='} {plain};")
                elif cell:
                    evidence[f"{instance}.{column}"] = cell
    folder.mkdir(exist_ok=True)
    system = "\n".join(["system ground {", *declarations, *assignments, "}\n"])
    (folder / "ground.o3prm").write_text(workload.model + system)
    (folder / "evidence.json").write_text(json.dumps(evidence))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("size", type=int)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=DEFAULTS.seed)
    parser.add_argument("--domain", type=int, default=DEFAULTS.domain, help="states (random, pipeline)")
    parser.add_argument("--observed", type=float, default=DEFAULTS.observed, help="share of cells seen")
    parser.add_argument("--steps", type=int, default=DEFAULTS.steps, help="time steps")
    parser.add_argument("--peer", action="store_true", help="also write FOLDER/peer, for pyAgrum (static)")
    given = parser.parse_args()
    options = Options(given.seed, given.domain, given.observed, given.steps)
    workload = generate(given.kind, given.size, options)
    write(workload, given.folder)
    if given.peer:
        write_for_peer(workload, given.folder / "peer")


if __name__ == "__main__":
    main()
