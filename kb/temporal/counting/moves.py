"""What a group does in one step, and the cost of its transition."""

from prmkb.base.frozen import frozen
from prmkb.inference import cost
from prmkb.inference.cost import Cost
from prmkb.lifted.counting.transitions import row_terms
from prmkb.temporal.counting.groups import Group
from prmkb.temporal.counting.slices import CompiledPart


@frozen
class Move:
    """Each member of a group goes from a state `before` to one `after`, with the weights of a compiled part
    of the slice."""

    compiled: CompiledPart
    before: Group
    after: Group

    def cost(self, rows: float, contexts: float) -> Cost:
        """Return the cost of so many rows of its `Transition`. Steps that share them pay once."""
        cells, all_rows = rows * self.after.cells, contexts * self.before.cells
        terms = row_terms(self.after.size, len(self.before.states), len(self.after.states))
        return Cost(rows * terms * cost.SPREAD, 16 * cells + 8 * all_rows, cells)
