"""The tables of Netica's nodes, in which a mark may stand for a state or for a row that has no numbers."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from prmkb.base.arrays import Bools
from prmkb.errors import Location, PrmkbError, warn
from prmkb.formats.networks.flat_families import Family
from prmkb.formats.networks.netica_nodes import COMMENT, IMPOSSIBLE, UNDEFINED, Node, state_named
from prmkb.formats.networks.reachable_rows import reachable_rows
from prmkb.formats.networks.states import numbers
from prmkb.model.records import Table

ENTRY = re.compile(r"\(\s*@\w+\s*\)|[^\s(),]+")
"""A word, or a mark that is alone in its brackets and so stands for a whole row."""


class Marked(NamedTuple):
    """A table in which each marked row holds a placeholder: a uniform distribution, or the utility 0."""

    family: Family
    table: Table
    place: Location
    impossible: Bools
    undefined: Bools

    def settled(self, tables: Mapping[str, Table]) -> Table:
        """Return the table to use. A placeholder is harmless only in a row that the `tables` rule out."""
        family, name = self.family, self.family.child.name
        if not (self.impossible | self.undefined).any():
            return self.table
        reachable = reachable_rows([parent.name for parent in family.parents], tables)
        undefined, impossible = (
            np.flatnonzero(rows & reachable) for rows in (self.undefined, self.impossible)
        )
        if family.child.kind == "utility" and (rows := [*undefined, *impossible]):
            message = f"there is no utility for {family.row_name(rows[0])}, which can occur"
            raise PrmkbError(message, self.place, "write a number; a very low one rules a choice out.")
        if len(undefined):
            if not self.undefined.all():
                message = f"{family.row_name(undefined[0])} is {UNDEFINED}, so the table of {name} is unknown"
                hint = f"answers that need it are refused; fill in the row, or mark it {IMPOSSIBLE}."
                warn(message, self.place, hint)
            return unknown(family)
        if len(impossible):
            message = f"{family.row_name(impossible[0])} is {IMPOSSIBLE}, but no table rules that row out"
            warn(message, self.place, "it is taken to be uniform; fill it in if it can occur.")
        return self.table


def unknown(family: Family) -> Table:
    return replace(family.uniform(), unknown=True)


def table_of(node: Node, family: Family) -> Marked:
    if node.kind == "decision":  # a saved policy is found anew
        return _unmarked(family, family.uniform())
    has_probs = node.kind != "utility" and bool(ENTRY.search(_probs_text(node)))
    if node.items("functable") and (not has_probs or node.text("chance") == "DETERMIN"):
        return _function(node, family)
    if has_probs:
        return _probabilities(node, family)
    if node.text("equation"):
        hint = "in Netica, choose Equation to Table, and save the file again."
        raise PrmkbError(f"the table of {node.name} is given only as an equation", node.place, hint)
    if node.kind == "utility":
        raise PrmkbError(f"there is no table for {node.name}", node.place, "every utility needs one.")
    return _unmarked(family, unknown(family))


def _unmarked(family: Family, table: Table) -> Marked:
    none = np.zeros(family.rows, bool)
    return Marked(family, table, family.place, none, none)


def _probs_text(node: Node) -> str:
    return COMMENT.sub(" ", node.fields["probs"].text) if "probs" in node.fields else ""


def _function(node: Node, family: Family) -> Marked:
    """Each entry is a mark, or else a utility or a state."""
    child, words, place = family.child, node.items("functable"), node.fields["functable"].place
    impossible, undefined = (np.array([word == mark for word in words]) for mark in (IMPOSSIBLE, UNDEFINED))
    if child.kind == "utility":
        values = ["0" if word in (IMPOSSIBLE, UNDEFINED) else word for word in words]
        table = family.table(family.values(values, family.rows, place), place)
    else:
        states = {word: state_named(child, word) for word in set(words)} | {IMPOSSIBLE: 0, UNDEFINED: 0}
        labels = {word: word if state is None else child.type.labels[state] for word, state in states.items()}
        table = family.function([labels[word] for word in words], place)
        table.probs[impossible | undefined] = 1 / child.size
    return Marked(family, table, place, impossible, undefined)


def _probabilities(node: Node, family: Family) -> Marked:
    """A row has a number for each state, or for all but the last. `#1` is a row that is sure of a state."""
    size, place = family.child.size, node.fields["probs"].place
    entries = ENTRY.findall(_probs_text(node))
    whole_rows = sum(entry[0] in "#(" for entry in entries)
    if whole_rows > family.rows:
        raise PrmkbError(f"the table of {node.name} has more than its {family.rows:,} rows", place)
    cells = len(entries) - whole_rows
    width = size - 1 if cells and cells == (family.rows - whole_rows) * (size - 1) else size
    written = entries
    if whole_rows:
        written = [word for entry in entries for word in _spelt_out(entry, width, family, place)]
    words = ["0" if word in (IMPOSSIBLE, UNDEFINED) else word for word in written]
    if width == size:
        values = family.values(words, family.rows, place)
    else:
        values = np.array(numbers(words, f"the table of {node.name}", place)).reshape(family.rows, width)
        with np.errstate(all="ignore"):
            values = np.column_stack([values, (1 - values.sum(axis=1)).clip(0, 1)])

    grid = np.array(written, object).reshape(family.rows, width)
    impossible, undefined = (np.asarray((grid == mark).all(axis=1)) for mark in (IMPOSSIBLE, UNDEFINED))
    if len(partly := np.flatnonzero((grid == UNDEFINED).any(axis=1) & ~undefined)):
        message = f"only some probabilities of {family.row_name(partly[0])} are {UNDEFINED}"
        raise PrmkbError(message, place, "write a number for each state.")
    values[impossible | undefined] = 1 / size
    return Marked(family, family.table(values, place), place, impossible, undefined)


def _spelt_out(entry: str, width: int, family: Family, place: Location) -> list[str]:
    if entry[0] == "(":
        return [entry[1:-1].strip()] * width
    if entry[0] != "#":
        return [entry]
    if (sure := state_named(family.child, entry)) is None:
        sure = family.child.position(entry, family.child.name, place)
    return ["1" if state == sure else "0" for state in range(width)]
