"""From lark's parse tree to syntax records: one method for each rule of `grammar.lark`."""

from lark import Token, Transformer, v_args

from prmkb.errors import Place, PrmkbError, warn
from prmkb.formats.o3prm import syntax
from prmkb.formats.o3prm.numbers import integer

Pairs = list[tuple[str, str]]
Values = list[float | syntax.Quoted]


def _dotted(path: Token) -> str:
    return "".join(path.split())


def _pairs(tokens: tuple[Token, ...]) -> Pairs:
    return list(zip(map(str, tokens[::2]), map(str, tokens[1::2]), strict=True))


@v_args(inline=True)
class Builder(Transformer[Token, syntax.File]):
    def __init__(self, path: str) -> None:
        super().__init__(visit_tokens=False)
        self._path = path

    def _place(self, token: Token) -> Place:
        return Place(self._path, token.line)

    def start(self, *items: syntax.Import | syntax.Declaration | None) -> syntax.File:
        imports = [item for item in items if isinstance(item, syntax.Import)]
        return syntax.File(imports, [item for item in items if isinstance(item, syntax.Declaration)])

    def import_(self, module: Token) -> syntax.Import:
        return syntax.Import(_dotted(module), self._place(module))

    def stray(self, semicolon: Token) -> None:
        warn("a stray ';' was skipped", self._place(semicolon), "classes and systems end with a bare '}'.")

    # Types

    def type_(self, name: Token, values: syntax.Domain | syntax.Extension) -> syntax.Type:
        return syntax.Type(str(name), values, self._place(name))

    def subtype(self, name: Token, parent: Token, pairs: Pairs) -> syntax.Type:
        return self.type_(name, syntax.Extension(_dotted(parent), pairs))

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
        return syntax.Domain(str(kind), items)

    def labels(self, *labels: Token) -> list[str]:
        return list(map(str, labels))

    def label_map(self, *labels: Token) -> Pairs:
        return _pairs(labels)

    # Classes

    def class_(
        self,
        keyword: Token,
        name: Token,
        parent: Token | None,
        paths: list[str] | None,
        *members: syntax.Member,
    ) -> syntax.Class:
        extends = _dotted(parent) if parent else None
        interface = keyword == "interface"
        return syntax.Class(str(name), interface, extends, paths or [], list(members), self._place(name))

    def paths(self, *paths: Token) -> list[str]:
        return list(map(_dotted, paths))

    def reference(self, target: Token, multiple: Token | None, name: Token) -> syntax.Reference:
        return syntax.Reference(str(name), _dotted(target), multiple is not None, self._place(name))

    def parameter(self, kind: Token, name: Token, default: Token) -> syntax.Parameter:
        if kind == "labels":
            raise PrmkbError(
                f"parameter {name} cannot have labels", self._place(name), "make it int or real."
            )
        return syntax.Parameter(
            str(name), "int" if kind == "int" else "real", str(default), self._place(name)
        )

    def attribute(self, type_: Token | syntax.Domain, name: Token, *tables: syntax.Table) -> syntax.Attribute:
        written = _dotted(type_) if isinstance(type_, Token) else type_
        return syntax.Attribute(str(name), written, list(tables), self._place(name))

    def aggregate(
        self,
        type_: Token,
        name: Token,
        function: Token,
        inputs: syntax.Chain | list[syntax.Chain],
        label: Token | None,
    ) -> syntax.Aggregate:
        chains = inputs if isinstance(inputs, list) else [inputs]
        sought = str(label) if label else None
        return syntax.Aggregate(str(name), _dotted(type_), str(function), chains, sought, self._place(name))

    def chains(self, *chains: syntax.Chain) -> list[syntax.Chain]:
        return list(chains)

    def chain(self, path: Token) -> syntax.Chain:
        return syntax.Chain(_dotted(path).split("."), None, self._place(path))

    def cast(self, path: Token | None, type_: Token, name: Token) -> syntax.Chain:
        slots = _dotted(path).split(".") if path else []
        return syntax.Chain([*slots, str(name)], _dotted(type_), self._place(name))

    # Tables

    def raw_table(self, parents: list[syntax.Chain] | None, brace: Token, values: Values) -> syntax.Table:
        return syntax.Table(parents or [], values, [], self._place(brace))

    def rule_table(
        self, parents: list[syntax.Chain] | None, brace: Token, *rules: syntax.Rule
    ) -> syntax.Table:
        return syntax.Table(parents or [], [], list(rules), self._place(brace))

    def rule(self, labels: tuple[Token, ...], values: Values) -> syntax.Rule:
        return syntax.Rule(list(map(str, labels)), values, self._place(labels[0]))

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
        return syntax.Instance(str(name), _dotted(class_), count, pairs or [], place)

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
        names = _dotted(path).split(".") + ([str(slot)] if slot else [])
        if len(names) != 2:
            message = f"cannot assign to {'.'.join(names)}"
            raise PrmkbError(message, place, "name an instance and one of its slots: pump.room = cellar;")
        source = self._selection(names[0], index)
        return syntax.Assignment(source, names[1], sign == "+=", self._selection(target, target_index), place)

    def _selection(self, name: str, index: Token | None) -> syntax.Selection:
        return syntax.Selection(str(name), integer(index, "an index", self._place(index)) if index else None)
