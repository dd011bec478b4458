"""Actions that were really taken. Each cuts its variable from its parents, and makes it certain of a
state."""

from prmkb.base.arrays import Ints
from prmkb.graph import editing
from prmkb.graph.findings import Findings
from prmkb.graph.network import GroundNetwork
from prmkb.store.catalog.steps import at_step
from prmkb.store.damage import require
from prmkb.store.file.database import Database


def read(database: Database, steps: range = range(0)) -> Findings:
    """Return the actions on static variables and in some steps, under their keys."""
    step, variable, state = database.columns(
        "evidence/actions", first=steps.start, last=steps.stop - 1
    ).values()
    return editing.certain(at_step(variable, step), state)


def applied(network: GroundNetwork, actions: Findings) -> GroundNetwork:
    """Return a network after those of some actions that are on its variables with a table."""
    if not len(actions):
        return network
    actions = actions.moved(network.places(actions.variable))
    actions = checked(actions, network.sizes[actions.variable])[network.table[actions.variable] >= 0]
    return editing.with_constants(network, actions.variable, actions.state)


def checked(actions: Findings, sizes: Ints) -> Findings:
    require(
        ((actions.state >= 0) & (actions.state < sizes)).all(), "action", "a state that its variable lacks"
    )
    return actions
