"""Event trees. A sequence becomes the OR of the paths that end in it, given that the initiating event occurs.

A path is the AND of the formulas that it collects. The expressions that it collects multiply to its weight.
Of paths with the same formulas, one is drawn by those weights, so that their sequences exclude each other.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import field, replace
from itertools import accumulate

import numpy as np

from prmkb.base.frozen import frozen
from prmkb.errors import listing, suggest, warn
from prmkb.formats.networks.xmltree import Element
from prmkb.formats.open_psa.expressions import Expressions, Situation
from prmkb.formats.open_psa.files import MAX_DEPTH, Files
from prmkb.formats.open_psa.gates import Gates, Owner, all_of, any_of, chain, chance
from prmkb.formats.open_psa.names import Names
from prmkb.model.records import Aggregate, Definition, Table

DEFINITIONS = ("define-initiating-event", "define-event-tree", "define-rule")
MAX_STEPS, MAX_LENGTH = 500_000, 1000
"""The most branches and instructions of all paths together, and the most branches of one path."""
ROUNDING = 1e-9
_PARTS = ("define-functional-event", "define-sequence", "define-branch", "initial-state")


@frozen
class _Path:
    """What has been collected so far, and where."""

    tree: str
    situation: Situation
    formulas: tuple[str, ...] = ()
    weight: float | None = None
    houses: Mapping[str, float] = field(default_factory=dict)
    """The house events that have been set, by their variables."""
    link: str | None = None
    """The tree in which it goes on."""
    depth: int = 0


class EventTrees:
    def __init__(
        self, files: Files, definitions: list[Element], events: Names, expressions: Expressions, gates: Gates
    ) -> None:
        self._files, self._events, self._expressions, self._gates = files, events, expressions, gates
        self._named: dict[tuple[str, str], dict[str, Element]] = defaultdict(dict)
        """The definitions by their kind and the tree to which they are private, if any, and then by name."""
        self._starts: dict[str, Element] = {}
        self._tree_of: dict[str, str] = {}
        """The tree that defines each sequence."""
        self._collected: dict[Element, str] = {}
        self._variants: dict[frozenset[tuple[str, float]], dict[str, str]] = {}
        self._steps = 0
        for element in definitions:
            name = self._add(element)
            if element.tag == "define-event-tree":
                self._add_parts(name, element)

    def define(self) -> None:
        """Add a variable for each sequence.

        If several initiating events lead to it, each has one like `leak.S1`. The plain name then goes with
        the first of them that starts in the sequence's own tree, or else with the first of all.
        """
        reached: dict[str, list[tuple[_Path, str]]] = defaultdict(list)
        for start in self._initial_paths():
            for sequence, variable in self._sequences(start).items():
                reached[sequence].append((start, variable))
        gates, events = self._gates, set(self._gates.titles.values())
        clashes = []
        for sequence, element in self._named["sequence", ""].items():
            ways = sorted(reached[sequence], key=lambda way: way[0].tree != self._tree_of[sequence])
            is_link = any(each.tag == "event-tree" for each in self._files.content(element))
            if sequence not in events and (ways or not is_link):
                gates.define(gates.reserve(sequence), any_of(variable for _, variable in ways[:1]), element)
            if len(ways) == 1 and sequence not in events:
                continue
            for start, variable in ways:
                name = gates.reserve(f"{start.situation.initiating_event or start.tree}.{sequence}")
                gates.define(name, any_of([variable]), element)
                if sequence in events:
                    clashes.append(name)
        if clashes:
            message = f"some sequences are named like events, and so are called {listing(clashes)}"
            hint = "rename them, to ask for them by their own names."
            warn(message, gates.attributes[clashes[0]].place, hint)

    def _add(self, element: Element, tree: str = "") -> str:
        name, kind = self._files.name(element), str(element.tag).removeprefix("define-")
        if (other := self._named[kind, tree].setdefault(name, element)) is not element:
            hint = f"it is also defined at {self._files.place(other)}; rename one."
            raise self._files.error(element, f"{name} is defined twice", hint)
        return name

    def _add_parts(self, tree: str, element: Element) -> None:
        parts = self._files.content(element, *_PARTS)
        starts = [each for each in parts if each.tag == "initial-state"]
        if len(starts) != 1:
            raise self._files.error(element, f"{tree} has {len(starts)} initial states", "give it one.")
        self._starts[tree] = starts[0]
        for part in parts:
            if part.tag == "define-sequence":
                self._tree_of[self._add(part)] = tree
            elif part.tag != "initial-state":
                self._add(part, tree)

    def _find(self, reference: Element, kind: str, tree: str = "", attribute: str = "name") -> Element:
        name, known = self._files.name(reference, attribute), self._named[kind, tree]
        if name not in known:
            hint = f"define it, or load its file too; {suggest(name, known, f'{kind}s')}"
            raise self._files.error(reference, f"there is no {kind} {name!r}", hint)
        return known[name]

    def _initial_paths(self) -> list[_Path]:
        """Start at each initiating event, and in each tree that nothing else leads to."""
        starts = []
        for name, element in self._named["initiating-event", ""].items():
            self._files.arguments(element, 0)
            if "event-tree" in element.attrib:
                tree = self._find(element, "event-tree", attribute="event-tree")
                starts.append(_Path(self._files.name(tree), Situation(name)))
        holders = [*self._named["sequence", ""].values(), *self._named["rule", ""].values()]
        entered = {link.get("name") for each in holders for link in each.iter("event-tree")}
        entered |= {each.tree for each in starts}
        return starts + [_Path(tree, Situation()) for tree in self._starts if tree not in entered]

    def _sequences(self, start: _Path) -> dict[str, str]:
        """Return a variable for each sequence that some path from a start ends in."""
        ends = self._ends(start)
        # As in SCRAM, a path that collects nothing counts only if no path to its sequence collects anything.
        quantified = {sequence for sequence, path in ends if path.formulas or path.weight is not None}
        terms: dict[str, list[tuple[str, ...]]] = defaultdict(list)
        weights: dict[tuple[str, ...], dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for sequence, path in ends:
            if path.weight is not None:
                weights[path.formulas][sequence] += path.weight
            elif path.formulas or sequence not in quantified:
                terms[sequence].append(path.formulas)
        for formulas, by_sequence in weights.items():
            for sequence, drawn in self._drawn(by_sequence).items():
                terms[sequence].append((*formulas, drawn))
        variables = {}
        for sequence, own in terms.items():
            paths = [self._joined(sequence, list(term), all_of) for term in own]
            variables[sequence] = self._joined(sequence, paths, any_of)
        return variables

    def _joined(self, sequence: str, names: list[str], join: Callable[[list[str]], Definition]) -> str:
        return names[0] if len(names) == 1 else self._part(sequence, join(names))

    def _part(self, sequence: str, definition: Definition) -> str:
        return self._gates.part(sequence, definition, self._named["sequence", ""][sequence])

    def _drawn(self, weights: dict[str, float]) -> dict[str, str]:
        """Return for each sequence a variable that is true with its weight. If the weights add up to at most
        one, each is drawn only where none before it was."""
        for sequence, weight in weights.items():
            if not 0 <= weight <= 1 + ROUNDING:
                hint = "collect probabilities, and not frequencies."
                element = self._named["sequence", ""][sequence]
                raise self._files.error(element, f"{sequence} has the probability {weight:g}", hint)
        total = math.fsum(weights.values())
        if total > 1 + ROUNDING:
            return {name: self._part(name, chance(min(weight, 1))) for name, weight in weights.items()}
        none_drawn = 1 - total if total < 1 - 1e-15 else 0.0
        # left[k] is the probability that no sequence before the k-th is drawn.
        left = list(accumulate(reversed(weights.values()), initial=none_drawn))[::-1]
        drawn: dict[str, str] = {}
        earlier: list[str] = []
        for k, (sequence, weight) in enumerate(weights.items()):
            row = [left[k + 1] / left[k], weight / left[k]] if left[k] else [1.0, 0.0]
            rows = np.array([row, [1.0, 0.0]] if earlier else [row])
            drawn[sequence] = self._part(sequence, Table(tuple(map(chain, earlier)), rows))
            if k + 1 < len(weights):
                earlier = [self._joined(sequence, [*earlier, drawn[sequence]], any_of)]
        return drawn

    def _ends(self, start: _Path) -> list[tuple[str, _Path]]:
        """Follow every path, in the order of the file, and return each with the sequence that it ends in."""
        files, ends, pending = self._files, [], [(self._starts[start.tree], start)]
        while pending:
            branch, path = pending.pop()
            *instructions, target = files.arguments(branch)
            path = self._after(instructions, self._deeper(branch, path))
            if path.link:
                raise files.error(
                    branch, "a link to an event tree stands on a path", "move it to a sequence."
                )
            if target.tag == "fork":
                pending += reversed(self._forked(target, path))
            elif target.tag == "branch":
                pending.append((self._find(target, "branch", path.tree), path))
            elif target.tag == "sequence":
                path = self._after(files.content(self._find(target, "sequence")), path)
                if path.link is None:
                    ends.append((files.name(target), path))
                else:
                    situation = Situation(path.situation.initiating_event)
                    linked = replace(path, tree=path.link, situation=situation, link=None)
                    pending.append((self._starts[linked.tree], linked))
            else:
                raise files.unread(target, "<fork>, <branch> or <sequence>")
        return ends

    def _deeper(self, element: Element, path: _Path) -> _Path:
        if path.depth > MAX_LENGTH:
            message = f"this leads back to itself, or through over {MAX_LENGTH:,} others"
            raise self._files.error(element, message, "let every path end in a sequence.")
        self._count(element)
        return replace(path, depth=path.depth + 1)

    def _count(self, element: Element) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            message = f"the paths of the event trees have over {MAX_STEPS:,} steps"
            raise self._files.error(element, message, "load fewer initiating events at a time.")

    def _forked(self, fork: Element, path: _Path) -> list[tuple[Element, _Path]]:
        files, situation = self._files, path.situation
        event = files.name(self._find(fork, "functional-event", path.tree, "functional-event"))
        ways = {files.name(each, "state"): each for each in files.content(fork, "path")}
        if len(ways) < len(files.arguments(fork)):
            raise files.error(fork, f"two paths of {event} have the same state", "give each its own.")
        states = situation.functional_events
        return [
            (way, replace(path, situation=replace(situation, functional_events={**states, event: state})))
            for state, way in ways.items()
        ]

    def _after(self, instructions: list[Element], path: _Path, depth: int = 0) -> _Path:
        """Return the path once some instructions are carried out."""
        files = self._files
        for element in instructions:
            self._count(element)
            if depth > MAX_DEPTH:
                message = f"this rule calls itself, or is nested over {MAX_DEPTH} deep"
                raise files.error(element, message, "write its instructions in its place.")
            if element.tag == "collect-formula":
                path = replace(path, formulas=(*path.formulas, self._collect(element, path)))
            elif element.tag == "collect-expression":
                factor = self._expressions.value(files.arguments(element, 1)[0], (), path.situation)
                path = replace(path, weight=factor if path.weight is None else factor * path.weight)
            elif element.tag == "set-house-event":
                path = replace(path, houses={**path.houses, **self._setting(element)})
            elif element.tag == "event-tree":
                path = replace(path, link=files.name(self._find(element, "event-tree")))
            elif element.tag == "if":
                condition, if_so, *if_not = files.arguments(element, 2, 3)
                holds = self._expressions.value(condition, (), path.situation)
                path = self._after([if_so] if holds else if_not, path, depth + 1)
            elif element.tag in ("block", "rule"):
                holder = element if element.tag == "block" else self._find(element, "rule")
                path = self._after(files.content(holder), path, depth + 1)
            else:
                raise files.unread(element, "an instruction that collects, or that sets a house event,")
        return path

    def _setting(self, element: Element) -> dict[str, float]:
        files = self._files
        if (direction := element.get("direction", "forward")) != "forward":
            hint = "set it before the formulas that it is to change."
            raise files.error(element, f"cannot read the direction {direction[:50]!r}", hint)
        house = self._events.find(files.name(element), ["house-event"], (), files.place(element))
        files.content(element, "constant")
        return {self._gates.titles[house]: self._expressions.value(files.arguments(element, 1)[0])}

    def _collect(self, element: Element, path: _Path) -> str:
        if element not in self._collected:
            (formula,) = self._files.arguments(element, 1)
            self._collected[element] = self._gates.variable(formula, Owner(path.tree))
        return self._variant(self._collected[element], path.houses, element)

    def _variant(self, name: str, houses: Mapping[str, float], element: Element) -> str:
        """Return a variable as it is once some house events are set. The gates above those are copied."""
        if not houses:
            return name
        gates, pending = self._gates, [name]
        variants = self._variants.setdefault(frozenset(houses.items()), {})
        while pending:
            if (gate := pending.pop()) in variants:
                continue
            inputs, definition = gates.inputs(gate), gates.definition(gate)
            if missing := [each for each in inputs if each not in variants]:
                pending += [gate, *missing]
            elif gate not in houses and all(variants[each] == each for each in inputs):
                variants[gate] = gate
            else:
                assert isinstance(definition, Aggregate | Table)
                parents = tuple(chain(variants[each]) for each in inputs)
                changed = chance(houses[gate]) if gate in houses else replace(definition, parents=parents)
                variants[gate] = gates.define(gates.numbered(f"{gate}_variant"), changed, element)
        return variants[name]
