"""The routes of the server, and the guard that every request passes."""

import asyncio
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from prmkb.errors import PrmkbError, suggest
from prmkb.plotting.parts import style_of_parts
from prmkb.serving import calls, openapi
from prmkb.serving.arguments import as_declared, forms_of, keywords_of, read_object
from prmkb.serving.failures import Forbidden, NotFound, TooLarge, described, status_of, warning_text
from prmkb.serving.lanes import ClientGone, Job, Lanes
from prmkb.serving.page import parts
from prmkb.serving.page.baseline import Baseline
from prmkb.serving.page.scene import Asked
from prmkb.serving.policy import Policy
from prmkb.serving.wording import Wording
from prmkb.verbs.declaration import Verb

MAX_REQUEST_BYTES = 1_000_000
MAX_WARNINGS_HEADER = 4000
_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


class Application:
    """The ASGI application."""

    def __init__(self, verbs: Mapping[str, Verb], lanes: Lanes, policy: Policy) -> None:
        self._verbs, self._lanes, self._policy = verbs, lanes, policy
        self._served = {name: verb for name, verb in verbs.items() if calls.is_served(verb, policy)}
        keywords = {each.name for verb in self._served.values() for each in verb.parameters if forms_of(each)}
        self._for_api, self._for_page = Wording(keywords), Wording(())
        self._files, self._baseline = _static_files(), Baseline()
        self._calls: dict[str, Job[bytes]] = {}
        """The jobs of pages, by the names that their scripts have given them."""
        self._routes = Starlette(
            routes=[
                Route("/health", self._health),
                Route("/api/openapi.json", self._openapi),
                Route("/api/{verb}", self._verb, methods=["POST"]),
                Route("/", self._file),
                Route("/static/{name}", self._file),
                Route("/page/progress", self._progress, methods=["POST"]),
                Route("/page/{part}", self._part, methods=["POST"]),
            ],
            exception_handlers={
                PrmkbError: self._refusal,
                HTTPException: _no_route,
                ClientGone: _nothing,
                ClientDisconnect: _nothing,
                Exception: _fault,
            },
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        try:
            self._policy.check_place(headers)
            if scope["method"] not in ("GET", "HEAD") or scope["path"].startswith("/api"):
                self._policy.check_token(headers)
        except Forbidden as error:
            await _json(described(error, self._for_api), 403)(scope, receive, send)
        else:
            await self._routes(scope, receive, send)

    async def _health(self, _: Request) -> Response:
        return _json({"status": "ok", "working": self._lanes.working})

    async def _openapi(self, _: Request) -> Response:
        return _json(openapi.description(self._served.values(), needs_token=bool(self._policy.token)))

    async def _verb(self, request: Request) -> Response:
        name, given = as_declared(request.path_params["verb"], await self._body(request))
        verb = self._served.get(name)
        if not verb:
            raise self._not_served(name)
        keywords = keywords_of(verb, given, self._policy)
        job = Job(lambda kb: calls.answer(kb, verb, keywords), verb.writes, calls.shortcut(verb, keywords))
        return await self._run(request, job)

    async def _file(self, request: Request) -> Response:
        name = request.path_params.get("name", "index.html")
        if name not in self._files:
            raise HTTPException(404)
        headers = {**_HEADERS, "content-security-policy": _PAGE_POLICY, "referrer-policy": "same-origin"}
        return Response(self._files[name], headers=headers, media_type=_MEDIA_TYPES[Path(name).suffix])

    async def _part(self, request: Request) -> Response:
        name, given = request.path_params["part"], await self._body(request)
        if name not in parts.PARTS and name != "box":
            raise HTTPException(404)
        asked, call = Asked.read(given), str(given.get("call"))
        job = self._calls[call] = Job(
            lambda kb: parts.rendered(kb, name, asked, self._baseline, self._policy.memory)
        )
        try:
            return await self._run(request, job)
        finally:
            self._calls.pop(call, None)

    async def _progress(self, request: Request) -> Response:
        job = self._calls.get(str((await self._body(request)).get("call")))
        return _json(job.stage._asdict() if job else {})

    def _not_served(self, name: str) -> PrmkbError:
        if name == "observe":
            hint = "suppose findings with 'given', or start it as `prmkb serve --write`."
            return Forbidden("this server stores nothing", hint=hint)
        if name in self._verbs:
            return Forbidden(f"{name} is not served, since it writes", hint="use the command line for that.")
        return NotFound(f"there is no verb {name!r}", hint=suggest(name, self._served, "verbs"))

    async def _body(self, request: Request) -> dict[str, Any]:
        """Read a body to its end even if it is too large: a client that is still sending hears no answer."""
        body = bytearray()
        try:
            async with asyncio.timeout(self._policy.seconds):
                async for chunk in request.stream():
                    if len(body) <= MAX_REQUEST_BYTES:
                        body += chunk
        except TimeoutError:
            raise PrmkbError("the request did not arrive in time") from None
        if len(body) > MAX_REQUEST_BYTES:
            message = f"the request is over {MAX_REQUEST_BYTES // 10**6} MB"
            raise TooLarge(message, hint="send it in parts, or use the command line.")
        return read_object(bytes(body))

    async def _run(self, request: Request, job: Job[bytes]) -> Response:
        """Answer with the JSON that a job gives. Once the body is read, all that can arrive is the end."""
        body, headers = await self._lanes.run(job, until_gone=request.receive), _HEADERS
        if job.warnings:
            texts = list(dict.fromkeys(warning_text(each, self._wording(request)) for each in job.warnings))
            warnings = json.dumps(texts)
            if body.startswith(b"{"):
                body = b'{"warnings": %s, %s' % (warnings.encode(), body[1:])
            if len(warnings) > MAX_WARNINGS_HEADER:
                warnings = json.dumps([texts[0][: MAX_WARNINGS_HEADER // 12], "and more"])
            headers = {**headers, "prmkb-warnings": warnings}
        return Response(body, headers=headers, media_type="application/json")

    async def _refusal(self, request: Request, error: Any) -> Response:
        status = status_of(error)
        headers = {"retry-after": "1"} if status == 503 else None
        return _json(described(error, self._wording(request)), status, headers)

    def _wording(self, request: Request) -> Wording:
        return self._for_page if request.scope["path"].startswith("/page") else self._for_api


def _static_files() -> dict[str, str]:
    paths = [path for path in Path(__file__).with_name("static").iterdir() if path.suffix in _MEDIA_TYPES]
    files = {path.name: path.read_text(encoding="utf-8") for path in paths}
    return files | {"page.css": style_of_parts() + files["page.css"]}


def _json(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(value) + "\n", status, {**_HEADERS, **(headers or {})}, "application/json")


async def _no_route(request: Request, error: Any) -> Response:
    message = f"there is nothing to {request.method} at {request.scope['path']!r}"
    hint = "POST to /api/VERB. /api/openapi.json lists the verbs."
    return _json({"error": message, "hint": hint}, error.status_code, error.headers)


async def _nothing(*_: object) -> Response:
    return Response(status_code=204)


async def _fault(_: Request, error: Exception) -> Response:
    hint = "this is a fault in prmkb. Please report it, with what the server has printed."
    return _json({"error": f"the request failed with {type(error).__name__}", "hint": hint}, 500)
