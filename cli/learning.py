"""The commands that learn a model from tables, and score it."""

from typer import Typer

app = Typer()
