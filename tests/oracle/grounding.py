"""A model written out in full: a table for each variable at each step, and every factor and utility."""

import math
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from tests.oracle.datalog import LeastModel
from tests.oracle.description import DERIVED, Aggregate, Decision, Noisy, step_of
from tests.oracle.links import each_world, link_variables, links_followed, parents_of
from tests.oracle.tabulation import aggregate, cast, strongest, tabulate

MAX_CELLS = 30_000


class Ungroundable(Exception):
    """No table of an attribute applies, a chain reads outside its target's life, or a table is too large."""


@dataclass(frozen=True)
class Node:
    """`table` has an axis for each parent, and a last one for the variable. A decision has none."""

    parents: list[str]
    table: np.ndarray | None
    noisy: str | None = None
    draws: list["Node"] = field(default_factory=list)  # of a noisy variable's causes, and of its leak


class Ground:
    """Steps 0 to `horizon` of a model.

    `forced` maps derived variables to the states that replace their rules. `edit` may change each class's
    table: it is given the class, the attribute, the `Table` and its array.
    """

    def __init__(self, model, horizon=0, forced=(), edit=lambda *source: source[-1]):
        self.model, self.horizon, self._forced, self._edit = model, horizon, dict(forced), edit
        self.labels, self.nodes, self.derived = {}, {}, set()
        self.factors, self.utilities = [], []  # each is (step, scope, numbers)
        self._arrays, self._programs, self._ancestors = {}, {}, {}
        slices = [
            (one, step) for step in self.steps for one in model.instances if step is None or step in one.life
        ]
        attributes = [
            (instance, attribute, step)
            for instance, step in slices
            for attribute in instance.of.all("types")
            if model.is_static(attribute) == (step is None)
        ]
        for instance, attribute, step in attributes:
            self.labels[model.name(instance, attribute, step)] = instance.of.all("types")[attribute].labels
        self.links = link_variables(model)
        for name, link in self.links.items():
            self.labels[name], self.nodes[name] = link.labels, Node([], link.probs)
        for instance, attribute, step in attributes:
            self.nodes[model.name(instance, attribute, step)] = self._mixed_node(instance, attribute, step)
        for instance, step in slices:
            for factor in instance.of.all("factors").values():
                self.factors += [(step, *each) for each in self._weights(instance, factor, step)]
            for utility in instance.of.all("utilities").values():
                self.utilities += [(step, *each) for each in self._weights(instance, utility, step)]

    @property
    def steps(self):
        """None stands for what is static."""
        return [None, *range(self.horizon + 1)] if self.model.is_temporal else [None]

    @property
    def decisions(self):
        return [name for name, node in self.nodes.items() if node.table is None]

    def forcing(self, forced):
        return Ground(self.model, self.horizon, forced, self._edit)

    def ancestors(self, names):
        """Return some variables and all above them. A derived one may read all that its rules do."""
        found, front = set(), list(names)
        while front:
            if (name := front.pop()) not in found:
                found.add(name)
                front += self.nodes[name].parents
                if name in self.derived:
                    front += [other for other in self.derived if step_of(other) == step_of(name)]
                    front += self._terminals(step_of(name))
        return found

    def descendants(self, names):
        return {name for name in self.nodes if not self._above(name).isdisjoint(names)}

    def _above(self, name):
        if name not in self._ancestors:
            self._ancestors[name] = self.ancestors([name])
        return self._ancestors[name]

    def answers(self, variables, body, step):
        """Return a node for each binding of a goal, which is true where the goal holds."""
        rows = self._least_model(step).answers(variables, body)
        return {row: self._function(step, holds) for row, holds in rows.items()}

    def _mixed_node(self, instance, attribute, step):
        """Return a node that has the table of each world of the uncertain links that it follows."""
        if (name := self.model.name(instance, attribute, step)) in self.model.taken:
            return Node([], np.eye(len(self.labels[name]))[self.model.taken[name]])
        definition = instance.of.all("definitions")[attribute]
        first = instance.of.all("initially").get(attribute)
        if not (
            names := links_followed(self.links, instance, [*parents_of(definition), *parents_of([first])])
        ):
            return self._node(instance, attribute, step)
        worlds = {
            states: (self._node(instance, attribute, step), self._causes(instance, definition, step))
            for states in each_world(self.model, [self.links[name] for name in names])
        }
        mixed = self._mixture(names, {states: node for states, (node, _) in worlds.items()})
        if not isinstance(definition, Noisy):
            return mixed
        nothing = Node([], np.eye(len(definition.leak))[-1 if definition.function == "noisy_min" else 0])
        causes = dict.fromkeys(cause for _, draws in worlds.values() for cause in draws)
        draws = [
            self._mixture(names, {states: draws.get(cause, nothing) for states, (_, draws) in worlds.items()})
            for cause in causes
        ]
        return Node(mixed.parents, mixed.table, definition.function, [*draws, Node([], definition.leak)])

    def _mixture(self, names, nodes):
        """Return the node that is nodes[states] where the variables `names` are in those states."""
        parents = list(dict.fromkeys(name for node in nodes.values() for name in node.parents))
        states = dict(
            zip(parents, grid([np.arange(len(self.labels[name])) for name in parents]), strict=True)
        )
        shape = [len(self.labels[name]) for name in (*names, *parents)]
        if math.prod(shape) > MAX_CELLS:
            raise Ungroundable
        table = np.zeros([*shape, next(iter(nodes.values())).table.shape[-1]])
        for world, node in nodes.items():
            table[world] = node.table[tuple(states[name] for name in node.parents)]
        return Node([*names, *parents], table)

    def _causes(self, instance, definition, step):
        """Return what each cause of a noisy attribute draws."""
        return {
            (cause, name): Node([name], rows[read_as])
            for cause, rows in (definition.causes.items() if isinstance(definition, Noisy) else ())
            for name, read_as in self._present(instance, cause, step)
        }

    def _node(self, instance, attribute, step):
        definition, type_ = instance.of.all("definitions")[attribute], instance.of.all("types")[attribute]
        if definition == DERIVED:
            self.derived.add(self.model.name(instance, attribute, step))
            return self._function(step, self._least_model(step).holds(f"Node.{attribute}", instance.id))
        if isinstance(definition, Aggregate):
            inputs = dict(
                each for parent in definition.inputs for each in self._present(instance, parent, step)
            )
            states = grid(list(inputs.values()))
            return Node(list(inputs), np.eye(len(type_.labels))[aggregate(definition, states, type_)])
        if isinstance(definition, Noisy):
            draws = list(self._causes(instance, definition, step).values())
            states = grid([np.arange(len(draw.table)) for draw in draws])
            rows = [draw.table[own] for draw, own in zip(draws, states, strict=True)]
            table = strongest(definition.function, [*rows, definition.leak])
            leak = Node([], definition.leak)
            return Node([draw.parents[0] for draw in draws], table, definition.function, [*draws, leak])
        if isinstance(definition, Decision):
            return Node([self._single(instance, parent, step)[0] for parent in definition.parents], None)
        if not definition:
            return Node([], np.ones(len(type_.labels)))
        table = applicable_table(instance, attribute, step)
        parents = [self._single(instance, parent, step) for parent in table.parents]
        array = self._array(table, instance, attribute, step)
        return Node([name for name, _ in parents], array[tuple(grid([read_as for _, read_as in parents]))])

    def _array(self, table, instance, attribute, step):
        parameters = instance.of.all("defaults")
        parameters |= {name: own for name in parameters if (own := instance.at(name, step)) is not None}
        key = id(table), instance.of, *parameters.values()
        if key not in self._arrays:
            self._arrays[key] = self._edit(instance.of, attribute, table, tabulate(table, parameters))
        return self._arrays[key]

    def _read(self, owner, parent, step):
        """Return a variable's name, and what each of its states is read as."""
        own = owner.of.all("types")[parent.attribute]
        name = self.model.name(owner, parent.attribute, step_read(parent, step))
        return name, cast(np.arange(len(own.labels)), own, parent.type)

    def _present(self, instance, parent, step):
        """Read the instances that are alive at the end of a chain. A static attribute sees dead ones too."""
        owners = instance.follow(parent.chain, step)
        return [self._read(one, parent, step) for one in owners if is_alive(one, parent, step)]

    def _single(self, instance, parent, step):
        if not (owners := instance.follow(parent.chain, step)):
            raise Ungroundable
        (owner,) = owners
        if not self.model.is_static(parent.attribute) and not is_alive(owner, parent, step):
            raise Ungroundable
        return self._read(owner, parent, step)

    def _weights(self, instance, weights, step):
        """Yield the scope and the numbers of a factor or a utility, for each combination of members."""
        scope = weights.scope
        is_static = all(self.model.is_static(parent.attribute) for parent in scope)
        if is_static != (step is None) or (step == instance.life.first and any(p.looks_back for p in scope)):
            return
        ranging = [is_multiple(instance.of, parent.chain) for parent in scope]
        members = [
            [one for one in instance.follow(parent.chain, step) if not many or is_alive(one, parent, step)]
            for parent, many in zip(scope, ranging, strict=True)
        ]
        for owners in product(*members):
            if not any(many and owners.count(one) > 1 for one, many in zip(owners, ranging, strict=True)):
                read = [self._read(owner, parent, step) for owner, parent in zip(owners, scope, strict=True)]
                if any(name not in self.labels for name, _ in read):
                    raise Ungroundable
                yield [name for name, _ in read], weights.numbers[tuple(grid([each for _, each in read]))]

    def _terminals(self, step):
        """Return the variables that rules can read, each with its instance."""
        read = {"Node": "state", "Edge": "up"}
        mesh = [one for one in self.model.instances if one.of.name in read]
        ends = {
            name: link
            for name, link in self.links.items()
            if link.instance in mesh and link.slot in ("a", "b")
        }
        return {self.model.name(one, read[one.of.name], step): one for one in mesh} | ends

    def _least_model(self, step):
        """Return what the rules derive in each joint state of the terminals."""
        if step not in self._programs:
            terminals = self._terminals(step)
            worlds = np.indices([len(self.labels[name]) for name in terminals]).reshape(len(terminals), -1)
            facts = {name: {} for name in ("Node", "Node.size", "Node.state", "Edge.a", "Edge.b", "Edge.up")}
            forced = {}
            for (name, one), states in zip(terminals.items(), worlds, strict=True):
                if name in self.links:
                    for state, target in enumerate(one.targets):
                        facts[f"Edge.{one.slot}"] |= (
                            {(one.instance.id, target.id): states == state} if target else {}
                        )
                    continue
                if one.of.name == "Edge":
                    for end in {"a", "b"} - set(one.candidates):
                        facts[f"Edge.{end}"][one.id, one.at(end, step)[0].id] = True
                    facts["Edge.up"][one.id,] = states == 1
                    continue
                facts["Node"][one.id,] = facts["Node.size"][one.id, str(one.properties["size"])] = True
                facts["Node.state"] |= {(one.id, s): states == k for k, s in enumerate(self.labels[name])}
                for attribute in one.of.types:
                    state = (self.model.taken | self._forced).get(self.model.name(one, attribute, step))
                    if state is not None and one.of.definitions[attribute] == DERIVED:
                        forced[f"Node.{attribute}", one.id] = bool(state)
            self._programs[step] = LeastModel(worlds.shape[1], facts, self.model.strata, forced)
        return self._programs[step]

    def _function(self, step, holds):
        """Return a node that is true in some joint states of the terminals, less those that do not matter."""
        parents = list(self._terminals(step))
        holds = holds.reshape([len(self.labels[name]) for name in parents])
        for axis in reversed(range(len(parents))):
            if (holds == holds.take([0], axis)).all():
                holds = holds.take(0, axis)
                del parents[axis]
        return Node(parents, np.eye(2)[holds.astype(int)])


def grid(axes):
    """Return each of some lists of states along an axis of its own."""
    if math.prod(map(len, axes)) > MAX_CELLS:
        raise Ungroundable
    return np.meshgrid(*axes, indexing="ij")


def step_read(parent, step):
    return step - 1 if parent.looks_back else step


def is_alive(owner, parent, step):
    return step is None or step_read(parent, step) in owner.life


def is_multiple(class_, chain):
    for name in chain:
        if slot := class_.all("slots").get(name):
            if slot.multiple:
                return True
            class_ = slot.target
    return False


def applicable_table(instance, attribute, step):
    first = instance.of.all("initially").get(attribute)
    for table in (
        [first] if first and step == instance.life.first else instance.of.all("definitions")[attribute]
    ):
        if all(instance.follow(parent.chain, step) for parent in table.parents):
            return table
    raise Ungroundable
