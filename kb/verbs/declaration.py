"""How a verb and its options are declared.

The signature of a verb gives the name, type and default of each option, and an `Option` in its annotation
gives the rest. The decorator `verb` gathers these into a `Verb`, which is plain data. The commands and the
reference pages are made from that.
"""

import inspect
from collections.abc import Callable, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from prmkb.base.frozen import frozen

Function = TypeVar("Function", bound=Callable[..., Any])
NO_DEFAULT: Any = inspect.Parameter.empty


@frozen(eq=False)
class Option:
    """What a signature does not say about a parameter. A command takes it as `--name VALUE`."""

    help: str
    metavar: str | None = None
    """The word that stands for its value in the help."""
    details: str = ""
    """Markdown that the reference pages add to the help. A link names its page without the folder."""
    kind: Any = None
    """The type of one value that is given as text. By default it follows from the annotation."""
    default: Any = None
    """The default of a member of a TypedDict, which has no other place for one."""
    least: float | None = None
    repeatable: bool = False
    required: bool = False
    """Whether a command needs it, although the method has a default or takes any number."""
    flag: str | None = None
    """Its name on the command line, if that differs from the keyword."""
    python_only: bool = False
    by_name: bool = False
    """Whether the method takes a mapping, for which a command takes `NAME=PATH`."""
    reads_file: bool = False
    """Whether a value may name a file or a folder that is read."""
    writes_file: bool = False
    """Whether it names a file or a folder that is written."""
    stores: bool = False
    """Whether it makes a verb that otherwise only reads write to the knowledge base."""
    connects: bool = False
    """Whether it names an address on the network."""


class Argument(Option):
    """An option that a command takes by position. In a signature, arguments come first."""


@frozen
class Parameter:
    """An option, together with what the signature says about it."""

    name: str
    option: Option
    kind: Any
    """The type of one value that is given as text: str, bool, int, float, Path or a Literal."""
    default: Any
    variadic: bool = False
    """Whether it is declared as `*name`."""

    @staticmethod
    def of(name: str, annotation: Any, default: Any = NO_DEFAULT, variadic: bool = False) -> "Parameter":
        """Return the parameter whose annotation is `Annotated[type, Option(...)]`."""
        python_type, option = get_args(annotation)
        return Parameter(name, option, option.kind or _kind_of(python_type), default, variadic)

    @property
    def is_argument(self) -> bool:
        return isinstance(self.option, Argument)

    @property
    def is_repeatable(self) -> bool:
        return self.variadic or self.option.repeatable

    @property
    def is_required(self) -> bool:
        return self.option.required or (self.default is NO_DEFAULT and not self.variadic)


@frozen
class Verb:
    """One row of the table of verbs."""

    function: Callable[..., Any]
    help: str
    """The function's docstring, as it was written."""
    own: list[Parameter]
    shared: Sequence[Parameter]
    """Those of `**options` that have an effect."""
    example: str | None
    """A command that runs as it stands. A verb without one is a method only."""
    details: str
    """Markdown for the reference pages, as that of an `Option`."""
    returns: str
    """What the method returns, as Markdown."""
    writes: bool
    """Whether it changes the knowledge base."""
    prints: bool
    """Whether the result is a table or a record, which a command prints or writes to `--out`."""
    draws: bool
    """Whether the result can be drawn as a chart."""
    known_layout: bool
    """Whether the result has a declared layout, so that the file of `--out` can be judged before the work."""

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def summary(self) -> str:
        return self.help.partition("\n")[0]

    @property
    def parameters(self) -> list[Parameter]:
        return [*self.own, *self.shared]


DECLARED: dict[Callable[..., Any], Verb] = {}


def verb(
    *,
    example: str | None,
    shared: Sequence[Parameter] = (),
    details: str = "",
    returns: str = "",
    writes: bool = False,
    prints: bool = True,
    draws: bool = False,
    known_layout: bool = False,
) -> Callable[[Function], Function]:
    """Declare a function to be a verb. The keywords are fields of `Verb`.

    The function is not wrapped. Its options move from its annotations to its docstring, for `help()`.
    """

    def declare(function: Function) -> Function:
        own = parameters_of(function)
        own_names = {parameter.name for parameter in own}
        DECLARED[function] = Verb(
            function=function,
            help=inspect.cleandoc(function.__doc__ or ""),
            own=own,
            shared=[parameter for parameter in shared if parameter.name not in own_names],
            example=example,
            details=details,
            returns=returns,
            writes=writes,
            prints=prints,
            draws=draws,
            known_layout=known_layout,
        )
        move_options_to_docstring(function, DECLARED[function].parameters)
        return function

    return declare


def parameters_of(function: Callable[..., Any]) -> list[Parameter]:
    """Return those parameters of a function that have an `Option`, in order."""
    return [
        Parameter.of(name, each.annotation, each.default, variadic=each.kind == each.VAR_POSITIONAL)
        for name, each in inspect.signature(function).parameters.items()
        if _has_option(each.annotation)
    ]


def move_options_to_docstring(function: Callable[..., Any], parameters: Sequence[Parameter]) -> None:
    """Leave plain types in the signature of a function, and list its options in its docstring."""
    for name, annotation in function.__annotations__.items():
        if _has_option(annotation):
            function.__annotations__[name] = get_args(annotation)[0]
    options = "\n".join(f"{parameter.name}: {parameter.option.help}" for parameter in parameters)
    function.__doc__ = f"{inspect.cleandoc(function.__doc__ or '')}\n\n{options}".rstrip()


def _has_option(annotation: object) -> bool:
    return get_origin(annotation) is Annotated


def _kind_of(python_type: Any) -> Any:
    """Return the type of a switch, a number or a choice, without None. Everything else is given as text."""
    origin: Any = get_origin(python_type)
    if origin in (Union, UnionType):
        members = [member for member in get_args(python_type) if member is not NoneType]
        return _kind_of(members[0]) if len(members) == 1 else str
    if python_type in (bool, int, float) or origin is Literal:
        return python_type
    return str
