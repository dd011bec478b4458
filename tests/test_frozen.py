from dataclasses import field, replace

from prmkb.base.frozen import frozen


@frozen
class Point:
    x: int
    note: str = field(default="", compare=False, repr=False)


@frozen
class Other:
    x: int


@frozen(eq=False)
class Unique:
    x: int


def test_records_of_one_class_are_equal_by_their_compared_fields():
    assert len({Point(1), Point(1, "noted"), Point(2), Other(1)}) == 3
    assert replace(Point(1), x=2) == Point(2) != Other(2)


def test_a_record_without_equality_equals_only_itself():
    one = Unique(1)
    assert len({one, one, Unique(1)}) == 2


def test_a_record_shows_its_fields():
    assert repr(Point(1, "hidden")) == "Point(x=1)"
