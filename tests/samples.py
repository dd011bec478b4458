"""The examples in the manual, and plain views of model records to compare them by."""

import re

from tests.conftest import ROOT


def documented(language):
    """Return every fenced block of this language in the pages on models."""
    text = "".join(
        (ROOT / "docs" / "reference" / page).read_text(encoding="utf-8")
        for page in ("language.md", "formats.md")
    )
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def attributes(model):
    return {attribute.name: attribute for attribute in model.classes[model.plain_class].attributes}


def labels(model):
    return {name: model.types[attribute.type].labels for name, attribute in attributes(model).items()}
