"""What a write did."""

from dataclasses import astuple, dataclass


@dataclass(frozen=True)
class Changes:
    added: int = 0
    changed: int = 0
    removed: int = 0

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.removed)

    def __add__(self, other: "Changes") -> "Changes":
        return Changes(*map(sum, zip(astuple(self), astuple(other), strict=True)))


@dataclass(init=False, repr=False, eq=False)
class Record:
    """A result that is a few named fields, and no table."""


@dataclass
class Report(Record):
    model: Changes = Changes()
    instances: Changes = Changes()
    """An instance counts as changed when it moves to another class."""
    links: Changes = Changes()
    properties: Changes = Changes()
    rules: Changes = Changes()
    findings: Changes = Changes()

    def __bool__(self) -> bool:
        return any(vars(self).values())
