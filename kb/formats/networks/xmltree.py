"""XML documents, read without expanding an entity or opening another file."""

import re
from pathlib import Path

from lxml import etree

from prmkb.errors import Location, PrmkbError
from prmkb.formats.text import decode, read_bytes

Element = etree._Element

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
            element.tag = str(element.tag).rpartition("}")[2].lower()
        self.comments = [str(each.text) for each in self.root.itersiblings(etree.Comment, preceding=True)]
        """Those before the root."""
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

    def only(self, parent: Element, tag: str) -> Element:
        """Return the one child with this tag."""
        found = parent.findall(tag)
        if len(found) != 1:
            message = f"<{parent.tag!s}> needs one <{tag}>, but has {len(found)}"
            raise PrmkbError(message, self.place(parent))
        return found[0]

    def check_children(self, parent: Element, *tags: str) -> None:
        """Refuse a child with any other tag, so that nothing is passed over unnoticed."""
        for child in parent:
            if child.tag not in tags:
                hint = f"it may hold {', '.join(f'<{tag}>' for tag in tags)}."
                raise PrmkbError(f"cannot read <{child.tag!s}> in <{parent.tag!s}>", self.place(child), hint)


def text_of(element: Element) -> str:
    """Return the text of an element, trimmed."""
    return "".join(element.itertext()).strip()
