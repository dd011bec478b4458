"""Time steps: how a variable at a step is numbered, and which tables hold which steps."""

from prmkb.base.arrays import Ints, distinct
from prmkb.store.file.database import Database, Table, quote, schema

STATIC = -1
"""In place of a step, for a variable that has one value for all time."""
FOREVER = 1 << 30
"""In place of a last step, where there is none."""
MAX_STEPS = 10_000_000
STEP_BITS = 24
"""So many bits hold any step."""
PARTITION_STEPS = 1024
_VARIABLE_BITS = 38
_KINDS = ("finding", "message", "shape")


def at_step(variable: Ints, step: Ints | int) -> Ints:
    """Return the *keys* of variables at steps. Keys sort by step, and a static variable is its own key."""
    return variable | (step + 1) << _VARIABLE_BITS


def step_of(key: Ints) -> Ints:
    return (key >> _VARIABLE_BITS) - 1


def variable_of(key: Ints) -> Ints:
    return key & (1 << _VARIABLE_BITS) - 1


def partitions(database: Database, first: int = 0, last: int = MAX_STEPS) -> list[int]:
    """Return the numbers of the stored partitions that overlap a range of steps."""
    stored = sorted(part for (part,) in database.execute("SELECT part FROM part"))
    return [part for part in stored if first // PARTITION_STEPS <= part <= last // PARTITION_STEPS]


def table(kind: str, part: int) -> Table:
    """Return the table of a partition. Partition -1 has the findings on static variables."""
    return Table(kind if part < 0 else f"{kind}_{part}")


def provide(database: Database, steps: Ints) -> None:
    """Create the partitions that `steps` need."""
    if not (steps >= 0).any():
        return
    stored = partitions(database)
    if new := sorted(set(distinct(steps[steps >= 0] // PARTITION_STEPS).tolist()) - set(stored)):
        for part in new:
            database.execute(schema("partition"), **{kind: table(kind, part) for kind in _KINDS})
        database.insert_rows("part", [(k, k * PARTITION_STEPS, (k + 1) * PARTITION_STEPS - 1) for k in new])
        unite(database)


def unite(database: Database) -> None:
    """Write the views `all_finding`, `all_message` and `all_shape` as unions of the stored partitions."""
    stored = partitions(database)
    for kind in _KINDS:
        if parts := [STATIC, *stored] if kind == "finding" else stored:
            union = " UNION ALL ".join(f"FROM {quote(table(kind, part))}" for part in parts)
            database.execute(f"CREATE OR REPLACE VIEW all_{kind} AS {union}")


def clear(database: Database) -> None:
    """Empty every partition."""
    for part in partitions(database):
        database.clear(*(table(kind, part) for kind in _KINDS))
