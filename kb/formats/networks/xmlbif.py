"""XMLBIF 0.2 and 0.3, as JavaBayes, aGrUM, pgmpy and Weka write it."""

import re

from prmkb.base.arrays import Floats
from prmkb.errors import Location, listing, warn
from prmkb.formats.networks.flat_network import Network
from prmkb.formats.networks.format_notes import NOTE
from prmkb.formats.networks.node_kinds import refuse_kinds
from prmkb.formats.networks.states import States
from prmkb.formats.networks.xmltree import Children, Document, Element, text_of
from prmkb.model.influence_diagrams import Kind
from prmkb.model.records import Model

KINDS = {"nature", "discrete", "decision", "utility"}
DESCRIPTION = re.compile(r"description\s*=(.*)", re.DOTALL)
"""The property in which aGrUM keeps a variable's longer name."""


def read_xmlbif(document: Document) -> Model:
    network, root = Network(document.path), document.root
    body = root if root.tag == "network" else document.only(root, "network")
    document.children(body, "name", "property", "variable", "definition", "probability")

    unread = []
    for variable in body.iterchildren("variable"):
        parts, place = document.children(variable), document.place(variable)
        name, kinds = text_of(document.only(variable, "name", parts)), _kinds(variable, parts)
        if not kinds <= KINDS:
            unread += [(name, kind, place) for kind in kinds - KINDS]
            continue
        properties = list(map(text_of, parts["property"]))
        notes = dict(note for text in properties for note in NOTE.findall(text))
        description = next((match[1] for match in map(DESCRIPTION.match, properties) if match), "")
        labels = variable.iterchildren("outcome", "value") if "value" in parts else parts["outcome"]
        role: Kind = "chance"
        if "decision" in kinds:
            role = "decision"
        elif "utility" in kinds:
            role = "utility"
        network.declare(name, States(list(map(text_of, labels))), place, notes, description, role=role)
        network.observe_property(name, properties)
    refuse_kinds(unread)

    in_percent: dict[str, Location] = {}
    for definition in body.iterchildren("definition", "probability"):
        parts = document.children(definition, "for", "given", "table", "property")
        names = list(map(text_of, [document.only(definition, "for", parts), *parts["given"]]))
        family = network.family(names, document.place(definition))
        if family.child.kind == "decision":
            network.define(family, family.uniform())
            continue
        table = document.only(definition, "table", parts)
        words, place = text_of(table).split(), document.place(table)
        # Version 0.2 calls it a probability, and orders it as BIF does.
        values = family.values(words, family.rows, place, child_slowest=definition.tag == "probability")
        if family.child.kind == "chance" and _is_in_percent(values):
            values, in_percent[family.child.name] = values / 100, place
        network.define_rows(family, values, place)
    if in_percent:
        message = f"the tables of {listing(list(in_percent))} are read as percentages"
        warn(message, next(iter(in_percent.values())), "each of their rows sums to 100.")
    return network.model(next(map(text_of, body.iterchildren("name")), ""))


def _is_in_percent(rows: Floats) -> bool:
    return all(abs(sum(row.tolist()) - 100) < 1e-6 for row in rows)


def _kinds(variable: Element, parts: Children) -> set[str]:
    written = [variable.get("TYPE", variable.get("type", "nature")), *map(text_of, parts["type"])]
    return {kind.strip().lower() for kind in written}
