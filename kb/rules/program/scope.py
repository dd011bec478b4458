"""The variables of one body, as the terms of a resolved rule."""

from collections.abc import Sequence

from prmkb.errors import Location, PrmkbError
from prmkb.rules.program.resolved import (
    Column,
    Constant,
    Operation,
    Term,
    Variable,
)
from prmkb.rules.reading import datalog
from prmkb.rules.reading.datalog import unsafe, variables_of

Types = dict[datalog.Variable, Column]
Literals = Sequence[datalog.Literal]


class Scope:
    """The variables of one body. An instance that is said to equal a constant becomes that constant."""

    def __init__(self, types: Types, body: Literals, verbatim: bool) -> None:
        self.types, self._body, self._verbatim = types, body, verbatim
        self._fixed: dict[datalog.Variable, datalog.Constant] = {}
        for literal in body:
            match literal:
                case datalog.Comparison("=", datalog.Variable() as variable, datalog.Constant() as constant):
                    self._fix(variable, constant)
                case datalog.Comparison("=", datalog.Constant() as constant, datalog.Variable() as variable):
                    self._fix(variable, constant)

    def _fix(self, variable: datalog.Variable, constant: datalog.Constant) -> None:
        if self.types.get(variable):
            self._fixed[variable] = constant

    def term(self, written: datalog.Term, column: Column = None) -> Variable | Constant:
        if isinstance(written, datalog.Constant):
            return Constant(written.text, column, self._verbatim)
        if written in self._fixed:
            return Constant(self._fixed[written].text, self.types[written])
        return Variable(written.name, self.types[written])

    def number(self, written: datalog.Term, place: Location) -> Term:
        """Return a term that is compared as a number."""
        if isinstance(written, datalog.Variable) and written not in self.types:
            raise unsafe(written.name, "it is only compared", place)
        if isinstance(written, datalog.Constant) and not datalog.is_number(written.text):
            raise PrmkbError(f"{written.text!r} is not a number", place, "only = and != compare text.")
        return self.term(written)

    def operation(self, written: datalog.Operation, place: Location) -> Operation:
        operands = list[Term | Operation]()
        for each in written.operands:
            if isinstance(each, datalog.Variable) and each not in self.types:
                raise unsafe(each.name, "it is only computed with", place)
            if isinstance(each, datalog.Operation):
                operands.append(self.operation(each, place))
            else:
                operands.append(self.number(each, place))
        return Operation(written.operator, tuple(operands))

    def bound_before(self, literal: datalog.Count) -> set[datalog.Variable]:
        """Return the variables that have values, but for those which only this count and later ones bind."""
        later = self._body[self._body.index(literal) :]
        counts = [each for each in later if isinstance(each, datalog.Count) and each.operator == "="]
        binding = [each for each in self._body if isinstance(each, datalog.Atom | datalog.Count)]
        others = variables_of([each for each in binding if each not in counts and each != literal])
        return set(self.types) - (set(variables_of(counts)) - set(others))
