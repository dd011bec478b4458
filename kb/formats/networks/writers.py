"""The text of each network format. Names are kept to what strict readers of it accept."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from html import escape

import numpy as np

from prmkb.errors import PrmkbError, warn
from prmkb.formats.networks.flat_arrays import FlatNetwork
from prmkb.formats.networks.format_notes import DISPLAY_NAME, FORGETS, NAME
from prmkb.formats.networks.spelling import Spelling
from prmkb.formats.networks.templates import Export, Node

_BIF_WORD = r"(?!(network|variable|probability|property|type|discrete|default|table)$)[A-Za-z_][\w.-]*"
BIF_NAME = Spelling(_BIF_WORD, kept=".-")
BIF_LABEL = Spelling(rf"{_BIF_WORD}|[+-]?\d+", kept=".-")
NET_NAME = Spelling(
    r"(?!(net|node|potential|data|experience|class|instance|discrete|continuous|decision|utility|function"
    r"|temporal)$)[A-Za-z_]\w*"
)
NET_LABEL = Spelling(r"[ !#-\[\]-~]+")
XMLBIF_TEXT = Spelling(r"[^ ]+( [^ ]+)*")
XDSL_ID = Spelling(r"[A-Za-z]\w*")
_XML = '<?xml version="1.0" encoding="UTF-8"?>\n'
_in_xml = partial(escape, quote=False)

Lines = Callable[[Node], Iterable[str]]


def write_network(network: FlatNetwork, extension: str) -> str:
    """Return the network in the format of `extension`, such as `.bif`. Save it as UTF-8."""
    writers = {".bif": _bif, ".net": _hugin, ".xdsl": _xdsl, ".uai": _uai}
    return writers.get(extension, _xmlbif)(network)


def _bif(network: FlatNetwork) -> str:
    def variable(node: Node) -> Iterator[str]:
        yield f"variable {node.name} {{"
        yield f"  type discrete [ {len(node.labels)} ] {{ {', '.join(node.labels)} }};"
        yield from (f'  property {key} = "{text}";' for key, text in node.notes.items())
        yield "}"

    def table(node: Node) -> Iterator[str]:
        if node.parents:
            yield f"probability ( {node.name} | {', '.join(parent.name for parent in node.parents)} ) {{"
            combinations = itertools.product(*(parent.labels for parent in node.parents))
            for labels, row in zip(combinations, _groups(node.values, len(node.labels)), strict=True):
                yield f"  ({', '.join(labels)}) {', '.join(row)};"
        else:
            yield f"probability ( {node.name} ) {{\n  table {', '.join(node.values)};"
        yield "}"

    _refuse_decisions(network, "BIF")
    export = Export(_directed(network, "BIF"), BIF_NAME, BIF_LABEL)
    [name] = BIF_NAME.aliases([network.name])
    return f"network {name} {{\n}}\n{export.text(variable)}{export.text(table)}"


def _xmlbif(network: FlatNetwork) -> str:
    def variable(node: Node) -> Iterator[str]:
        yield f'<VARIABLE TYPE="{node.kind.replace("chance", "nature")}">'
        yield _element("NAME", node.name)
        yield from (_element("OUTCOME", label) for label in node.labels)
        yield from (_element("PROPERTY", f'{key} = "{text}"') for key, text in node.notes.items())
        yield "</VARIABLE>"

    def table(node: Node) -> Iterator[str]:
        yield "<DEFINITION>"
        yield _element("FOR", node.name)
        yield from (_element("GIVEN", parent.name) for parent in node.parents)
        if node.kind != "decision":
            yield f"  <TABLE>{' '.join(node.values)}</TABLE>"
        yield "</DEFINITION>"

    export = Export(_directed(network, "XMLBIF"), XMLBIF_TEXT, XMLBIF_TEXT, quoted=_in_xml)
    name = _element("NAME", XMLBIF_TEXT.aliases([network.name])[0], indent=0)
    nodes = export.text(_with_plain_utilities(variable)) + export.text(table)
    return f'{_XML}<BIF VERSION="0.3">\n<NETWORK>\n{name}\n{nodes}</NETWORK>\n</BIF>\n'


def _hugin(network: FlatNetwork) -> str:
    def variable(node: Node) -> Iterator[str]:
        yield f"{node.kind.replace('chance', 'node')} {node.name}\n{{"
        if node.display_name:
            yield f'  label = "{node.display_name}";'
        if node.kind != "utility":
            yield '  states = ("' + '" "'.join(node.labels) + '");'
        if node.bounds:
            values = " ".join(map(repr, node.bounds)).replace("inf", "infinity")
            yield f"  subtype = interval;\n  state_values = ({values});"
        yield from (f'  {key} = "{text}";' for key, text in node.notes.items())
        yield "}"

    def table(node: Node) -> Iterator[str]:
        given = f" | {' '.join(parent.name for parent in node.parents)}" if node.parents else ""
        sizes, items = [len(node.labels), *(len(each.labels) for each in node.parents[::-1])], node.values
        if node.kind == "utility" and node.parents:  # its single state gets no brackets
            del sizes[0]
        for size in sizes:
            items = [f"({' '.join(group)})" for group in _groups(items, size)]
        data = "" if node.kind == "decision" else f"  data = {items[0]};\n"
        yield f"potential ({node.name}{given})\n{{\n{data}}}"

    export = Export(_directed(network, "NET"), NET_NAME, NET_LABEL, NET_LABEL)
    return f"net\n{{\n}}\n{export.text(_with_plain_utilities(variable))}{export.text(table)}"


def _xdsl(network: FlatNetwork) -> str:
    forgets = not _decisions_remember(network)

    def variable(node: Node) -> Iterator[str]:
        tag = node.kind.replace("chance", "cpt")
        yield f'<{tag} id="{node.name}">'
        yield from (f'  <state id="{label}" />' for label in node.labels if node.kind != "utility")
        if node.bounds:
            yield _element("intervals", " ".join(map(repr, node.bounds)))
        if node.parents:
            yield f"  <parents>{' '.join(parent.name for parent in node.parents)}</parents>"
        if values := {"chance": "probabilities", "utility": "utilities"}.get(node.kind):
            yield f"  <{values}>{' '.join(node.values)}</{values}>"
        yield from (f'  <property id="{key}">{text}</property>' for key, text in node.notes.items())
        if node.kind == "decision" and forgets:
            yield f'  <property id="{FORGETS}">yes</property>'
        yield f"</{tag}>"

    def shown(node: Node) -> Iterator[str]:
        yield f'<node id="{node.name}">{_element("name", node.display_name or node.name, indent=0)}</node>'

    spelling = XMLBIF_TEXT if network.display_names else None
    export = Export(_directed(network, "XDSL"), XDSL_ID, XDSL_ID, spelling, _in_xml)
    [name], extensions = XDSL_ID.aliases([network.name]), ""
    if spelling:
        genie = f'<genie version="1.0" app="prmkb" name="{name}">\n{export.text(shown)}</genie>'
        extensions = f"<extensions>\n{genie}\n</extensions>\n"
    if forgets:
        warn(
            "in GeNIe each decision knows all that the earlier ones did, and in this model they do not",
            hint="a note in the file tells prmkb so. For other programs, export to .net or .xmlbif.",
        )
    nodes = export.text(_with_plain_utilities(variable), parents_first=True)  # as GeNIe needs them
    return f'{_XML}<smile version="1.0" id="{name}">\n<nodes>\n{nodes}</nodes>\n{extensions}</smile>\n'


def _uai(network: FlatNetwork) -> str:
    def scope(node: Node) -> list[str]:
        names = [*(parent.name for parent in node.parents), *filter(None, [node.name])]
        return [" ".join([str(len(names)), *names])] if node.values else []

    def size(node: Node) -> list[str]:
        return [str(len(node.labels))] if node.name else []

    def table(node: Node) -> list[str]:
        return [f"\n{len(node.values)}\n{' '.join(node.values)}"] if node.values else []

    _refuse_decisions(network, "UAI")
    export = Export(network)
    sizes = export.text(size, end=" ").rstrip()
    scopes = export.text(scope)
    tables = export.text(table)
    heading = ["BAYES" if network.is_directed else "MARKOV", len(network.names), sizes, scopes.count("\n")]
    return "\n".join(map(str, [*heading, scopes + tables]))


def _directed(network: FlatNetwork, name: str) -> FlatNetwork:
    if not network.is_directed:
        message = f"{name} cannot hold undirected factors, or attributes without a table"
        raise PrmkbError(message, hint="write the network as UAI (.uai).")
    return network


def _refuse_decisions(network: FlatNetwork, name: str) -> None:
    if not network.of_kind("chance").all():
        raise PrmkbError(f"{name} cannot hold decisions or utilities", hint="write the diagram as .xdsl.")


def _decisions_remember(network: FlatNetwork) -> bool:
    """Say whether the decisions have an order in which each knows the last, and all that that one knew."""
    bounds, decisions = network.bounds, np.flatnonzero(network.of_kind("decision"))
    by_parents = decisions[np.argsort(np.diff(bounds)[decisions])]
    families = ({k, *network.parent[bounds[k] : bounds[k + 1]]} for k in by_parents)
    return all(one < other for one, other in itertools.pairwise(families))


def _with_plain_utilities(lines: Lines) -> Lines:
    """Write a utility with the one state `0`, as other programs do, and with no note on that state."""

    def plain(node: Node) -> Iterable[str]:
        if node.kind == "utility":
            notes = {key: text for key, text in node.notes.items() if key in (NAME, DISPLAY_NAME)}
            node = node._replace(labels=["0"], notes=notes)
        return lines(node)

    return plain


def _groups(items: list[str], size: int) -> list[list[str]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _element(tag: str, text: str, indent: int = 2) -> str:
    return f"{' ' * indent}<{tag}>{_in_xml(text)}</{tag}>"
