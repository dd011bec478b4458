"""The verbs that ask what is true."""

import math

import numpy as np
import pytest

import prmkb
from prmkb.tasks.batch import IMPOSSIBLE
from tests.bases import from_case, records, write_table
from tests.crossed.conftest import STRATEGIES, assert_agrees, every_step
from tests.generator.cases import observable, with_conflict
from tests.generator.programs import goal_text, random_goal
from tests.generator.skeletons import LAST
from tests.oracle.comparison import assert_fits, close_in_logs
from tests.oracle.elimination import Impossible, log_best, log_weight

pytestmark = pytest.mark.filterwarnings("ignore::prmkb.PrmkbWarning", "error::RuntimeWarning")

WORLDS = 1500


def assert_marginals(result, truth, names):
    assert set(result) == set(names)
    for name in names:
        assert_agrees(list(result[name].values()), truth.marginal(name), result.margins[name])


@pytest.mark.usefixtures("without_atoms")
def test_every_marginal_and_the_weight_of_the_evidence(case, kb, ways):
    for options in ways:
        result = kb.query(**every_step(case), **options)
        assert_marginals(result, case.truth, case.truth.labels)
        assert kb.explain(**every_step(case), **options).exact == result.exact or case.switches.decisions
        if result.exact:
            assert result.log_evidence == close_in_logs(case.truth.log_evidence)
        else:
            assert case.switches.approximation


def test_a_few_targets_again_and_again(case, kb, ways, rng):
    """A question that is repeated gets an open plan, or sliced ones."""
    names = rng.sample(list(case.truth.labels), rng.randint(1, 3))
    for options in [ways[0]] * 3 + ways + [case.options | STRATEGIES["sliced"]] * 3:
        result = kb.query(*names, log_evidence=(weighed := rng.random() < 0.3), **options)
        assert_marginals(result, case.truth, names)
        if result.exact:
            assert result.log_evidence == (close_in_logs(case.truth.log_evidence) if weighed else None)


@pytest.mark.usefixtures("without_atoms")
def test_the_order_of_rows_changes_no_answer(case, tmp_path):
    with from_case(tmp_path, case, shuffle=True) as kb:
        assert_marginals(kb.query(**every_step(case), **case.options), case.truth, case.truth.labels)


def test_a_joint_table(case, kb, ways, rng):
    names = rng.sample(list(case.truth.labels), 3)
    for options in ways:
        result = kb.joint(*names, log_evidence=True, **options)
        assert_agrees(result.probs, case.truth.joint(names), result.widest_margin)
        assert not result.exact or result.log_evidence == close_in_logs(case.truth.log_evidence)


def test_the_most_probable_world(case, kb, ways):
    """After an action, its weight is a sum over the world before, so it is checked by a query."""
    truth = case.truth
    for options in ways:
        if case.do and len(truth.labels) > 12:
            return
        best = kb.mpe(**options)
        world = {name: truth.labels[name].index(label) for name, label in best.states.items()}
        assert set(world) == set(truth.labels)
        if case.do:
            table = truth.joint(list(world))
            found, most = (math.log(p) + truth.log_evidence for p in (table[*world.values()], table.max()))
        else:
            found, most = log_weight(truth.factors, world), log_best(truth.factors)
        assert found > -math.inf or not best.converged
        if best.exact:
            assert [best.log_probability, found] == close_in_logs([most, most])


def test_the_likeliest_states_of_some_targets(case, kb, ways, rng):
    names = rng.sample(list(case.truth.labels), 3)
    with np.errstate(divide="ignore"):
        logs = np.log(case.truth.joint(names)) + case.truth.log_evidence
    for options in ways:
        best, ranked = kb.mpe(*names, **options), kb.mpe(*names, top=3, **options)
        assert len({tuple(each.states.values()) for each in ranked}) == len(ranked)
        if best.exact and ranked.exact:
            assert [each.log_probability for each in ranked] == close_in_logs(
                sorted(logs[logs > -np.inf])[:-4:-1]
            )
            assert best.log_probability == close_in_logs(logs.max())
            for each in (best, *ranked):
                states = (case.labels[name].index(each.states[name]) for name in names)
                assert logs[*states] == close_in_logs(each.log_probability)


@pytest.mark.usefixtures("without_atoms")
def test_samples(case, kb, ways, rng):
    truth, names = case.truth, rng.sample(list(case.truth.labels), 2)
    for options in ways:
        samples = kb.sample(WORLDS, case.seed, **options)
        worlds = samples.rows().to_numpy()
        assert set(worlds) == set(truth.labels)
        is_in = {name: [worlds[name] == label for label in labels] for name, labels in truth.labels.items()}
        for name, states in is_in.items():
            for hits, prob in zip(states, truth.marginal(name), strict=True):
                assert prob or not (hits.any() and samples.converged)
                if samples.exact:
                    assert_fits(hits, prob)
        for (one, other), prob in np.ndenumerate(truth.joint(names)) if samples.exact else ():
            assert_fits(is_in[names[0]][one] & is_in[names[1]][other], prob)


def test_a_batch(case, kb, ways, rng, tmp_path):
    """A cell is blank, a state or two states. It replaces a finding about the world before the action."""
    truth, labels = case.truth, case.labels
    seen = [*rng.sample(list(truth.given), 1), *truth.then]
    columns = list(dict.fromkeys([*rng.sample(observable(truth), 2), *seen]))
    targets = list(dict.fromkeys([*rng.sample(list(truth.labels), 2), columns[0]]))
    rows = [[rng.choices(labels[name], k=rng.choice([0, 1, 1, 2])) for name in columns] for _ in range(3)]
    rows, expected = [*rows, rows[0], [[] for _ in columns]], []
    for row in rows:
        cells = {name: np.isin(labels[name], cell) for name, cell in zip(columns, row, strict=True) if cell}
        try:
            expected.append(truth.but(given=truth.given | cells))
        except Impossible:
            expected.append(None)
    lines = [[k, *map("|".join, row)] for k, row in enumerate(rows)]
    path = write_table(tmp_path / "cases.csv", ["case", *columns], lines)

    for options in ways:
        answers = records(kb.batch(path, *targets, impute=True, best=True, **options))
        for answer, own in zip(answers, expected, strict=True):
            if not (own or answer["exact"]):
                continue
            assert answer["error"] == (None if own else IMPOSSIBLE)
            for name in targets if own else ():
                found = [answer[f"{name}={label}"] for label in labels[name]]
                assert_agrees(found, own.marginal(name), answer.get("margin"))
            if own and answer["exact"]:
                table, best = own.joint(targets), (labels[n].index(answer[f"best_{n}"]) for n in targets)
                assert_agrees(table[*best], table.max())
                assert answer["log_evidence"] == close_in_logs(own.log_evidence)


def test_goals(case, kb, ways, rng):
    """Without rules, the goal is that two variables are in some states."""
    truth, step = case.truth, LAST if case.switches.time else None
    if case.switches.rules:
        variables, body = random_goal(rng)
        text, expected = goal_text(variables, body), truth.answers(variables, body, step)
    else:
        choices = [
            (one, attribute)
            for one in case.model.instances
            for attribute in one.of.all("types")
            if (step or 0) in one.life
        ]
        chosen = rng.sample(choices, 2)
        names = [case.model.name(one, attribute, step) for one, attribute in chosen]
        atoms = [
            f'{one.of.name}.{attribute}({one.id}, "{case.labels[n][0]}")'
            for (one, attribute), n in zip(chosen, names, strict=True)
        ]
        text, expected = f"?- {', '.join(atoms)}.", {(): truth.joint(names)[0, 0]}
    for options in ways:
        rows = kb.ask(text, **options)
        width = rows.columns.index("probability")
        found = {row[:width]: row[width:] for row in rows}
        assert set(expected) <= set(found), text
        for row, (prob, _, *margin) in found.items():
            assert_agrees(prob, expected.get(row, 0), sum(margin))


def test_impossible_evidence_is_refused_whatever_is_asked(case, kb, ways, rng):
    assert not len(kb.check(given=case.options["given"]))
    if case.do or not (conflicting := with_conflict(case)):
        return
    name, given = rng.choice(list(case.truth.labels)), conflicting.options["given"]
    goal = f"{name}={case.labels[name][0]}"
    for options in (each | {"given": given} for each in ways if not case.switches.approximation):
        for verb, *arguments in [
            ("query",),
            ("query", name),
            ("joint", name),
            ("mpe",),
            ("sample",),
            ("why", goal),
        ]:
            with pytest.raises(prmkb.ImpossibleEvidenceError):
                getattr(kb, verb)(*arguments, **options)
    named = {row["target"] for row in records(kb.check(given=given))}
    assert named and named <= {*conflicting.given, *case.stored}
    case.truth.but(given={n: f for n, f in (case.stored | conflicting.given).items() if n not in named})


@pytest.mark.usefixtures("without_atoms")
def test_an_export_loads_to_the_same_answers(case, kb, tmp_path):
    kb.export(tmp_path / "folder")
    with prmkb.open(tmp_path / "folder") as again:
        assert_marginals(again.query(**every_step(case), **case.options), case.truth, case.truth.labels)
