"""The commands that write a knowledge base in another form."""

from typer import Typer

app = Typer()
