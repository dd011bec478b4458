"""Reading components as a row for each instance, without the variables and arcs that its class implies."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from prmkb.base.arrays import Bools, Ints, among, distinct, factorize, marks, places, ranges, run_starts
from prmkb.graph.findings import Findings
from prmkb.graph.network import Arcs, GroundNetwork, Tables, Variables
from prmkb.store import ground
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.damage import check_findings, require, within
from prmkb.store.snapshot import Snapshot


@dataclass(eq=False)
class Classes:
    """The classes of a static model, as arrays that an attribute indexes. Those of a class are in a row."""

    is_first: Bools
    counts: Ints
    """The number of attributes of its class."""
    usual: Ints
    """Its table where all slots are set and no parameter is, or -1 in an interface."""

    @staticmethod
    def of(catalog: Catalog) -> "Classes":
        is_first = run_starts(catalog.attribute_class)
        number = is_first.cumsum() - 1
        usual, (_, first) = np.full(len(is_first), -1), factorize(catalog.definition_attribute)
        usual[catalog.definition_attribute[first]] = first
        return Classes(is_first, np.bincount(number)[number], usual)

    def totals(self, values: Ints) -> Ints:
        """Return for each attribute the sum of some `values` over all attributes of its class."""
        return np.add.reduceat(values, np.flatnonzero(self.is_first))[self.is_first.cumsum() - 1]


class InstanceRows:
    """The instances of some components of a static model without gates.

    Variables are known by their stored numbers. An instance's are in a row, as its class's attributes are.
    """

    def __init__(self, snapshot: Snapshot, components: Ints, given: Findings) -> None:
        self._database, self.catalog = snapshot.database, snapshot.catalog
        self._scope, self.classes = snapshot.scope(components), Classes.of(snapshot.catalog)
        variables, cpt = self._read_variables()
        self.first = variables[self.classes.is_first[variables.attribute]]
        """The first variable of each instance, in order."""
        self.counts = self.classes.counts[self.first.attribute]
        """The number of variables of each instance."""
        known, sizes = snapshot.components
        is_whole = self.counts.sum() == sizes[places(known, components)].sum()
        is_apart = (np.diff(self.first.variable) >= self.counts[:-1]).all()
        require(is_whole and is_apart, "variable", "too few or too many rows for an instance")
        self._lowest = int(self.first.variable[0])
        is_dense = (np.diff(self.first.variable) == self.counts[:-1]).all()
        self._row = np.arange(len(self), dtype=np.int32).repeat(self.counts if is_dense else 0)
        """The instance of each number from the lowest on, unless the numbers have gaps."""

        is_unusual = cpt != self.classes.usual[variables.attribute]
        self.unusual, self.unusual_cpt = variables.variable[is_unusual], cpt[is_unusual]
        """The variables whose table is not the usual one, in order, and their tables."""
        require(within(self.row_of(self.unusual), len(self)), "variable", "a row without an instance")
        self.tables = self._read_tables()
        self.arcs = self._read_arcs()
        """Those that pass through a slot."""
        self.child_row, self.parent_row = self.row_of(self.arcs.child), self.row_of(self.arcs.parent)
        is_placed = within(self.child_row, len(self)) and within(self.parent_row, len(self))
        require(is_placed, "arc", "an end that is no variable of its component")
        self.findings = self._read_findings(given)

    def __len__(self) -> int:
        return len(self.first)

    def row_of(self, numbers: Ints) -> Ints:
        """Return the instance that has each of some variables, or -1."""
        if len(self._row) and within(numbers, self._lowest + len(self._row), self._lowest):
            return self._row[numbers - self._lowest].astype(np.int64)
        row = self.first.variable.searchsorted(numbers, "right") - 1
        return np.where(numbers - self.first.variable[row] < self.counts[row], row, -1)

    def attribute_of(self, numbers: Ints) -> Ints:
        return (self.first.attribute - self.first.variable)[self.row_of(numbers)] + numbers

    def states_of(self, numbers: Ints) -> Ints:
        return self.catalog.attribute_states[self.attribute_of(numbers)]

    def _variables(self, numbers: Ints) -> Variables:
        row = self.row_of(numbers)
        return Variables(
            numbers, self.attribute_of(numbers), self.first.instance[row], self.first.component[row]
        )

    def variables_of(self, rows: Ints) -> Ints:
        return ranges(self.first.variable[rows], self.counts[rows])

    def _cpt_of(self, variables: Variables) -> Ints:
        unusual = places(self.unusual, variables.variable)
        usual = self.classes.usual[variables.attribute]
        return np.where(unusual < 0, usual, np.append(self.unusual_cpt, -1)[unusual])

    def grounded(self, rows: Ints, also: Ints) -> GroundNetwork:
        """Return the network of some instances, without findings.

        Their parents and the variables `also` are in it too, but have no tables unless they are theirs.
        """
        is_ours = marks(len(self), rows)
        own, routed = self.variables_of(rows), self.arcs[is_ours[self.child_row]]
        variables = self._variables(distinct(np.concatenate([own, routed.parent, also])))
        cpt = np.where(marks(len(variables), places(variables.variable, own)), self._cpt_of(variables), -1)
        arcs = routed
        is_inner = self.catalog.chain_route == ""
        reads_own = self.catalog.definition_attribute[self.catalog.chain_definition[is_inner]]
        if len(readers := own[among(self.attribute_of(own), reads_own)]):
            scope = {"component": distinct(self.first.component[rows])}
            stored = Arcs(**self._database.columns("infer/arcs", scope=scope, child={"child": readers}))
            require(within(stored.chain, len(self.catalog.chain_route)), "arc", "an unknown chain")
            arcs += stored[is_inner[stored.chain]]
        columns = vars(variables) | {"cpt": cpt}
        read_tables = partial(ground.tables_of, self._database, self.catalog)
        return ground.assemble(read_tables, self.catalog, columns, vars(arcs), all_have_tables=False)

    def _read_variables(self) -> tuple[Variables, Ints]:
        """Read the first variable of each instance and the unusual ones, with their tables."""
        classes = self.classes
        unusual = f"attribute IN {np.flatnonzero(classes.is_first).tolist()}"
        if self.catalog.has_own_tables or len(self.catalog.definition_attribute) > (classes.usual >= 0).sum():
            unusual += f" OR cpt NOT IN {classes.usual.tolist()}"
        columns = self._scope.columns(self._database, "infer/rows", "component", unusual=unusual)
        ground.sort_columns(columns, columns["variable"])
        require(within(columns["attribute"], len(classes.usual)), "variable", "an unknown attribute")
        cpt = columns.pop("cpt")
        require(cpt.min(initial=0) >= 0, "variable", "a row without a table")
        return Variables(**columns), cpt

    def _read_tables(self) -> Tables:
        present = distinct(self.first.attribute)
        usual = self.classes.usual[ranges(present, self.classes.counts[present])]
        return ground.tables_of(self._database, self.catalog, distinct(np.append(usual, self.unusual_cpt)))

    def _read_arcs(self) -> Arcs:
        chains = np.flatnonzero(self.catalog.chain_route != "").tolist()
        routed = f"chain IN {chains}" if chains else "false"
        columns = self._scope.columns(self._database, "infer/routed_arcs", "component", routed=routed)
        ground.sort_arcs(columns)
        return Arcs(**columns)

    def _read_findings(self, given: Findings) -> Findings:
        numbers = np.array([self.first.variable[0], self.first.variable[-1] + self.counts[-1] - 1])
        is_dense = bool(numbers[1] - numbers[0] < 4 * self.counts.sum())
        scope = ground.RowFilter(numbers if is_dense else self.variables_of(np.arange(len(self))), is_dense)
        findings = Findings(**scope.columns(self._database, "infer/findings", "variable")).sorted()
        findings = findings.overridden_by(given)
        findings = findings[self.row_of(findings.variable) >= 0]
        return check_findings(findings, self.states_of(findings.variable))
