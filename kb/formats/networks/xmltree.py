"""XML documents, read without expanding an entity or opening another file."""

import re
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

from lxml import etree

from prmkb.errors import Location, PrmkbError
from prmkb.formats.text import decode, read_bytes

Element = etree._Element
Children = defaultdict[object, list[Element]]

LEGACY_ENCODING = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["'](?!utf|us-ascii)""", re.IGNORECASE)


class Document:
    """The tree of a file. Tags are in lower case, without a namespace."""

    def __init__(self, path: Path) -> None:
        self.path, self._path = path, str(path)
        self.root = self._parse(read_bytes(path))
        subset = self.root.getroottree().docinfo.internalDTD
        entities = [f"&{entity.name};" for entity in subset.iterentities()] if subset is not None else []
        entities += [str(entity.text) for entity in self.root.iter(etree.Entity)]
        if entities:
            message = f"the file has the XML entity {entities[0]}"
            raise PrmkbError(
                message, Location(self._path), "entities are never expanded; write its text in place."
            )
        for element in self.root.iter(etree.Element):
            if (plain := _plain(tag := str(element.tag))) != tag:
                element.tag = plain
        self.comments = [str(each.text) for each in self.root.itersiblings(etree.Comment, preceding=True)]
        """The comments before the root."""
        etree.strip_tags(self.root, etree.Comment)

    def _parse(self, data: bytes) -> Element:
        # Editors change the encoding and leave the declaration, so only one that cannot be detected counts.
        declared = LEGACY_ENCODING.match(data)
        parser = etree.XMLParser(
            encoding=None if declared else "utf-8",
            resolve_entities=False,
            load_dtd=False,
            no_network=True,
            huge_tree=True,  # a table may be longer than the 10 MB that libxml2 allows by default
            remove_pis=True,
        )
        if not declared:
            text = decode(data, Location(self._path))
            # Blank lines may not precede the declaration; it is dropped so that they keep their numbers.
            data = re.sub(r"(?i)\A(\s*)<\?xml\s[^>\n]*>", r"\1", text).encode()
        try:
            return etree.fromstring(data, parser)
        except etree.XMLSyntaxError as error:
            raise PrmkbError(
                f"this is not valid XML: {error.msg}", Location(self._path, error.lineno)
            ) from None

    def place(self, element: Element) -> Location:
        return Location(self._path, element.sourceline)

    def only(self, parent: Element, tag: str, among: Children | None = None) -> Element:
        """Return the one child with this tag. `among` are the parent's children, if those are at hand."""
        found = list(parent.iterchildren(tag)) if among is None else among[tag]
        if len(found) != 1:
            message = f"<{parent.tag!s}> needs one <{tag}>, but has {len(found)}"
            raise PrmkbError(message, self.place(parent))
        return found[0]

    def children(self, parent: Element, *tags: str) -> Children:
        """Return the children by their tags. If `tags` are given, a child with any other is refused, so that
        nothing is passed over unnoticed."""
        found = Children(list)
        for child in parent:
            found[child.tag].append(child)
        for tag in found if tags else ():
            if tag not in tags:
                hint = f"it may hold {', '.join(f'<{each}>' for each in tags)}."
                raise PrmkbError(
                    f"cannot read <{tag!s}> in <{parent.tag!s}>", self.place(found[tag][0]), hint
                )
        return found


def text_of(element: Element) -> str:
    """Return the text of an element, trimmed."""
    return ("".join(element.itertext()) if len(element) else element.text or "").strip()


@lru_cache
def _plain(tag: str) -> str:
    return tag.rpartition("}")[2].lower()
