"""From the postfix form of a formula back to text that `expressions` reads."""

from prmkb.model.formulas import OPERATORS
from prmkb.model.records import Formula

SUM, PRODUCT, ATOM = range(3)
BINARY = {"+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT}


def to_infix(formula: Formula) -> str:
    """Return the formula with the brackets that keep its order of operations, and no others."""
    stack: list[tuple[str, int]] = []

    def operand(tightness: int) -> str:
        text, level = stack.pop()
        return text if level >= tightness else f"({text})"

    for token in formula.split():
        if token in BINARY:
            right, left = operand(BINARY[token] + 1), operand(BINARY[token])
            stack.append((f"{left} {token} {right}", BINARY[token]))
        elif token == "neg":
            stack.append((f"-{operand(ATOM)}", ATOM))
        elif token in OPERATORS:
            # A power is written as a call, since readers disagree on what -x^2 means.
            arguments = [operand(SUM) for _ in range(OPERATORS[token].nin)]
            stack.append((f"{'pow' if token == '^' else token}({', '.join(arguments[::-1])})", ATOM))
        else:
            stack.append((token[1:] if token[0] == "$" else numeral(float(token)), ATOM))
    return operand(SUM)


def numeral(value: float) -> str:
    """Return the shortest text that gives `value` back, with the decimal point that aGrUM insists on."""
    text = repr(value).replace("inf", "1e999")
    return text if "." in text else text.replace("e", ".0e")
