"""Running an O3PRMR request file."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from prmkb import knowledge_base
from prmkb.errors import Location, PrmkbError
from prmkb.formats.o3prm.requests import Observe, Query, read_requests
from prmkb.results.request_answers import Answered, RequestAnswers


def run_requests(path: str | Path, classpath: Sequence[str | Path] = ()) -> RequestAnswers:
    """Run the commands of a file in order. An observation holds until undone, even in later requests."""
    file = read_requests(Path(path), list(map(Path, classpath)))
    answers = []
    with ExitStack() as stack:

        @cache
        def loaded(system: str) -> knowledge_base.KnowledgeBase:
            kb = stack.enter_context(knowledge_base.open())
            kb.load(*file.models, system=system, classpath=file.classpath)
            return kb

        for request in file.requests:
            for command in request.commands:
                kb = loaded(command.system)
                with _blaming(command.place):
                    if isinstance(command, Query):
                        marginals = kb.query(*command.targets)
                        answers.append(Answered(request.name, command.place.line, command.system, marginals))
                    elif isinstance(command, Observe):
                        kb.observe({command.target: command.label})
                    else:
                        kb.observe(retract=command.target)
    return RequestAnswers(answers)


@contextmanager
def _blaming(place: Location) -> Iterator[None]:
    """Give this place to the faults that have none."""
    try:
        yield
    except PrmkbError as error:
        error.problems = [replace(problem, place=problem.place or place) for problem in error.problems]
        raise
