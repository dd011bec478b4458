"""The verbs that explain an answer, and those that choose what to do."""

import math

import numpy as np
import pytest

from prmkb.inference.settings import Strategy
from prmkb.tasks.goal_logic import NoLogic
from tests.bases import records
from tests.crossed.conftest import assert_agrees
from tests.generator.cases import forcible, observable
from tests.generator.skeletons import LAST
from tests.oracle import cuts
from tests.oracle.description import Table, step_of
from tests.oracle.elimination import Distribution, Impossible
from tests.oracle.grounding import Ground, Ungroundable

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning", "error::RuntimeWarning")

APPROXIMATING = ("approximate", "seed", "max_table", "seconds")
MOST_ROWS = 4
"""Of a long ranking, the oracle checks so many."""


class Goal:
    """A state of one variable, which is likely to have ancestors, or of a whole class."""

    def __init__(self, case, rng):
        truth, model = case.truth, case.model
        names = rng.sample(list(truth.labels), 3)
        self.names = [max(names, key=lambda name: len(case.ground.ancestors([name])))]
        self.state, (owner, _, attribute) = (
            rng.randrange(len(case.labels[self.names[0]])),
            self.names[0].partition("."),
        )
        target, cls = self.names[0], owner.partition("[")[0]
        has_subclass = any(each.base and each.base.name == cls for each in model.classes)
        is_one_step = "@" in target or not model.is_temporal
        self.counts = is_one_step and not (model.is_system or has_subclass) and rng.random() < 0.35
        if self.counts:
            target = f"{cls}.{attribute}"
            self.names = [n for n in truth.labels if n.startswith(f"{cls}[") and n.endswith(f".{attribute}")]
        self.stated = {target: case.labels[self.names[0]][self.state]}

    def value(self, truth):
        return truth.value(self.names, self.state)[0]

    def difference(self, truth, other):
        """Return it with its scale. A probability near one is subtracted by way of its complement."""
        (now, rest), (then, other_rest) = (each.value(self.names, self.state) for each in (truth, other))
        if self.counts or now + then < 1:
            return now - then, max(now, then)
        return other_rest - rest, max(rest, other_rest)

    def log_odds(self, truth):
        with np.errstate(divide="ignore"):
            return float(np.subtract(*np.log(truth.value(self.names, self.state))))


def some(rng, items):
    return rng.sample(list(items), min(MOST_ROWS, len(items)))


def test_why_leaves_out_each_finding(case, kb, ways, rng):
    truth, goal, without = case.truth, Goal(case, rng), {}
    for word, side in (("", "given"), ("then ", "then")):
        for name in some(rng, stated := getattr(truth, side)):
            other = truth.but(**{side: {n: one for n, one in stated.items() if n != name}})
            expected = math.exp(truth.log_evidence - other.log_evidence) / max(*stated[name], 1)
            without[word + name] = other, expected

    def row_of(rows, name):
        return next(
            (row for row in records(rows) if row["finding"].startswith((f"{name}=", f"{name}~"))), None
        )

    for options in ways:
        reasons, surprises = kb.why(goal.stated, **options), kb.why(**options)
        assert_agrees(reasons.goal.value, goal.value(truth), reasons.goal.margin)
        for name, (other, expected) in without.items():
            if not (listed := row_of(surprises, name)):
                assert set(truth.given.get(name, truth.then.get(name[5:]))) == {1}
                continue
            assert_agrees(listed["expected"], expected, listed.get("margin"))
            if not (row := row_of(reasons, name)):
                assert_agrees(goal.value(other), goal.value(truth))
                continue
            assert_agrees([row["without"], row["expected"]], [goal.value(other), expected], row.get("margin"))
            odds = goal.log_odds(truth), goal.log_odds(other)
            if goal.counts:
                weight, scale = goal.difference(truth, other)
                assert_agrees(row["weight"], weight, row.get("margin"), scale)
            elif np.isfinite(odds).all() and row["weight"] is not None:
                assert_agrees(row["weight"], odds[0] - odds[1], row.get("margin"), scale=1)
            elif reasons.exact:
                assert not np.isfinite(odds).all() and row["weight"] == (0 if odds[0] == odds[1] else None)


def candidates(case):
    """Return what can be forced, which no stored finding follows."""
    latest = max((step_of(name) or 0 for name in case.stored), default=0)
    return [name for name in forcible(case.truth) if step_of(name) is None or step_of(name) >= latest]


def forcing(truth, name, state):
    try:
        return truth.but(do=truth.do | {name: state})
    except Impossible:
        return None


def assert_actions(case, goal, rows):
    truth = case.truth
    for row in rows:
        name, margin = row["variable"], row.get("margin")
        state, is_binary = case.labels[name].index(row["state"]), len(case.labels[name]) == 2
        try:
            if_so, if_not = (
                forcing(truth, name, state),
                forcing(truth, name, 1 - state) if is_binary else None,
            )
        except Ungroundable:  # the two worlds are too wide for the oracle
            continue
        if not margin:
            assert (row["if_so"] is None, row["if_not"] is None) == (not if_so, not if_not)
        if if_so:
            change, scale = goal.difference(if_so, truth)
            assert_agrees(row["if_so"], goal.value(if_so), margin)
            assert_agrees(row["change"], change, margin, scale)
        if if_so and if_not:
            birnbaum, scale = goal.difference(if_so, if_not)
            assert_agrees(row["if_not"], goal.value(if_not), margin)
            assert_agrees(row["birnbaum"], birnbaum, margin, scale)
            if (now := goal.value(truth)) and not case.switches.approximation:
                share = truth.marginal(name)[state] / now
                assert_agrees(row["criticality"], birnbaum * share, scale=scale * share)


def test_importance_forces_each_candidate(case, kb, ways, rng):
    goal, choices = Goal(case, rng), candidates(case)
    above = [name for name in choices if name in case.ground.ancestors(goal.names)]
    among = {name: rng.choice(case.labels[name]) for name in [*some(rng, above)[:3], *some(rng, choices)[:1]]}
    for options in ways if among else ():
        rows = records(kb.importance(goal.stated, among, **options))
        assert {row["variable"]: row["state"] for row in rows} == among
        assert_actions(case, goal, rows)


@pytest.mark.usefixtures("without_atoms")
def test_importance_by_default_forces_each_cause_towards_the_goal(case, kb, ways, rng):
    goal, nodes = Goal(case, rng), case.ground.nodes
    above = set()
    front = [parent for name in goal.names for parent in nodes[name].parents]
    while front:
        above.add(name := front.pop())
        front += set(nodes[name].parents) - above
    is_random = {name: not np.isin(nodes[name].table, (0, 1)).all() for name in candidates(case)}
    causes = {name for name in above if is_random.get(name) and len(case.labels[name]) == 2}
    rows = records(kb.importance(goal.stated, **ways[-1]))
    assert causes <= {row["variable"] for row in rows}
    assert all((row["birnbaum"] or 0) >= 0 for row in rows)
    assert_actions(case, goal, some(rng, rows))


def logic_above(case, name):
    """Return the first random variables above a function, or None if cut sets do not apply to it."""
    nodes, causes, front, seen = case.truth.ground_after.nodes, [], [name], {name}
    while front:
        node = nodes[each := front.pop()]
        if each in case.truth.do:
            continue
        if node.table is None or node.noisy or (node.table.max(axis=-1) < 1).any() or node.table.min() > 0:
            causes.append(each)
        else:
            front += set(node.parents) - seen
            seen |= set(node.parents)
    is_binary = all(len(case.labels[each]) == 2 and nodes[each].table is not None for each in causes)
    return sorted(causes) if is_binary and name not in causes and 0 < len(causes) <= 8 else None


def value_in(case, name, world):
    """Return the state of a function, given those of its causes and of what is known so far."""
    if name not in world:
        node = case.truth.ground_after.nodes[name]
        world[name] = node.table[tuple(value_in(case, parent, world) for parent in node.parents)].argmax()
    return world[name]


def test_cuts_are_the_least_sets_that_are_enough(case, kb, ways, rng):
    names = list(case.truth.labels)
    goals = {
        name: causes for name in rng.sample(names, min(12, len(names))) if (causes := logic_above(case, name))
    }
    for name in sorted(goals, key=lambda each: -len(goals[each]))[:1]:
        causes, state = goals[name], rng.randrange(len(case.labels[name]))
        holds = np.zeros([2] * len(causes), bool)
        for states in np.ndindex(holds.shape):
            holds[states] = (
                value_in(case, name, case.truth.do | dict(zip(causes, states, strict=True))) == state
            )
        prior = case.truth.but(given={}, then={})
        states = cuts.cause_states(holds, map(prior.marginal, causes))
        truth = {
            frozenset((causes[k], case.labels[causes[k]][states[k]]) for k in chosen): figures
            for chosen, figures in cuts.rows(holds, states, case.truth.joint(causes)).items()
        }
        for options in [*ways, case.options | {"strategy": Strategy(forced="cut search")}]:
            exact = {key: value for key, value in options.items() if key not in APPROXIMATING}
            try:
                found = kb.cuts({name: case.labels[name][state]}, **exact)
            except NoLogic as error:  # the oracle has dropped a condition that makes no difference
                assert "two states" in str(error) and case.ground.derived & case.ground.ancestors([name])
                continue
            assert {frozenset(each.items()) for each in found.sets} == set(truth)
            for row, cut in zip(records(found), found.sets, strict=True):
                prob, share = truth[frozenset(cut.items())]
                assert_agrees([row["probability"], row["share"] or 0], [prob, share or 0])


def nudging(row, step):
    """Return an edit of the tables that raises one entry, and lowers the rest of its row in proportion."""

    def edit(class_, attribute, table, array):
        if (class_.name, attribute) != (row["class"], row["attribute"]):
            return array
        tables = (
            [class_.all("initially")[attribute]] if row["initially"] else class_.all("definitions")[attribute]
        )
        if table is not tables[row["otherwise"]]:
            return array
        states = (
            parent.type.labels.index(s) for parent, s in zip(table.parents, row["parent_states"], strict=True)
        )
        probs = (array := array.copy())[*states]
        own = np.arange(len(probs)) == class_.all("types")[attribute].labels.index(row["state"])
        probs += step * (own - probs * ~own / probs[~own].sum())
        return array

    return edit


def is_plain(model, row):
    """Say whether a row is about a middling entry of a table without formulas."""
    class_ = next(each for each in model.classes if each.name == row["class"])
    tables = class_.all("definitions").get(row["attribute"])
    if row["parameter"] or not isinstance(tables, list) or not 0.005 < row["probability"] < 0.995:
        return False
    tables = [
        each for each in [*tables, class_.all("initially").get(row["attribute"])] if isinstance(each, Table)
    ]
    return not any(rule.formula for table in tables for rule in table.rules)


@pytest.mark.usefixtures("without_atoms")
def test_sensitivity_is_the_slope(case, kb, ways, rng):
    """An action makes a kink where two rows are equal, so the slope is taken on both sides."""
    truth, goal, slopes = case.truth, Goal(case, rng), {}
    if case.switches.approximation and case.switches.factors and case.switches.counting:
        return
    for options in ways:
        result = kb.sensitivity(goal.stated, **options)
        assert_agrees(result.goal.value, goal.value(truth), result.goal.margin)
        rows = [row for row in records(result) if is_plain(case.model, row)]
        for row in rows[:1] + rows[len(rows) // 3 :][:1]:
            if (key := repr([row[k] for k in row if k not in ("derivative", "margin")])) not in slopes:
                grounds = {s: Ground(case.model, truth.horizon, edit=nudging(row, s)) for s in (1e-6, -1e-6)}
                slopes[key] = [goal.difference(truth.but(ground=each), truth) for each in grounds.values()]
            (up, scale), (down, _) = slopes[key]
            found, margin = row["derivative"], 2.5 * row.get("margin", 0) + 1e-4 * scale
            low, high = sorted([up * 1e6, -down * 1e6])
            assert low - margin <= found <= high + margin, row
            assert high - low < 0.01 * scale + 1e-300 or case.do or case.switches.decisions


def test_voi_is_the_mutual_information(case, kb, ways, rng):
    truth = case.truth
    target, *others = rng.sample(list(truth.labels), 4)
    for options in ways:
        rows = {row["variable"]: row for row in records(kb.voi(target, others, **options))}
        for name in others:
            both = truth.joint([target, name])
            apart = np.outer(both.sum(axis=1), both.sum(axis=0))
            bits = (both[both > 0] * np.log2(both[both > 0] / apart[both > 0])).sum()
            row = rows.get(name, {"bits": 0})
            assert_agrees(row["bits"], bits, row.get("margin"), scale=1e-4)


def policies_of(case, decisions):
    """Return the policies as the oracle has them. They take the first state where nothing is said."""
    nodes, labels = case.ground.nodes, case.labels
    policies = {name: np.zeros_like(policy) for name, policy in case.truth.policies.items()}
    for rule in decisions.policies:
        row = (labels[parent].index(rule["given"][parent]) for parent in nodes[rule["decision"]].parents)
        policies[rule["decision"]][*row] = labels[rule["decision"]].index(rule["state"])
    return policies


def test_the_policies_are_the_best_of_all(case, kb, ways):
    truth = case.truth
    for options in ways if case.switches.decisions else ():
        decisions, (best, scale) = kb.decide(**options), truth.expected_utility()
        found, _ = truth.expected_utility(policies_of(case, decisions))
        assert_agrees(decisions.expected_utility, found, decisions.margin, scale)
        if decisions.exact:
            assert_agrees(found, best, scale=scale)
            assert_alternatives(case, decisions)


def assert_alternatives(case, decisions):
    """Just what can occur is listed. Where the policies lead, each other choice costs what its row says."""
    truth, labels, policies = case.truth, case.labels, policies_of(case, decisions)
    free = Distribution(
        [*truth.without_policies, *(([name], np.ones(len(labels[name]))) for name in policies)]
    )
    now, scale = truth.expected_utility(policies)
    for name, policy in policies.items():
        parents = case.ground.nodes[name].parents
        listed = {
            tuple(labels[parent].index(rule["given"][parent]) for parent in parents): list(worth.values())
            for rule, worth in zip(decisions.policies, decisions.alternatives, strict=True)
            if rule["decision"] == name
        }
        assert set(listed) == {row[:-1] for row, p in np.ndenumerate(free.joint([*parents, name])) if p}
        reached = Distribution(truth.following(policies)).joint([*parents, name]).sum(axis=-1)
        for row, worth in listed.items():
            for state in range(len(worth)) if reached[row] > 1e-6 else ():
                (changed := policy.copy())[row] = state
                other, size = truth.expected_utility(policies | {name: changed})
                assert_agrees(
                    reached[row] * (worth[state] - worth[policy[row]]), other - now, scale=scale + size
                )


def test_voi_without_a_target_is_the_gain_from_seeing_it_first(case, kb, ways, rng):
    truth = case.truth
    if not case.switches.decisions or case.do:
        return
    read = case.ground.ancestors(name for scope, _ in truth.utilities for name in scope)
    names = some(rng, [name for name in observable(truth) if name in read and name not in truth.given])[:2]
    now, scale = truth.expected_utility()
    for options in ways if names else ():
        for row in records(kb.voi(among=names, **options | ({"at": LAST} if case.switches.time else {}))):
            probs, seen = truth.marginal(name := row["variable"]), 0.0
            for state in np.flatnonzero(probs):
                other = truth.but(given=truth.given | {name: np.eye(len(probs))[state]})
                seen += probs[state] * other.expected_utility()[0]
            assert_agrees(row["value"], seen - now, row.get("margin"), scale)
