"""Names that a format cannot spell, and the aliases that stand in for them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import compress


class Spelling:
    """Accepts the names that match `valid`. An alias has letters, digits, `_` and the signs in `kept`."""

    def __init__(self, valid: str, kept: str = "") -> None:
        self._valid = re.compile(valid, re.ASCII)
        others = re.findall(rf"[^\w\0{re.escape(kept)}]", bytes(range(128)).decode(), re.ASCII)
        self._to_blanks = str.maketrans(dict.fromkeys(others, " "))

    def accepts_each(self, names: Sequence[str]) -> list[bool]:
        fullmatch = self._valid.fullmatch
        return [fullmatch(name) is not None and name.isprintable() for name in names]

    def aliases(self, names: Sequence[str], taken: Iterable[str] = ()) -> list[str]:
        """Return a different valid name for each of `names`, which keeps its own where it can."""
        used = set(taken)
        kept = set(compress(names, self.accepts_each(names))) - used
        used |= kept
        stems = self._simplified([name for name in names if name not in kept])
        if not used.isdisjoint(stems) or len(set(stems)) < len(stems):
            numbers: dict[str, int] = {}
            for k, stem in enumerate(list(stems)):
                while stems[k] in used:
                    numbers[stem] = numbers.get(stem, 1) + 1
                    stems[k] = f"{stem}_{numbers[stem]}"
                used.add(stems[k])
        invented = iter(stems)
        return [name if name in kept else next(invented) for name in names]

    def _simplified(self, names: Sequence[str]) -> list[str]:
        """A network may have millions of names, so they are changed as one text."""
        text = "\0".join([name.replace("\0", " ") for name in [*names, ""]])
        text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
        text = text.replace("].", ".").replace("]\0", "\0").translate(self._to_blanks)
        simple = re.sub("  +", " ", text).replace(" ", "_").split("\0")[:-1]
        pairs = zip(simple, self.accepts_each(simple), strict=True)
        return [name if valid and name[:1].isalpha() else f"x_{name.lstrip('_')}" for name, valid in pairs]
