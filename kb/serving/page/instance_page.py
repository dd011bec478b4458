"""The page of an instance, or of a variable of a flat network. Its sections are about one *goal*: a state of
one of its variables, by default the most suspect."""

from dataclasses import replace

import numpy as np

from prmkb.base.arrays import Ints, among
from prmkb.base.lazy import cached_property
from prmkb.engine.pipeline import Pipeline
from prmkb.errors import PrmkbError, suggest
from prmkb.graph.editing import aggregates
from prmkb.plotting.choice_texts import choices_in
from prmkb.plotting.markup import Html, joined, tag
from prmkb.plotting.parts import decision_table
from prmkb.plotting.suspect_table import suspect_table
from prmkb.plotting.time_line import forecast_steps, readings_line, time_line
from prmkb.results.charts import MAX_BARS, Chart
from prmkb.results.style import clipped
from prmkb.serving.page.arcs import named_arcs
from prmkb.serving.page.cards import Deck, spread
from prmkb.serving.page.causes import causes_of
from prmkb.serving.page.scene import Part, Scene, components_of
from prmkb.serving.page.widgets import about, choice, heading, link, remark
from prmkb.store.catalog.directory import variables_named
from prmkb.store.catalog.names import find_instances
from prmkb.tasks.beliefs import ranks_of
from prmkb.tasks.decide import decide
from prmkb.tasks.goals import Question
from prmkb.tasks.importance import importance
from prmkb.tasks.suspects import is_helper, listed, root_causes
from prmkb.tasks.voi import information
from prmkb.tasks.why import why

NEIGHBOURS, CAUSES = 12, 8
"""The most that are shown: of each slot, and in each list."""
MAX_CHECKS, MAX_PROPERTIES = 2000, 24
LEAST_BITS = 1e-4
SHORT_LABEL = 29
"""A longer label in a chart gets a line of its own."""


class InstancePage:
    def __init__(self, scene: Scene) -> None:
        self._scene, self._snapshot, self._catalog = scene, scene.snapshot, scene.catalog
        number, self._attribute = scene.snapshot.cached(("about", scene.asked.about), self._find)
        (self.instance,) = scene.instances([number])
        self._components = components_of([self.instance])

    def _find(self) -> tuple[int, int | None]:
        """Return the instance that is asked about and, if a variable of it is named, the attribute."""
        name = self._scene.asked.about
        instances, _ = find_instances(self._snapshot.database, self._catalog, [name])
        if len(instances):
            return int(instances[0]), None
        if name.endswith("]") and not (self._catalog.predicates or self._catalog.has_uncertain_links):
            raise PrmkbError(f"there is no instance {name!r}", hint="search for it by a part of its name.")
        variables = variables_named(self._snapshot, [name])
        if len(variables) != 1:
            raise PrmkbError(f"{name} is not one variable", hint="name an instance, as in Pump[A].")
        return int(variables.instance[0]), int(variables.attribute[0])

    @cached_property
    def _deck(self) -> Deck:
        return Deck(self._scene, self._scene.beliefs(self._components))

    @cached_property
    def _goal(self) -> tuple[int, int] | None:
        """The row of the goal's variable, and its state. There is none if the instance has no variable
        now."""
        beliefs, suspects = self._deck.beliefs, self._deck.suspects
        rows = np.array(beliefs.rows_of(self.instance.number), np.int64)
        has_states = ~self._catalog.attribute_numeric[beliefs.attribute[rows]]
        if has_states.any() and not self.instance.is_flat:
            rows = rows[has_states]
        if self._attribute in beliefs.attribute[rows]:
            rows = rows[beliefs.attribute[rows] == self._attribute]
        if not len(rows):
            return None
        ranks = ranks_of(suspects.instance, suspects.attribute)
        if len(ours := np.flatnonzero(among(ranks, beliefs.rank[rows]))):
            strongest = ours[suspects.score[ours].argmax()]
            row, state = int(beliefs.rank.searchsorted(ranks[strongest])), int(suspects.state[strongest])
        else:
            is_settled = beliefs.is_known[rows] | self._catalog.attribute_decision[beliefs.attribute[rows]]
            row = int(rows[is_settled.argmin()])
            first = beliefs.bounds[row]
            probs = beliefs.now.probs[first : beliefs.bounds[row + 1]].copy()
            if not beliefs.is_known[row]:
                probs[beliefs.usual_cells[row] - first] = -1
            state = int(probs.argmax())
        labels, asked = self._labels(row), self._scene.asked.state
        if asked and self._attribute is not None:
            if asked not in labels:
                raise PrmkbError(f"there is no state {asked!r}", hint=suggest(asked, labels, "states"))
            state = labels.index(asked)
        return row, state

    def _labels(self, row: int) -> tuple[str, ...]:
        return self._catalog.type_of(self._deck.beliefs.attribute[row]).labels

    def _name(self, with_step: bool = True) -> str:
        assert self._goal
        (name,) = self._deck.names([self._goal[0]])
        return self._deck.at_step(self._goal[0], name) if with_step else name

    def _question(self) -> Question:
        assert self._goal
        goal = {self._name(): self._labels(self._goal[0])[self._goal[1]]}
        return Question(self._snapshot, replace(self._scene.query, outputs="marginals"), goal)

    @property
    def _is_open(self) -> bool:
        """Whether there is a goal, and something to ask about it."""
        return self._goal is not None and not (self._is_number or self._deck.beliefs.is_known[self._goal[0]])

    @property
    def _is_number(self) -> bool:
        """Whether the page is about a numeric variable, which has no state to ask about."""
        assert self._goal
        return bool(self._catalog.attribute_numeric[self._deck.beliefs.attribute[self._goal[0]]])

    @property
    def _varies(self) -> bool:
        """Whether the goal's variable exists at each step."""
        return self._name() != self._name(with_step=False)

    def itself(self) -> Part:
        instance, beliefs, goal = self.instance, self._deck.beliefs, self._goal
        deck = Deck(self._scene, beliefs, focus=goal[0] if goal else None)
        title, cards, facts = instance.name, [], None
        if not instance.is_flat:
            cards, facts = deck.of_instances([instance]), self._properties()
        elif goal:
            title, cards = self._name(with_step=False), deck.of_variables([goal[0]])
        menu = None
        if goal and not self._is_number:
            labels = self._labels(goal[0])
            states = choice(
                "state",
                f"{clipped(self._name(), 80)} =",
                {each: each for each in labels[:500]},
                labels[goal[1]],
            )
            menu = tag(
                "div",
                "The sections below are about ",
                states,
                class_="goal",
                data_about=self._name(with_step=False),
            )
        label = instance.label or self._catalog.display_names.get(title)
        html = joined(
            remark(link("← Overview", about=None, state=None)),
            heading(clipped(f"{title} · {label}" if label else title, 160), beliefs.now.exact),
            self._choices(title),
            tag("div", [card.html for card in cards], tag("div", facts, menu), class_="subject"),
        )
        return Part(html, {"name": title})

    def _properties(self) -> Html:
        number, step = self.instance.number, self._scene.step

        def read() -> list[tuple[str, str | None]]:
            self._snapshot.database.define("page/labels")
            return self._snapshot.database.run(
                "page/properties", instance=number, step=step, count=MAX_PROPERTIES
            )

        rows = self._snapshot.cached(("properties", number, step), read)
        return tag(
            "dl",
            [[tag("dt", clipped(name, 60)), tag("dd", clipped(value or "", 200))] for name, value in rows],
        )

    def neighbours(self) -> Part:
        sides = self._by_arcs() if self.instance.is_flat else self._by_links()
        return Part(joined(heading("Its neighbours", self._deck.beliefs.now.exact), sides) if sides else "")

    def _by_links(self) -> list[Html]:
        scene, number, sides = self._scene, self.instance.number, []
        slots = self._snapshot.cached(
            ("neighbours", number, scene.step),
            lambda: self._snapshot.database.run(
                "page/neighbours", instance=number, step=scene.step, count=NEIGHBOURS
            ),
        )
        if not slots:
            return []
        every = scene.instances(list(dict.fromkeys(each for *_, first in slots for each in first)))
        deck = Deck(scene, scene.beliefs(components_of([self.instance, *every])))
        cards = dict(zip((each.number for each in every), deck.of_instances(every), strict=True))
        for is_outward, cls, slot, count, first in slots:
            title, rest = f"Its {slot}" if is_outward else f"Linked from {cls}.{slot}", None
            if count > len(first) and is_outward:
                rest = f" · {len(first)} of {count:,}"
            elif count > len(first):
                place = {"view": "groups", "of": cls, "by": slot, "group": f"={self.instance.id}"}
                rest = joined(" · ", link(f"all {count:,}", about=None, state=None, page=None, **place))
            sides.append(tag("div", remark(title, rest), spread([cards[each] for each in first])))
        return [tag("div", sides, class_="spread sides")]

    def _by_arcs(self) -> list[Html]:
        if not self._goal:
            return []
        beliefs, sides = self._deck.beliefs, []
        arcs = self._snapshot.cached(
            ("named arcs", self.instance.component),
            lambda: named_arcs(self._scene.structure(self._components), self._catalog),
            lambda arcs: 17 * len(arcs.child),
        )
        rank = beliefs.rank[self._goal[0]]
        into, out = arcs.child == rank, arcs.parent == rank
        for title, ranks in (
            ("Its parents", arcs.parent[into & arcs.directed]),
            ("Its children", arcs.child[out & arcs.directed]),
            (
                "In a factor with it",
                np.append(arcs.parent[into & ~arcs.directed], arcs.child[out & ~arcs.directed]),
            ),
        ):
            if len(rows := np.flatnonzero(among(beliefs.rank, ranks))):
                rest = f" · {2 * NEIGHBOURS} of {len(rows):,}" if len(rows) > 2 * NEIGHBOURS else ""
                cards = self._deck.of_variables(rows[: 2 * NEIGHBOURS].tolist())
                sides.append(joined(remark(title, rest), spread(cards)))
        return sides

    def over_time(self) -> Part:
        if not self._goal or not self._varies:
            return Part("")
        if self._is_number:
            readings = readings_line(
                self._snapshot, self._scene.query, self.instance.number, self._scene.step
            )
            return Part(joined(heading("Over time"), readings) if readings else "")
        picture, exact = time_line(
            self._snapshot, self._scene.query, self._name(with_step=False), self._scene.step
        )
        return Part(joined(heading("Over time", exact), picture))

    def causes(self) -> Part:
        if not self._goal:
            return Part("")
        network, suspects = self._scene.structure(self._components), self._deck.suspects
        rank = ranks_of(network.variables.instance, network.variables.attribute)
        is_goal = rank == self._deck.beliefs.rank[self._goal[0]]
        above = rank[causes_of(network, is_goal)]
        shown = listed(
            self._snapshot, suspects[among(ranks_of(suspects.instance, suspects.attribute), above)], CAUSES
        )
        if not len(above):
            return Part("")
        if shown.names:
            body = suspect_table(self._catalog, shown, lambda name, state, text: about(name, text, state))
        else:
            body = remark("None of its causes is suspect.")
        return Part(joined(heading("Likely causes", self._deck.beliefs.exact), body))

    def why(self) -> Part:
        return self._charted("Why", why(self._question()).chart()) if self._is_open else Part("")

    def checks(self) -> Part:
        if not self._is_open:
            return Part("")
        rows = self._checkable()
        if not len(rows):
            return Part(joined(heading("What to check now"), remark("Nothing is left to check.")))
        names = [
            self._deck.at_step(*pair)
            for pair in zip(rows.tolist(), self._deck.names(rows.tolist()), strict=True)
        ]
        pipeline = Pipeline(
            self._snapshot, replace(self._scene.query, targets=[self._name()], outputs="marginals")
        )
        chart = information(pipeline, names).chart()
        if not chart.bars or chart.bars[0].ends[0] < LEAST_BITS:
            chart = replace(chart, bars=[], remark=f"No check would tell even {LEAST_BITS:g} bits about it.")
        return self._charted("What to check now", chart)

    def _checkable(self) -> Ints:
        """Return the rows that could be observed at this step. In a relational model, those are of the
        attributes that have a finding somewhere, and the variables on which nothing depends."""
        assert self._goal
        beliefs, catalog = self._deck.beliefs, self._catalog
        is_fit = ~beliefs.is_known & ~(catalog.attribute_decision | is_helper(catalog))[beliefs.attribute]
        is_fit[self._goal[0]] = False
        if not self.instance.is_flat:
            network = self._scene.structure(self._components)
            is_leaf = ~network.mark(network.arcs.parent) & ~aggregates(network)
            leaves = ranks_of(network.variables.instance, network.variables.attribute)[is_leaf]
            seen = self._snapshot.cached(
                "observed attributes",
                lambda: self._snapshot.database.columns("page/observed_attributes")["attribute"],
                needs_findings=True,
            )
            is_fit &= among(beliefs.rank, leaves) | among(beliefs.attribute, seen)
        rows = np.flatnonzero(is_fit)
        is_own = beliefs.instance[rows] == self.instance.number
        return rows[np.argsort(~is_own, kind="stable")[:MAX_CHECKS]]

    def best_action(self) -> Part:
        if not self._catalog.attribute_decision[self._deck.beliefs.attribute].any():
            return Part("")
        decisions = decide(Pipeline(self._snapshot, self._scene.query), self._components)
        if not len(decisions.rows()):
            return Part("")
        return Part(joined(heading("What to do", decisions.exact), decision_table(decisions)))

    def levers(self) -> Part:
        """Weigh the actions on the goal's causes or, if it has only its own past, on its variable now.
        A goal that was seen, such as a failure, can still be changed."""
        if not self._goal or self._is_number or self._deck.beliefs.forced[self._goal[0]]:
            return Part("")
        is_root = root_causes(self._catalog)[self._deck.beliefs.attribute[self._goal[0]]]
        if not is_root and len(actions := importance(self._question(), [])):
            return self._charted("What would change it", actions.chart())
        if not self._varies:
            return Part("")
        later, labels = self._scene.step + forecast_steps(self._scene.step), self._labels(self._goal[0])
        if self._scene.step < self._scene.last_evidence:  # the past cannot be changed
            return Part("")
        name = f"{self._name(with_step=False)}@{self._snapshot.clock.text(later)}"
        question = Question(self._snapshot, self._scene.query, {name: labels[self._goal[1]]})
        actions = importance(question, [{self._name(): label} for label in labels[:MAX_BARS]])
        return self._charted(f"What would change {clipped(actions.goal.text, 80)}", actions.chart())

    def _charted(self, title: str, chart: Chart) -> Part:
        labels = [bar.label for bar in chart.bars]
        is_long = any(len(label) > SHORT_LABEL for label in labels)
        bars = tag("div", Html(chart.body()), class_="bars stacked" if is_long else "bars")
        return Part(joined(heading(title, chart.exact), bars, self._choices(" ".join(labels))))

    def _choices(self, text: str) -> list[Html]:
        """Return a line for each choice of a rule that a text names."""
        return [
            remark(tag("b", name), " is the choice of ", clipped(rule, 200))
            for name, rule in choices_in(self._snapshot, text).items()
        ]
