"""The derivatives of formulas by their parameters: d f(x, y) = ∂f/∂x · dx + ∂f/∂y · dy, token by token."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from prmkb.base.arrays import Floats
from prmkb.model.formulas import OPERATORS
from prmkb.model.records import Formula

_PARTIALS: Mapping[str, Callable[..., tuple[Any, ...]]] = {
    "+": lambda x, y: (1, 1),
    "-": lambda x, y: (1, -1),
    "*": lambda x, y: (y, x),
    "/": lambda x, y: (1 / y, -x / y**2),
    "^": lambda x, y: (np.where(y == 0, 0, y * x ** (y - 1)), np.where(x == 0, 0, x**y * np.log(x))),
    "neg": lambda x: (-1,),
    "exp": lambda x: (np.exp(x),),
    "ln": lambda x: (1 / x,),
    "sqrt": lambda x: (0.5 / np.sqrt(x),),
}


def slopes(formulas: Sequence[Formula], parameters: Mapping[str, Floats], name: str) -> Floats:
    """Return d formula / d `name`, of shape [parameter sets, formulas], as in `formulas.evaluate`."""
    zero = np.zeros(len(parameters[name]))
    found = {}
    for formula in set(formulas):
        stack: list[tuple[Floats, Floats]] = []
        for token in formula.split():
            if operator := OPERATORS.get(token):
                values, inner = zip(*stack[-operator.nin :], strict=True)
                with np.errstate(all="ignore"):
                    terms = zip(_PARTIALS[token](*values), inner, strict=True)
                    slope = sum((np.where(own == 0, 0, partial * own) for partial, own in terms), zero)
                    stack[-operator.nin :] = [(operator(*values), slope)]
            elif token[0] == "$":
                stack.append((parameters[token[1:]], zero + 1 if token[1:] == name else zero))
            else:
                stack.append((zero + float(token), zero))
        found[formula] = stack.pop()[1]
    return np.column_stack([found[formula] for formula in formulas])
