"""The text of each network format, line by line. Names are kept to what strict readers of it accept."""

import graphlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from html import escape

from prmkb.errors import PrmkbError, warn
from prmkb.formats.export import Export, Node
from prmkb.formats.notes import DISPLAY_NAME, FORGETS, NAME
from prmkb.formats.spelling import Spelling
from prmkb.model.decisions import Kind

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


def bif_lines(export: Export) -> Iterator[str]:
    _refuse_decisions(export, "BIF")
    nodes = export.nodes("BIF", BIF_NAME, BIF_LABEL)
    yield f"network {BIF_NAME.aliases([export.name])[0]} {{\n}}"
    for node in nodes:
        yield f"variable {node.name} {{"
        yield f"  type discrete [ {len(node.labels)} ] {{ {', '.join(node.labels)} }};"
        yield from (f'  property {key} = "{text}";' for key, text in node.notes.items())
        yield "}"
    for node in nodes:
        if parents := _parents(node, nodes):
            yield f"probability ( {node.name} | {', '.join(parent.name for parent in parents)} ) {{"
            combinations = itertools.product(*(parent.labels for parent in parents))
            for labels, row in zip(combinations, _rows(node), strict=True):
                yield f"  ({', '.join(labels)}) {', '.join(row)};"
        else:
            yield f"probability ( {node.name} ) {{\n  table {', '.join(node.table.values)};"
        yield "}"


def xmlbif_lines(export: Export) -> Iterator[str]:
    nodes = _noted(export.nodes("XMLBIF", XMLBIF_TEXT, XMLBIF_TEXT), export.kinds)
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<BIF VERSION="0.3">\n<NETWORK>'
    yield _element("NAME", XMLBIF_TEXT.aliases([export.name])[0], indent=0)
    for node, kind in zip(nodes, export.kinds, strict=True):
        yield f'<VARIABLE TYPE="{kind.replace("chance", "nature")}">'
        yield _element("NAME", node.name)
        yield from (_element("OUTCOME", label) for label in node.labels)
        yield from (_element("PROPERTY", f'{key} = "{text}"') for key, text in node.notes.items())
        yield "</VARIABLE>"
    for node, kind in zip(nodes, export.kinds, strict=True):
        yield "<DEFINITION>"
        yield _element("FOR", node.name)
        yield from (_element("GIVEN", parent.name) for parent in _parents(node, nodes))
        yield from [f"  <TABLE>{' '.join(node.table.values)}</TABLE>"] * (kind != "decision")
        yield "</DEFINITION>"
    yield "</NETWORK>\n</BIF>"


def hugin_lines(export: Export) -> Iterator[str]:
    nodes = _noted(export.nodes("NET", NET_NAME, NET_LABEL), export.kinds)
    yield "net\n{\n}"
    for node, kind in zip(nodes, export.kinds, strict=True):
        yield f"{kind.replace('chance', 'node')} {node.name}\n{{"
        if NET_LABEL.accepts(node.display_name):
            yield f'  label = "{node.display_name}";'
        if kind != "utility":
            yield '  states = ("' + '" "'.join(node.labels) + '");'
        if node.bounds:
            values = " ".join(map(repr, node.bounds)).replace("inf", "infinity")
            yield f"  subtype = interval;\n  state_values = ({values});"
        yield from (f'  {key} = "{text}";' for key, text in node.notes.items())
        yield "}"
    for node, kind in zip(nodes, export.kinds, strict=True):
        parents = _parents(node, nodes)
        given = f" | {' '.join(parent.name for parent in parents)}" if parents else ""
        items = node.table.values
        for each in (node, *parents[::-1])[kind == "utility" and bool(parents) :]:
            items = [f"({' '.join(group)})" for group in _groups(items, len(each.labels))]
        data = f"  data = {items[0]};\n" * (kind != "decision")
        yield f"potential ({node.name}{given})\n{{\n{data}}}"


def xdsl_lines(export: Export) -> Iterator[str]:
    nodes = _noted(export.nodes("XDSL", XDSL_ID, XDSL_ID), export.kinds)
    [name] = XDSL_ID.aliases([export.name])
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n<smile version="1.0" id="{name}">\n<nodes>'
    # GeNIe wants every node after its parents.
    graph = {position: node.table.scope[:-1] for position, node in enumerate(nodes)}
    for node, kind in ((nodes[position], export.kinds[position]) for position in _parents_first(graph)):
        yield f'<{kind.replace("chance", "cpt")} id="{node.name}">'
        yield from (f'  <state id="{label}" />' for label in node.labels if kind != "utility")
        if node.bounds:
            yield _element("intervals", " ".join(map(repr, node.bounds)))
        if parents := _parents(node, nodes):
            yield f"  <parents>{' '.join(parent.name for parent in parents)}</parents>"
        if tag := {"chance": "probabilities", "utility": "utilities"}.get(kind):
            yield f"  <{tag}>{' '.join(node.table.values)}</{tag}>"
        yield from (f'  <property id="{key}">{text}</property>' for key, text in node.notes.items())
        yield f"</{kind.replace('chance', 'cpt')}>"
    yield "</nodes>"
    if any(DISPLAY_NAME in node.notes for node in nodes):
        yield f'<extensions>\n<genie version="1.0" app="prmkb" name="{name}">'
        for node in nodes:
            shown = node.display_name if XMLBIF_TEXT.accepts(node.display_name) else node.name
            yield f'<node id="{node.name}">{_element("name", shown, indent=0)}</node>'
        yield "</genie>\n</extensions>"
    yield "</smile>"


def uai_lines(export: Export) -> Iterator[str]:
    _refuse_decisions(export, "UAI")
    functions = export.functions()
    yield "BAYES" if export.directed else "MARKOV"
    yield f"{len(export.sizes)}\n{' '.join(map(str, export.sizes))}\n{len(functions)}"
    yield from (" ".join(map(str, [len(scope), *scope])) for scope, _ in functions)
    yield from (f"\n{len(values)}\n{' '.join(values)}" for _, values in functions)


def _refuse_decisions(export: Export, name: str) -> None:
    if set(export.kinds) != {"chance"} and export.kinds:
        raise PrmkbError(f"{name} cannot hold decisions or utilities", hint="write the diagram as .xdsl.")


def _noted(nodes: list[Node], kinds: Sequence[Kind]) -> list[Node]:
    """In these formats each decision remembers the earlier ones. Where that is not meant, a note says so."""
    families = [set(node.table.scope) for node, kind in zip(nodes, kinds, strict=True) if kind == "decision"]
    if forgets := any(not one < other for one, other in itertools.pairwise(sorted(families, key=len))):
        message = "other programs will take each decision to know all that the earlier ones did"
        warn(message, hint="here they do not, and a note in the file tells prmkb so.")
    for k, (node, kind) in enumerate(zip(nodes, kinds, strict=True)):
        if kind == "utility":
            notes = {key: text for key, text in node.notes.items() if key in (NAME, DISPLAY_NAME)}
            nodes[k] = node._replace(labels=["0"], notes=notes)
        elif kind == "decision" and forgets:
            nodes[k] = node._replace(notes={**node.notes, FORGETS: "yes"})
    return nodes


def _parents(node: Node, nodes: Sequence[Node]) -> list[Node]:
    return [nodes[position] for position in node.table.scope[:-1]]


def _parents_first(graph: dict[int, list[int]]) -> Iterable[int]:
    """Return the positions in their own order if that will do."""
    if all(parent < child for child, parents in graph.items() for parent in parents):
        return graph
    return graphlib.TopologicalSorter(graph).static_order()


def _rows(node: Node) -> list[list[str]]:
    return _groups(node.table.values, len(node.labels))


def _groups(items: list[str], size: int) -> list[list[str]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _element(tag: str, text: str, indent: int = 2) -> str:
    return f"{' ' * indent}<{tag}>{escape(text, quote=False)}</{tag}>"
