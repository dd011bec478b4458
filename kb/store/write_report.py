"""What a write did."""

import json
from dataclasses import asdict, astuple, dataclass
from typing import BinaryIO

from prmkb.base.frozen import frozen
from prmkb.base.json_output import JsonOutput

REJECTED_FROM = "rejected_from"
"""The last column but one in a file of rejected rows. The last has their causes."""


@frozen
class Changes:
    added: int = 0
    changed: int = 0
    removed: int = 0

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.removed)

    def __add__(self, other: "Changes") -> "Changes":
        return Changes(*map(sum, zip(astuple(self), astuple(other), strict=True)))


NO_CHANGES = Changes()


@dataclass(init=False, repr=False, eq=False)
class Record(JsonOutput):
    """A result that is a few named fields, and no table."""

    def write_json(self, file: BinaryIO) -> None:
        """Write one object. JSON has no NaN and no infinity, so those become null."""
        finite = json.loads(json.dumps(asdict(self)), parse_constant=lambda _: None)
        file.write(json.dumps(finite, indent=2).encode() + b"\n")


@dataclass
class Report(Record):
    model: Changes = NO_CHANGES
    instances: Changes = NO_CHANGES
    """An instance counts as changed when it moves to another class."""
    links: Changes = NO_CHANGES
    properties: Changes = NO_CHANGES
    rules: Changes = NO_CHANGES
    findings: Changes = NO_CHANGES
    actions: Changes = NO_CHANGES
    rejected: int = 0
    """How many rows were set aside, under `--rejects`."""

    def __bool__(self) -> bool:
        return any(vars(self).values())
