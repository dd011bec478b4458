"""From lark's parse tree to syntax records: one method for each rule of `grammar.lark`."""

from collections.abc import Sequence
from typing import Any, cast, get_args

from lark import Token, Transformer, v_args

from prmkb.errors import Location, PrmkbError, suggest, warn
from prmkb.formats.o3prm import syntax
from prmkb.formats.o3prm.labels import unquoted
from prmkb.formats.o3prm.numbers import integer, real
from prmkb.model.records import CutOff, DensityFamily, NumberAggregate, Statistic

Pairs = list[tuple[str, str]]
Value = float | syntax.Quoted
Values = list[Value]


def dotted(path: Token) -> str:
    return "".join(path.split())


def _pairs(tokens: Sequence[str]) -> Pairs:
    return list(zip(map(str, tokens[::2]), map(str, tokens[1::2]), strict=True))


@v_args(inline=True)
class Builder(Transformer[Token, syntax.File]):
    def __init__(self, path: str) -> None:
        super().__init__(visit_tokens=False)
        self._path = path

    def _place(self, token: Token) -> Location:
        return Location(self._path, token.line)

    def start(self, *items: syntax.Import | syntax.Declaration | None) -> syntax.File:
        imports = [item for item in items if isinstance(item, syntax.Import)]
        return syntax.File(imports, [item for item in items if isinstance(item, syntax.Declaration)])

    def import_(self, module: Token) -> syntax.Import:
        return syntax.Import(dotted(module), self._place(module))

    def stray(self, semicolon: Token) -> None:
        warn("a stray ';' was skipped", self._place(semicolon), "classes and systems end with a bare '}'.")

    # Types

    def type_(self, name: Token, values: syntax.Domain | syntax.Extension) -> syntax.Type:
        return syntax.Type(str(name), values, self._place(name))

    def subtype(self, name: Token, parent: Token, pairs: Pairs) -> syntax.Type:
        return self.type_(name, syntax.Extension(dotted(parent), pairs))

    def deprecated_labels(self, name: Token, labels: list[str]) -> syntax.Type:
        self._deprecate(name, "labels(...)")
        return self.type_(name, syntax.Domain("labels", labels))

    def deprecated_subtype(self, name: Token, parent: Token, pairs: Pairs) -> syntax.Type:
        self._deprecate(name, f"extends {parent} (...)")
        return self.subtype(name, parent, pairs)

    def deprecated_range(self, domain: syntax.Domain, name: Token) -> syntax.Type:
        self._deprecate(name, f"{domain.kind}(...)")
        return self.type_(name, domain)

    def _deprecate(self, name: Token, values: str) -> None:
        warn(f"type {name} has a deprecated spelling", self._place(name), f"write: type {name} {values};")

    def domain(self, kind: Token, items: list[str]) -> syntax.Domain:
        return syntax.Domain(str(kind), list(map(str, items)))

    def labels(self, *labels: Token) -> list[str]:
        return [unquoted(label, self._place(label)) for label in labels]

    def label_map(self, *labels: Token) -> Pairs:
        return _pairs(self.labels(*labels))

    # Classes

    def class_(
        self,
        keyword: Token,
        name: Token,
        parent: Token | None,
        paths: list[str] | None,
        *members: syntax.Member,
    ) -> syntax.Class:
        extends = dotted(parent) if parent else None
        interface = keyword == "interface"
        return syntax.Class(str(name), interface, extends, paths or [], list(members), self._place(name))

    def paths(self, *paths: Token) -> list[str]:
        return list(map(dotted, paths))

    def static(self, member: syntax.Variable | syntax.Reference) -> syntax.Variable:
        if not isinstance(member, syntax.Reference):
            return member._replace(static=True)
        if member.multiple or member.inverse:
            hint = "only an attribute is marked static; a link holds until a dated row changes it."
            raise PrmkbError(f"the slot {member.name} cannot be static", member.place, hint)
        return syntax.Attribute(member.name, member.target, [], [], member.place, static=True)

    def reference(
        self, target: Token, multiple: Token | None, name: Token, inverse: Token | None
    ) -> syntax.Reference:
        source = str(inverse) if inverse else None
        return syntax.Reference(str(name), dotted(target), multiple is not None, source, self._place(name))

    def factor(self, name: Token, scope: list[syntax.Chain], body: syntax.Table) -> syntax.Factor:
        return syntax.Factor(str(name), self.table(scope, None, body), self._place(name))

    def parameter(
        self, kind: Token, name: Token, aggregate: NumberAggregate | None, default: Token | None
    ) -> syntax.Parameter:
        if kind not in ("int", "real", "date"):
            fault = "have labels" if kind == "labels" else f"be of type {kind}"
            raise PrmkbError(
                f"parameter {name} cannot {fault}", self._place(name), "make it int, real or date."
            )
        written = str(default) if default else None
        return syntax.Parameter(str(name), cast(Any, str(kind)), written, aggregate, self._place(name))

    def statistic(
        self, function: Token, path: Token, label: Token | None, dated: Token | None, before: Token | None
    ) -> NumberAggregate:
        if function.lower() not in (known := get_args(Statistic)):
            hint = suggest(str(function), known, "functions")
            raise PrmkbError(f"a parameter cannot be the {function} of anything", self._place(function), hint)
        return NumberAggregate(
            cast(Statistic, function.lower()),
            tuple(dotted(path).split(".")),
            label=str(*self.labels(label)) if label else None,
            cut_off=CutOff(dotted(dated), dotted(before)) if dated and before else None,
        )

    def attribute(
        self,
        type_: Token | syntax.Domain,
        name: Token,
        tables: list[syntax.Table],
        initially: list[syntax.Table] | None,
    ) -> syntax.Attribute:
        written = dotted(type_) if isinstance(type_, Token) else type_
        return syntax.Attribute(str(name), written, tables, initially or [], self._place(name))

    def decision(
        self, type_: Token | syntax.Domain, name: Token, known: list[syntax.Chain] | None
    ) -> syntax.Attribute:
        table = syntax.Table(known or [], [], [], self._place(name))
        present = [chain for chain in table.parents if len(chain.names) == 1 or chain.names[0] != "prev"]
        first = table._replace(parents=present)
        return self.attribute(type_, name, [table], [first])._replace(decision=True)

    def bare_attribute(self, domain: syntax.Domain, name: Token) -> syntax.Attribute:
        return self.attribute(domain, name, [], None)

    def aggregate(
        self,
        type_: Token,
        name: Token,
        function: Token,
        inputs: syntax.Chain | list[syntax.Chain],
        label: Token | None,
    ) -> syntax.Aggregate:
        chains = inputs if isinstance(inputs, list) else [inputs]
        sought = str(*self.labels(label)) if label else None
        return syntax.Aggregate(str(name), dotted(type_), str(function), chains, sought, self._place(name))

    def at_least(
        self,
        type_: Token,
        name: Token,
        function: Token,
        least: Token,
        inputs: syntax.Chain | list[syntax.Chain],
    ) -> syntax.Aggregate:
        return self.aggregate(type_, name, function, inputs, least)

    def call(
        self,
        type_: Token,
        name: Token,
        function: Token,
        inputs: list[syntax.Chain],
        body: syntax.Table | None,
        initially: list[syntax.Table] | None,
    ) -> syntax.Call:
        return syntax.Call(
            str(name), dotted(type_), function.lower(), inputs, body, initially or [], self._place(name)
        )

    def numeric(
        self, kind: Token, name: Token, function: Token, inputs: list[syntax.Input] | None, body: syntax.Table
    ) -> syntax.Numeric:
        if (kind, function.lower()) not in (("real", "normal"), ("int", "poisson")):
            hint = f"write: real {name} = normal(...) {{ ... }}; or: int {name} = poisson(...) {{ ... }};"
            raise PrmkbError(f"{kind} {name} cannot be defined by {function}", self._place(name), hint)
        family: DensityFamily = "normal" if kind == "real" else "poisson"
        return syntax.Numeric(str(name), family, inputs or [], body, self._place(name))

    def chains(self, *chains: syntax.Chain) -> list[syntax.Chain]:
        return list(chains)

    def chain(self, path: Token) -> syntax.Chain:
        return syntax.Chain(dotted(path).split("."), None, self._place(path))

    def cast(self, path: Token | None, type_: Token, name: Token) -> syntax.Chain:
        slots = dotted(path).split(".") if path else []
        return syntax.Chain([*slots, str(name)], dotted(type_), self._place(name))

    # Effects

    def additive(
        self,
        type_: Token | syntax.Domain,
        name: Token,
        link: Token,
        inputs: list[syntax.Input],
        lines: list[syntax.Line],
        initially: list[syntax.Table] | None,
    ) -> syntax.Additive:
        written = dotted(type_) if isinstance(type_, Token) else type_
        return syntax.Additive(
            str(name), written, cast(Any, link.lower()), inputs, lines, initially or [], self._place(name)
        )

    def inputs(self, *inputs: syntax.Input) -> list[syntax.Input]:
        return list(inputs)

    def input(self, given: Token | None, chain: syntax.Chain, by: syntax.Chain | None) -> syntax.Input:
        return syntax.Input("given" if given or by else None, chain, by)

    def per_input(self, path: Token, by: syntax.Chain | None) -> syntax.Input:
        return syntax.Input("per", self.chain(path), by)

    def lines(self, _: Token, *lines: syntax.Line) -> list[syntax.Line]:
        return list(lines)

    def line(self, path: Token, by: Token | None, level: Token | None, values: Values) -> syntax.Line:
        name = f"{dotted(path)} by {dotted(by)}" if by else dotted(path)
        return syntax.Line(name, self.labels(level)[0] if level else None, values, self._place(path))

    # Noisy attributes

    def noisy_or(
        self, type_: Token, name: Token, _: Token, causes: list[syntax.Cause], leak: Value | None
    ) -> syntax.NoisyOr:
        return syntax.NoisyOr(str(name), dotted(type_), causes, leak or 0.0, self._place(name))

    def causes(self, *causes: syntax.Cause) -> list[syntax.Cause]:
        return list(causes)

    def cause(self, chain: syntax.Chain, strength: Value) -> syntax.Cause:
        return syntax.Cause(chain, strength)

    def strength(self, token: Token) -> Value:
        place = self._place(token)
        if token.type == "STRING":
            return syntax.Quoted(token[1:-1], place)
        if token[0].isalpha():
            raise PrmkbError(f"{token} is not a number", place, f'a formula goes in quotes: "{token}".')
        if not 0 <= (value := real(token, "a strength or leak", place)) <= 1:
            raise PrmkbError(f"a strength or leak is {token}", place, "it must lie in [0, 1].")
        return value

    def noisy_max(
        self, type_: Token, name: Token, function: Token, effects: list[syntax.Table], leak: Values | None
    ) -> syntax.NoisyMax:
        strongest_first = function.lower() == "noisy_min"
        return syntax.NoisyMax(
            str(name),
            dotted(type_),
            effects,
            leak or [],
            strongest_first=strongest_first,
            place=self._place(name),
        )

    def effect(self, chain: syntax.Chain, body: syntax.Table) -> syntax.Table:
        if body.unknown:
            hint = "write a first guess: `fit` goes on from it."
            raise PrmkbError(f"the noisy input {chain} cannot have a table of '?'", body.place, hint)
        return self.table([chain], None, body)

    # Tables

    def tables(self, *tables: syntax.Table) -> list[syntax.Table]:
        return list(tables)

    effects = tables

    def table(
        self, parents: list[syntax.Chain] | None, per: Token | None, body: syntax.Table
    ) -> syntax.Table:
        return body._replace(parents=parents or [], per=dotted(per) if per else None)

    def unknown_body(self, brace: Token) -> syntax.Table:
        return syntax.Table([], [], [], self._place(brace))

    def raw_body(self, brace: Token, values: Values) -> syntax.Table:
        return syntax.Table([], values, [], self._place(brace))

    def rule_body(self, brace: Token, *rules: syntax.Rule) -> syntax.Table:
        return syntax.Table([], [], list(rules), self._place(brace))

    def rule(self, labels: tuple[Token, ...], values: Values) -> syntax.Rule:
        return syntax.Rule(self.labels(*labels), values, self._place(labels[0]))

    def pattern(self, *labels: Token) -> tuple[Token, ...]:
        return labels

    def values(self, *tokens: Token) -> Values:
        values: Values = []
        for token in tokens:
            if token.type == "STRING":
                values.append(syntax.Quoted(token[1:-1], self._place(token)))
            else:
                values += [float(number.strip()) for number in token.split(",")]
        return values

    # Systems

    def system(self, name: Token, *statements: syntax.Instance | syntax.Assignment) -> syntax.System:
        return syntax.System(str(name), list(statements), self._place(name))

    def instance(
        self, class_: Token, size: Token | None, name: Token, pairs: Pairs | None
    ) -> syntax.Instance:
        place = self._place(name)
        count = integer(size, "the size of an array", place) if size else None
        return syntax.Instance(str(name), dotted(class_), count, pairs or [], place)

    def arguments(self, *names_and_values: Token) -> Pairs:
        return _pairs(names_and_values)

    def assignment(
        self,
        path: Token,
        index: Token | None,
        slot: Token | None,
        sign: Token,
        target: Token,
        target_index: Token | None,
    ) -> syntax.Assignment:
        place = self._place(path)
        names = dotted(path).split(".") + ([str(slot)] if slot else [])
        if len(names) != 2:
            message = f"cannot assign to {'.'.join(names)}"
            raise PrmkbError(message, place, "name an instance and one of its slots: pump.room = cellar;")
        source = self._selection(names[0], index)
        return syntax.Assignment(source, names[1], sign == "+=", self._selection(target, target_index), place)

    def _selection(self, name: str, index: Token | None) -> syntax.Selection:
        return syntax.Selection(str(name), integer(index, "an index", self._place(index)) if index else None)
