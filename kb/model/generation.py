"""Random PRMs whose amount of repetition can be set, for experiments on shared work.

The procedure is that of section 6.1 of Torti, Gonzales and Wuillemin, "Speeding-up structured
probabilistic inference using pattern mining". The paper draws its graphs from all DAGs, which leaves
their width open. Here both the classes and the skeleton are sparse, so that exact answers stay in reach.
"""

from collections.abc import Iterator
from numbers import Integral
from pathlib import Path

import numpy as np
from numpy.random import Generator

from prmkb.base.arrays import Ints, offsets
from prmkb.errors import Location, PrmkbError
from prmkb.model.limits import CELLS, INSTANCES, LINKS

Parents = dict[str, list[str]]
"""The parents of each attribute of a class, with the attributes in topological order."""


def generate(
    folder: str | Path,
    *,
    instances: int,
    domain: int,
    shared_attributes: int,
    attributes: int,
    classes: int,
    slots: int,
    seed: int,
) -> None:
    """Write `model.o3prm` and a CSV for each class into a new or empty folder. There is no evidence.

    In the paper's names the parameters are n, domain, min_attr, max_attr, c and max_ref.

    Every class has `attributes` attributes of `domain` states. The first `shared_attributes` form the
    interface `Part`, which all classes implement and all slots point to. There is a class with each number
    of slots from 0 to `slots`, and then classes with a random number until there are `classes`. Within a
    class, each attribute but the root has one or two parents, and each slot makes a random shared attribute
    a parent of a random attribute. The model does not depend on `instances`.

    The skeleton is a random partial k-tree with k = `slots`, so its treewidth is at most k. An instance
    picks a clique of k earlier ones, points to some of them, and takes the place of one to form a new
    clique. Half of the instances point to one, a quarter to two, and so on; one in twenty to none.
    Only the newest quarter of the cliques is on offer, which keeps hubs moderate: of 1,000 instances,
    about 50 point to the largest. An instance's class is drawn from those with just as many slots.
    """
    folder = Path(folder)
    _check_least(1, instances=instances, shared_attributes=shared_attributes, attributes=attributes)
    _check_least(1, classes=classes)
    _check_least(2, domain=domain)
    _check_least(0, slots=slots, seed=seed)
    if shared_attributes > attributes:
        message = f"{shared_attributes} attributes cannot be shared, as a class has only {attributes}"
        raise PrmkbError(message, hint="share fewer attributes, or give the classes more.")
    classes = max(classes, slots + 1)
    cells = CELLS._replace(hint="ask for a smaller domain, or for fewer classes, attributes or slots.")
    place, subject = Location(str(folder)), "the random model"
    cells.check(classes * (attributes + slots) * domain, subject, place)
    INSTANCES._replace(hint="ask for fewer.").check(instances, subject, place)
    LINKS._replace(most=2 * LINKS.most, hint="ask for fewer instances or slots.").check(
        instances * slots, subject, place
    )

    model_rng, skeleton_rng = np.random.default_rng(seed).spawn(2)
    slot_counts = np.append(np.arange(slots + 1), model_rng.integers(slots + 1, size=classes - slots - 1))
    graphs = [_class_graph(model_rng, attributes, shared_attributes, count) for count in slot_counts.tolist()]
    cells.check(sum(domain ** (len(p) + 1) for graph in graphs for p in graph.values()), subject, place)
    try:
        _make_empty(folder)
        lines = _model_lines(model_rng, graphs, slot_counts, shared_attributes, domain)
        (folder / "model.o3prm").write_text("\n".join(lines) + "\n", newline="\n")
        for name, text in _tables(skeleton_rng, _skeleton(skeleton_rng, instances, slots), slot_counts):
            (folder / name).write_text(text, newline="\n")
    except OSError as error:
        hint = "name a new folder in a place that you can write to."
        raise PrmkbError(f"cannot write the folder: {error.strerror}", place, hint) from None


def _check_least(least: int, **values: object) -> None:
    for name, value in values.items():
        if not isinstance(value, Integral) or int(value) < least:
            hint = f"give a whole number of at least {least}."
            raise PrmkbError(f"{name.replace('_', ' ')} cannot be {value!r}", hint=hint)


def _make_empty(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise PrmkbError("the folder already holds files", Location(str(folder)), "name a new or empty one.")


def _class_graph(rng: Generator, attributes: int, shared: int, slots: int) -> Parents:
    names = [f"a{number}" for number in rng.permutation(attributes)]
    parents: Parents = {names[0]: []}
    for earlier, name in enumerate(names[1:], 1):
        count = rng.integers(1, min(earlier, 2) + 1)
        parents[name] = [names[other] for other in rng.choice(earlier, count, replace=False)]
    for slot in range(slots):
        parents[names[rng.integers(attributes)]].append(f"r{slot}.a{rng.integers(shared)}")
    return parents


def _model_lines(
    rng: Generator, graphs: list[Parents], slot_counts: Ints, shared: int, domain: int
) -> Iterator[str]:
    yield f"type state labels({', '.join(f's{state}' for state in range(domain))});"
    yield "\ninterface Part {"
    yield from (f"  state a{number};" for number in range(shared))
    yield "}"
    for number, graph in enumerate(graphs):
        yield f"\nclass C{number} implements Part {{"
        yield from (f"  Part r{slot};" for slot in range(slot_counts[number]))
        for name, parents in graph.items():
            head = f"{name} dependson {', '.join(parents)}" if parents else name
            yield f"  state {head} {{ {_raw_table(rng, domain, len(parents))} }};"
        yield "}"


def _raw_table(rng: Generator, domain: int, parents: int) -> list[float]:
    """Return positive short decimals, with the attribute's own state varying slowest."""
    whole = 100 * 10 ** len(str(domain))
    shares = 1 + rng.multinomial(whole - domain, rng.dirichlet(np.ones(domain), domain**parents))
    return (shares / whole).T.ravel().tolist()


def _skeleton(rng: Generator, instances: int, width: int) -> Ints:
    """Return a row for each instance: the earlier ones that it points to, padded to `width` with -1."""
    targets = np.full((instances, width), -1)
    if not 0 < width < instances:
        return targets
    cliques = np.empty_like(targets)
    cliques[:width] = np.arange(width)
    done = width
    while done < instances:
        # Waves that grow with the skeleton take a logarithmic number of passes.
        wave = np.arange(done, min(done + done // 16 + 1, instances))
        joined = cliques[rng.integers(done * 3 // 4, done, len(wave))]
        targets[wave] = rng.permuted(joined, axis=1)
        # The oldest leaves the clique, so that none becomes a hub.
        cliques[wave] = np.column_stack([joined[:, 1:], wave])
        done += len(wave)
    odds = np.append(0.1, 0.5 ** np.arange(width))
    used = rng.choice(width + 1, instances, p=odds / odds.sum())
    return np.where(np.arange(width) < used[:, None], targets, -1)


def _tables(rng: Generator, targets: Ints, slot_counts: Ints) -> Iterator[tuple[str, str]]:
    """Draw the class of each instance, and yield the name and text of each class's CSV."""
    used = (targets >= 0).sum(axis=1)
    firsts = offsets(np.bincount(slot_counts))
    class_of = np.argsort(slot_counts, kind="stable")[rng.integers(firsts[used], firsts[used + 1])]
    ids = np.arange(len(targets)).astype(str).astype(object)
    names = ",C" + class_of.astype(str).astype(object) + "[" + ids + "]"
    ends = np.cumsum(np.bincount(class_of, minlength=len(slot_counts)))
    for number, members in enumerate(np.split(np.argsort(class_of, kind="stable"), ends[:-1])):
        slots = range(slot_counts[number])
        rows = sum((names[targets[members, slot]] for slot in slots), ids[members])
        header = ",".join(["id", *(f"r{slot}" for slot in slots)])
        yield f"C{number}.csv", "\n".join([header, *rows, ""])
