"""The product of one shape's tables, with the inner variables summed out for all its signatures at once.

    t(s, b) = Σ_x Π f_s(x, b)        P(x_i | s, b) = Σ_{x but x_i} Π f_s(x, b) / t(s, b)

The signature s is one more variable, of the factors that differ between signatures. b has the unit's parents,
and each of its own variables that others read in any unit. With a maximum in place of the sums, P gives all
the weight to one best x.
"""

import math
from hashlib import sha256

import numpy as np

from prmkb.base.arrays import Floats, Ints, distinct, marks, offsets, places
from prmkb.base.frozen import frozen
from prmkb.graph.factors import Scopes, Views, log, normalised
from prmkb.graph.network import GroundNetwork
from prmkb.inference import cost
from prmkb.inference.cost import TooWide
from prmkb.inference.elimination.variable_elimination import Elimination, plan_elimination
from prmkb.inference.factorising.factor_graph import FactorGraph, factorise
from prmkb.inference.problem import Problem
from prmkb.inference.settings import Settings
from prmkb.lifted.rows.class_sql import WHOLE, ClassStatement, Relation
from prmkb.lifted.rows.units import Units
from prmkb.store.file.database import Database

SIGNATURE = "signature"
"""The name of its column. That of any other has a dot."""
MAX_CELLS = 1 << 25
"""Of the tables of all signatures of a shape, on the way in or out."""


@frozen(eq=False)
class Summed:
    """What is left of each signature. The axes are the signature, and then each variable of b."""

    log_tables: Floats
    conditionals: Floats
    """With one more axis, which has the states of all local variables end to end."""


class Product:
    """The factors of some signatures of one shape, as relations."""

    def __init__(
        self,
        units: Units,
        examples: Ints,
        shared: Ints,
        network: GroundNetwork,
        graph: FactorGraph,
        maximise: bool,
    ) -> None:
        """`examples` has a unit of each signature, and `shared` the local variables of b. The `network` is
        that of the shape's own example."""
        self._units, self._examples, self._network, self._graph = units, examples, network, graph
        self.maximise = maximise
        example = units.example[units.shape[examples[:1]]]
        self._own = network.places(units.rows.variables_of(units.members.take(example).variable))
        parents = network.places(units.parents.take(example).variable)
        self._boundary = np.append(parents, self._own[shared])
        self.attributes = network.variables.attribute[self._own]
        """Of the local variables."""
        self._names = self._name_variables(parents, units.parent_chain[units.parents.rows(example)])
        self._sizes = np.append(graph.factors.sizes, len(examples))
        """The states of each variable."""
        self._signature = len(graph.factors.sizes)
        """The variable whose states are the signatures."""
        kept = np.append(self._signature, self._boundary)
        self._kept = kept[self._sizes[kept] > 1]
        self._asked = self._own[(network.sizes[self._own] > 1) & ~network.mark(self._boundary)[self._own]]
        self._kept_cells = math.prod(self._sizes[kept].tolist())
        self.cells = self._kept_cells * (1 + int(self._sizes[self._asked].sum()))
        """Of the result."""
        self._relations: list[Relation] = []

    @staticmethod
    def of(
        units: Units,
        examples: Ints,
        shared: Ints,
        of_examples: GroundNetwork,
        settings: Settings,
        maximise: bool,
    ) -> "Product | None":
        """Return the product, unless it is too large or needs counting. The network `of_examples` has the
        shape's own example."""
        members = units.members.take(units.example[units.shape[examples[:1]]]).variable
        own = of_examples.places(units.rows.variables_of(members))
        network, _ = of_examples.restricted(of_examples.mark(own))
        catalog = units.rows.catalog
        noisy = [number for number, function in catalog.functions.items() if function.noisy]
        # Under a maximum, the numbers of the example's noisy table would be built into its tree.
        if maximise and catalog.has_own_tables and network.defined_by(np.array(noisy, np.int64)).any():
            return None
        graph = factorise(network, settings.budget, maximise)
        if isinstance(graph, TooWide) or graph.uncounted:
            return None
        product = Product(units, examples, shared, network, graph, maximise)
        cells = product.cells + len(examples) * int(graph.factors.scopes.cells(graph.factors.sizes).sum())
        if cells > min(MAX_CELLS, settings.budget.table_bytes / cost.BYTES_PER_ROW_CELL):
            return None
        product._relations = product._name_apart([*product._tables(), *product._likelihoods()])
        return product

    @property
    def key(self) -> bytes:
        """A digest of all that the result is computed from."""
        asked, kept = self._columns(self._asked), self._columns(self._kept)
        scopes = [(each.columns, each.table.shape) for each in self._relations]
        digest = sha256(repr([self.maximise, kept, asked, scopes]).encode())
        for relation in self._relations:
            digest.update(relation.table.tobytes())
        return digest.digest()

    def plan(self, settings: Settings) -> Elimination | TooWide:
        """Return the plan for the engine in memory."""
        number = {name: variable for variable, name in enumerate(self._names)}
        scopes = Scopes(
            offsets(np.array([len(each.columns) for each in self._relations])),
            np.array([number[column] for each in self._relations for column in each.columns], np.int64),
        )
        values = np.concatenate([each.table.ravel() for each in self._relations])
        outputs = Scopes.repeated(self._kept, len(self._asked)).followed_by(Scopes.singletons(self._asked))
        problem = Problem(
            Views.dense(self._sizes, scopes).holding(values),
            Views.dense(self._sizes, outputs),
            self.cells - self._kept_cells,
            Scopes.repeated(self._kept, 1 if len(self._kept) else 0),
            maximised=np.full(len(self._sizes), self.maximise),
        )
        return plan_elimination(problem, settings)

    def statement(self, plan: Elimination) -> ClassStatement:
        """Return the SQL that eliminates in the order of a plan."""
        order = self._columns(plan.plan.eliminations().variable)
        return ClassStatement(
            self._relations, order, self._columns(self._kept), self._columns(self._asked), self.maximise
        )

    def in_memory(self, plan: Elimination) -> Floats:
        """Return ln t(s, b), and then ln P(x_i | s, b) for each inner variable in turn."""
        solution = plan.solve(plan.problem.factors.values)
        log_tables = solution.log_z + (solution.log_remainder if len(self._kept) else np.zeros(1))
        return np.append(log_tables, log(solution.beliefs))

    def in_sql(self, database: Database, text: str) -> Floats:
        """Return the same as `in_memory`, from the text of the `statement`."""
        *kept, names, state, p = database.arrays(text).values()
        number = {name: k for k, name in enumerate([WHOLE, *self._columns(self._asked)])}
        table = np.fromiter(map(number.__getitem__, names), np.int64, len(names))
        states = np.append(1, self._sizes[self._asked])
        row = np.ravel_multi_index(kept, self._sizes[self._kept].tolist()) if kept else 0
        found, is_row = np.zeros(self.cells), p > 0
        found[(self._starts[table] + row * states[table] + state)[is_row]] = p[is_row]
        tables, joints = np.split(found, [self._kept_cells])
        return log(np.append(tables, normalised(joints, states[1:].repeat(self._kept_cells))))

    def summed(self, logs: Floats) -> Summed:
        """Lay out what an engine has found, with the conditionals of the local variables that are in b."""
        axes = (len(self._examples), *self._sizes[self._boundary].tolist())
        log_tables, *inner = np.split(logs, self._starts[1:-1])
        found = dict(zip(self._asked.tolist(), inner, strict=True))
        axis_of = {variable: axis for axis, variable in enumerate(self._boundary.tolist(), 1)}
        conditionals = []
        for variable, states in zip(self._own.tolist(), self._sizes[self._own].tolist(), strict=True):
            if variable in found:
                conditionals.append(np.exp(found[variable]).reshape(*axes, states))
            else:  # it is certain, given b
                shape = [states if axis == axis_of.get(variable) else 1 for axis in range(len(axes))]
                conditionals.append(np.broadcast_to(np.eye(states).reshape(*shape, states), (*axes, states)))
        return Summed(log_tables.reshape(axes), np.concatenate(conditionals, axis=-1))

    @property
    def _starts(self) -> Ints:
        """Where t and then each inner variable's table start in the result."""
        return offsets(np.append(1, self._sizes[self._asked])) * self._kept_cells

    def _columns(self, variables: Ints) -> tuple[str, ...]:
        return tuple(self._names[variable] for variable in variables.tolist())

    def _name_variables(self, parents: Ints, chains: Ints) -> list[str]:
        """Name a parent by its slot chain, and a node of an aggregate's tree after the aggregate."""
        catalog, attribute = self._units.rows.catalog, self._network.variables.attribute
        names = (catalog.attribute_class[attribute] + "." + catalog.attribute_name[attribute]).tolist()
        for parent, chain in zip(parents.tolist(), chains.tolist(), strict=True):
            names[parent] = catalog.chain_text(chain)
        names += [f"{names[owner]} so far" for owner in self._graph.variable_owner[len(names) :].tolist()]
        return [*_made_distinct(names), SIGNATURE]

    def _tables(self) -> list[Relation]:
        """Return the example's factors. One whose table differs between signatures has a copy for each."""
        units, graph, network = self._units, self._graph, self._network
        tables, factors, unusual = units.rows.tables, graph.factors, units.unusual.local.take(self._examples)
        usual = places(tables.cpt, units.rows.classes.usual[self.attributes])
        table = np.tile(usual, (len(self._examples), 1))
        table[unusual.owner, unusual.variable] = units.unusual_table[units.unusual.local.rows(self._examples)]
        local = dict(zip(self._own.tolist(), range(len(self._own)), strict=True))
        source = np.append(np.arange(graph.table_cells), graph.copied)
        relations = []
        for factor, owner in enumerate(graph.factor_owner.tolist()):
            view = factors.take(np.array([factor]))
            cells, scope = view.cells(), view.scopes.variable
            values = factors.values[cells]
            if cells.max() < len(source):  # and so it is no table of an aggregate's tree
                cells = source[cells] - network.tables.starts[network.table[owner]]
                starts = tables.starts[table[:, local[owner]]]
                if (starts == starts[0]).all():
                    values = tables.probs[starts[0] + cells]
                else:
                    values = tables.probs[starts[:, None] + cells]
                    scope = np.append(self._signature, scope)
            relations.append(self._relation(f"table of {self._names[owner]}", scope, values))
        return relations

    def _likelihoods(self) -> list[Relation]:
        """Return a factor for each variable that has a finding in any signature."""
        listed, signatures = self._units.findings, len(self._examples)
        seen = listed.local.take(self._examples)
        findings = self._units.rows.findings[listed.item[listed.local.rows(self._examples)]]
        relations = []
        for local in distinct(seen.variable).tolist():
            ours, variable = seen.variable == local, self._own[local]
            weights = np.ones((signatures, self._sizes[variable]))
            weights[marks(signatures, seen.owner[ours])] = 0
            weights[seen.owner[ours], findings.state[ours]] = findings.weight[ours]
            scope = np.array([self._signature, variable])
            relations.append(self._relation(f"finding on {self._names[variable]}", scope, weights))
        return relations

    def _relation(self, name: str, scope: Ints, values: Floats) -> Relation:
        scope = scope[self._sizes[scope] > 1]
        return Relation(name, self._columns(scope), values.reshape(self._sizes[scope].tolist()))

    def _name_apart(self, relations: list[Relation]) -> list[Relation]:
        """Add a factor of ones for each kept variable that no factor has, and give all different names."""
        used = {column for each in relations for column in each.columns}
        for variable in self._kept.tolist():
            if self._names[variable] not in used:
                scope, ones = np.array([variable]), np.ones(self._sizes[variable])
                relations.append(self._relation(f"states of {self._names[variable]}", scope, ones))
        names = _made_distinct([each.name for each in relations])
        return [Relation(name, each.columns, each.table) for name, each in zip(names, relations, strict=True)]


def _made_distinct(names: list[str]) -> list[str]:
    """Number the names that occur again. SQL does not tell capitals from small letters."""
    taken, result = set[str](), []
    for name in names:
        distinct_name, count = name, 1
        while distinct_name.lower() in taken:
            count += 1
            distinct_name = f"{name} #{count}"
        taken.add(distinct_name.lower())
        result.append(distinct_name)
    return result
