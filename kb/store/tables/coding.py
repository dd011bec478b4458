"""The rows of a table as numbers, which are far quicker than text to group, to join and to write.

A column of findings has few distinct texts, so a cell is a digit, and a row a few 64-bit words of digits.
Likelihoods and weights may all differ, and stay numbers.
"""

from collections.abc import Mapping, Sequence

from prmkb.base.arrays import Ints
from prmkb.errors import PrmkbError
from prmkb.model.records import Type
from prmkb.store.file.database import Database, literal, statement
from prmkb.store.tables.opened import FIRST_ROWS, Input


class Coding:
    """Makes the temporary table `coded_case(row, w0, ..., times, l0, ..., r0, ...)`, and its view `cases`.

    `times` is the weight, `w` are the words, `l` the likelihoods, and `r` the cells as written, in the order
    of the input. The view has only `row` and `r`, with text where the table holds findings as ENUM.
    """

    def __init__(
        self,
        database: Database,
        rows: Input,
        kinds: Mapping[int, Type],
        likelihoods: Sequence[int],
        weight: int | None,
        blanks: Mapping[int, Sequence[str]],
    ) -> None:
        """Code the rows, whose columns are given by position.

        `kinds` has the type of each column of states, and `blanks` the named blanks of each column of states
        or likelihoods.
        """
        database.run("cases/binned")
        types = database.describe(f"SELECT COLUMNS('^r[0-9]') FROM ({rows.relation})")
        cells = {k: _cell(k, kind, types[f"r{k}"] == "VARCHAR", blanks[k]) for k, kind in kinds.items()}
        numbers = {"times": "1::UTINYINT" if weight is None else _number(weight, types, "as_amount")}
        numbers |= {
            f"l{place}": _number(k, types, "as_likelihood", blanks[k]) for place, k in enumerate(likelihoods)
        }
        select = f"SELECT [{', '.join(cells.values())}] AS cells FROM ({rows.relation})"
        # The first rows and the labels mostly have all the texts, which spares a pass over the table.
        texts = _texts(database, f"{select} LIMIT {FIRST_ROWS}", len(cells))
        for some, kind in zip(texts, kinds.values(), strict=True):
            some.update(label for label in kind.labels[:FIRST_ROWS] if "\0" not in label)
        if not self._store(database, rows, cells, list(map(sorted, texts)), numbers):
            texts = _texts(database, select, len(cells))
            self._store(database, rows, cells, list(map(sorted, texts)), numbers)

    def digits(self, words: Sequence[Ints], column: int) -> Ints:
        """Return the digit of a column of findings in each of some rows."""
        return words[self._word[column]] // self._unit[column] % len(self.texts[column])

    def _store(
        self,
        database: Database,
        rows: Input,
        cells: Mapping[int, str],
        written: list[list[str]],
        numbers: Mapping[str, str],
    ) -> bool:
        """Code the table by the texts that are `written` in each column. Return whether it has no others."""
        if any("\0" in "".join(texts) for texts in written):
            raise PrmkbError("a cell holds a NUL character", rows.place(0), "save the table again as text.")
        self.texts = [[text.strip(" \t\xa0") for text in texts] for texts in written]
        """For each column of findings, the text of each digit. The first is empty."""
        self._word, self._unit = _places(list(map(len, written)))
        enums = {
            k: f"try_cast(t{k} AS ENUM({', '.join(map(literal, texts))}))"
            for k, texts in zip(cells, written, strict=True)
        }
        recoded = {k for k, cell in cells.items() if cell == f"r{k}"}
        terms: dict[int, list[str]] = {}
        for k, word, unit in zip(enums, self._word, self._unit, strict=True):
            terms.setdefault(word, []).append(f"coalesce(enum_code(e{k}), 0)::BIGINT * {unit}")
        words = [f"{' + '.join(sum_)} AS w{word}" for word, sum_ in terms.items()]
        positions = range(len(rows.names))
        read = [f"{enum} AS e{k}" for k, enum in enums.items()] + [
            f"r{k}" for k in positions if k not in recoded
        ]
        read += [f"{number} AS {name}" for name, number in numbers.items()]
        read += [f"t{k} IS NULL AS n{k}" for k in cells]
        texts = ", ".join(["*", *(f"{cell} AS t{k}" for k, cell in cells.items())])
        strange = " OR ".join(["false", *(f"(e{k} IS NULL AND NOT n{k})" for k in cells)])
        kept = [f"{'e' if k in recoded else 'r'}{k} AS r{k}" for k in positions]
        shown = [f"r{k}::VARCHAR AS r{k}" if k in recoded else f"r{k}" for k in positions]
        database.execute(
            f"""CREATE OR REPLACE TEMP TABLE coded_case AS
            SELECT row, {", ".join([*words, *numbers, *kept])}, {strange} AS strange
            FROM (SELECT row, {", ".join(read)} FROM (SELECT {texts} FROM ({rows.relation})));
            CREATE OR REPLACE TEMP VIEW cases AS SELECT row, {", ".join(shown)} FROM coded_case"""
        )
        return not database.execute("FROM coded_case WHERE strange LIMIT 1")


def _texts(database: Database, select: str, columns: int) -> list[set[str]]:
    """Return for each of the `cells` of a SELECT the texts that occur in it, and the empty text."""
    lists = database.execute(f"WITH written AS ({select}) {statement('cases/texts')}") if columns else []
    if not lists:
        return [{""} for _ in range(columns)]
    return [{"", *filter(None, texts)} for (texts,) in lists]


def _cell(k: int, kind: Type, is_text: bool, blanks: Sequence[str]) -> str:
    """Return the SQL for the text that is coded. Numbers may all differ, so they give way to labels."""
    if not kind.intervals:
        return f"r{k}" if is_text else f"c{k}"
    bins = sorted(zip(kind.intervals, kind.labels, strict=True))
    lows, highs = (f"{[repr(ends[side]) for ends, _ in bins]}::DOUBLE[]" for side in (0, 1))
    labels = ", ".join(literal(label) for _, label in bins)
    names = ", ".join(map(literal, (*kind.labels, *kind.display_labels, *blanks)))
    return f"binned(c{k}, {lows}, {highs}, [{labels}], [{names}])"


def _number(k: int, types: Mapping[str, str], macro: str, blanks: Sequence[str] = ()) -> str:
    """Return the SQL for what a macro makes of a cell. A column of doubles is spared the way through text."""
    if blanks:
        return f"{macro}(CASE WHEN c{k} NOT IN ({', '.join(map(literal, blanks))}) THEN c{k} END)"
    if types[f"r{k}"] == "DOUBLE":
        return f"CASE WHEN isinf(r{k}) THEN '-inf' ELSE coalesce(r{k}, 'nan') END"
    return f"{macro}(c{k})"


def _places(bases: list[int]) -> tuple[list[int], list[int]]:
    """Return for each digit the word that holds it, and what 1 is worth there."""
    words, units, word, unit = [], [], 0, 1
    for base in bases:
        if unit * max(base, 2) >= 1 << 63:
            word, unit = word + 1, 1
        words.append(word)
        units.append(unit)
        unit *= max(base, 2)
    return words, units
