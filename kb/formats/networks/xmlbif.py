"""XMLBIF 0.2 and 0.3, as JavaBayes, aGrUM, pgmpy and Weka write it."""

import re

from prmkb.errors import Location, listing, warn
from prmkb.formats.networks.flat_network import Network, refuse_kinds
from prmkb.formats.networks.format_notes import NOTE
from prmkb.formats.networks.states import States
from prmkb.formats.networks.xmltree import Document, Element, text_of
from prmkb.model.influence_diagrams import Kind
from prmkb.model.records import Model

DESCRIPTION = re.compile(r"description\s*=(.*)", re.DOTALL)
"""The property in which aGrUM keeps a variable's longer name."""


def read_xmlbif(document: Document) -> Model:
    network, root = Network(document.path), document.root
    body = root if root.tag == "network" else document.only(root, "network")
    document.check_children(body, "name", "property", "variable", "definition", "probability")

    variables = [(text_of(document.only(each, "name")), each) for each in body.iterfind("variable")]
    refuse_kinds(
        (name, kind, document.place(each))
        for name, each in variables
        for kind in _kinds(each) - {"nature", "discrete", "decision", "utility"}
    )
    for name, variable in variables:
        properties = _texts(variable, "property")
        notes = dict(note for text in properties for note in NOTE.findall(text))
        description = next((match[1] for match in map(DESCRIPTION.match, properties) if match), "")
        states = States(_texts(variable, "outcome", "value"))
        kinds = _kinds(variable)
        role: Kind = "chance"
        if "decision" in kinds:
            role = "decision"
        elif "utility" in kinds:
            role = "utility"
        network.declare(name, states, document.place(variable), notes, description, role=role)
        network.observe_property(name, properties)

    in_percent: dict[str, Location] = {}
    for definition in body.iterchildren("definition", "probability"):
        document.check_children(definition, "for", "given", "table", "property")
        names = [text_of(document.only(definition, "for")), *_texts(definition, "given")]
        family = network.family(names, document.place(definition))
        if family.child.kind == "decision":
            network.define(family, family.uniform())
            continue
        table = document.only(definition, "table")
        words, place = text_of(table).split(), document.place(table)
        # Version 0.2 calls it a probability, and orders it as BIF does.
        values = family.values(words, family.rows, place, child_slowest=definition.tag == "probability")
        if family.child.kind == "chance" and (abs(values.sum(axis=1) - 100) < 1e-6).all():
            values, in_percent = values / 100, in_percent | {family.child.name: place}
        network.define(family, family.table(values, place))
    if in_percent:
        message = f"the tables of {listing(list(in_percent))} are read as percentages"
        warn(message, next(iter(in_percent.values())), "each of their rows sums to 100.")
    return network.model("".join(_texts(body, "name")[:1]))


def _kinds(variable: Element) -> set[str]:
    written = [variable.get("TYPE", variable.get("type", "nature")), *_texts(variable, "type")]
    return {kind.strip().lower() for kind in written}


def _texts(parent: Element, *tags: str) -> list[str]:
    return [text_of(child) for child in parent.iterchildren(*tags)]
