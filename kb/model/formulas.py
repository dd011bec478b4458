"""Evaluation of formulas, for many sets of parameter values at once.

A formula is postfix text. A token is a number, `$name` for a parameter, or a key of `OPERATORS`.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from prmkb.model.records import Formula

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


def _run(formula: Formula, parameters: Mapping[str, NDArray[np.float64]]) -> NDArray[np.float64] | float:
    stack: list[NDArray[np.float64] | float] = []
    for token in formula.split():
        if operator := OPERATORS.get(token):
            stack[-operator.nin :] = [operator(*stack[-operator.nin :])]
        else:
            stack.append(parameters[token[1:]] if token[0] == "$" else float(token))
    return stack.pop()
