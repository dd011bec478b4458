"""The answers that a ground model defines, under findings and actions and with the best policies.

A finding is a likelihood for each state of a variable, and an action a state. What an action reaches is
written out twice, before and after, and the two are coupled as the manual says.
"""

import math
from fractions import Fraction
from functools import cached_property
from itertools import product

import numpy as np

from tests.oracle.description import Model, last_step, step_of, up_to
from tests.oracle.elimination import Distribution, elimination_order, multiply
from tests.oracle.grounding import Ground, Node, Ungroundable, grid

MAX_BUCKET, MAX_POLICIES = 60_000, 1024


class Truth:
    """Variables go by their names, and are those of the world after the action. It may raise `Impossible`."""

    def __init__(self, ground, given=(), do=(), then=(), horizon=None, more=()):
        """`more` maps further names to nodes, such as those of a goal of rules."""
        self.ground, self.given, self.do, self.then = ground, dict(given), dict(do), dict(then)
        self.horizon = ground.horizon if horizon is None else horizon
        self.labels = {name: labels for name, labels in ground.labels.items() if self._counts(step_of(name))}
        self._nodes = {name: self.ground_after.nodes[name] for name in self.labels} | dict(more)
        self._open = [name for name in ground.decisions if name in self.labels and name not in self.do]
        self.without_policies = [*self._tables(), *self._findings()]
        self.without_policies += [
            (scope, numbers) for step, scope, numbers in ground.factors if self._counts(step)
        ]
        self.policies = self._best_policies()
        self.factors = self.following(self.policies)
        if max(elimination_order(self.factors).values()) > MAX_BUCKET:
            raise Ungroundable
        self.distribution = Distribution(self.factors)
        self.log_evidence = self.distribution.log_total

    def but(self, **changes):
        """Return the truth under other findings or actions."""
        stated = {"ground": self.ground, "given": self.given, "do": self.do, "then": self.then}
        return Truth(**stated | {"horizon": self.horizon} | changes)

    @cached_property
    def ground_after(self):
        """Forcing a derived variable replaces its rules."""
        forced = {name: state for name, state in self.do.items() if name in self.ground.derived}
        return self.ground.forcing(forced) if forced else self.ground

    def marginal(self, name):
        return self.distribution.marginals[name]

    def marginals(self, names=None):
        """Return {name: {label: probability}}."""
        names = self.labels if names is None else names
        return {
            name: dict(zip(self.labels[name], self.marginal(name).tolist(), strict=True)) for name in names
        }

    def joint(self, names):
        return self.distribution.joint(names)

    def value(self, names, state):
        """Return the expected number of some variables that are in a state, and of those that are not."""
        inside = math.fsum(self.marginal(name)[state] for name in names)
        return inside, math.fsum(np.delete(self.marginal(name), state).sum() for name in names)

    def answers(self, variables, body, step=None):
        """Return the probability of each binding of a goal of rules that has any."""
        nodes = self.ground_after.answers(variables, body, step)
        more = self.but(more={repr(row): node for row, node in nodes.items()})
        return {row: prob for row in nodes if (prob := more.marginal(repr(row))[1])}

    def expected_utility(self, policies=None):
        """Return it, and the expected size of what it adds up."""
        distribution = self.distribution if policies is None else Distribution(self.following(policies))
        terms = []
        for scope, numbers in self.utilities:
            names = list(dict.fromkeys(scope))
            terms += (distribution.joint(names) * multiply([(scope, numbers)], names)).ravel().tolist()
        return math.fsum(terms), math.fsum(map(abs, terms))

    @property
    def utilities(self):
        return [(scope, numbers) for step, scope, numbers in self.ground.utilities if self._counts(step)]

    def _counts(self, step):
        return (step or 0) <= self.horizon

    @cached_property
    def _twinned(self):
        """The variables that may differ between the worlds, and whose earlier state matters."""
        if not self.do:
            return set()
        return self.ground.descendants(self.do) & self.ground.ancestors(self.given)

    def _before(self, name):
        return f"{name} before" if name in self._twinned else name

    def _tables(self):
        for name, node in self._nodes.items():
            old = self.ground.nodes.get(name)
            if name in self.do:
                yield [name], np.eye(len(self.labels[name]))[self.do[name]]
                if name in self._twinned:
                    yield [*map(self._before, old.parents), self._before(name)], old.table
            elif name in self._twinned and old.noisy:
                yield from self._noisy_twins(name, old)
            elif name in self._twinned:
                yield from self._twins(self._before(name), name, old, node)
            elif node.table is not None:
                yield [*node.parents, name], node.table

    def _twins(self, before, after, old, new):
        """A function of its parents needs no coupling."""
        parents = list(map(self._before, old.parents))
        yield [*parents, before], old.table
        if np.isin(new.table, (0, 1)).all():
            yield [*new.parents, after], new.table
        else:
            yield [*parents, *new.parents, before, after], coupled(old.table)

    def _noisy_twins(self, name, node):
        """Each draw is coupled on its own, and the strongest so far is carried along."""
        states = np.arange(len(self.labels[name]))
        pick = np.minimum if node.noisy == "noisy_min" else np.maximum
        stronger, last = np.eye(len(states))[pick.outer(states, states)], len(node.draws) - 1
        for k, draw in enumerate(node.draws):
            yield from self._twins(f"{name} draw {k} before", f"{name} draw {k}", draw, draw)
            for world in (" before", ""):
                own, result = f"{name} draw {k}{world}", f"{name}{'' if k == last else f' up to {k}'}{world}"
                if k:
                    yield [f"{name} up to {k - 1}{world}", own, result], stronger
                else:
                    yield [own, result], np.eye(len(states))

    def _findings(self):
        yield from (([self._before(name)], np.array(each, float)) for name, each in self.given.items())
        yield from (([name], np.array(each, float)) for name, each in self.then.items())

    def _family(self, decision):
        return [*self._nodes[decision].parents, decision]

    def _shape(self, names):
        return [len(self.labels[name]) for name in names]

    def following(self, policies):
        """A policy is an array of states, with an axis for each parent."""
        tables = [
            (self._family(name), np.eye(len(self.labels[name]))[each]) for name, each in policies.items()
        ]
        return self.without_policies + tables

    def _best_policies(self):
        """Try every joint policy, in exact arithmetic, on the table of all that decisions know."""
        if not self._open:
            return {}
        names = list(dict.fromkeys(name for decision in self._open for name in self._family(decision)))
        free = Distribution([*self.without_policies, (names, np.ones(self._shape(names)))])
        worth = np.zeros(self._shape(names), object)
        for scope, numbers in self.utilities:
            every = list(dict.fromkeys([*names, *scope]))
            terms = exactly(free.joint(every)) * exactly(multiply([(scope, numbers)], every))
            worth += terms.reshape(*worth.shape, -1).sum(axis=-1)
        states = dict(zip(names, grid([range(size) for size in worth.shape]), strict=True))
        choices = [self._every_policy(name, states) for name in self._open]
        if math.prod(map(len, choices)) > MAX_POLICIES:
            raise Ungroundable
        best = max(product(*choices), key=lambda each: worth[np.all([agrees for _, agrees in each], 0)].sum())
        return {name: policy for name, (policy, _) in zip(self._open, best, strict=True)}

    def _every_policy(self, decision, states):
        """Return each policy, with the cells of the `states` that agree with it."""
        *rows, size = self._shape(self._family(decision))
        if size ** math.prod(rows) > MAX_POLICIES:
            raise Ungroundable
        known = tuple(states[name] for name in self._nodes[decision].parents)
        policies = (np.reshape(each, rows) for each in product(range(size), repeat=math.prod(rows)))
        return [(policy, policy[known] == states[decision]) for policy in policies]


def over_time(ground, findings, steps, filter=False):
    """Return the marginals at some steps, with those of static variables as of the last, and ln P(evidence).

    Each step sees the model up to itself or the last finding. To `filter`, it sees no later finding.
    """
    marginals = {}
    for step in steps:
        seen = up_to(findings, step) if filter else findings
        truth = Truth(ground, seen, horizon=max(step, last_step(seen)))
        marginals |= truth.marginals(name for name in truth.labels if step_of(name) in (step, None))
    return marginals, Truth(ground, seen, horizon=last_step(seen)).log_evidence


def exactly(numbers):
    return np.vectorize(Fraction, otypes=[object])(numbers)


def coupled(table):
    """Return P(after | old parents, new parents, before), from exact fractions."""
    rows, which = np.unique(table.reshape(-1, table.shape[-1]), axis=0, return_inverse=True)
    if table.size**2 > MAX_BUCKET:
        raise Ungroundable
    rows = [row / row.sum() for row in exactly(rows)]
    pairs = np.array([[moves(old, new) for new in rows] for old in rows], float)
    which = which.reshape(table.shape[:-1])
    return pairs[which.reshape(which.shape + (1,) * which.ndim), which]


def moves(old, new):
    """A state y stays with probability min(1, new[y] / old[y]), and else goes where `new` has more."""
    surplus = np.maximum(new - old, 0)
    stays = [min(q / p, 1) if p else 1 for p, q in zip(old, new, strict=True)]
    return [
        [stay if y == z else (1 - stay) * surplus[z] / (surplus.sum() or 1) for z in range(len(old))]
        for y, stay in enumerate(stays)
    ]


def flat(nodes):
    """Return a ground model for tables that are written out by hand: {name: (parents, table)}."""
    ground = Ground(Model([]))
    ground.nodes = {name: Node(list(parents), np.array(table)) for name, (parents, table) in nodes.items()}
    ground.labels = {name: range(node.table.shape[-1]) for name, node in ground.nodes.items()}
    ground.horizon = last_step(nodes)
    return ground
