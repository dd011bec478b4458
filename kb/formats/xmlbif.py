"""XMLBIF 0.3, as JavaBayes, aGrUM, pgmpy and Weka write it."""

from pathlib import Path

from prmkb.errors import PrmkbError
from prmkb.formats.network import Network, refuse_kinds
from prmkb.formats.spelling import NOTE
from prmkb.formats.xmltree import Document, Element, text_of
from prmkb.model.records import Model


def read_xmlbif(path: Path) -> Model:
    document, network = Document(path, "bif", "XMLBIF"), Network(path)
    body = document.only(document.root, "network")
    for old in body.iter("probability", "value"):
        message = "this is XMLBIF older than version 0.3, whose tables may be in another order"
        raise PrmkbError(message, document.place(old), "save it again as version 0.3.")
    document.check_children(body, "name", "property", "variable", "definition")

    variables = [(text_of(document.only(each, "name")), each) for each in body.iterfind("variable")]
    refuse_kinds(
        (name, _kind(each), document.place(each)) for name, each in variables if _kind(each) != "nature"
    )
    for name, variable in variables:
        notes = dict(note for text in _texts(variable, "property") for note in NOTE.findall(text))
        network.declare(name, _texts(variable, "outcome"), document.place(variable), notes)

    for definition in body.iterfind("definition"):
        document.check_children(definition, "for", "given", "table", "property")
        names = [text_of(document.only(definition, "for")), *_texts(definition, "given")]
        family = network.family(names, document.place(definition))
        table = document.only(definition, "table")
        place = document.place(table)
        network.define(family, family.table(family.values(text_of(table).split(), family.rows, place), place))
    return network.model("".join(_texts(body, "name")[:1]))


def _kind(variable: Element) -> str:
    return variable.get("TYPE", variable.get("type", "nature")).strip().lower()


def _texts(parent: Element, tag: str) -> list[str]:
    return [text_of(child) for child in parent.iterchildren(tag)]
