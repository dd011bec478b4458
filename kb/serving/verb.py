"""The verb `serve`. The server itself is imported only when it is started."""

import os
from collections.abc import Sequence
from typing import Annotated

from prmkb.verbs.base import Base
from prmkb.verbs.declaration import Option, verb


@verb(
    example="prmkb serve fixtures/waterworks",
    details="See [the page and the API](serving.md).",
    returns="Nothing, once it is interrupted",
    prints=False,
)
def serve(
    self: Base,
    port: Annotated[int, Option("The port to listen on. With 0, take a free one.", "N", least=0)] = 8765,
    host: Annotated[
        str, Option("The address to listen on. Any but loopback needs a token.", "ADDRESS")
    ] = "127.0.0.1",
    write: Annotated[bool, Option("Let requests store findings, with `observe`.")] = False,
    token: Annotated[
        str | None, Option("The secret that requests must show. By default, $PRMKB_TOKEN.", "TEXT")
    ] = None,
    allow_host: Annotated[
        Sequence[str], Option("A further name by which clients reach the server.", "NAME", repeatable=True)
    ] = (),
    time_limit: Annotated[float, Option("Stop a request after so long.", "SECONDS", least=0)] = 60,
    memory: Annotated[
        str | int | None, Option("The most for one request. By default, half of what is free.", "SIZE")
    ] = None,
) -> None:
    """Serve a live page, and the verbs that read as a JSON API."""
    from prmkb.serving.policy import Policy
    from prmkb.serving.server import run

    policy = Policy(
        host=host,
        may_write=write,
        token=token or os.environ.get("PRMKB_TOKEN") or None,
        names=[allow_host] if isinstance(allow_host, str) else allow_host,
        seconds=time_limit,
        memory=memory,
    )
    run(self, policy, port)
