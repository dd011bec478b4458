"""Netica's DNET, for utility nodes, and nature and decision nodes that are discrete or discretized."""

from pathlib import Path

import numpy as np

from prmkb.base.arrays import Floats
from prmkb.errors import PrmkbError, listing, suggest
from prmkb.formats.networks.flat_families import Variable
from prmkb.formats.networks.flat_network import Network
from prmkb.formats.networks.netica_nodes import IMPOSSIBLE, ROLES, Node, nodes_of, only_net, state_named
from prmkb.formats.networks.netica_tables import table_of
from prmkb.formats.networks.node_kinds import leave_out, refuse_kinds
from prmkb.formats.networks.states import States, intervals, numbers, points
from prmkb.model import limits
from prmkb.model.records import Model


def read_netica(path: Path) -> Model:
    net, network = only_net(path), Network(path)
    nodes = list(nodes_of(net))
    unneeded = leave_out(
        [(node.name, node.items("parents"), node.place) for node in nodes if node.kind != "constant"],
        {node.name for node in nodes if node.kind == "continuous" and not node.findings},
        "continuous",
    )
    # Netica keeps the titles and notes of a drawing as constants.
    nodes = [node for node in nodes if node.name not in unneeded and node.kind != "constant"]
    refuse_kinds((node.name, node.kind, node.place) for node in nodes if node.kind not in ROLES)
    for node in nodes:
        network.declare(
            node.name, _states(node), node.place, display_name=node.text("title"), role=ROLES[node.kind]
        )
    marked = [
        table_of(node, network.family([node.name, *node.items("parents")], node.place)) for node in nodes
    ]
    tables = {each.family.child.name: each.table for each in marked}
    network.refuse_cycles(tables)
    for node, each in zip(nodes, marked, strict=True):
        network.define(each.family, each.settled(tables))
        if node.findings:
            variable = each.family.child
            network.observe(variable, _likelihoods(node, variable), node.fields[node.findings[0]].place)
    return network.model("".join(net.heading[1:]), remembering=True)


def _states(node: Node) -> States:
    names, titles = node.items("states"), node.items("statetitles")
    if not names and not titles and not node.items("levels") and (count := node.text("numstates")):
        if not (count.isascii() and count.isdigit() and len(count) < 19):
            raise PrmkbError(f"the numstates of {node.name} is {count[:50]!r}", node.place, "write a count.")
        limits.STATES.check(int(count), node.name, node.place)
        names = [""] * int(count)
    if titles and names and len(titles) != len(names):
        message = f"{node.name} has {len(titles):,} state titles, not {len(names):,}"
        raise PrmkbError(message, node.fields["statetitles"].place)
    labels = [name or title for name, title in zip(names or titles, titles or names, strict=True)]
    if levels := node.items("levels"):
        read = intervals if node.continuous else points
        states = read(labels, levels, node.name, node.fields["levels"].place)
    else:
        states = States([label or str(position) for position, label in enumerate(labels)])
    return states._replace(display_labels=titles)


def _likelihoods(node: Node, variable: Variable) -> Floats:
    """Return what a node's findings say together. A negative finding is a likelihood with zeros."""
    likelihoods, labels = np.ones(variable.size), variable.type.labels
    if "likelihood" in node.findings:
        place = node.fields["likelihood"].place
        words = ["0" if word == IMPOSSIBLE else word for word in node.items("likelihood")]
        if len(words) != variable.size:
            message = f"{node.name} has {len(words):,} likelihoods, not {variable.size:,}"
            raise PrmkbError(message, place, f"give one for each state: {listing(labels)}.")
        likelihoods = np.array(numbers(words, f"the likelihoods of {node.name}", place))
    # Beside `evidence`, which names the state, `value` only says where in its bin the number lies.
    if (field := node.findings[0]) != "likelihood":
        word = ", ".join(node.items(field))
        if (state := state_named(variable, word)) is None:
            message = f"the finding {word[:50]!r} is no state of {node.name}"
            raise PrmkbError(message, node.fields[field].place, suggest(word, labels, "states"))
        likelihoods[np.arange(variable.size) != state] = 0
    return likelihoods
