"""The text of a flat network in any format, filled in from templates.

The variables of a ground network share a few tables. So a format writes one example of each *shape* of
node, with marks in the places of its names, and those are filled in for all nodes at once.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import (
    NO_INTS,
    Floats,
    Texts,
    factorize,
    factorize_records,
    factorize_rows,
    offsets,
    owners,
    pack_pairs,
    ranges,
)
from prmkb.base.graph_kernels import depth_first
from prmkb.formats.networks.flat_arrays import FlatNetwork
from prmkb.formats.networks.format_notes import DISPLAY_NAME, NAME, escaped, type_notes
from prmkb.formats.networks.spelling import Spelling
from prmkb.model.bins import bounds_of
from prmkb.model.influence_diagrams import Kind
from prmkb.model.types import ancestors

_ALIAS, _NAME_NOTE, _DISPLAY_NOTE, _DISPLAY_NAME, _PARENTS = range(5)
"""The numbers of the marks. Those of the parents' aliases come last."""


class Parent(NamedTuple):
    name: str
    labels: Sequence[str]


class Node(NamedTuple):
    """A variable or a factor as a format spells it."""

    name: str
    """The name of a variable. A factor has an empty one."""
    kind: Kind
    labels: Sequence[str]
    notes: Mapping[str, str]
    """What restores the original name and labels, the display names and the bins."""
    display_name: str
    """The display name, or else the original name. It is empty if the format cannot spell it."""
    bounds: Sequence[float]
    """The ends of its bins, if those follow one another upwards."""
    parents: Sequence[Parent]
    """Each parent once, and at its own type."""
    values: list[str]


class Export:
    """A flat network with its names and labels spelt for one format."""

    def __init__(
        self,
        network: FlatNetwork,
        names: Spelling | None = None,
        labels: Spelling | None = None,
        display_names: Spelling | None = None,
        quoted: Callable[[str], str] = str,
    ) -> None:
        """Without spellings, variables are known by their numbers. Their names are written `quoted`."""
        self._network, self._labels, own = network, labels, network.names
        self._spelt: dict[str, tuple[list[str], dict[str, str], Sequence[float]]] = {}
        aliases = names.aliases(own) if names else list(map(str, range(len(own))))
        self._fields: Texts = np.full((_PARENTS, len(network.form)), "", object)
        fields, own_array = self._fields[:, : len(own)], np.array(own, object)
        renamed = np.flatnonzero(np.array(aliases, object) != own_array) if names else NO_INTS
        fields[_ALIAS] = _mapped(quoted, aliases)
        fields[_NAME_NOTE, renamed] = _mapped(escaped, own_array[renamed])
        shown = own_array
        if network.display_names:
            given = np.array(list(map(network.display_names.get, own, [""] * len(own))), object)
            fields[_DISPLAY_NOTE], shown = _mapped(escaped, given), np.where(given == "", own_array, given)
        if display_names:
            spelt = np.flatnonzero(display_names.accepts_each(shown.tolist()))
            fields[_DISPLAY_NAME, spelt] = _mapped(quoted, shown[spelt])

        # A variable that a table reads twice is one parent of it in a file.
        child = owners(np.diff(network.bounds))
        pair, first = factorize(pack_pairs(child, network.parent))
        self._same = first[pair] - network.bounds[child]
        once = first[pair] == np.arange(len(pair))
        self._bounds, self._parent = offsets(once)[network.bounds], network.parent[once]
        numbers = {name: k for k, name in enumerate(dict.fromkeys(form.type for form in network.forms))}
        declared = np.array([numbers[form.type] for form in network.forms])[network.form[network.parent]]
        parents = factorize_records(network.bounds, declared, self._same)[0]
        self._shape, examples = factorize_rows(network.form, parents, *(self._fields[1:] != ""))
        self._nodes = [self._example(node) for node in examples.tolist()]

    def text(
        self, lines: Callable[[Node], Iterable[str]], parents_first: bool = False, end: str = "\n"
    ) -> str:
        """Return the `lines` of all nodes, each with an `end`."""
        templates = ["".join([line + end for line in lines(node)]).split("\0") for node in self._nodes]
        # A template is a list of fragments, in which fixed text and the numbers of marks take turns.
        fragments = np.array(list(chain.from_iterable(templates)), object)
        lengths = np.array(list(map(len, templates)))
        is_mark = ranges(0, lengths) % 2 == 1
        mark = np.full(len(fragments), -1)
        mark[is_mark] = fragments[is_mark].astype(np.int64)
        order = np.arange(count := len(self._shape))
        order = depth_first(order, self._bounds, self._parent) if parents_first else order
        # The whole text is a list of indices, into the fragments and after those into the nodes' fields.
        shape = self._shape[order]
        index = ranges(offsets(lengths)[shape], lengths[shape])
        filled = np.flatnonzero(is_mark[index])
        node, mark = order.repeat(lengths[shape] // 2), mark[index[filled]]
        reads = mark >= _PARENTS
        node[reads], mark[reads] = self._parent[self._bounds[node[reads]] + mark[reads] - _PARENTS], _ALIAS
        index[filled] = len(fragments) + mark * count + node
        return "".join(np.append(fragments, self._fields)[index].tolist())

    def _example(self, node: int) -> Node:
        network, form = self._network, self._network.forms[self._network.form[node]]
        first, end = network.bounds[node : node + 2].tolist()
        same = self._same[first:end].tolist()
        declared = [str(network.forms[k].type) for k in network.form[network.parent[first:end]].tolist()]
        kept = list(dict.fromkeys(same))
        parents = [Parent(_mark(_PARENTS + k), self._spelling(declared[at])[0]) for k, at in enumerate(kept)]
        values = form.values
        if values is not None and (len(kept) < len(same) or tuple(declared) != form.reads):
            values = self._without_casts(values, declared, form.reads, same)
        labels, notes, bounds = self._spelling(form.type) if form.type else ([], {}, ())
        name, *noted, shown = (
            _mark(k) if text else "" for k, text in enumerate(self._fields[:, node].tolist())
        )
        notes = {key: text for key, text in zip((NAME, DISPLAY_NAME), noted, strict=True) if text} | notes
        texts = [] if values is None else list(map(repr, values.ravel().tolist()))
        return Node(
            name, form.kind, labels, notes, display_name=shown, bounds=bounds, parents=parents, values=texts
        )

    def _spelling(self, name: str) -> tuple[list[str], dict[str, str], Sequence[float]]:
        """Return the labels of a type as they are written, the notes that restore it, and its bounds."""
        if name not in self._spelt:
            kind = self._network.types[name]
            labels = self._labels.aliases(kind.labels) if self._labels else list(kind.labels)
            self._spelt[name] = labels, type_notes(kind, labels), bounds_of(kind.bins)
        return self._spelt[name]

    def _without_casts(
        self, values: Floats, declared: list[str], reads: Sequence[str], same: list[int]
    ) -> Floats:
        """Return a table over each parent once, at the parent's own type. Parent k is also parent same[k]."""
        types, kept = self._network.types, list(dict.fromkeys(same))
        axes = dict(
            zip(kept, np.ix_(*(np.arange(len(types[declared[k]].labels)) for k in kept)), strict=True)
        )
        row, rows = np.zeros((), np.int64), 1
        for own, read, k in zip(declared, reads, same, strict=True):
            cast, size = dict(ancestors(types, own)).get(read), len(types[read].labels)
            row, rows = row * size + (axes[k] if cast is None else cast[axes[k]]), rows * size
        return values.reshape(rows, -1)[row]


def _mark(number: int) -> str:
    return f"\0{number}\0"


def _mapped(function: Callable[[str], str], texts: Sequence[str] | Texts) -> Sequence[str] | Texts:
    """Apply a function that escapes characters. None escapes `~`, so many texts can go as one."""
    whole = "~".join(texts)
    if (changed := function(whole)) == whole:
        return texts
    return changed.split("~") if whole.count("~") == len(texts) - 1 else list(map(function, texts))
