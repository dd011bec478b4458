"""Sorting ground variables into those with a table and the aggregates, and finding the parents of each.

A noisy-MAX becomes max(L_0, ..., L_n) over new variables, its *leaves*: one for each input and one for the
leak, each with a small table. A most probable explanation must not choose states for those, so there it
becomes a `NoisyFold`, which counts its inputs.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from prmkb.base.arrays import Bools, Ints, distinct, factorize, offsets, pack_pairs, places
from prmkb.graph.network import Arcs, GroundNetwork
from prmkb.inference.factorising.aggregate_trees import Aggregates
from prmkb.model.aggregate_functions import Combiner, NoisyFold, strongest_of


class Families:
    """The network's variables, and after them the leaves."""

    def __init__(self, network: GroundNetwork, states: Ints, maximise: bool | Bools) -> None:
        self._network, self._definitions, sizes = network, network.definitions, network.sizes
        self.sizes, self.states, self.owner = sizes, states, np.arange(len(sizes))
        self.starts: Ints = np.where(network.table < 0, -1, network.tables.starts[network.table])
        """Where each variable's table starts among the network's, or -1."""
        self.arcs = network.arcs
        """Into the variables that have a table."""
        self.aggregates: Aggregates | None = None
        if len(self._definitions.parfactors):
            self.arcs = self.arcs[~network.is_parfactor[self.arcs.child]]
        if not self._definitions.functions or not (aggregates := self._where(lambda _: True)).any():
            return
        noisy = self._where(lambda function: function.noisy)
        self.starts[aggregates], self.arcs = -1, self.arcs[~aggregates[self.arcs.child]]
        inputs = network.arcs[(aggregates & ~noisy)[network.arcs.child]]
        # The inputs are a set: a variable that two chains reach counts once.
        inputs = inputs[factorize(pack_pairs(inputs.child, inputs.parent))[1]]
        self._conversions = [states for states, _ in self._definitions.conversions]
        counted = np.zeros_like(noisy)
        if noisy.any():
            backwards = self._where(lambda function: function.function == "noisy_min")
            unaffected = noisy & (states == np.where(backwards, sizes - 1, 0))
            counted = noisy & ~unaffected & maximise
            inputs = inputs + self._add_leaves(noisy & ~counted, unaffected) + self._rows_of(counted)
            inputs = inputs[np.argsort(inputs.child, kind="stable")]
        self.aggregates = self._aggregates(np.flatnonzero(aggregates), inputs, counted)

    def _where(self, holds: Callable[[Any], bool]) -> Bools:
        """Mark the variables that are defined by a function of which this holds."""
        numbers = [number for number, function in self._definitions.functions.items() if holds(function)]
        return self._network.defined_by(np.array(numbers, np.int64))

    def _add_leaves(self, noisy: Bools, unaffected: Bools) -> Arcs:
        """Add the leaves of the `noisy` variables, and return the arcs from them to those variables.

        One that is `unaffected` was observed in its weakest state, so all its leaves are in that state too.
        """
        network, tables = self._network, self._network.tables
        causes, leaking = network.arcs[noisy[network.arcs.child]], np.flatnonzero(noisy)
        effect = np.concatenate([causes.child, leaking])
        sizes, leaves = self.sizes[effect], len(self.sizes) + np.arange(len(effect))
        rows = (
            tables.starts[network.table[causes.child]]
            + self._first_row(causes.chain) * self.sizes[causes.child]
        )
        leaks = tables.starts[network.table[leaking] + 1] - self.sizes[leaking]
        self.starts = np.concatenate([self.starts, rows, leaks])
        self.states = np.append(self.states, np.where(unaffected[effect], self.states[effect], -1))
        self.sizes = np.append(self.sizes, sizes)
        self.owner = np.append(self.owner, effect)
        self.arcs += Arcs(leaves[: len(rows)], causes.chain, causes.parent, causes.conversion)
        return Arcs(effect, np.zeros_like(effect), leaves, np.full(len(effect), -1))

    def _rows_of(self, counted: Bools) -> Arcs:
        """Return the arcs from causes, each with a conversion from its states to rows of the noisy table."""
        causes = self._network.arcs[counted[self._network.arcs.child]]
        kind, first = factorize(pack_pairs(causes.chain, causes.conversion + 1))
        known, examples = len(self._conversions), causes[first]
        for row, conversion, parent in zip(
            self._first_row(examples.chain), examples.conversion, examples.parent, strict=True
        ):
            self._conversions.append(
                row + (np.arange(self.sizes[parent]) if conversion < 0 else self._conversions[conversion])
            )
        return Arcs(causes.child, causes.chain, causes.parent, known + kind)

    def _first_row(self, chain: Ints) -> Ints:
        definitions = self._definitions.chain_definition
        rows = offsets(self._definitions.chain_states)
        return rows[chain] - rows[np.searchsorted(definitions, definitions[chain])]

    def _aggregates(self, variables: Ints, inputs: Arcs, counted: Bools) -> Aggregates:
        keys = 2 * self._network.table[variables] + counted[variables]
        kinds = distinct(keys)
        combiners = [self._combiner(*divmod(kind, 2)) for kind in kinds.tolist()]
        aggregate = places(variables, inputs.child)
        return Aggregates(
            variables,
            places(kinds, keys),
            combiners,
            aggregate,
            inputs.parent,
            inputs.conversion,
            self._conversions,
        )

    def _combiner(self, table: int, counted: int) -> Combiner:
        types, tables = self._definitions.types, self._network.tables
        function = self._definitions.functions[int(tables.definition[table])]
        result = types[function.result_type]
        if not function.noisy:
            return Combiner(function.function, function.state, types[function.input_type], result)
        if counted:
            rows = tables.probs[tables.starts[table] : tables.starts[table + 1]].reshape(
                -1, len(result.labels)
            )
            return NoisyFold(rows, strongest_first=function.function == "noisy_min")
        return strongest_of(function.function, result)
