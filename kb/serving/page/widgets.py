"""The small pieces that the parts of the page are made of."""

import json
from typing import Any
from urllib.parse import urlencode

from prmkb.plotting.markup import Content, Html, tag


def link(text: Content, /, *, class_: str | None = None, is_current: bool = False, **changes: object) -> Html:
    """Return a link that changes some parameters of the URL, and keeps the rest. None takes one away."""
    kept = {name: value for name, value in changes.items() if value is not None}
    return tag(
        "a",
        text,
        href=f"?{urlencode(kept)}",
        data_go=json.dumps(changes),
        class_=class_,
        aria_current="true" if is_current else None,
    )


def about(name: str, text: Content = None, state: str | None = None) -> Html:
    """Return a link to the page of an instance or a variable."""
    return link(text or name, about=name, state=state)


def exactness(exact: bool) -> Html:
    word = "exact" if exact else "approximate"
    return tag("span", word, class_=f"badge {word}")


def heading(title: str, exact: bool | None = None) -> Html:
    return tag("header", tag("h2", title), None if exact is None else exactness(exact))


def remark(*contents: Content) -> Html:
    return tag("p", contents, class_="remark")


def pager(parameter: str, number: int, size: int, total: int) -> Html | None:
    """Return links to the pages on either side of one, if there are any."""
    if total <= size and not number:
        return None
    first, end = number * size, min((number + 1) * size, total)

    def to_page(text: str, other: int) -> Html:
        changes: dict[str, Any] = {parameter: other or None}
        return link(text, **changes)

    earlier = to_page("← Previous", number - 1) if number else None
    later = to_page("Next →", number + 1) if end < total else None
    position = f"{first + 1:,} to {end:,} of {total:,}" if first < end else "There are no more"
    return tag("nav", tag("span", position), earlier, later, class_="pager", aria_label="Pages")


def choice(parameter: str, label: str, options: dict[str, str], chosen: str) -> Html:
    """Return a menu that sets a parameter. `options` has the text for each value."""
    items = [tag("option", text, value=value, selected=value == chosen) for value, text in options.items()]
    return tag("label", f"{label} ", tag("select", items, id=parameter, data_sets=parameter))
