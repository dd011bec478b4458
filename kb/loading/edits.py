"""What an edit of a drafted model does to the stored data. Other models refuse what no longer fits."""

import numpy as np

from prmkb.store.catalog.catalog import Catalog
from prmkb.store.evidence.meanings import decode
from prmkb.store.file.database import Database
from prmkb.store.tables.shaping import OTHER


def follow_edit(database: Database, catalog: Catalog, classes: list[str]) -> None:
    """Fit the stored data of some classes to an edited model.

    A deleted member becomes a property. Intervals may be joined, and a deleted label becomes `other`.
    """
    rows = []
    for cls, name, label in database.run("load/keep_dropped", keeping={"class": np.array(classes, object)}):
        kind = catalog.type_of(catalog.attributes[cls][name])
        (meaning,) = decode(kind, [label])
        if meaning.state is not None:
            rows.append((cls, name, label, kind.labels[meaning.state]))
        elif OTHER in kind.labels:
            rows.append((cls, name, label, OTHER))
    if rows:
        columns = zip(("class", "name", "label", "new"), np.array(rows, object).T, strict=True)
        database.run("load/relabel", relabelled=dict(columns))
    database.execute("DROP TABLE keeper; DROP TABLE dropped")
