"""Parameters that are aggregates: `param real lowest = min(account.trans.balance) if day before granted;`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from prmkb.errors import Location, PrmkbError, suggest
from prmkb.formats.o3prm.problems import gather, parents_first
from prmkb.formats.o3prm.scope import Scope
from prmkb.formats.o3prm.signatures import Signatures
from prmkb.model.records import Attribute, Class, NumberAggregate, Parameter
from prmkb.model.types import has_numbers


def read_parameters(scope: Scope, parent: Class | None) -> tuple[Parameter, ...]:
    """Return all parameters of a class, with their aggregates resolved."""
    places = {member.name: member.place for member in scope.owner.declaration.members}
    inherited = {each.name: each for each in parent.parameters} if parent else {}

    def read(parameter: Parameter) -> Parameter:
        if parameter.name not in places:
            return inherited[parameter.name]
        return _resolved(parameter, scope, places[parameter.name])

    return tuple(gather(read, scope.owner.all(Parameter)))


def _resolved(parameter: Parameter, scope: Scope, place: Location) -> Parameter:
    if not (aggregate := parameter.aggregate):
        return parameter
    subject, function = f"{scope.owner.name}.{parameter.name}", aggregate.function
    if parameter.kind != "real" and (parameter.kind, function) != ("int", "count"):
        raise PrmkbError(f"{subject} is a {function}, and cannot be {parameter.kind}", place, "make it real.")
    if function != "count" or aggregate.label is not None:
        aggregate = replace(aggregate, slots=aggregate.slots[:-1], source=aggregate.slots[-1])
    elif isinstance(scope.at(aggregate.slots[:-1], place).owner.members.get(aggregate.slots[-1]), Attribute):
        raise PrmkbError(f"{subject} counts an attribute", place, "write count(slot) or count(chain, label).")
    if not aggregate.slots:
        raise PrmkbError(f"{subject} follows no slot", place, f"write it like {function}(rows.amount).")
    rows = scope.at(aggregate.slots, place)
    if aggregate.source:
        _check_source(aggregate, rows, subject, place)
    for end, name in _compared(aggregate, scope, place):
        _check_number(end, name, subject, place)
    return replace(parameter, aggregate=aggregate)


def _compared(aggregate: NumberAggregate, scope: Scope, place: Location) -> Iterator[tuple[Scope, str]]:
    """Yield the two members that a cut-off compares, if there is one, each with its class."""
    if cut_off := aggregate.cut_off:
        for start, path in ((scope.at(aggregate.slots, place), cut_off.dated), (scope, cut_off.before)):
            *slots, name = path.split(".")
            yield start.at(slots, place, single=True), name


def _check_source(aggregate: NumberAggregate, rows: Scope, subject: str, place: Location) -> None:
    assert aggregate.source
    function, label = aggregate.function, aggregate.label
    if function not in ("count", "share"):
        if label is not None:
            raise PrmkbError(f"{subject} is a {function}, which takes no label", place, "leave it out.")
        _check_number(rows, aggregate.source, subject, place)
        return
    if label is None:
        hint = f"write share({aggregate.chain}, LABEL)."
        raise PrmkbError(f"{subject} is a share, and names no label", place, hint)
    labels = rows.signatures.types.records[rows.owner.get(Attribute, aggregate.source, place).type].labels
    if label not in labels:
        raise PrmkbError(f"{aggregate.chain} has no label {label!r}", place, suggest(label, labels, "labels"))


def _check_number(scope: Scope, name: str, subject: str, place: Location) -> None:
    if not isinstance(scope.owner.members.get(name), Parameter):
        attribute = scope.owner.get(Attribute, name, place)
        if not has_numbers(scope.signatures.types.records[attribute.type]):
            hint = "name a parameter, or an attribute of numbers. For labels there is share(chain, label)."
            raise PrmkbError(f"{subject} reads {name}, which is no number", place, hint)


def check_aggregates(classes: Mapping[str, Class], signatures: Signatures, temporal: bool) -> None:
    """Refuse aggregates that read each other in a circle, or that read what changes over time."""
    needs: dict[str, list[str]] = {}
    for cls in classes.values():
        scope = Scope(signatures, signatures.by_name[cls.name])
        place = scope.owner.declaration.place
        for parameter in cls.parameters:
            subject = f"{cls.name}.{parameter.name}"
            for end, name in _read(parameter, scope, place):
                member = end.owner.members[name]
                if temporal and isinstance(member, Attribute) and not member.static:
                    message = f"{subject} is one number for all time, but reads {name}, which changes"
                    raise PrmkbError(message, place, f"mark {name} static, or read it with an attribute.")
                below = [each.name for each in signatures.by_name.values() if each.is_a(end.owner.name)]
                needs.setdefault(subject, []).extend(f"{each}.{name}" for each in below)
    parents_first(
        needs, "the parameters", lambda name: signatures.by_name[name.rpartition(".")[0]].declaration.place
    )


def _read(parameter: Parameter, scope: Scope, place: Location) -> Iterator[tuple[Scope, str]]:
    """Yield each member that an aggregate reads, with its class."""
    if aggregate := parameter.aggregate:
        if aggregate.source:
            yield scope.at(aggregate.slots, place), aggregate.source
        yield from _compared(aggregate, scope, place)
