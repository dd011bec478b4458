"""One call of a command: the values from its command line, and the steps that every command takes."""

from pathlib import Path
from typing import Any

from typer import BadParameter

from prmkb import knowledge_base
from prmkb.base.frozen import frozen
from prmkb.cli import display
from prmkb.inference.budget import Budget
from prmkb.knowledge_base import OPENING, KnowledgeBase
from prmkb.results import output
from prmkb.rules.allowance import Allowance
from prmkb.store.file.storage import File
from prmkb.store.tables.inputs import split_name
from prmkb.tasks.sources import is_program, models_in, tables_in
from prmkb.verbs.declaration import Verb


@frozen
class Call:
    verb: Verb
    values: dict[str, Any]
    """By keyword. An option that has no value is left out, so that the method's default holds."""

    def __getitem__(self, name: str) -> Any:
        return self.values.get(name)

    def changed(self, **values: Any) -> "Call":
        return Call(self.verb, self.values | values)

    def run(self) -> Any:
        """Do all that a plain command does, and return the result that it printed or wrote."""
        if self.verb.writes:
            result = self.result()
            display.show(result, self["format"], dry_run=self["dry_run"])
        else:
            self.check_out()
            result = self.result()
            self.deliver(result)
        return result

    def result(self) -> Any:
        """Open the knowledge base, and return what the verb's method does."""
        with self.open() as kb:
            return self.result_from(kb)

    def open(self) -> KnowledgeBase:
        if self.verb.writes:  # a model is never taken for the knowledge base, since the write would be lost
            return KnowledgeBase(File(self["kb"], self["wait"]))
        keywords = {each.name: self[each.name] for each in OPENING if each.name in self.values}
        with Allowance(Budget.parse(self["memory"]).table_bytes, self["seconds"]).covering_loads():
            if is_program(self["kb"]) and self["tables"]:  # its rules may read those
                kb = knowledge_base.open()
                kb.load(self["kb"], tables=_named_tables(self["tables"]), missing=self["missing"])
                return kb
            return knowledge_base.open(self["kb"], **keywords)

    def result_from(self, owner: Any) -> Any:
        """Call the verb on its owner, which is a knowledge base or the package."""
        arguments, keywords = [], {}
        for parameter in self.verb.parameters:
            value = self[parameter.name]
            # A program has loaded the tables. Only a SELECT reads them again.
            is_loaded = parameter.name == "tables" and is_program(self["kb"]) and self["select"] is None
            if value is None or (is_loaded and self.verb.name != "sql"):
                continue
            if parameter.variadic:
                arguments += value
            elif parameter.is_argument:
                arguments.append(value)
            elif parameter.option.by_name:
                keywords[parameter.name] = _named_tables(value)
            else:
                keywords[parameter.name] = value
        return getattr(owner, self.verb.name)(*arguments, **keywords)

    def inputs(self) -> list[Path]:
        """Return the files that the command may read, and so may not replace."""
        kb = self["kb"]
        paths = [kb]
        if kb.is_dir():
            paths += [*models_in(kb), *tables_in(kb)]
        for parameter in self.verb.parameters:
            if parameter.option.reads_file and parameter.name in self.values:
                value = self[parameter.name]
                texts = value if parameter.is_repeatable else [value]
                paths += [split_name(text)[1] for text in texts]
        return paths

    def check_out(self, *, known_layout: bool = True, draws: bool = False) -> None:
        """Refuse a bad `--out` before the work.

        The keywords overrule the verb, where an option makes its layout unknown or lets it draw. If the
        layout is unknown, only the result can tell whether a file is an earlier one of its kind.
        """
        out = self["out"]
        if out is None:
            if self["overwrite"]:
                raise BadParameter("--overwrite goes with --out")
            return
        if out.exists():
            is_judged_later = not (known_layout and self.verb.known_layout)
            output.check(out, self.inputs(), overwrite=self["overwrite"] or is_judged_later)
        output.format_of(out, draws=draws or self.verb.draws)

    def deliver(self, result: output.Result) -> None:
        """Print a result or write it to `--out`, and end with status 3 if it has not converged."""
        display.deliver(result, self["format"], self["out"], self["overwrite"])

    @property
    def prints_table(self) -> bool:
        return self["out"] is None and self["format"] == "table"


def _named_tables(texts: list[str]) -> dict[str, Path]:
    """Return the paths of `NAME=PATH` by name. A table without a name is named for its file."""
    named = {name or path.name.partition(".")[0]: path for name, path in map(split_name, texts)}
    if len(named) < len(texts):
        raise BadParameter("two tables have the same name", param_hint="--table")
    return named
