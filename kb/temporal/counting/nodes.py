"""How the variables of one step are numbered, so that steps that are alike can share their plans.

A *node* is a variable of the template, either in this step or in the one before. Its number is twice its
place in the template, plus one for the step before.
"""

from typing import TypeVar

from prmkb.base.arrays import Ints

Numbers = TypeVar("Numbers", int, Ints)


def node_at(place: Numbers) -> Numbers:
    """Return the nodes that some places of the template have in this step."""
    return 2 * place


def place_of(node: Numbers) -> Numbers:
    return node // 2


def in_step_before(node: Numbers) -> Numbers:
    return node_at(place_of(node)) + 1


def in_this_step(node: Numbers) -> Numbers:
    return node_at(place_of(node))
