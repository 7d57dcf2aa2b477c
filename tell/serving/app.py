"""The routes, their description, and the server that runs them until it is told to stop."""

import copy
import inspect
import json
import logging
import mimetypes
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path, PurePath
from typing import Any

import jinja2
import uvicorn
from fastapi import FastAPI, Request, Security
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, Response, StreamingResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from tell import __version__
from tell.common.errors import summary_of
from tell.data.prompt import STYLES
from tell.ingest.photos.metadata import ORIGINAL_SUFFIXES
from tell.serving import schemas
from tell.serving.approved import make_download
from tell.serving.guard import FORM, Access, Gate, Refusal, response_for
from tell.serving.service import Service

logger = logging.getLogger(__name__)

STATIC = Path(__file__).with_name("static")
LINES = "application/x-ndjson"

_JSON = "application/json"
_SECONDS_TO_FINISH = 30
_PROBLEMS = {
    400: "The body is malformed.",
    401: "The token is missing or wrong.",
    403: "The Host or Origin is foreign, or the address may not be fetched.",
    408: "The upload took too long.",
    413: "The request is over a limit. `/health` gives them.",
    415: "The body is neither JSON nor a form.",
    422: "A field, the page or the photo cannot be used.",
    500: "The server failed, and its log has the reason.",
    501: "The server lacks ExifTool, which captioned photos need.",
    502: "The article's site failed. A later try may work.",
    503: "The server is full, or is stopping. `Retry-After` says when to try again.",
}

Handler = Callable[[Any, Request], Awaitable[object]]


def create_app(service: Service, access: Access) -> Gate:
    mimetypes.add_type("text/javascript", ".js")  # Windows may call it plain text, which browsers won't run
    # FastAPI's own docs pages load their scripts from other hosts.
    app = FastAPI(title="tell", version=__version__, docs_url=None, redoc_url=None)
    app.add_exception_handler(HTTPException, lambda _, error: response_for(error))
    app.mount("/static", StaticFiles(directory=STATIC))
    definitions: dict[str, Any] = {}

    def add_api(name: str, handler: Handler, schema: Any, reply: Any, *other_types: str) -> None:
        """`handler` gives JSON or a response, and its docstring describes the route."""

        @app.post(
            f"/api/{name}",
            name=name,
            operation_id=name,
            description=inspect.getdoc(handler),
            dependencies=[Security(HTTPBearer(auto_error=False))],  # only described: `Gate` checks it
            response_model=reply,
            response_class=JSONResponse if reply else Response,
            responses={
                200: {"description": "Done.", "content": {each: {} for each in other_types}},
                **{code: {"model": schemas.Problem, "description": why} for code, why in _PROBLEMS.items()},
            },
            openapi_extra=_request_description(schema, definitions),
        )
        async def route(request: Request) -> Response:
            try:
                async with schemas.read_request(request, schema, service.limits) as fields:
                    result = await handler(fields, request)
            except ClientDisconnect:
                return response_for(Refusal(400, "The upload was cut short. Send it again."))
            except Exception as error:
                return response_for(error)
            return result if isinstance(result, Response) else Response(_line(result), media_type=_JSON)

    def threaded(work: Callable[[Any], object]) -> Handler:
        return wraps(work)(lambda fields, _: service.in_thread(work, fields))

    async def caption(fields: schemas.CaptionRequest, request: Request) -> object:
        """Captions photos. One that fails has an `error`, and the request fails only if all of them do.

        With `Accept: application/x-ndjson`, the reply comes a line at a time: first `article` with `total`,
        the number of photos, and then each `photo` as it is finished.
        """
        article, tasks = await service.in_thread(service.prepare, fields)

        async def lines() -> AsyncIterator[str]:
            yield _line({"article": article, "total": len(tasks)})
            for task in tasks:
                photo, _ = await service.caption(task, fields)
                yield _line({"photo": photo})

        if LINES in request.headers.get("accept", ""):
            return StreamingResponse(lines(), headers={"X-Accel-Buffering": "no"}, media_type=LINES)
        photos, statuses = zip(*[await service.caption(task, fields) for task in tasks], strict=True)
        if 200 not in statuses:
            raise Refusal(statuses[0], photos[0]["error"])
        return {"article": article, "photos": photos}

    add_api("caption", caption, schemas.CaptionRequest, schemas.Captions, LINES)
    add_api("check", threaded(service.check), schemas.CheckRequest, schemas.Checked)
    add_api("story", threaded(service.story), schemas.StoryRequest, schemas.StoryText)
    add_api("photo", threaded(service.photo), schemas.PhotoRequest, schemas.PhotoFacts)
    add_api("download", threaded(make_download), schemas.DownloadRequest, None, "application/zip", "text/csv")

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(STATIC / "index.html")

    @app.get("/docs", include_in_schema=False)
    async def docs(request: Request) -> Response:
        template = jinja2.Template(STATIC.with_name("docs.html").read_text("utf-8"), autoescape=True)
        fields = {"api": app.openapi(), "address": str(request.base_url), "needs_token": bool(access.token)}
        return HTMLResponse(template.render(fields))

    @app.head("/health", include_in_schema=False)
    @app.get("/health", operation_id="health", response_description="The server is up.")
    async def health() -> schemas.Health:
        """Answers even while the model is busy, and needs no token."""
        return schemas.Health(
            status="ok",
            version=__version__,
            model=_short_name(service.model.name),
            waiting=len(service.batcher.waiting),
            styles=list(STYLES) if service.model.has_prompt else [],
            writes_alt_text=service.model.has_prompt,
            raw_suffixes=list(ORIGINAL_SUFFIXES),
            limits=service.limits,
        )

    app.openapi()["components"]["schemas"] |= definitions  # FastAPI keeps what it has made
    return Gate(app, access, service.limits)


def _line(value: object) -> str:
    return json.dumps(value, separators=(",", ":")) + "\n"


def _short_name(model: str) -> str:
    """Enough to tell models apart, without the server's folders."""
    if model.startswith("chat:"):
        return model
    path = PurePath(model)
    return (path.parent.name if path.name == "model.tar.gz" else "") or path.name or model


def _request_description(schema: Any, definitions: dict[str, Any]) -> dict[str, Any]:
    """FastAPI cannot work out a body that may be JSON or a form. The objects in it go to `definitions`."""
    as_json = schema.model_json_schema(ref_template="#/components/schemas/{model}")
    definitions |= as_json.pop("$defs", {})
    as_form = copy.deepcopy(as_json)
    for key, field in schema.model_fields.items():
        if field.annotation == list[UploadFile]:
            as_form["properties"][key] = {"type": "array", "items": {"type": "string", "format": "binary"}}
    content = {_JSON: {"schema": as_json}, FORM: {"schema": as_form}}
    return {"requestBody": {"required": True, "content": content}}


class Server(uvicorn.Server):
    def __init__(self, service: Service, access: Access) -> None:
        uvicorn_logger = logging.getLogger("uvicorn.error")
        uvicorn_logger.handlers, uvicorn_logger.propagate = [_Forward()], False
        config = uvicorn.Config(
            create_app(service, access),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        super().__init__(config)
        self._batcher = service.batcher

    def run_on(self, listener: socket.socket) -> None:
        """Until Ctrl-C, or until another thread sets `should_exit`. The batch in hand is still answered."""
        # Uvicorn raises the signal again once it has stopped. Leaving the block waits for the model's thread,
        # since torch aborts the process if Python exits under it.
        with self._batcher.thread, suppress(KeyboardInterrupt):
            self.run([listener])

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._batcher.close()
        await super().shutdown(sockets)


class _Forward(logging.Handler):
    """Uvicorn's warnings as ours, without their tracebacks."""

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info and record.exc_info[1]
        is_worth_saying = record.levelno >= logging.WARNING and (not error or isinstance(error, Exception))
        cause = f": {summary_of(error)}" if error else ""
        logger.log(
            logging.WARNING if is_worth_saying else logging.DEBUG, "%s%s", record.getMessage().strip(), cause
        )
