"""The apostrophe that keeps a spreadsheet from running a cell of our CSV files as a formula."""

import re

FORMULA = r"^'*([=@\t\r]|[+-].*[^\w.])"
"""Text that gets one. `queries/load/cells.sql` drops it again from whole columns."""


def marked(text: str) -> str:
    return f"'{text}" if re.match(FORMULA, text, re.ASCII) else text


def unmarked(text: str) -> str:
    return text[1:] if text.startswith("'") and re.match(FORMULA, text, re.ASCII) else text
