"""The routes, and what guards them."""

import json
from collections.abc import Awaitable, Callable, Collection
from importlib.resources import files
from ipaddress import ip_address
from typing import Any

import numpy as np
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from sbnn import limits
from sbnn.errors import InputError, ReadingError
from sbnn.estimators import Estimator
from sbnn.files import json_text
from sbnn.questions.predicting import TableWriter
from sbnn.web import views
from sbnn.web.records import typed_records
from sbnn.web.uploads import answered

Work = Callable[[Request, bytes], Response]
_PAGE = {"/": "page.html", "/page.css": "page.css", "/page.js": "page.js"}
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_IN_RECORDS = {
    "decimal": "Send it as a JSON number.",
    "dates": "Send it as year-month-day.",
    "missing": "Correct it, or send null for a gap.",
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def create_app(model: Estimator, coverage: float = 0.9, hosts: Collection[str] = ()) -> Starlette:
    """The web app. It answers only to IP addresses, `localhost` and the names in `hosts`."""
    joint, names = model.joint_, {"localhost", *map(str.lower, hosts)}

    def predict(request: Request, body: bytes) -> Response:
        columns = TableWriter(joint, coverage).columns(*typed_records(joint.schema, _parsed(body)))
        rows = zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True)
        return _json([dict(zip(columns, row, strict=True)) for row in rows])

    def view(request: Request, body: bytes) -> Response:
        records, along = (
            typed_records(joint.schema, _parsed(body)),
            request.query_params.get("along"),
        )
        return _json(views.of_settings(model, *records, coverage, along))

    def whole_file(request: Request, body: bytes) -> Response:
        try:
            name, content, summary = answered(joint, coverage, body, request.query_params)
        except InputError as error:
            # The page offers the choices as buttons.
            return _refused(error, {})
        said = {
            "Content-Disposition": f'attachment; filename="{name}"',
            "Summary": json_text(summary),
        }
        return Response(content, 200, _HEADERS | said, "application/octet-stream")

    def page(request: Request, body: bytes) -> Response:
        name = _PAGE[request.scope["path"]]
        content = files(__package__).joinpath(name).read_bytes()
        return Response(content, 200, _HEADERS, _TYPES[name.partition(".")[2]])

    def guarded(work: Work) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            _check_host(request.headers.get("host", ""), names)
            _check_origin(request, hosts)
            try:
                return await run_in_threadpool(work, request, await _body(request))
            except InputError as error:
                return _refused(error, _IN_RECORDS)
            except ClientDisconnect:
                return Response(status_code=400)

        return endpoint

    gets = dict.fromkeys(_PAGE, page) | {"/model": lambda *_: _json(views.of_model(joint))}
    posts = {"/predict": predict, "/view": view, "/file": whole_file}
    routes = [Route(path, guarded(work)) for path, work in gets.items()]
    routes += [Route(path, guarded(work), methods=["POST"]) for path, work in posts.items()]
    return Starlette(routes=routes, exception_handlers={HTTPException: _refusal})


def _check_host(header: str, names: Collection[str]) -> None:
    """Refuse unknown host names, against DNS rebinding. An IP address cannot be rebound."""
    name = header[1:].partition("]")[0] if header.startswith("[") else header.partition(":")[0]
    try:
        if name.lower() not in names:
            ip_address(name)
    except ValueError as error:
        advice = "Start it with --allow-host to allow a name."
        raise HTTPException(400, f"The server does not answer to that host. {advice}") from error


def _check_origin(request: Request, hosts: Collection[str]) -> None:
    """Refuse requests from other sites' pages, which a browser names in the Origin header. Behind a
    proxy, this server's own page has one of the `hosts` as its origin."""
    if (origin := request.headers.get("origin")) is None:
        return
    place = origin.lower().partition("://")[2]
    proxied = place.partition(":")[0] in map(str.lower, hosts) and not _is_local(
        place.partition(":")[0]
    )
    if place != request.headers.get("host", "").lower() and not proxied:
        raise HTTPException(403, "The server does not answer the pages of other sites.")


def _is_local(name: str) -> bool:
    """Whether the host is `localhost` or an IPv4 address, where another port is another site."""
    return name == "localhost" or name.replace(".", "").isdigit()


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > limits.REQUEST_BYTES:
            raise HTTPException(413, f"A request holds at most {limits.REQUEST_BYTES:,} bytes.")
    return bytes(body)


def _parsed(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The body is not JSON: {error}") from error


def _json(content: Any, status: int = 200) -> Response:
    return Response(json_text(content), status, _HEADERS, "application/json")


def _refused(error: InputError, ways_on: dict[str, str]) -> Response:
    fault = error if isinstance(error, ReadingError) else ReadingError(str(error))
    content = {"error": fault.worded(ways_on)}
    return _json(content | ({"choices": fault.choices} if fault.choices else {}), 422)


def _refusal(request: Request, error: Any) -> Response:
    return _json({"error": error.detail}, error.status_code)
