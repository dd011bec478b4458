"""The random variables of rules with probabilities: their states, and the probability of each."""

from collections.abc import Mapping

import numpy as np

from prmkb.base.arrays import Floats
from prmkb.errors import PrmkbError
from prmkb.graph.unlearned import still_to_be_learned
from prmkb.model.records import Type
from prmkb.model.types import BOOLEAN
from prmkb.rules.program.resolved import Relation, predicate
from prmkb.rules.reading.expansion import ROUNDING, Choice, Expansion
from prmkb.rules.sql.evaluation import Evaluation

Choices = Mapping[Relation, Choice]
LEAST_GUESS = 0.001


def choices_of(expansion: Expansion) -> Choices:
    return {predicate(choice.predicate): choice for choice in expansion.choices}


def outcome_type(heads: int) -> Type:
    """Return the states of a choice among so many heads."""
    if heads == 1:
        return BOOLEAN
    return Type(f"outcome/{heads}", ("none", *map(str, range(1, heads + 1))))


def first_guess(choice: Choice) -> Floats:
    """Return the P(outcome) from which an unknown choice is learned. None is 0, or it would stay so."""
    guesses = [each.guess for each in choice.unknowns if each.guess is not None]
    if not guesses:
        return np.full(choice.heads + 1, 1 / (choice.heads + 1))
    rest = (1 - sum(guesses)) / (1 + choice.heads - len(guesses))
    probs = np.array([rest, *(rest if each.guess is None else each.guess for each in choice.unknowns)])
    probs = probs.clip(LEAST_GUESS, 1)
    return probs / probs.sum()


def probabilities_of(evaluation: Evaluation, choice: Choice) -> Floats:
    """Return P(outcome), with a row for each outcome and a column for each row of a choice."""
    name, database = predicate(choice.predicate), evaluation.database
    if choice.unknowns:
        learned = [each for (each,) in database.run("rules/learned_choice", choice=choice.name)]
        if not learned:
            raise still_to_be_learned([choice.name], "load the rules and run `fit`, or write the number.")
        return np.repeat(np.array(learned)[:, None], evaluation.atoms[name], axis=1)
    terms = evaluation.program.rules[name][0].head.terms
    if any(term.classes is not None for term in terms[choice.arity :]):
        raise PrmkbError("the probability is an instance", choice.place, "give a number from 0 to 1.")
    positions = range(choice.arity, choice.arity + choice.heads)
    probs = evaluation.numbers(name, positions)
    total = probs.sum(axis=0)
    if len(wrong := np.flatnonzero((probs < 0).any(axis=0) | (total > 1 + ROUNDING))):
        rows = evaluation.writer.ids(name, choice.name, choice.arity)
        texts = ", ".join(f"c{k}" for k in positions)
        ((subject, *given),) = database.execute(f"SELECT id, {texts} FROM ({rows}) WHERE atom = {wrong[0]}")
        message = f"the probability of {subject} is {given[0]!r}"
        if choice.heads > 1:
            message = f"the probabilities of {subject} are {', '.join(given)}"
        hint = "a probability is a number from 0 to 1, and those of one choice add up to at most 1."
        raise PrmkbError(message, choice.place, hint)
    is_complete = (total > 1) | ((total > 1 - 1e-15) & (choice.heads > 1))
    return np.vstack([np.where(is_complete, 0, 1 - total), probs / np.where(is_complete, total, 1)])
