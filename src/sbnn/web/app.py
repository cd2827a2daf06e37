"""The routes, and what guards them."""

import json
from collections.abc import Awaitable, Callable, Collection
from importlib.resources import files
from ipaddress import ip_address
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from sbnn import limits
from sbnn.errors import InputError, ReadingError
from sbnn.estimators import Estimator
from sbnn.files import json_text, scratch_folder
from sbnn.questions.predicting import TableWriter
from sbnn.reading import formats
from sbnn.reading.table import FileOptions, open_table
from sbnn.web import views
from sbnn.web.records import typed_records

Work = Callable[[Request, bytes], Response]
_PAGE = {"/": "page.html", "/page.css": "page.css", "/page.js": "page.js"}
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_ON_THE_PAGE = {
    "decimal": "Choose the mark under Decimals.",
    "dates": "Choose the order under Dates.",
    "missing": "Correct the cell, or empty it if it marks a gap.",
    "sheet": "Save the one that you mean as a file of its own.",
    "encoding": "Save it as CSV in UTF-8, or as xlsx.",
}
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
    """It answers to addresses, to `localhost`, and to the names in `hosts`."""
    joint, names = model.joint_, {"localhost", *map(str.lower, hosts)}

    def predict(request: Request, body: bytes) -> Response:
        columns = TableWriter(joint, coverage).columns(*typed_records(joint.schema, _parsed(body)))
        rows = zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True)
        return _json([dict(zip(columns, row, strict=True)) for row in rows])

    def view(request: Request, body: bytes) -> Response:
        return _json(
            views.of_settings(model, *typed_records(joint.schema, _parsed(body)), coverage)
        )

    def whole_file(request: Request, body: bytes) -> Response:
        asked, known = request.query_params, (*formats.SPREADSHEETS, *formats.PARQUET)
        ending = PurePosixPath(asked.get("name", "")).suffix.lower()
        decimal = {"point": ".", "comma": ","}.get(asked.get("decimal", ""))
        dates = asked.get("dates") if asked.get("dates") in ("dmy", "mdy") else None
        with scratch_folder() as folder:
            given = Path(folder, f"table{ending if ending in known else '.csv'}")
            output = Path(
                folder, f"predictions.{'xlsx' if ending in formats.SPREADSHEETS else 'csv'}"
            )
            given.write_bytes(body)
            try:
                with open_table(
                    given, joint.schema.inputs, FileOptions(decimal=decimal, dates=dates)
                ) as table:
                    TableWriter(joint, coverage).write(table, output)
            except InputError as error:
                return _refused(error, _ON_THE_PAGE, given)
            named = {"Content-Disposition": f'attachment; filename="{output.name}"'}
            return Response(output.read_bytes(), 200, _HEADERS | named, "application/octet-stream")

    def page(request: Request, body: bytes) -> Response:
        name = _PAGE[request.scope["path"]]
        content = files(__package__).joinpath(name).read_bytes()
        return Response(content, 200, _HEADERS, _TYPES[name.partition(".")[2]])

    def guarded(work: Work) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            _check_host(request.headers.get("host", ""), names)
            try:
                return await run_in_threadpool(work, request, await _body(request))
            except InputError as error:
                return _refused(error, _IN_RECORDS)

        return endpoint

    gets = dict.fromkeys(_PAGE, page) | {"/model": lambda *_: _json(views.of_model(joint))}
    posts = {"/predict": predict, "/view": view, "/file": whole_file}
    routes = [Route(path, guarded(work)) for path, work in gets.items()]
    routes += [Route(path, guarded(work), methods=["POST"]) for path, work in posts.items()]
    return Starlette(routes=routes, exception_handlers={HTTPException: _refusal})


def _check_host(header: str, names: Collection[str]) -> None:
    """A page elsewhere can point its own name at this machine, but cannot pass for an address."""
    name = header[1:].partition("]")[0] if header.startswith("[") else header.partition(":")[0]
    try:
        if name.lower() not in names:
            ip_address(name)
    except ValueError as error:
        advice = "Start it with --allow-host to allow a name."
        raise HTTPException(400, f"The server does not answer to that host. {advice}") from error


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


def _refused(error: InputError, ways_on: dict[str, str], path: Path | None = None) -> Response:
    """The `path` of an upload is the server's own, and so is left out."""
    fault = error if isinstance(error, ReadingError) else ReadingError(str(error))
    message = fault.worded(ways_on)
    content = {"error": message.replace(str(path), "The file") if path else message}
    return _json(content | ({"choices": fault.choices} if fault.choices else {}), 422)


def _refusal(request: Request, error: Any) -> Response:
    return _json({"error": error.detail}, error.status_code)
