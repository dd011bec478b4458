"""A server in a thread of the test, on loopback, and a client for it."""

import json
import threading
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from prmkb.serving.policy import Policy
from prmkb.serving.server import started


class Reply(NamedTuple):
    status: int
    body: Any
    headers: Any


class Client:
    def __init__(self, address):
        self.address = address

    def connect(self):
        return HTTPConnection(urlsplit(self.address).netloc, timeout=30)

    def request(self, method, path, body=None, **headers) -> Reply:
        connection = self.connect()
        try:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            data = response.read()
        finally:
            connection.close()
        is_json = "json" in response.headers.get("content-type", "")
        return Reply(response.status, json.loads(data) if is_json else data.decode(), response.headers)

    def post(self, verb, **keywords) -> Reply:
        return self.request("POST", f"/api/{verb}", json.dumps(keywords))

    def answer(self, verb, **keywords):
        reply = self.post(verb, **keywords)
        assert reply.status == 200, reply.body
        return reply.body

    def until_working(self, count):
        """Wait until so many requests are being worked on."""
        for _ in range(2000):
            if self.request("GET", "/health").body["working"] == count:
                return
            time.sleep(0.01)
        raise AssertionError(f"the server never had {count} requests at work")


@contextmanager
def serving(kb, **policy):
    with started(kb, Policy(**policy), port=0) as server:
        thread = threading.Thread(target=server.serve_forever)
        thread.start()
        try:
            yield Client(server.address)
        finally:
            server.should_exit = True
            thread.join()
