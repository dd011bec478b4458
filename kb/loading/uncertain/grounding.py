"""Grounding the chains that pass through uncertain links. Every class keeps its own tables, so `fit` learns
them.

A table's parent becomes a *select*, which has the state of the one variable that the chain leads to:

    select = x_k, where the link's variable is in state k

An aggregate's input becomes a *mask*, which has that state if the link is there, and else a state without
effect. Where a slot may be unset, each table that may then apply gets a variable, and the attribute is a
select of those.
"""

import numpy as np

from prmkb.base.arrays import (
    Bools,
    Ints,
    factorize_records,
    factorize_rows,
    offsets,
    owners,
    places,
    ranges,
    rows_alike,
    run_starts,
)
from prmkb.base.frozen import frozen
from prmkb.errors import PrmkbError
from prmkb.loading.blame import PlacesOf, refuse_instances
from prmkb.loading.uncertain.auxiliaries import Auxiliaries, Read, Sources
from prmkb.loading.uncertain.guards import Guards
from prmkb.model.aggregate_functions import Combiner
from prmkb.model.types import BOOLEAN
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.catalog.link_attributes import OPTION
from prmkb.store.file.database import Database

MAX_SELECT_CELLS = 4096
"""A select that would have a larger table is a chain of *switches*, each of which chooses between two."""


def ground_links(database: Database, catalog: Catalog, places_of: PlacesOf) -> Catalog:
    """Add the variables of the uncertain links to a network that is grounded with the rows of `link`, and
    rewrite the families that read them. Return the new catalog."""
    hint = "make the probabilities add up to 1, or give the attribute an `otherwise` table."
    faults = [(instance, message, hint) for instance, message in database.run("uncertain/paths")]
    faults = faults or database.run("uncertain/unfit_readers", parfactors=catalog.parfactors.tolist())
    refuse_instances(faults, places_of)

    auxiliaries = Auxiliaries(database, catalog)
    guards = Guards(database, auxiliaries)
    families = _Families(database, catalog, auxiliaries, guards).rewritten()
    numbered = guards.numbered()
    auxiliaries.store_model()
    database.run("uncertain/declare", numbered=numbered)
    database.run("uncertain/replace_families", family=families)
    auxiliaries.store_network()
    return Catalog.read(database)


@frozen(eq=False)
class _Inputs:
    """Rows of `uncertain/inputs.sql`."""

    option: Ints
    chain: Ints
    path: Ints
    parent: Ints
    conversion: Ints
    owner: Ints
    is_static: Bools

    def __getitem__(self, rows: Ints | Bools) -> "_Inputs":
        return _Inputs(*(column[rows] for column in vars(self).values()))

    @property
    def sources(self) -> Sources:
        return Sources(self.parent, self.conversion)


class _Families:
    """Rewrites the families of the variables that read an uncertain link.

    An *option* is a table or an aggregate that may apply to such a variable.
    """

    def __init__(
        self, database: Database, catalog: Catalog, auxiliaries: Auxiliaries, guards: Guards
    ) -> None:
        self._database, self._catalog = database, catalog
        self._auxiliaries, self._guards = auxiliaries, guards
        options = database.arrays(
            "SELECT child, instance, attribute, initial, definition, is_last FROM option ORDER BY option"
        )
        self._child, self._instance = options["child"], options["instance"]
        self._attribute, self._definition = options["attribute"], options["definition"]
        self._initial, self._is_last = options["initial"], options["is_last"]
        self._holder = self._child.copy()
        """The variable that has each option's table: the child itself, unless it has several options."""

    def rewritten(self) -> dict[str, Ints]:
        """Add the auxiliary variables and all the new arcs. Return each child with its tables."""
        tables = self._choose_among_options()
        inputs = _Inputs(**self._database.columns("uncertain/inputs"))
        is_set = np.isin(self._definition, list(self._catalog.functions))[inputs.option]
        self._select(inputs[~is_set])
        self._mask(inputs[is_set])

        child, tables = self._child[self._is_last], tables[self._is_last]
        opens = np.flatnonzero(run_starts(child))  # a child's table for its first step comes after its other
        return {
            "child": child[opens],
            "cpt": tables[opens],
            "first_cpt": tables[np.append(opens, len(child))[1:] - 1],
        }

    def _choose_among_options(self) -> Ints:
        """Give each of several options a variable of its own. Return for each last option the child's
        table."""
        catalog, auxiliaries, tables = self._catalog, self._auxiliaries, self._definition.copy()
        is_shared = ~self._is_last | np.roll(~self._is_last, 1)
        if not is_shared.any():
            return tables
        blocked, path = self._database.columns("uncertain/dead_ends").values()
        is_unset = np.zeros(len(tables), np.int64)
        is_unset[~self._is_last] = self._guards.any_of(blocked, path, self._instance[blocked])
        with_first = self._attribute[self._initial]
        for rows in rows_alike(np.flatnonzero(is_shared), self._attribute, self._initial):
            attribute, initial = self._attribute[rows[0]], bool(self._initial[rows[0]])
            type_, static = catalog.attribute_type[attribute], bool(catalog.attribute_static[attribute])
            identity = np.eye(auxiliaries.states(type_))
            cpt = first_cpt = tables[rows]
            if attribute in with_first:  # at the steps at which its table does not apply, it is a constant
                idle = np.full(len(rows), auxiliaries.table("constant", type_, [], identity[0]))
                cpt, first_cpt = (idle, first_cpt) if initial else (cpt, idle)
            instance = self._instance[rows]
            summed = auxiliaries.attribute(type_, static, OPTION)
            self._holder[rows] = auxiliaries.add(instance, summed, cpt, first_cpt)
            # From the last option back: where an option is not blocked, it takes the place of the later ones.
            back = rows[::-1]
            chosen = self._switches(
                self._is_last[back],
                Sources.of(self._holder[back]),
                is_unset[back],
                instance[::-1],
                Read(type_),
                summed,
                on=0,
            )
            last = back[self._is_last[back]]
            tables[last] = copy = auxiliaries.table(("copy", initial), type_, [Read(type_)], identity)
            auxiliaries.connect(self._child[last], copy, chosen)
        return tables

    def _select(self, inputs: _Inputs) -> None:
        """Give each chain of a table one parent. Chains of an instance that read the same share their
        select."""
        catalog, auxiliaries, guards = self._catalog, self._auxiliaries, self._guards
        is_sure = guards.lengths[inputs.path] == 0
        auxiliaries.connect_along(
            self._holder[inputs.option[is_sure]], inputs.chain[is_sure], inputs[is_sure].sources
        )
        inputs = inputs[~is_sure]
        texts = zip(catalog.chain_route, catalog.chain_name, catalog.chain_type, strict=True)
        numbers: dict[tuple[str, str, str], int] = {}
        reading = np.array([numbers.setdefault(text, len(numbers)) for text in texts], np.int64)
        for rows in rows_alike(np.arange(len(inputs.path)), reading[inputs.chain]):
            ours = inputs[rows]
            opens = np.flatnonzero(run_starts(ours.option) | run_starts(ours.chain))
            counts = np.diff(opens, append=len(rows))
            which, first = factorize_rows(self._instance[ours.option[opens]])
            read = Read(catalog.chain_type[ours.chain[0]], catalog.chain_route[ours.chain[0]])
            selects = self._selects(ours[ranges(opens[first], counts[first])], counts[first], read)
            auxiliaries.connect_along(
                self._holder[ours.option[opens]], ours.chain[opens], selects.take(which)
            )

    def _selects(self, inputs: _Inputs, counts: Ints, read: Read) -> Sources:
        """Return a select for each run of so many inputs, of which at most one is there."""
        auxiliaries, guards = self._auxiliaries, self._guards
        attribute = auxiliaries.attribute(read.type, bool(inputs.is_static.all()))
        starts, run = offsets(counts)[:-1], owners(counts)
        instance, states = self._instance[inputs.option], auxiliaries.states(read.type)
        literal = guards.first_literal[inputs.path]
        link = guards.link[literal]
        is_odd = ~guards.is_plain(inputs.path) | (link != link[starts][run])
        sizes = np.array(list(map(auxiliaries.states, guards.types)))[guards.type[link[starts]]]
        is_small = np.log2(sizes) + (counts + 1) * np.log2(states) <= np.log2(MAX_SELECT_CELLS)
        is_table = is_small & (counts > 1) & (np.bincount(run[is_odd], minlength=len(counts)) == 0)

        selects = Sources.of(np.zeros(len(counts), np.int64))
        # Each input is there in one state of the link. In any other, no table reads the select.
        order = np.lexsort((guards.state[literal], run))
        used, _ = factorize_records(offsets(counts), guards.state[literal[order]])
        for runs in rows_alike(np.flatnonzero(is_table), guards.type[link[starts]], used):
            rows = order[starts[runs][:, None] + np.arange(counts[runs[0]])]
            choice, chosen = guards.types[guards.type[link[rows[0, 0]]]], guards.state[literal[rows[0]]]
            values = np.indices((states,) * len(chosen))
            probs = np.eye(states)[values[places(chosen, np.arange(sizes[runs[0]])).clip(min=0)]]
            definition = auxiliaries.table(
                ("select", *chosen), read.type, [Read(choice), *[read] * len(chosen)], probs
            )
            selects.variable[runs] = auxiliaries.add(instance[rows[:, 0]], attribute, definition)
            parents = [Sources.of(guards.variable[link[rows[:, 0]]]), *map(inputs.sources.take, rows.T)]
            auxiliaries.connect(selects.variable[runs], definition, *parents)

        if (is_chain := ~is_table).any():
            rows = np.flatnonzero(is_chain[run])
            opens = run_starts(run[rows])
            later, guard = rows[~opens], np.zeros(len(rows), np.int64)
            guard[~opens] = guards.any_of(later, inputs.path[later], instance[later])
            chained = self._switches(
                opens, inputs.sources.take(rows), guard, instance[rows], read, attribute, on=1
            )
            selects.variable[is_chain], selects.conversion[is_chain] = chained
        return selects

    def _switches(
        self, opens: Bools, sources: Sources, guard: Ints, instance: Ints, read: Read, attribute: int, on: int
    ) -> Sources:
        """Return for each run of sources the last whose guard is in the state `on`, or else the first."""
        auxiliaries, later = self._auxiliaries, np.flatnonzero(~opens)
        so_far = Sources(sources.variable.copy(), sources.conversion.copy())
        if len(later):
            states = auxiliaries.states(read.type)
            new, old = np.indices((states, states))
            probs = np.eye(states)[np.stack([old, new] if on else [new, old])]
            definition = auxiliaries.table(("switch", on), read.type, [Read(BOOLEAN.name), read, read], probs)
            switches = auxiliaries.add(instance[later], attribute, definition)
            so_far.variable[later], so_far.conversion[later] = switches, -1
            auxiliaries.connect(
                switches, definition, Sources.of(guard[later]), sources.take(later), so_far.take(later - 1)
            )
        return so_far.take(np.flatnonzero(np.roll(opens, -1)))

    def _mask(self, inputs: _Inputs) -> None:
        """Give aggregates and noisy attributes their inputs. A mask belongs to the instance that it hides,
        and so exists at the same steps."""
        catalog, auxiliaries, guards = self._catalog, self._auxiliaries, self._guards
        noisy = [number for number, function in catalog.functions.items() if function.noisy]
        # A cause counts once for each chain, but an aggregate's input counts once in all.
        is_cause = np.isin(self._definition[inputs.option], noisy)
        is_earlier = catalog.chain_previous[inputs.chain] & ~inputs.is_static
        group, first = factorize_rows(
            inputs.option, inputs.parent, np.where(is_cause, inputs.chain, is_earlier)
        )
        is_guarded = np.bincount(group[guards.lengths[inputs.path] == 0], minlength=len(first)) == 0
        rows = np.flatnonzero(is_guarded[group])
        rows = rows[np.argsort(group[rows], kind="stable")]
        guard = np.zeros(len(first), np.int64)
        guard[is_guarded] = guards.any_of(group[rows], inputs.path[rows], self._instance[inputs.option[rows]])

        inputs = inputs[first]
        sources = inputs.sources
        for rows in rows_alike(np.flatnonzero(is_guarded), inputs.chain, inputs.is_static):
            chain, static = int(inputs.chain[rows[0]]), bool(inputs.is_static[rows[0]])
            type_, idle = catalog.chain_type[chain], self._state_without_effect(chain)
            identity = np.eye(auxiliaries.states(type_))
            probs = np.stack([identity[np.full(len(identity), idle)], identity])
            definition = auxiliaries.table(("mask", idle), type_, [Read(BOOLEAN.name), Read(type_)], probs)
            masks = auxiliaries.add(inputs.owner[rows], auxiliaries.attribute(type_, static), definition)
            auxiliaries.connect(masks, definition, Sources.of(guard[rows]), sources.take(rows))
            sources.variable[rows], sources.conversion[rows] = masks, -1
        auxiliaries.connect_along(self._holder[inputs.option], inputs.chain, sources)

    def _state_without_effect(self, chain: int) -> int:
        """Return a state in which an input on a chain is as good as absent."""
        catalog = self._catalog
        definition = int(catalog.chain_definition[chain])
        function, states = catalog.functions[definition], catalog.chain_states[chain]
        result = catalog.types[function.result_type]
        if function.noisy:
            first_row = catalog.chain_states[:chain][catalog.chain_definition[:chain] == definition].sum()
            weakest = len(result.labels) - 1 if function.function == "noisy_min" else 0
            cells = (first_row + np.arange(states)) * len(result.labels) + weakest
            certain = self._database.columns("uncertain/certain_cells", definition=definition)["cell"]
            is_idle = np.isin(cells, certain)
        else:
            combiner = Combiner(function.function, function.state, catalog.types[function.input_type], result)
            nothing = combiner.start[None]
            is_idle = (combiner.leaves == nothing).all(axis=1) & (function.function != "median")
            is_idle &= combiner.finish(nothing, 1)[0] == combiner.finish(nothing, 0)[0]
        if not is_idle.any():
            subject, read = catalog.table_name(definition), catalog.chain_text(chain)
            message = (
                f"{subject} reads {read} through an uncertain link, but each state of that has an effect"
            )
            hint = "add a state that counts for nothing, like 0 in a sum, or make the link certain."
            raise PrmkbError(message, hint=hint)
        return int(is_idle.argmax())
