"""What the data says of the texts in rules: how it spells them, and whether they are ids."""

from collections.abc import Collection, Mapping

import numpy as np

from prmkb.base.arrays import Texts
from prmkb.rules.slips.flow import Cells
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.file.database import Database


class Data:
    def __init__(self, database: Database, catalog: Catalog, copies: Mapping[str, str]) -> None:
        """`copies` names the temporary table of each of the user's tables."""
        self.database, self._catalog, self._copies = database, catalog, copies

    def spellings(self, cells: Cells, texts: Collection[str]) -> set[str]:
        """Return the values in a column that equal one of some texts in any letter case."""
        relation, lowered = cells.relation, {text.lower() for text in texts}
        if relation.kind == "attribute":
            return {label for label in self._catalog.types[relation.type].labels if label.lower() in lowered}
        if relation.kind == "property":
            inputs = {"name": relation.name, "classes": sorted(relation.classes), "lowered": sorted(lowered)}
            return {value for (value,) in self.database.run("rules/property_spellings", **inputs)}
        if relation.kind == "table":
            is_sought = f"lower(c{cells.position}) IN (SELECT unnest($lowered::VARCHAR[]))"
            select = f"{self._values(cells)} AND {is_sought}"
            return {value for (value,) in self.database.execute(select, lowered=sorted(lowered))}
        return set()

    def column(self, cells: Cells) -> Texts:
        """Return the different values in a column of one of the user's tables."""
        return self.database.arrays(self._values(cells))["text"]

    def unknown_ids(self, texts: Collection[str] | Texts, classes: Collection[str]) -> list[str]:
        """Return the first few of some texts that name no instance of the classes."""
        if not len(texts):
            return []
        self.database.define("id_key")
        column = {"text": np.array(texts, object)}
        return [
            text for (text,) in self.database.run("rules/unknown_ids", texts=column, classes=sorted(classes))
        ]

    def _values(self, cells: Cells) -> str:
        column = f"c{cells.position}"
        return (
            f"SELECT DISTINCT {column} AS text FROM {self._copies[cells.relation.name]} WHERE {column} <> ''"
        )
