"""Evaluation of formulas, for many sets of parameter values at once.

A formula is postfix text. A token is a number, `$name` for a parameter, or a key of `OPERATORS`.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from prmkb.base.frozen import frozen
from prmkb.model.records import Formula

Numbers = NDArray[np.float64] | float
NEAR = 1e-3
"""Within this of one, a number keeps its distance from one apart."""
OPERATORS: Mapping[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "neg": np.negative,
    "exp": np.exp,
    "ln": np.log,
    "sqrt": np.sqrt,
}


@frozen
class _Sum:
    """A number in two parts, so that `1 - exp(-x)` and `1 - (1 - q)^n` keep their digits however tiny."""

    rounded: Numbers
    lost: Numbers = 0.0

    @property
    def value(self) -> Numbers:
        return self.rounded + self.lost

    @property
    def surplus(self) -> Numbers:
        """How far it is above one."""
        return self.rounded - 1 + self.lost

    def __add__(self, other: "_Sum") -> "_Sum":
        """Knuth's two-sum finds what the addition rounds away. That is kept for a sum near one."""
        total = self.rounded + other.rounded
        share = total - self.rounded
        error = (self.rounded - (total - share)) + (other.rounded - share)
        return _Sum(total, self.lost + other.lost + np.where(np.abs(total - 1) < NEAR, error, 0.0))


def parameters_of(formulas: Iterable[Formula]) -> list[str]:
    """Return the sorted names of the parameters that `formulas` read."""
    return sorted({token[1:] for formula in set(formulas) for token in formula.split() if token[0] == "$"})


def evaluate(
    formulas: Sequence[Formula], parameters: Mapping[str, NDArray[np.float64]]
) -> NDArray[np.float64]:
    """Return an array of shape [parameter sets, formulas].

    `parameters` has one value per set for each name; with no names there is one set.
    An undefined result is NaN or infinite, and is left for the caller to report.
    """
    sets = max(map(len, parameters.values()), default=1)
    columns = {formula: column for column, formula in enumerate(dict.fromkeys(formulas))}
    distinct = np.empty((sets, len(columns)))
    with np.errstate(all="ignore"):
        for formula, column in columns.items():
            distinct[:, column] = _run(formula, parameters)
    return distinct.take([columns[formula] for formula in formulas], axis=1)


def _run(formula: Formula, parameters: Mapping[str, NDArray[np.float64]]) -> Numbers:
    stack: list[_Sum] = []
    for token in formula.split():
        if operator := OPERATORS.get(token):
            stack[-operator.nin :] = [_apply(token, *stack[-operator.nin :])]
        else:
            stack.append(_Sum(parameters[token[1:]] if token[0] == "$" else float(token)))
    return stack.pop().value


def _apply(token: str, *operands: _Sum) -> _Sum:
    """Apply an operator, and keep what rounding takes from a result that is near one."""
    left, right = operands[0], operands[-1]
    if token in ("+", "-"):
        return left + (right if token == "+" else _Sum(-right.rounded, -right.lost))
    result = OPERATORS[token](*(operand.value for operand in operands))
    surplus: Numbers
    if token == "exp":
        surplus = np.expm1(left.value)
    elif token == "*":
        surplus = left.surplus + right.surplus + left.surplus * right.surplus
    elif token == "^":
        surplus = np.expm1(right.value * np.log1p(left.surplus))
    elif token == "ln":
        return _Sum(np.where(np.abs(left.surplus) < NEAR, np.log1p(left.surplus), result))
    else:
        return _Sum(result)
    is_near = np.abs(surplus) < NEAR
    if token == "*":
        is_near &= np.abs(left.surplus) < NEAR
    return _Sum(np.where(is_near, 1.0, result), np.where(is_near, surplus, 0.0))
