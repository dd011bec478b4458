"""The densities of the stored model's numeric attributes."""

import numpy as np

from prmkb.model.records import Density
from prmkb.store.file.database import Database


def stored_densities(database: Database, written: bool = False) -> dict[int, Density]:
    """Return each by its definition: as it is learned, unless it is to be as `written`."""
    return {
        definition: Density(
            family, tuple(filter(None, numbers.split("\n"))), np.array(cells, float).reshape(rows, -1)
        )
        for definition, family, numbers, rows, cells in database.run("density_cells", written=written)
    }
