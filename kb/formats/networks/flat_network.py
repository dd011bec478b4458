"""Building and checking a flat network, whatever its format. It becomes a model of one class."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prmkb.base.arrays import inverse, offsets, owners
from prmkb.base.directed_graphs import find_cycle
from prmkb.base.graph_kernels import depth_first
from prmkb.errors import Location, PrmkbError, listing, suggest, warn
from prmkb.formats.networks.flat_families import Family, Variable
from prmkb.formats.networks.format_notes import (
    DISPLAY_NAME,
    FORGETS,
    NAME,
    TYPE_NOTES,
    Notes,
    noted,
    restored,
)
from prmkb.formats.networks.node_kinds import along_paths
from prmkb.formats.networks.states import States
from prmkb.model import limits
from prmkb.model.distributions import check_weights, normalise_all
from prmkb.model.influence_diagrams import UTILITY, Kind
from prmkb.model.records import (
    Attribute,
    Chain,
    Class,
    Definition,
    Model,
    Parfactor,
    SavedFinding,
    Table,
    Type,
)

OBSERVED = re.compile(r'observed\s+(?!=\s)"?(.+?)"?')


class _Written(NamedTuple):
    """A table that is not yet checked."""

    family: Family
    values: NDArray[np.float64]
    place: Callable[[int], Location]
    """Gives the place of a row."""


class Network:
    """Collects variables, and then their tables or factors. Each is asked for by its name in the file."""

    def __init__(
        self, path: Path, scaled: Callable[[NDArray[np.float64]], NDArray[np.float64]] | None = None
    ) -> None:
        """If the format's rows are not probabilities as they stand, `scaled` makes them so."""
        self.path, self._scaled = path, scaled
        self.variables: dict[str, Variable] = {}
        self._names: set[str] = set()
        self._types: dict[Type, Type] = {}
        self._declared: dict[object, tuple[Type, dict[str, int]]] = {}
        """The type and the positions of its labels, for each way in which states have been declared."""
        self._written: dict[str, _Written] = {}
        self._definitions: dict[str, Definition] = {}
        self._transitions: dict[str, Table] = {}
        self._factors: list[Parfactor] = []
        self._findings: list[SavedFinding] = []
        self._cells = 0
        self._display_names: dict[str, str] = {}
        self._forgetful: set[str] = set()

    def declare(
        self,
        written: str,
        states: States,
        place: Location,
        notes: Notes | None = None,
        display_name: str = "",
        static: bool = False,
        role: Kind = "chance",
    ) -> None:
        """Add a variable. Those with the same states share a type, named for the first of them."""
        states = States(UTILITY.labels) if role == "utility" else states
        notes, spelt = notes or {}, tuple(states.labels)
        name = noted(notes, NAME, written)
        if not name or not spelt:
            message = f"variable {name} has no states" if name else "a variable has no name"
            raise PrmkbError(message, place, "a variable has a name and at least one state.")
        if written in self.variables or name in self._names:
            raise PrmkbError(f"variable {name} is declared twice", place, "rename one of them.")
        key = (role, spelt, tuple(states.bins), tuple(states.display_labels), *map(notes.get, TYPE_NOTES))
        if (declared := self._declared.get(key)) is None:
            declared = self._declared[key] = self._type_of(name, states, notes, role, place)
        if FORGETS in notes:
            self._forgetful.add(name)
        self._names.add(name)
        if display_name := noted(notes, DISPLAY_NAME, display_name):
            self.display(name, display_name)
        chain = Chain((), name, declared[0].name)
        self.variables[written] = Variable(name, *declared, len(spelt), chain, place, static, role)

    def _type_of(
        self, name: str, states: States, notes: Notes, role: Kind, place: Location
    ) -> tuple[Type, dict[str, int]]:
        spelt = tuple(states.labels)
        shown = tuple(map(_shown, states.display_labels, spelt))
        kind = Type("", spelt, bins=tuple(states.bins), display_labels=shown if any(shown) else ())
        kind = self._types.setdefault(UTILITY, UTILITY) if role == "utility" else restored(kind, notes, place)
        for label, uses in Counter(spelt).most_common(1) + Counter(kind.labels).most_common(1):
            if uses > 1:
                raise PrmkbError(f"variable {name} has the state {label!r} twice", place, "rename one.")
        kind = self._types.setdefault(kind, replace(kind, name=f"{name}.states"))
        return kind, {label: position for position, label in enumerate(spelt)}

    def display(self, name: str, text: str) -> None:
        """Give a variable a display name."""
        if name in self._names and (shown := _shown(text, name)):
            self._display_names[name] = shown

    def find(self, names: Sequence[str], place: Location) -> list[Variable]:
        try:
            found = [self.variables[name] for name in names]
        except KeyError as error:
            hint = suggest(name := error.args[0], self.variables, "variables")
            raise PrmkbError(f"there is no variable {name!r}", place, hint) from None
        if len(set(names)) < len(names):
            raise PrmkbError(f"a table is over {listing(names)}", place, "name each variable once.")
        return found

    def family(self, names: Sequence[str], place: Location, previous: Sequence[str] = ()) -> Family:
        """Return the family of the first of `names`, once it is known that its full table will fit."""
        scope = self.find(names, place)
        if previous:
            scope += self.find(previous, place)
        child, *parents = scope
        if valued := [parent.name for parent in parents if parent.kind == "utility"]:
            message = f"{child.name} depends on the utility {valued[0]}"
            raise PrmkbError(message, place, "nothing can depend on a utility; all utilities are added up.")
        self.reserve(scope, child.name, place)
        return Family(child, parents, place, len(previous))

    def reserve(self, scope: Sequence[Variable], name: str, place: Location) -> int:
        """Return the size of a table over `scope`, which counts towards the limit."""
        cells = math.prod([variable.size for variable in scope])
        self._cells += cells
        limits.CELLS.check(self._cells, f"with {name}, the network", place)
        return cells

    def define(self, family: Family, definition: Definition) -> None:
        self._refuse_second_table(family)
        self._definitions[family.child.name] = definition

    def define_rows(
        self, family: Family, values: NDArray[np.float64], place: Location | Callable[[int], Location]
    ) -> None:
        """Define a variable as by `family.table`. `place` is that of the table, or gives that of each row.

        The rows of all tables are checked together, once they are needed.
        """
        self._refuse_second_table(family)
        if not isinstance(place, Location):
            self._written[family.child.name] = _Written(family, values, place)
        elif family.child.kind == "utility":
            self._definitions[family.child.name] = family.table(values, place)
        else:
            self._written[family.child.name] = _Written(family, values, lambda _: place)

    def _refuse_second_table(self, family: Family) -> None:
        if family.child.name in self._definitions or family.child.name in self._written:
            raise PrmkbError(f"{family.child.name} has a second table", family.place, "remove one of them.")

    def _check_rows(self) -> None:
        written, self._written = list(self._written.values()), {}

        def describe(table: int, row: int) -> tuple[str, Location]:
            return written[table].family.row_name(row), written[table].place(row)

        tables = normalise_all([each.values for each in written], describe, self._scaled)
        for (family, _, _), probs in zip(written, tables, strict=True):
            self._definitions[family.child.name] = Table(family.chains, probs)

    def define_transition(self, family: Family, table: Table) -> None:
        """Give the table of the later steps to a variable that has one for the first."""
        name = family.child.name
        self._check_rows()
        if name not in self._definitions or not self._definitions[name].is_plain_table:
            message = f"{name} is a noisy-MAX node with a table for later steps"
            raise PrmkbError(message, family.place, "make it a general chance node.")
        if self._transitions.setdefault(name, table) is not table:
            raise PrmkbError(
                f"{name} has a second table for later steps", family.place, "remove one of them."
            )

    def weigh(
        self, name: str, scope: Sequence[Variable], weights: NDArray[np.float64], place: Location
    ) -> None:
        check_weights(weights, name, place)
        self._factors.append(Parfactor(name, tuple(variable.chain for variable in scope), weights, place))

    def observe(self, variable: Variable, likelihoods: NDArray[np.float64], place: Location) -> None:
        """Add a finding that the file was saved with."""
        if not (np.isfinite(likelihoods).all() and likelihoods.min() >= 0 and likelihoods.any()):
            message = f"the likelihoods of {variable.name} must be finite, not negative, and not all zero"
            raise PrmkbError(message, place, "correct its finding, or remove it.")
        if (likelihoods != 1).any():
            self._findings.append(SavedFinding(variable.name, tuple(likelihoods.tolist()), place))

    def observe_property(self, written: str, properties: Iterable[str]) -> None:
        """Add the finding of a variable that has the property `observed STATE`, as JavaBayes saves it."""
        variable = self.variables[written]
        for found in filter(None, map(OBSERVED.fullmatch, properties)):
            if (state := variable.positions.get(found[1])) is not None:
                self.observe(variable, (np.arange(variable.size) == state).astype(float), variable.place)
                return
            message = f"the property {found[0][:50]!r} names no state of {variable.name}, so it is no finding"
            warn(message, variable.place, suggest(found[1], variable.positions, "states"))

    def model(self, name: str = "", directed: bool = True, remembering: bool = False) -> Model:
        """Return the model. Its class takes the name of the file if `name` is only a placeholder.

        A decision knows its parents. In a `remembering` format, it also knows the decisions before it, and
        all that they knew.
        """
        if not self.variables:
            raise PrmkbError("the file declares no variables", Location(str(self.path)))
        if directed:
            self._check_rows()
            decisions = {each.name: each for each in self.variables.values() if each.kind == "decision"}
            for each in decisions.values():
                self._definitions.setdefault(each.name, Family(each, (), each.place).uniform())
            self._check_graph()
            if remembering:
                self._remember([each for each in decisions.values() if each.name not in self._forgetful])
        if name.lower() in ("", "unknown", "unnamed"):
            name = Path(self.path.stem).stem if self.path.suffix.lower() == ".gz" else self.path.stem
        network = Class(
            name, tuple(map(self._attribute, self.variables.values())), factors=tuple(self._factors)
        )
        types = {type_.name: type_ for type_ in self._types.values()}
        shown = {node: text for node, text in self._display_names.items() if text not in self._names}
        return Model(
            types, {name: network}, plain_class=name, display_names=shown, findings=tuple(self._findings)
        )

    def _attribute(self, variable: Variable) -> Attribute:
        name, type_, place = variable.name, variable.type.name, variable.place
        first = self._definitions.get(name)
        if first and name in self._transitions:
            initially = (first.stored().as_table(),)
            return Attribute(name, type_, (self._transitions[name],), place, initially)
        definitions, is_decision = (first,) if first else (), variable.kind == "decision"
        return Attribute(name, type_, definitions, place, static=variable.static, decision=is_decision)

    def _remember(self, decisions: Sequence[Variable]) -> None:
        """Give each decision the one before it as a parent, and all that that one knew."""
        if not decisions:
            return
        parents = {name: [c.attribute for c in each.parents] for name, each in self._definitions.items()}
        known: list[str] = []
        by_name = {each.name: each for each in self.variables.values()}
        for decision in along_paths(decisions, parents):
            known = list(dict.fromkeys([*known, *parents[decision.name]]))
            family = Family(decision, [by_name[name] for name in known], decision.place)
            if len(known) > len(parents[decision.name]):
                self.reserve(
                    [decision, *family.parents], f"all that {decision.name} remembers", decision.place
                )
                self._definitions[decision.name] = family.uniform()
            known.append(decision.name)

    def _check_graph(self) -> None:
        places = {variable.name: variable.place for variable in self.variables.values()}
        if missing := [name for name in places if name not in self._definitions]:
            message = f"there is no table for {listing(missing)}"
            raise PrmkbError(message, places[missing[0]], "every variable needs one.")
        self.refuse_cycles(self._definitions)

    def refuse_cycles(self, definitions: Mapping[str, Definition]) -> None:
        variables = list(self.variables.values())
        number = {each.name: k for k, each in enumerate(variables)}
        parents = [definitions[each.name].parents for each in variables]
        parent = np.array([number[chain.attribute] for chains in parents for chain in chains], np.int64)
        counts = np.array(list(map(len, parents)), np.int64)
        # A search puts every parent before its children, unless there is a cycle.
        child, rank = owners(counts), inverse(depth_first(np.arange(len(counts)), offsets(counts), parent))
        if (rank[parent] >= rank[child]).any():
            cycle = [variables[k] for k in find_cycle(parent, child)]
            message = f"these variables form a cycle: {listing([each.name for each in cycle])}"
            raise PrmkbError(message, cycle[0].place, "remove one of the arcs between them.")


def _shown(text: str, name: str) -> str:
    """Return a display name on one line, or '' if it only repeats `name`."""
    line = " ".join(text.split())
    return "" if line == name else line
