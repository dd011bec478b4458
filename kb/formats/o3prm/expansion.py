"""From a checked system to columns with a row for each instance, link and parameter value."""

from collections.abc import Sequence

import numpy as np

from prmkb.base.arrays import Ints, Texts, factorize_rows, owners, ranges
from prmkb.formats.o3prm.systems import CheckedSystem, Group, Links
from prmkb.model.records import Columns, System


def expand(name: str, system: CheckedSystem) -> System:
    groups = list(system.groups.values())
    instances = _instances(groups)
    links = _links(system.links, instances)
    return System(name, system.place.path, instances, links, _parameters(groups, instances))


def _instances(groups: Sequence[Group]) -> Columns:
    group, element = _unroll([len(each.numbers) for each in groups])
    ids = _texts([each.name for each in groups])[group]
    in_array = np.array([each.is_array for each in groups], dtype=bool)[group]
    ids[in_array] += "[" + element[in_array].astype(np.dtypes.StringDType()).astype(object) + "]"
    return {
        "class": _texts([each.owner.name for each in groups])[group],
        "id": ids,
        "line": _integers([each.place.line for each in groups])[group],
    }


def _links(statements: Sequence[Links], instances: Columns) -> Columns:
    statement, pair = _unroll([len(each.sources) * len(each.targets) for each in statements])
    source, target = np.divmod(pair, _integers([len(each.targets) for each in statements])[statement])
    source += _integers([each.sources.start for each in statements])[statement]
    target += _integers([each.targets.start for each in statements])[statement]
    slots, slot_numbers = np.unique(_texts([each.slot for each in statements]), return_inverse=True)

    # A slot is a set, so a link that is stated again is dropped.
    kept = factorize_rows(source, slot_numbers[statement], target)[1]
    statement, source, target = statement[kept], source[kept], target[kept]
    return {
        "class": instances["class"][source],
        "id": instances["id"][source],
        "slot": slots[slot_numbers[statement]],
        "target_class": instances["class"][target],
        "target_id": instances["id"][target],
        "line": _integers([each.place.line for each in statements])[statement],
    }


def _parameters(groups: Sequence[Group], instances: Columns) -> Columns:
    settings = [(group.numbers, name, value) for group in groups for name, value in group.arguments.items()]
    setting, element = _unroll([len(numbers) for numbers, _, _ in settings])
    instance = _integers([numbers.start for numbers, _, _ in settings])[setting] + element
    return {
        "class": instances["class"][instance],
        "id": instances["id"][instance],
        "name": _texts([name for _, name, _ in settings])[setting],
        "value": np.array([value for _, _, value in settings], dtype=np.float64)[setting],
        "line": instances["line"][instance],
    }


def _unroll(sizes: Sequence[int]) -> tuple[Ints, Ints]:
    """Return each item's run and its offset in it. Sizes 2, 3 give [0, 0, 1, 1, 1] and [0, 1, 0, 1, 2]."""
    counts = _integers(sizes)
    return owners(counts), ranges(0, counts)


def _texts(values: Sequence[str]) -> Texts:
    return np.array(values, dtype=object)


def _integers(values: Sequence[int | None]) -> Ints:
    return np.array(values, dtype=np.int64)
