"""The attributes of the variables of uncertain links: one for each class, name and list of candidates.

There may be as many as instances, so they are read as arrays, and their types are made only when asked for.
"""

import numpy as np

from prmkb.base.arrays import NO_INTS, Ints, Texts, offsets
from prmkb.base.frozen import frozen
from prmkb.model.records import Type
from prmkb.model.types import BOOLEAN
from prmkb.store.file.database import Database

CANDIDATES = "candidates/"
"""With a number after it, the type as which tables read a choice among so many."""
OPTION = "(option)"
"""The name of the auxiliary attributes that hold the tables of one whose slot may be unset. They are no
function of the user's variables, so the most probable world sums them out."""
_NO_TEXTS = np.zeros(0, object)


@frozen(eq=False)
class LinkAttributes:
    first: int
    """The number of the first. They follow all the others but those of gates."""
    cls: Texts
    name: Texts
    """As `feeder`, or for one link of a multiple slot as `replicas[7]`."""
    type: Texts
    """The type as which tables read each."""
    bounds: Ints
    labels: Texts
    """Those of attribute `first + k` are labels[bounds[k] : bounds[k + 1]]."""
    slots: frozenset[tuple[str, str]]
    """The classes and the names of the slots that have uncertain links."""

    @staticmethod
    def read(database: Database, first: int) -> "LinkAttributes":
        cls, name, is_single, states = database.columns("uncertain/attributes").values()
        sizes, size = np.unique(states, return_inverse=True)
        types = np.array([f"{CANDIDATES}{each}" for each in sizes], object)[size]
        types[~is_single] = BOOLEAN.name
        slots = database.execute(
            "SELECT DISTINCT class, slot FROM link_variable JOIN instance USING (instance)"
        )
        labels = database.columns("uncertain/labels")["label"]
        return LinkAttributes(first, cls, name, types, offsets(states), labels, frozenset(slots))

    def __len__(self) -> int:
        return len(self.name)

    def __contains__(self, attribute: int) -> bool:
        return bool(self.first <= attribute < self.first + len(self))

    def type_of(self, attribute: int) -> Type:
        k = attribute - self.first
        if self.type[k] == BOOLEAN.name:
            return BOOLEAN
        labels = tuple(self.labels[self.bounds[k] : self.bounds[k + 1]])
        return Type(f"link/{attribute}", labels, parent=self.type[k], parent_states=tuple(range(len(labels))))


NO_LINKS = LinkAttributes(0, _NO_TEXTS, _NO_TEXTS, _NO_TEXTS, offsets(NO_INTS), _NO_TEXTS, frozenset())
