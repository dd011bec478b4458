"""The verbs that lead from an answer to an action: why, what to check, and what to do."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, overload

from prmkb.engine.query import Options, Query
from prmkb.verbs.base import Verbs

if TYPE_CHECKING:
    from prmkb.plotting.page import Page
    from prmkb.results.decisions import Decisions
    from prmkb.results.rankings import Actions, Derivatives, Observations, Reasons, Surprises
    from prmkb.tasks.goals import Stated


class Acting(Verbs):
    """A *goal* is `TARGET=STATE`. For a whole class, its value is the expected number of instances."""

    @overload
    def why(self, goal: None = None, **options: Unpack[Options]) -> "Surprises": ...
    @overload
    def why(self, goal: "Stated", **options: Unpack[Options]) -> "Reasons": ...
    def why(self, goal: "Stated | None" = None, **options: Unpack[Options]) -> "Reasons | Surprises":
        """Return the findings that bear on `goal`, heaviest first, or all of them, least expected first."""
        from prmkb.tasks.goals import Question
        from prmkb.tasks.why import surprises, why

        query = Query.of(options)
        if goal is None:
            return self._run(surprises, query)
        return self._ask(query, lambda snapshot: why(Question(snapshot, query, goal)))

    def sensitivity(self, goal: "Stated", **options: Unpack[Options]) -> "Derivatives":
        """Return the derivative of `goal` by each entry of the tables, and by each parameter."""
        from prmkb.tasks.goals import Question
        from prmkb.tasks.sensitivity import sensitivity

        query = Query.of(options)
        return self._ask(query, lambda snapshot: sensitivity(Question(snapshot, query, goal)), views=True)

    def importance(
        self, goal: "Stated", among: "Stated | Iterable[Stated] | None" = None, **options: Unpack[Options]
    ) -> "Actions":
        """Return the value of `goal` under each action `among` some, or by default under each cause."""
        from prmkb.tasks.goals import Question
        from prmkb.tasks.importance import importance

        query = Query.of(options)
        return self._ask(query, lambda snapshot: importance(Question(snapshot, query, goal), _each(among)))

    def voi(
        self, target: str | None = None, among: str | Iterable[str] | None = None, **options: Unpack[Options]
    ) -> "Observations":
        """Return what it is worth to observe each variable `among` some, or each that is linked to `target`.

        That is in bits about the target or, without one, in the expected utility of the decisions.
        """
        from prmkb.tasks.voi import information, worth

        task, query = information if target else worth, Query.of(options, targets=[target] if target else [])
        return self._run(lambda pipeline: task(pipeline, _each(among)), query)

    def decide(self, **options: Unpack[Options]) -> "Decisions":
        """Return the policies that give the greatest expected utility."""
        from prmkb.tasks.decide import decide

        return self._run(decide, Query.of(options))

    def report(
        self,
        goal: "Stated",
        out: str | Path | None = None,
        among: "Stated | Iterable[Stated] | None" = None,
        check: str | Iterable[str] | None = None,
        overwrite: bool = False,
        **options: Unpack[Options],
    ) -> "Page":
        """Return one web page about `goal`, and write it to `out`.

        It weighs the actions `among` some, as `importance` does, and what to `check`, as `voi` does.
        """
        from prmkb.plotting.page import Page, report

        query = Query.of(options)
        if out is not None:
            Page.check(Path(out), overwrite)
        page = self._ask(
            query, lambda snapshot: report(snapshot, query, goal, _each(among), _each(check)), True
        )
        if out is not None:
            page.save(out, overwrite)
        return page


def _each(stated: Any) -> list[Any]:
    """Return a list of texts, and of mappings that have one target each."""
    items = [] if stated is None else [stated] if isinstance(stated, str | Mapping) else list(stated)
    return [
        each
        for item in items
        for each in ([dict([pair]) for pair in item.items()] if isinstance(item, Mapping) else [item])
    ]
