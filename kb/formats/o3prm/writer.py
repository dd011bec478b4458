"""A model's types, interfaces and classes as O3PRM text that reads back to equivalent records."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prmkb.errors import PrmkbError
from prmkb.formats.networks.format_notes import name_notes, type_notes
from prmkb.formats.networks.spelling import Spelling
from prmkb.formats.o3prm.infix import numeral, to_infix
from prmkb.formats.o3prm.labels import BARE, can_be_label, spelt
from prmkb.formats.o3prm.notes import note_lines
from prmkb.model.effects import Additive, Input, Line
from prmkb.model.influence_diagrams import UTILITY
from prmkb.model.records import (
    Aggregate,
    Attribute,
    Chain,
    Class,
    Definition,
    Model,
    Noisy,
    Numeric,
    Parameter,
    Parfactor,
    Slot,
    StoredDefinition,
    Type,
)
from prmkb.model.types import BOOLEAN

RESERVED = "import|type|class|interface|extends|implements|system|dependson|default|param|labels|int|real"
DECLARED = Spelling(rf"(?!({RESERVED})$)[A-Za-z_]\w*")
MEMBER = re.compile(r"(?!dependson$)[A-Za-z_]\w*|\d+", re.ASCII)
BIN_LABEL = Spelling(BARE.pattern)
UNKNOWN = "{ ? }"
OTHER_FORMATS = "export the network as BIF or XMLBIF instead."


class Written(NamedTuple):
    text: str
    types: Mapping[str, str]
    """The name in `text` of each type of the model."""
    classes: Mapping[str, str]
    """The name in `text` of each class and interface."""


def write_o3prm(model: Model) -> Written:
    """Return everything but the system. What cannot be spelt is refused, unless it is the label of a bin."""
    writer = Writer(model)
    types = "".join(writer.type(each) for each in model.types.values() if _is_declared(each))
    shown = "".join(
        note_lines(name, name_notes(name, name, text)) for name, text in model.display_names.items()
    )
    text = "\n".join(filter(None, [types, *map(writer.class_, model.classes.values()), shown]))
    return Written(text, writer.types, writer.classes)


def _is_declared(type_: Type) -> bool:
    return type_ not in (BOOLEAN, UTILITY) and not type_.is_numeric


class Writer:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._attributes = {
            name: {each.name: each for each in owner.attributes} for name, owner in model.classes.items()
        }
        # A class drops its module where that is clear. No type shares a name with a class, because
        # `Name x;` would then be a slot.
        tails = {name: name.rpartition(".")[2] for name in model.classes}
        uses = Counter(tails.values())
        wanted = [tail if uses[tail] == 1 else name for name, tail in tails.items()]
        self.classes = dict(zip(tails, DECLARED.aliases(wanted, taken=["boolean"]), strict=True))
        own = [name for name, each in model.types.items() if _is_declared(each)]
        keywords = ["boolean", "utility"] if UTILITY.name in model.types else ["boolean"]
        aliases = DECLARED.aliases(own, taken=[*keywords, *self.classes.values()])
        self.types = {name: name for name in model.types} | dict(zip(own, aliases, strict=True))

    def type(self, type_: Type) -> str:
        if len(type_.labels) < 2:
            raise PrmkbError(f"O3PRM cannot hold {type_.name}, which has only one state", hint=OTHER_FORMATS)
        labels: Sequence[str] = type_.labels
        if type_.kind == "int":
            values = f"int({type_.labels[0]}, {type_.labels[-1]})"
        elif type_.kind == "real":
            bounds = (numeral(bound) if math.isfinite(bound) else str(bound) for bound in type_.bounds)
            values = f"real({', '.join(bounds)})"
        elif type_.bins:
            labels = BIN_LABEL.aliases(type_.labels)
            values = f"labels({', '.join(labels)})"
        elif odd := [label for label in labels if not can_be_label(label)]:
            hint = f"a label is one line of text, without blanks at its ends; {OTHER_FORMATS}"
            raise PrmkbError(f"O3PRM cannot spell the label {odd[0]!r} of {type_.name}", hint=hint)
        elif type_.parent:
            meanings = [self._model.types[type_.parent].labels[state] for state in type_.parent_states]
            pairs = [f"{spelt(own)}: {spelt(meant)}" for own, meant in zip(labels, meanings, strict=True)]
            values = f"extends {self.types[type_.parent]} ({', '.join(pairs)})"
        else:
            values = f"labels({', '.join(map(spelt, labels))})"
        name = self.types[type_.name]
        return f"type {name} {values};\n" + note_lines(name, type_notes(type_, labels))

    def class_(self, owner: Class) -> str:
        """Return a class with the members in which it differs from its parent."""
        for members in (owner.parameters, owner.slots, owner.attributes, owner.factors):
            if odd := [member.name for member in members if not MEMBER.fullmatch(member.name)]:
                hint = f"a name is a word of A-Z, a-z, digits and '_'; {OTHER_FORMATS}"
                raise PrmkbError(f"O3PRM cannot spell the name {odd[0]!r}", hint=hint)
        parent = self._model.classes[owner.parent] if owner.parent else Class("", ())
        heading = f"{'interface' if owner.interface else 'class'} {self.classes[owner.name]}"
        if owner.parent:
            heading += f" extends {self.classes[owner.parent]}"
        if added := [name for name in owner.ancestors if name not in (parent.name, *parent.ancestors)]:
            heading += f" implements {', '.join(self.classes[name] for name in added)}"

        lines = [_parameter(each) for each in owner.parameters if each not in parent.parameters]
        lines += [self._slot(each) for each in owner.slots if each not in parent.slots]
        inherited = self._attributes[parent.name] if owner.parent else {}
        lines += [
            self._attribute(each, owner)
            for each in owner.attributes
            if each.name not in inherited or _meaning(each) != _meaning(inherited[each.name])
        ]
        factors = set(map(_weighing, parent.factors))
        lines += [self._factor(each, owner) for each in owner.factors if _weighing(each) not in factors]
        return f"{heading} {{\n" + "".join(f"  {line};\n" for line in lines) + "}\n"

    def _slot(self, slot: Slot) -> str:
        brackets = "[]" if slot.multiple else ""
        inverse = f" inverse {slot.inverse}" if slot.inverse else ""
        return f"{self.classes[slot.target]}{brackets} {slot.name}{inverse}"

    def _attribute(self, attribute: Attribute, owner: Class) -> str:
        kind = "utility" if attribute.type == UTILITY.name else self.types[attribute.type]
        text = f"{attribute.number_keyword or kind} {attribute.name}"
        if attribute.decision:
            text = f"decision {text}"
        if attribute.static:
            text = f"static {text}"
        if attribute.decision:
            known = ", ".join(self._chain(parent, owner) for parent in attribute.definitions[0].parents)
            return f"{text} dependson {known}" if known else text
        if attribute.additive:
            text += f" {self._additive(attribute.additive, owner)}"
        elif attribute.definitions:
            text += f" {self._alternatives(attribute.definitions, attribute, owner)}"
        if attribute.initially:
            text += f"\n    initially {self._alternatives(attribute.initially, attribute, owner)}"
        return text

    def _alternatives(self, definitions: Sequence[Definition], attribute: Attribute, owner: Class) -> str:
        return "\n    otherwise ".join(self._definition(each, attribute, owner) for each in definitions)

    def _additive(self, additive: Additive, owner: Class) -> str:
        head = f"= {additive.link}({', '.join(self._input(each, owner) for each in additive.inputs)})"
        if not additive.effects:
            return f"{head} {UNKNOWN}"
        lines = []
        for line in additive.lines():
            if line.level and not can_be_label(line.level):
                raise PrmkbError(
                    f"O3PRM cannot spell the id {line.level!r}", hint="export a copy, as .duckdb."
                )
            lines.append(f"    {line_text(line)}: {', '.join(map(numeral, line.values))};\n")
        return f"{head} {{\n{''.join(lines)}  }}"

    def _input(self, each: Input, owner: Class) -> str:
        if each.by:
            return (
                f"{self._input(each.parts[0], owner)} by {self._chain(each.by.chain, owner, by_states=True)}"
            )
        if each.kind in ("number", "per"):
            return str(each)
        chain = self._chain(each.chain, owner, by_states=True)
        return chain if each.kind == "variable" else f"given {chain}"

    def _definition(self, definition: Definition, attribute: Attribute, owner: Class) -> str:
        parents = [self._chain(parent, owner) for parent in definition.parents]
        match definition:
            case Aggregate():
                return self._aggregate(definition, parents)
            case Noisy():
                return self._noisy(definition, attribute, parents)
            case Numeric():
                return self._numeric(definition, owner)
            case _:
                return _table(definition.stored(), parents)

    def _aggregate(self, aggregate: Aggregate, parents: Sequence[str]) -> str:
        inputs = f"[{', '.join(parents)}]"
        if aggregate.function == "atleast":
            return f"= atleast({aggregate.state}, {inputs})"
        if aggregate.state is None:
            return f"= {aggregate.function}({inputs})"
        labels = self._model.types[aggregate.parents[0].type].labels
        return f"= {aggregate.function}({inputs}, {spelt(labels[aggregate.state])})"

    def _numeric(self, numeric: Numeric, owner: Class) -> str:
        density = numeric.density
        inputs = [self._chain(parent, owner, by_states=True) for parent in numeric.parents]
        rows = density.rows[:, ~np.isnan(density.rows[0])]
        cells = np.array(list(map(numeral, rows.ravel().tolist())), object).reshape(rows.shape)
        body = UNKNOWN if numeric.unknown else _raw(cells)
        return f"= {density.family}({', '.join([*inputs, *density.inputs])}) {body}"

    def _noisy(self, noisy: Noisy, attribute: Attribute, parents: Sequence[str]) -> str:
        cells = _cells(noisy.stored())
        sizes = [len(self._model.types[parent.type].labels) for parent in noisy.parents]
        *draws, [leak] = np.split(cells, np.cumsum(sizes))
        inputs = list(zip(parents, draws, strict=True))
        types = {attribute.type, *(parent.type for parent in noisy.parents)}
        if types == {"boolean"} and not noisy.strongest_first and _is_noisy_or(noisy, cells):
            return f"= noisy_or([{', '.join(f'{name}: {draw[1, 1]}' for name, draw in inputs)}], {leak[1]})"
        effects = ", ".join(f"{name} {_raw(draw)}" for name, draw in inputs)
        return f"= {noisy.function}([{effects}], [{', '.join(leak)}])"

    def _factor(self, factor: Parfactor, owner: Class) -> str:
        scope = ", ".join(self._chain(chain, owner) for chain in factor.scope)
        weights = f"{{ [{', '.join(map(numeral, factor.weights.tolist()))}] }}"
        return f"factor {factor.name} on {scope} {UNKNOWN if factor.unknown else weights}"

    def _chain(self, chain: Chain, owner: Class, by_states: bool = False) -> str:
        """To be read `by_states` where a number may stand, an attribute with intervals needs a cast."""
        if chain.previous and any(slot.name == "prev" for slot in owner.slots):
            message = f"O3PRM cannot spell {chain} in {owner.name}, which has a slot named prev"
            raise PrmkbError(message, hint="rename the slot.")
        declared = self._attributes[self._model.reached(owner, chain.slots).name][chain.attribute].type
        is_plain = declared == chain.type and not (by_states and self._model.types[declared].intervals)
        cast = "" if is_plain else f"({self.types[chain.type]})"
        return str(replace(chain, attribute=cast + chain.attribute))


def line_text(line: Line) -> str:
    """Return what stands before the colon in a line of effects."""
    if line.level is not None:
        return f"{line.input} = {spelt(line.level)}"
    if line.at is not None:
        return f"{line.input} = {numeral(line.at)}"
    return f"{line.input} = ?" if line.term == "blank" else line.input or "*"


def _parameter(parameter: Parameter) -> str:
    text = f"param {parameter.kind} {parameter.name}"
    if parameter.aggregate:
        text += f" = {parameter.aggregate.text(spelt)}"
    if parameter.default is None:
        return text
    default = int(parameter.default) if parameter.kind == "int" else numeral(parameter.default)
    return f"{text} default {default}"


def _table(table: StoredDefinition, parents: Sequence[str]) -> str:
    words = []
    if parents:
        words.append(f"dependson {', '.join(parents)}")
    if table.per is not None:
        words.append(f"per {'.'.join(table.per) or 'instance'}")
    return " ".join([*words, UNKNOWN if table.unknown else _raw(_cells(table))])


def _cells(definition: StoredDefinition) -> NDArray[np.object_]:
    """Return the text of each probability, in the shape of `probs`."""
    if definition.formulas:
        texts = {formula: _value(formula) for formula in set(definition.formulas)}
        cells = [texts[formula] for formula in definition.formulas]
    else:
        cells = list(map(numeral, definition.probs.ravel().tolist()))
    return np.array(cells, dtype=object).reshape(definition.probs.shape)


def _value(formula: str) -> str:
    is_number = " " not in formula and formula[0] != "$"
    return to_infix(formula) if is_number else f'"{to_infix(formula)}"'


def _raw(cells: NDArray[np.object_]) -> str:
    """Return a raw table, with a line for each state where there are parents."""
    if len(cells) == 1:
        return f"{{ [{', '.join(cells[0])}] }}"
    return "{\n    [" + ",\n     ".join(", ".join(line) for line in cells.T) + "]\n  }"


def _is_noisy_or(noisy: Noisy, cells: NDArray[np.object_]) -> bool:
    """Return whether the strengths alone give every cell: a false input draws nothing."""
    if cells[:-1:2].tolist() != [["1.0", "0.0"]] * len(noisy.parents):
        return False
    pairs = zip(noisy.formulas[::2], noisy.formulas[1::2], strict=True)
    return all("$" not in off + on or off == f"1.0 {on} -" for off, on in pairs)


def _meaning(attribute: Attribute) -> object:
    """Return what is equal in two attributes if one inherits from the other.

    That includes the place, since a subclass that declares the same table again learns it separately.
    """

    def content(definition: Definition) -> object:
        stored = definition.stored()
        numbers = stored.density.content if stored.density else stored.formulas or stored.probs.tobytes()
        return stored.parents, stored.function, stored.state, stored.unknown, stored.per, numbers

    tables = list(map(content, attribute.definitions)), list(map(content, attribute.initially))
    additive = attribute.additive and (attribute.additive.summary(), list(attribute.additive.lines()))
    return id(attribute.place), attribute.type, attribute.decision, tables, additive


def _weighing(factor: Parfactor) -> Hashable:
    """Return what is equal in two factors if one inherits from the other."""
    return id(factor.place), factor.name, factor.scope, factor.weights.tobytes(), factor.unknown
