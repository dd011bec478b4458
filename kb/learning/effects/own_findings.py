"""An attribute cannot be learned from an aggregate that counts the very finding which is to be predicted."""

from collections.abc import Iterator

from prmkb.base.arrays import Ints, among
from prmkb.errors import PrmkbError
from prmkb.store.catalog.stored_densities import stored_densities
from prmkb.store.catalog.stored_effects import stored_additives
from prmkb.store.numbers import NumberReader
from prmkb.store.snapshot import Snapshot


def refuse_own_findings(snapshot: Snapshot, learned: Ints) -> None:
    """Refuse to learn some definitions if a number that one reads gives its findings away."""
    catalog = snapshot.catalog
    for definition, path in _numbers_read(snapshot, learned):
        attribute = catalog.definition_attribute[definition]
        cls, (route, _, name) = catalog.attribute_class[attribute], path.rpartition(".")
        reader = NumberReader(snapshot.database, catalog, cls)
        if reader.counts_own(catalog.follow(cls, route), name, catalog.attribute_name[attribute]):
            raise PrmkbError(
                f"{catalog.subject(attribute)} cannot be learned from {path}, which counts an instance's own "
                "finding on it",
                hint="give that aggregate a cut-off, as in `if day before day`; or use `per` in its place.",
            )


def _numbers_read(snapshot: Snapshot, definitions: Ints) -> Iterator[tuple[int, str]]:
    for stored in stored_additives(snapshot.database, snapshot.catalog):
        for first in stored.definitions[among(stored.definitions[:, 0], definitions), 0].tolist():
            yield from ((first, each.name) for each in stored.written.inputs if each.kind == "number")
    for definition, density in stored_densities(snapshot.database).items():
        if definition in definitions:
            yield from ((definition, path) for path in density.paths)
