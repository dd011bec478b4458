"""Starting and stopping the server."""

import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn

from prmkb.base import progress
from prmkb.errors import Location, PrmkbError, cause_of, warn
from prmkb.serving.application import Application
from prmkb.serving.lanes import Lanes
from prmkb.serving.policy import Policy
from prmkb.store.file.claims import WorkFolder
from prmkb.store.file.copies import write_copy
from prmkb.store.file.storage import File
from prmkb.verbs.base import Base
from prmkb.verbs.declaration import DECLARED

GRACE_SECONDS = 2
"""On the way out, the requests in progress get so long to end."""


class Server(uvicorn.Server):
    """It listens once it is made, and answers while `serve_forever` runs."""

    def __init__(self, kb: Base, file: File, policy: Policy, port: int) -> None:
        self._socket = _listening(policy.host, port)
        host = f"[{policy.host}]" if ":" in policy.host else policy.host
        self.address = f"http://{host}:{self._socket.getsockname()[1]}/"
        wait = min(file.wait, policy.seconds / 2)
        self._lanes = Lanes(lambda: type(kb)(File(file.path, wait, file.place)), policy.seconds)
        methods = vars(type(kb)).items()
        verbs = {name: DECLARED[method] for name, method in methods if not name.startswith("_")}
        config = uvicorn.Config(
            Application(verbs, self._lanes, policy),
            loop="asyncio",
            http="httptools",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=GRACE_SECONDS,
        )
        super().__init__(config)

    def serve_forever(self) -> None:
        """Answer until a signal comes, or `should_exit` is set."""
        with self._socket:
            self.run([self._socket])

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._lanes.stop_all()
        await super().shutdown(sockets)
        self._lanes.close()


def run(kb: Base, policy: Policy, port: int) -> None:
    with started(kb, policy, port) as server:
        progress.end()
        print(server.address, flush=True)
        server.serve_forever()


@contextmanager
def started(kb: Base, policy: Policy, port: int) -> Iterator[Server]:
    """Give a server. A knowledge base in memory is served from a copy in a file, which threads can share."""
    kb._session.read(lambda _: None)  # which refuses what is no knowledge base
    if isinstance(storage := kb._storage, File):
        yield Server(kb, storage, policy, port)
        return
    if policy.may_write:
        warn("what is observed lasts only until the server stops", hint="to keep it, serve a .duckdb file.")
    with WorkFolder(Path(tempfile.gettempdir()), "prmkb-") as folder:
        with storage.reading(views=True) as database:
            write_copy(database, path := folder / "served.duckdb")
        yield Server(kb, File(path, policy.seconds, Location("the knowledge base")), policy, port)


def _listening(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listening = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        hint = "choose another --port, or 0 for any that is free."
        raise PrmkbError(f"cannot listen on port {port} of {host}: {cause_of(error)}", hint=hint) from None
    # Connections inherit this. Without it, the second part of each answer would wait 40 ms.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening
