"""HTML and SVG, made so that text can never become markup."""

from collections.abc import Iterable
from html import escape


class Html(str):
    """Markup. Any other text is escaped when it is put into an element."""


Content = str | None | Iterable["Content"]
_WITHOUT_END = {"input", "wbr"}


def joined(*contents: Content) -> Html:
    parts = []
    for each in contents:
        if isinstance(each, str):
            parts.append(each if isinstance(each, Html) else escape(each))
        elif each is not None:
            parts.append(joined(*each))
    return Html("".join(parts))


def tag(element: str, /, *contents: Content, **attributes: object) -> Html:
    """Return an element. `class_` stands for `class`, and `data_name` for `data-name`. An attribute that is
    None or False is left out."""
    written = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{"" if value is True else escape(str(value))}"'
        for name, value in attributes.items()
        if value is not None and value is not False
    )
    if element in _WITHOUT_END:
        return Html(f"<{element}{written}>")
    return Html(f"<{element}{written}>{joined(*contents)}</{element}>")
