"""What is known of numeric variables: the mean, the standard deviation and three quantiles of each."""

import numpy as np

from prmkb.base.arrays import Floats, places
from prmkb.base.frozen import frozen
from prmkb.base.lazy import cached_property
from prmkb.results.listings import Names
from prmkb.store.catalog.steps import STATIC
from prmkb.store.file.database import Database

COLUMNS: tuple[str, ...] = ("mean", "sd", "q05", "q50", "q95")


@frozen(eq=False)
class Numbers:
    names: Names
    summary: Floats
    """[variable, column of `COLUMNS`]"""
    margins: Floats | None
    """How far each mean may be from the truth, if an approximation was allowed."""

    @cached_property
    def by_name(self) -> dict[str, dict[str, float]]:
        columns, rows = COLUMNS, self.summary
        if self.margins is not None:
            columns, rows = (*COLUMNS, "margin"), np.column_stack([rows, self.margins])
        described = (dict(zip(columns, row, strict=True)) for row in rows.tolist())
        return dict(zip(self.names.texts.tolist(), described, strict=True))

    def store(self, database: Database) -> None:
        """Make the temporary table `answer_number`, which has a row for each variable."""
        names, listing = self.names, self.names.listing
        steps, which = np.unique(listing.step, return_inverse=True)
        times = [None if step == STATIC else names.clock.text(step) for step in steps.tolist()]
        columns = {
            "rank": listing.rank,
            "step": listing.step,
            "class": names.catalog.attribute_class[listing.attribute],
            "instance": names.owners.id[places(names.owners.instance, listing.instance)],
            "attribute": names.catalog.attribute_name[listing.attribute],
            "time": np.array(times, object)[which],
            "name": names.texts,
            "margin": np.zeros(len(listing)) if self.margins is None else self.margins,
            **dict(zip(COLUMNS, np.ascontiguousarray(self.summary.T), strict=True)),
        }
        database.run("answer/numbers", numbers=columns)
