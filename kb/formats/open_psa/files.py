"""The XML files of one model, with those that they include, and the checks on the form of an element."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from urllib.parse import unquote

from prmkb.errors import Location, PrmkbError
from prmkb.formats.networks.xmltree import Document, Element

MAX_DEPTH = 100
MAX_INCLUDED = 1_000_000
EVENTS = ("gate", "basic-event", "house-event")
DEFINITIONS = tuple(f"define-{kind}" for kind in (*EVENTS, "parameter"))
CONSTANTS = ("float", "int", "bool", "constant")
TIMES = ("system-mission-time", "mission-time")
_REMARKS = ("label", "attributes")
_TAKEN_BY = {
    "unit": ("define-parameter", "parameter", *TIMES),
    "role": ("define-component", "define-ccf-group", *DEFINITIONS),
    "min": ("atleast", "cardinality"),
    "max": ("cardinality",),
    "value": CONSTANTS,
}
"""The attributes that bear on an answer, each with the elements on which it is read."""
_OUTSIDE = "prmkb runs no outside code. Write the function's value, or its formula."
_NEVER_READ = {
    "define-substitution": "a substitution edits cut sets, and not the logic. Put its rule in the gates.",
    "define-alignment": "leave it out, and ask about each phase by setting its house events with --do.",
    "define-extern-library": _OUTSIDE,
    "define-extern-function": _OUTSIDE,
    "extern-function": _OUTSIDE,
}
_STEP = r"""/(\*|[A-Za-z][\w-]*)(\[(?:\d{1,9}|@name\s*=\s*(?:'[^']*'|"[^"]*"))\])?"""
_BASE = "{http://www.w3.org/XML/1998/namespace}base"


class Files:
    def __init__(self, documents: Sequence[Document]) -> None:
        self._by_root = {each.root: each for each in documents}
        self._by_path = {each.path.resolve(): each for each in documents}
        self._included: dict[Element, list[Element]] = {}
        """What each `include` stands for."""
        self._inclusions = 0
        for document in documents:
            self._include_within(document.root, ())

    def top_level(self, document: Document) -> list[Element]:
        """Return the content of a file that was given, without what another has included already."""
        included = {element for each in self._included.values() for element in each}
        own = [] if document.root in included else [each for each in document.root if each not in included]
        return self._read(own)

    def place(self, element: Element) -> Location:
        return self._by_root[element.getroottree().getroot()].place(element)

    def error(self, element: Element, message: str, hint: str) -> PrmkbError:
        return PrmkbError(message, self.place(element), hint)

    def unread(self, element: Element, expected: str) -> PrmkbError:
        """Return the error for an element that stands where something else is `expected`."""
        hint = _NEVER_READ.get(str(element.tag), f"only {expected} can stand here.")
        return self.error(element, f"cannot read {_shown(element)}", hint)

    def name(self, element: Element, attribute: str = "name") -> str:
        if not (name := element.get(attribute, "").strip()):
            raise self.error(element, f"<{element.tag!s}> has no {attribute}", f'add {attribute}="...".')
        return name

    def whole_number(self, element: Element, name: str) -> int:
        if not (text := element.get(name, "").strip()).isdecimal() or len(text) > 9:
            hint = f'give it a whole number, as in {name}="2".'
            raise self.error(element, f"<{element.tag!s}> has {name}={text[:50]!r}", hint)
        return int(text)

    def content(self, element: Element, *tags: str) -> list[Element]:
        """Return the children that are no remarks. If `tags` are given, each child must have one of them."""
        children = self._read(list(element))
        for child in children:
            if tags and child.tag not in tags:
                raise self.unread(child, " or ".join(f"<{tag}>" for tag in tags))
        return children

    def arguments(self, element: Element, *counts: int) -> list[Element]:
        """Return the content, which must have one of these `counts` of elements, or by default one or
        more."""
        found = self.content(element)
        if not (len(found) in counts if counts else found):
            needed = " or ".join(map(str, counts)) or "some"
            message = f"{_shown(element)} holds {len(found)} elements, but needs {needed}"
            raise self.error(element, message, "add what is missing, or remove what is too much.")
        return found

    def _read(self, children: Collection[Element]) -> list[Element]:
        """Put what is included in its place. An attribute that would be passed over is refused."""
        found = [each for child in children for each in self._included.get(child, [child])]
        found = [each for each in found if each.tag not in _REMARKS]
        for child in found:
            if child.tag in _NEVER_READ:
                raise self.unread(child, "")
            for name in map(str, child.attrib):
                if name in _TAKEN_BY and child.tag not in _TAKEN_BY[name]:
                    hint = f"it is read only on {', '.join(f'<{tag}>' for tag in _TAKEN_BY[name])}."
                    raise self.error(child, f"cannot read {name}= on <{child.tag!s}>", hint)
        return found

    def _include_within(self, element: Element, around: tuple[Element, ...]) -> None:
        """Look up each `include` in an element. Those `around` it are being looked up already."""
        for include in element.iter("include"):
            self._inclusions += 1
            if include in around or len(around) > MAX_DEPTH or self._inclusions > MAX_INCLUDED:
                message = "this inclusion leads back to itself, or through too many others"
                raise self.error(include, message, "include each part once.")
            selected = self._selected(include)
            self._inclusions += len(selected)
            for each in selected:
                self._include_within(each, (*around, include))
            self._included[include] = [part for each in selected for part in self._included.get(each, [each])]

    def _selected(self, include: Element) -> list[Element]:
        if include.get("parse", "xml") != "xml":
            raise self.error(include, "only XML can be included", "leave out parse=.")
        root = self._document(include).root
        if (pointer := include.get("xpointer")) is None:
            return [root]
        pointer = pointer.strip()
        if numbers := re.fullmatch(r"element\(((?:/\d{1,9}){1,100})\)", pointer):
            path = re.sub(r"\d+", r"*[\g<0>]", numbers[1])
        elif steps := re.fullmatch(rf"xpointer\(((?:{_STEP}){{1,100}})\)", pointer):
            path = re.sub(_STEP, lambda step: f"/{step[1].lower()}{step[2] or ''}", steps[1])
        else:
            hint = 'write a plain path, such as xpointer="xpointer(/opsa-mef/*)".'
            raise self.error(include, f"cannot read the pointer {pointer[:80]!r}", hint)
        found = root.xpath(path)
        if not isinstance(found, list) or not found:
            raise self.error(include, f"the pointer {pointer[:80]!r} selects nothing", "check its path.")
        return [each for each in found if isinstance(each, Element)]

    def _document(self, include: Element) -> Document:
        """Read the file of an `include`, if it lies beside or below the including one, also by any link."""
        href = self.name(include, "href")
        including = self._by_root[include.getroottree().getroot()].path
        hint = "put the file beside or below the one that includes it, and write its relative path."
        is_rebased = any(_BASE in each.attrib for each in (include, *include.iterancestors()))
        if is_rebased or re.search(r"^[/\\]|[:\0]", relative := unquote(href)):
            raise self.error(include, f"only a local file can be included, and not {href[:200]!r}", hint)
        path = including.parent / relative
        try:
            resolved: Path = path.resolve()
            is_inside = resolved.is_relative_to(including.parent.resolve())
            is_file = is_inside and resolved.is_file()
        except (OSError, RuntimeError):  # a name that is too long, or links that form a cycle
            is_inside, is_file = True, False
        if not is_inside:
            raise self.error(include, f"{href[:200]!r} lies outside the folder of this file", hint)
        if not is_file:
            raise self.error(include, f"there is no file {href[:200]!r} to include", hint)
        if resolved not in self._by_path:
            self._by_path[resolved] = document = Document(path)
            self._by_root[document.root] = document
        return self._by_path[resolved]


def _shown(element: Element) -> str:
    return f"<{element.tag!s}> {element.get('name', '')}".rstrip()
