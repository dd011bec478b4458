"""Which arcs a search may add: what `--forbid` and `--require` say, and none from an event's future."""

from collections.abc import Iterable, Mapping, Sequence

from prmkb.base.frozen import frozen
from prmkb.errors import PrmkbError, suggest
from prmkb.learning.structure.candidates import Child, Declaration, Schema
from prmkb.learning.structure.class_tables import as_parent
from prmkb.learning.structure.events import Events
from prmkb.learning.structure.parent_graph import ParentGraph
from prmkb.model.learned_arcs import FixedInput, Parent
from prmkb.model.records import end_of
from prmkb.store.snapshot import Snapshot


@frozen
class StatedArc:
    """The arcs that a text `A->B` stands for."""

    text: str
    tails: set[Declaration] | str
    """The declarations that the parent may read, or the start of a chain from the heads' class."""
    heads: set[Declaration]
    is_number: bool = False
    """Whether the tail is a parameter, which only an attribute with effects can read."""

    def covers(self, child: Child, parent: Parent, sources: set[Declaration]) -> bool:
        """Say whether the text stands for an arc. `sources` are the declarations that its parent reads."""
        if child.node not in self.heads:
            return False
        if isinstance(self.tails, str):
            return f"{parent.chain}.".startswith(f"{self.tails}.")
        return bool(self.tails & sources)


class Constraints:
    def __init__(
        self, schema: Schema, snapshot: Snapshot, forbid: Sequence[str], require: Sequence[str]
    ) -> None:
        self._schema, self._catalog, self._children = schema, snapshot.catalog, schema.children()
        self.events = Events(schema, snapshot)
        self._forbidden = [self._parsed(text, "--forbid") for text in forbid]
        self._required = [self._parsed(text, "--require") for text in require]
        self.required_children: list[Child] = []
        for arc in self._required:
            if "*" in map(str.strip, arc.text.split("->")):
                raise PrmkbError(f"--require takes no *, as {arc.text!r} has", hint="name both attributes.")
            if not all(schema.declared[node].number_keyword for node in arc.heads):
                self.required_children += self.children_named([arc.text.partition("->")[2]], "--require")

    def children_named(self, names: Sequence[str], option: str) -> list[Child]:
        found = []
        for name in names:
            nodes = self.nodes(name, option)
            if not (named := [child for child in self._children if child.node in nodes]):
                hint = "only an attribute with a table of numbers, or of `?`, can gain parents."
                raise PrmkbError(f"the parents of {name.strip()} cannot be learned", hint=hint)
            found += named
        return list(dict.fromkeys(found))

    def allows(self, child: Child, parent: Parent, sources: set[Declaration]) -> bool:
        if any(arc.covers(child, parent, sources) for arc in self._forbidden):
            return False
        cls = child.node[0]
        if parent.function and self.events.is_cut_off(cls, parent.route):
            return False  # an aggregate of states has no cut-off
        if any(arc.covers(child, parent, sources) for arc in self._required):
            return True
        return not self.events.is_future(cls, parent.route, parent.attribute)

    def withheld(self, children: Iterable[Child]) -> list[str]:
        """Say what some attributes were not allowed to read, for the sake of time."""
        classes = {child.node[0] for child in children}
        return [f"{cls}.{path} {why}" for (cls, path), why in self.events.withheld.items() if cls in classes]

    def requirements(self, child: Child) -> list[StatedArc]:
        return [arc for arc in self._required if child.node in arc.heads]

    def required_numbers(self, child: Child) -> list[str]:
        return [str(arc.tails) for arc in self._required if arc.is_number and child.node in arc.heads]

    def refuse_unmet_numbers(self, inputs: Mapping[Declaration, Sequence[FixedInput]]) -> None:
        for arc in self._required:
            if arc.is_number and not any(
                each.input.name == arc.tails for node in arc.heads for each in inputs.get(node, ())
            ):
                hint = "a parameter that varies can be required for a static --target whose table is a `?`."
                raise PrmkbError(f"--require {arc.text!r} names no arc that can be learned", hint=hint)

    def forbids_reverse(self, child: Child, sources: set[Declaration]) -> bool:
        """Say whether none of the declarations that a child reads may read it instead."""
        readers = [each for each in self._children if each.node in sources]
        return not any(self.allows(reader, as_parent(child), {child.node}) for reader in readers)

    def impose(self, graph: ParentGraph) -> set[tuple[int, int]]:
        """Put the required arcs in a graph, and return them as (child, parent). Some may be written ones."""
        imposed = set()
        for arc in self._required:
            if arc.is_number:
                continue
            heads = [k for k, child in enumerate(graph.children) if child.node in arc.heads]
            meant = [(k, j) for k in heads if (j := self._meant(graph, k, arc)) is not None]
            if not meant:
                hint = "the parent must be an attribute of the same instance, or one that its slots lead to."
                raise PrmkbError(f"--require {arc.text!r} names no arc that can be learned", hint=hint)
            for child, parent in meant:
                self._impose(graph, child, parent, arc.text)
            imposed.update(meant)
        return imposed

    def _meant(self, graph: ParentGraph, child: int, arc: StatedArc) -> int | None:
        """Return the parent that an arc names. Of several it is the plainest, and then the best."""
        rows, gains = graph.rows[child], graph.plain_gains(child)
        fitting = [
            j
            for j, parent in enumerate(rows.parents)
            if arc.covers(graph.children[child], parent, graph.sources(child, j))
        ]
        if not isinstance(arc.tails, str):  # `a->a` can only be meant across instances or steps
            own = rows.place[as_parent(graph.children[child])]
            fitting = [j for j in fitting if j != own]

        def rank(j: int) -> tuple[bool, bool, bool, float]:
            parent = rows.parents[j]
            return parent.previous, bool(parent.route), j not in graph.written[child], -gains[j]

        return min(fitting, key=rank, default=None)

    def _impose(self, graph: ParentGraph, child: int, parent: int, text: str) -> None:
        ends = graph.children[child], graph.rows[child].parents[parent], graph.sources(child, parent)
        if any(arc.covers(*ends) and "*" not in arc.text for arc in self._forbidden):
            raise PrmkbError(
                f"the arc {text!r} is both required and forbidden", hint="leave one of them out."
            )
        if parent not in graph.written[child] and (obstacle := graph.require(child, parent)):
            hint = "leave it out, or take another arc out of --require or the model."
            raise PrmkbError(f"the required arc {text!r} would {obstacle}", hint=hint)

    def nodes(self, name: str, option: str) -> set[Declaration]:
        """Return the declarations that `late` or `Flight.late` stands for."""
        catalog = self._catalog
        real = catalog.real_name(name.strip())
        owner, _, attribute = ("", "", real) if real in catalog.declarers else real.rpartition(".")
        classes = self._schema.below(catalog.spellings[owner]) if owner in catalog.spellings else []
        found = {
            node
            for node, users in self._schema.users.items()
            if node[1] == attribute and (not owner or set(users) & set(classes))
        }
        if not found:
            known = map(catalog.subject, range(len(catalog.attribute_name)))
            raise PrmkbError(
                f"{option} names no attribute: {name.strip()!r}", hint=suggest(name, known, "attributes")
            )
        return found

    def _starts_chain(self, cls: str, text: str) -> bool:
        """Say whether a text is a slot of a class, or the start of the chain of a possible parent."""
        parents = self._schema.parents(cls, static=False, over_time=True, mortal=False)
        if any(f"{parent.chain}.".startswith(f"{text}.") for parent in parents):
            return True
        return any(slot.name == text for slot in self._schema.model.classes[cls].slots)

    def _parameter_paths(self, cls: str) -> set[str]:
        classes = self._schema.model.classes
        return {
            ".".join([*(slot.name for slot in slots), each.name])
            for slots in self._schema.single_chains(cls)
            for each in classes[end_of(cls, slots)].parameters
        }

    def _parsed(self, text: str, option: str) -> StatedArc:
        tail, arrow, head = (part.strip() for part in str(text).partition("->"))
        if not (tail and arrow and head):
            raise PrmkbError(f"{option} takes an arc, and {text!r} is none", hint="write 'A->B', in quotes.")
        every = set(self._schema.declared)
        children = every if head == "*" else self.nodes(head, option)
        if any(tail in self._parameter_paths(cls) for cls, _ in children):
            return StatedArc(text, tail, children, is_number=True)
        if tail not in self._catalog.declarers and any(
            self._starts_chain(cls, tail) for cls in {cls for cls, _ in children}
        ):
            return StatedArc(text, tail, children)
        return StatedArc(text, every if tail == "*" else self.nodes(tail, option), children)
