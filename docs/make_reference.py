"""Write the parts of the reference pages that come from the table of verbs.

Each such part lies between a comment that names it and `<!-- end -->`. The rest of a page is written by hand.
"""

import inspect
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import get_args

from prmkb.cli import commands
from prmkb.knowledge_base import FUNCTIONS, METHODS, OPENING
from prmkb.verbs.declaration import NO_DEFAULT, Parameter, Verb
from prmkb.verbs.options import SHARED

DOCS = Path(__file__).parent
REFERENCE = DOCS / "reference"
PAGES = [REFERENCE / "commands.md", REFERENCE / "python.md"]
PART = re.compile(r"(?P<start><!-- made by docs/make_reference.py: (?P<name>.+?) -->\n).*?<!-- end -->", re.S)
INFERENCE = [parameter for parameter in SHARED.values() if not parameter.option.python_only]


def up_to_date(page: Path) -> str:
    """Return the text of a page, with each of its generated parts made anew."""
    made = parts()

    def remake(part: re.Match[str]) -> str:
        return f"{part['start']}\n{with_folders(made[part['name']])}\n\n<!-- end -->"

    return PART.sub(remake, page.read_text(encoding="utf-8"))


def parts() -> dict[str, str]:
    writing = [verb for verb in METHODS.values() if verb.writes]
    reading = [verb for verb in METHODS.values() if not verb.writes]
    overview = [(f"[`{name}`](#{name})", verb.summary) for name, verb in commands.COMMANDS.items()]
    return {
        "overview": table(["Command", "Does"], overview),
        "commands that write": command_sections(writing),
        "commands that read": command_sections(reading),
        "commands that make models": command_sections(FUNCTIONS.values()),
        "options for opening": option_table(OPENING),
        "options for inference": option_table(INFERENCE),
        "methods that write": call_table("kb", writing),
        "methods that read": call_table("kb", reading),
        "functions": call_table("prmkb", FUNCTIONS.values()),
    }


def command_sections(verbs: Iterable[Verb]) -> str:
    return "\n\n".join(command_section(verb) for verb in verbs if verb.name in commands.COMMANDS)


def command_section(verb: Verb) -> str:
    """Describe one command. The options that have a table of their own are only pointed to."""
    parameters = commands.parameters(verb)
    usage = " ".join(["prmkb", verb.name, *(commands.spelling(p) for p in parameters if p.is_argument)])
    described_elsewhere = [
        commands.KB_TO_READ,
        commands.KB_TO_WRITE,
        *commands.OUTPUT,
        *OPENING,
        *verb.shared,
    ]
    own = [p for p in parameters if not any(p is other for other in described_elsewhere)]
    text = prose(commands.description(verb)).replace("\n\n", " ")
    paragraphs = [f"### {verb.name}", f"`{usage}`", f"{text} {verb.details}".strip()]
    if own:
        paragraphs.append(option_table(own))
    if groups := shared_groups(parameters, verb):
        paragraphs.append(f"It takes {'; and '.join(groups)}.")
    paragraphs.append(f"Example: `{verb.example}`")
    return "\n\n".join(paragraphs)


def shared_groups(parameters: Sequence[Parameter], verb: Verb) -> list[str]:
    """Name the shared options that a command takes: by those that it lacks, where that is shorter."""
    groups = []
    if verb.shared:
        names = {parameter.name for parameter in parameters}
        taken = [parameter for parameter in INFERENCE if parameter in verb.shared]
        lacking = [parameter for parameter in INFERENCE if parameter.name not in names]
        if not lacking:
            groups.append("the [inference](#inference) options")
        elif len(lacking) < len(taken):
            groups.append(f"the [inference](#inference) options but for {flags(lacking)}")
        else:
            groups.append(f"the [inference](#inference) options {flags(taken)}")
    if commands.FORMAT in parameters and not verb.writes:
        groups.append("the [output](#output) options")
    return groups


def flags(parameters: Iterable[Parameter]) -> str:
    return ", ".join(f"`{commands.spelling(parameter)}`" for parameter in parameters)


def option_table(parameters: Iterable[Parameter]) -> str:
    rows = []
    for parameter in parameters:
        meaning = f"{prose(commands.help_of(parameter))} {parameter.option.details}".strip()
        rows.append((f"`{with_value(parameter)}`", meaning, default_of(parameter)))
    return table(["Option", "Means", "Default"], rows)


def with_value(parameter: Parameter) -> str:
    """Write an option with the word for its value, or with its choices."""
    if parameter.is_argument:
        return parameter.option.metavar or parameter.name.upper()
    flag = commands.spelling(parameter)
    if parameter.kind is bool:
        return flag
    return f"{flag} {parameter.option.metavar or '|'.join(get_args(parameter.kind)) or 'N'}"


def default_of(parameter: Parameter) -> str:
    if parameter.is_required:
        return "required"
    if parameter.kind is bool or parameter.default in (None, (), NO_DEFAULT):
        return ""
    return f"`{parameter.default}`"


def call_table(owner: str, verbs: Iterable[Verb]) -> str:
    rows = []
    for verb in verbs:
        does = verb.summary
        if verb.name in commands.COMMANDS:
            does = f"[{does.removesuffix('.')}](commands.md#{verb.name})"
        rows.append((f"`{owner}.{verb.name}({plain_signature(verb)})`", does.removesuffix("."), verb.returns))
    return table(["Call", "Does", "Returns"], rows)


def plain_signature(verb: Verb) -> str:
    """Write the parameters of a verb without their types, and with the defaults that are not empty."""
    words = []
    for name, each in inspect.signature(verb.function).parameters.items():
        if each.kind == each.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        is_empty = each.default is None or each.default is False or each.default == ()
        default = NO_DEFAULT if is_empty else each.default
        if name != "self":
            words.append(str(each.replace(annotation=each.empty, default=default)))
    return ", ".join(words)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])


def prose(text: str) -> str:
    """Turn the plain text of a help into Markdown, in which flags are code."""
    return re.sub(r"(`[^`]*`)|(--[a-z-]+)", lambda found: found[1] or f"`{found[2]}`", text)


def with_folders(markdown: str) -> str:
    """Lead each link, which names a page alone, to that page's folder."""
    paths = {page.name: Path(os.path.relpath(page, REFERENCE)).as_posix() for page in DOCS.glob("*/*.md")}
    return re.sub(r"(?<=\]\()[\w-]+\.md", lambda name: paths[name[0]], markdown)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(up_to_date(page), encoding="utf-8")
