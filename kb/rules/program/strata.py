"""What depends on what in a program, and so the order in which its predicates are computed."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import networkx as nx

from prmkb.base.lazy import cached_property
from prmkb.errors import Location, PrmkbError, listing
from prmkb.rules.program.resolved import (
    Atom,
    Constant,
    Count,
    Named,
    Negation,
    Relation,
    Rule,
    Term,
    Variable,
    instance_of,
    predicate,
)
from prmkb.rules.reading.datalog import follows_prolog
from prmkb.store.catalog.catalog import Catalog


class Program:
    """Rules, by the predicate that they derive, and which predicates depend on which.

    A rule reads a slot or an attribute from the store, even a derived one, unless `deriving_slots` says
    otherwise.
    """

    def __init__(self, rules: Iterable[Rule]) -> None:
        self.rules: dict[Relation, list[Rule]] = defaultdict(list)
        for rule in rules:
            self.rules[rule.derives].append(rule)
        self.rules = dict(self.rules)
        self.members = {name: rules[0].head.relation for name, rules in self.rules.items() if name.classes}
        """The slots and attributes that are derived, by their predicates."""
        self.calls: nx.DiGraph[Relation] = nx.DiGraph()
        """From each predicate to those that its rules name."""
        self.calls.add_nodes_from(self.rules)
        self.calls.add_edges_from(
            (rule.derives, atom.relation)
            for rule in self
            for atom, _ in rule.reads()
            if atom.relation.kind == "predicate"
        )

    @cached_property
    def needs(self) -> "nx.DiGraph[Relation]":
        """Like `calls`, with further arcs to the derived slots and attributes that the rules read."""
        if not self.members:
            return self.calls
        needs = self.calls.copy()
        needs.add_edges_from(
            (rule.derives, member)
            for rule in self
            for atom, _ in rule.reads()
            for member in self.deriving(atom)
        )
        return needs

    def __iter__(self) -> Iterator[Rule]:
        return (rule for rules in self.rules.values() for rule in rules)

    def of_kind(self, kind: str) -> list[Relation]:
        return [name for name, member in self.members.items() if member.kind == kind]

    def deriving(self, atom: Atom) -> list[Relation]:
        """Return the predicates whose rules derive what an atom reads."""
        read = atom.relation
        if read.kind == "predicate":
            return [read]
        return [
            name
            for name, member in self.members.items()
            if (member.kind, member.name) == (read.kind, read.name) and member.classes & read.classes
            if not read.stated
        ]

    def reading(self, holds: Callable[[Relation], bool]) -> set[Relation]:
        """Return the predicates that read, themselves or through others, a relation of which this holds."""
        direct = {rule.derives for rule in self if any(holds(atom.relation) for atom, _ in rule.reads())}
        return reached(self.calls.reverse(copy=False), direct)

    @cached_property
    def uncertain(self) -> set[Relation]:
        """The predicates whose atoms may differ from world to world."""
        seeds = {rule.derives for rule in self if rule.role in ("choice", "stored", "varying")}
        seeds |= {
            rule.derives for rule in self if any(atom.relation.kind == "attribute" for atom in rule.atoms)
        }
        # Where a negation lies on a cycle, only the ground rules can tell which atoms hold.
        seeds |= {negated for _, negated in self.unstratified(self.calls)}
        callers = self.calls.subgraph(set(self.calls) - self.demands).reverse(copy=False)
        return reached(callers, seeds - self.demands) | set(self.of_kind("attribute"))

    @cached_property
    def demands(self) -> set[Relation]:
        return {name for name, rules in self.rules.items() if rules[0].role == "demand"}

    @cached_property
    def sure_choices(self) -> set[Relation]:
        """The choices whose rules have only certain conditions, and so are made in every world."""
        choices = [name for name, rules in self.rules.items() if rules[0].role == "choice"]
        return {name for name in choices if not any(map(self.uncertain_conditions, self.rules[name]))}

    @cached_property
    def awaiting_values(self) -> set[Relation]:
        """The predicates that need values from their callers, and all that call those."""
        direct = {rule.derives for rule in self if rule.body and rule.lacking()}
        return reached(self.calls.reverse(copy=False), direct)

    @cached_property
    def _cycle(self) -> dict[Relation, int]:
        return _numbered_components(self.needs.subgraph(set(self.needs) - self.demands))

    def recurs_through(self, rule: Rule, count: Count) -> bool:
        """Say whether what a rule counts depends on the rule's own head."""
        return self._cycle[count.atom.relation] == self._cycle[rule.derives]

    def readers(self, name: Relation) -> int:
        """Return how many predicates, other than demands, read one."""
        return len(set(self.calls.predecessors(name)) - self.demands)

    def storing(self, names: Collection[Relation]) -> "Program":
        """Return the program in which each atom of some predicates is a variable."""
        if self.uncertain.issuperset(names):
            return self
        return Program(replace(rule, role="stored") if rule.derives in names else rule for rule in self)

    def uncertain_conditions(self, rule: Rule) -> list[Atom | Count | Negation]:
        """Return the conditions of a rule that may differ from world to world, in the order of their columns
        in `Writer.ground_rules`."""
        uncertain = self.uncertain
        return [
            *(atom for atom in rule.atoms if atom.relation in uncertain),
            *(atom for atom in rule.atoms if atom.relation.kind == "attribute"),
            *(each for each in rule.body if isinstance(each, Count) and each.atom.relation in uncertain),
            *(each for each in rule.body if isinstance(each, Negation) and each.atom.relation in uncertain),
        ]

    def strata(self, wanted: Iterable[Relation]) -> list[list[Relation]]:
        """Return the predicates that some need, in sets that call each other, each after its callees."""
        needed = reached(self.calls, wanted)
        return [names for names in self._strata if names[0] in needed]

    @cached_property
    def _strata(self) -> list[list[Relation]]:
        return in_order(self.calls, list(self.rules))

    def unstratified(
        self, graph: "nx.DiGraph[Relation]", any_count: bool = False
    ) -> list[tuple[Rule, Relation]]:
        """Return each rule that negates or counts a predicate which depends on the rule's own, with that.

        A count that can only help is left out, unless it is to be `any_count`.
        """
        arcs = [
            (rule, other)
            for rule in self
            for atom in _not_monotone(rule, any_count)
            for other in self.deriving(atom)
            if graph.has_edge(rule.derives, other)
        ]
        component = _numbered_components(graph) if arcs else {}
        return [(rule, other) for rule, other in arcs if component[other] == component[rule.derives]]

    def names_on_cycle(self, rule: Rule, other: Relation) -> str:
        """List the user's predicates on a cycle through a rule and an `other` predicate that it reads."""
        cycle = [each.name for each in nx.shortest_path(self.needs, other, rule.derives)]
        return listing([name for name in cycle if " " not in name])  # users' names have no blank

    def check(self, catalog: Catalog) -> None:
        """Refuse rules that are not stratified, uncertain slots, and static attributes that read changing
        ones."""
        for rule, other in self.unstratified(self.needs):
            if follows_prolog(rule.place) and not other.classes:  # its ground rules are checked instead
                continue
            names = self.names_on_cycle(rule, other)
            message = f"the rules are not stratified: a negation or a count lies on the cycle through {names}"
            hint = "derive what is negated or counted without this rule's head, or compare a count by >=."
            raise PrmkbError(message, rule.place, hint)
        for name in self.of_kind("slot"):
            for rule in self.rules[name]:
                reads = [atom.relation for atom, _ in rule.reads()]
                if any(each.kind == "attribute" or each in self.uncertain for each in reads):
                    message = (
                        f"the slot {name.name} would be uncertain, since it rests on an attribute or a choice"
                    )
                    raise PrmkbError(message, rule.place, "derive a predicate instead, or read a property.")
        self.refuse_static_heads(catalog, "an attribute")

    def refuse_static_heads(self, catalog: Catalog, cause: str) -> None:
        """Refuse a static attribute whose rules read something that changes, which `cause` names."""
        changing = self.changing(catalog)
        for name in self.of_kind("attribute"):
            if name in changing and any(_static(catalog, name)):
                message = f"{name.name} is static, but its rules read {cause} that changes over time"
                raise PrmkbError(message, self.rules[name][0].place, "remove `static` from its declaration.")

    def changing(self, catalog: Catalog) -> set[Relation]:
        """Return the predicates whose atoms may differ from step to step."""
        return self.reading(
            lambda read: read.dated or (read.kind == "attribute" and not all(_static(catalog, read)))
        )

    def is_local(self) -> bool:
        """Say whether every rule joins its instances by links, so that unlinked ones are independent."""
        return all(map(_is_local, self))

    def deriving_slots(self, slots: Collection[Relation], stated: bool) -> "Program":
        """Return the program in which some slots are read from their rules, and not from the store.

        With `stated`, tables may have given them links as well.
        """
        rules, unions = list[Rule](), dict[Relation, list[Rule]]()
        for rule in self:
            body = list(rule.body)
            for position, atom in enumerate(body):
                if not isinstance(atom, Atom) or atom.relation.kind != "slot":
                    continue
                sources = [name for name in self.deriving(atom) if name in slots]
                if len(sources) == 1 and sources[0].classes >= atom.relation.classes and not stated:
                    body[position] = replace(atom, relation=sources[0])
                elif sources:
                    union = _union_of_links(atom, sources, rule.place)
                    unions[union[0].derives] = union
                    body[position] = replace(atom, relation=union[0].head.relation)
            rules.append(replace(rule, body=tuple(body)))
        return Program([*rules, *(rule for union in unions.values() for rule in union)])


def _union_of_links(atom: Atom, sources: list[Relation], place: Location) -> list[Rule]:
    """Return the rules of a predicate with all the links that a slot's atom reads: those that the `sources`
    derive, those that tables state, and the stored links of any classes that no source covers."""
    slot = atom.relation
    union = predicate(f"{slot.name} of {', '.join(sorted(slot.classes))}")
    owner, target = Variable("A", slot.classes), Variable("B", atom.terms[1].classes)
    uncovered = slot.classes.difference(*(source.classes for source in sources))
    parts = [(source, slot.classes) for source in (*sources, slot._replace(stated=True))]
    if uncovered:
        parts.append((slot._replace(classes=uncovered), uncovered))
    return [
        Rule(
            Atom(union, (owner, target)), (Atom(source, (owner, target)), instance_of(classes, owner)), place
        )
        for source, classes in parts
    ]


def _not_monotone(rule: Rule, any_count: bool) -> Iterator[Atom]:
    """Yield the atoms that are negated or counted, or that ask for another state than true."""
    for each in rule.body:
        if isinstance(each, Negation) or (isinstance(each, Count) and (any_count or not each.is_monotone)):
            yield each.atom
        elif (
            isinstance(each, Atom) and each.relation.kind == "attribute" and each.terms[1] != Constant("true")
        ):
            yield each


def _numbered_components(graph: "nx.DiGraph[Relation]") -> dict[Relation, int]:
    components = nx.strongly_connected_components(graph)
    return {name: number for number, names in enumerate(components) for name in names}


def reached(graph: "nx.DiGraph[Relation]", starts: Iterable[Relation]) -> set[Relation]:
    """Return some predicates and all that the arcs lead to from them."""
    return {name for layer in nx.bfs_layers(graph, list(starts)) for name in layer}


def in_order(graph: "nx.DiGraph[Relation]", preferred: Sequence[Relation]) -> list[list[Relation]]:
    """Return the strong components, each after those that its arcs lead to, and else as `preferred`."""
    rank, parts = {name: k for k, name in enumerate(preferred)}, nx.condensation(graph)
    members = {part: sorted(parts.nodes[part]["members"], key=rank.__getitem__) for part in parts}
    order = nx.lexicographical_topological_sort(parts.reverse(), lambda part: rank[members[part][0]])
    return [members[part] for part in order]


def _static(catalog: Catalog, attribute: Relation) -> list[bool]:
    """Say for each class of an attribute whether it is static there."""
    return [
        bool(catalog.attribute_static[catalog.attributes[cls][attribute.name]]) for cls in attribute.classes
    ]


def _is_local(rule: Rule) -> bool:
    def instances(atom: Atom) -> list[Term]:
        return [term for term in atom.terms if term.classes is not None]

    joined: nx.Graph[Term] = nx.Graph()
    joined.add_nodes_from(term for atom, _ in [(rule.head, False), *rule.reads()] for term in instances(atom))
    for atom in rule.atoms:
        nx.add_path(joined, instances(atom))
    if any(isinstance(term, Named) for term in joined):
        return False
    if any(isinstance(each, Count) and not instances(each.atom) for each in rule.body):
        return False
    return not joined or (bool(instances(rule.head)) and nx.is_connected(joined))
