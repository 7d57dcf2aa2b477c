"""The routes, their description, and the server that runs them until it is told to stop."""

import copy
import inspect
import json
import logging
import mimetypes
import re
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path, PurePath
from typing import Annotated, Any

import jinja2
import uvicorn
from anyio import to_thread
from fastapi import FastAPI, Request, Security
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, Response, StreamingResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from markupsafe import Markup, escape
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from tell import __version__
from tell.common.errors import DataError, summary_of
from tell.data.prompt import STYLES
from tell.ingest.photos.metadata import ORIGINAL_SUFFIXES
from tell.serving import schemas
from tell.serving.approved import make_download
from tell.serving.guard import Access, Admission, Gate, Refusal, refusal_of, response_for
from tell.serving.service import Assignment, Service, internal_error

logger = logging.getLogger(__name__)

STATIC = Path(__file__).with_name("static")
LINES = "application/x-ndjson"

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

Handler = Callable[[Any, schemas.Uploads, Request], Awaitable[Response]]


def create_app(service: Service, access: Access) -> Gate:
    mimetypes.add_type("text/javascript", ".js")  # Windows may call it plain text, which browsers won't run
    # FastAPI's own docs pages load their scripts from other hosts.
    app = FastAPI(title="tell", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(Admission, limits=service.limits)
    app.mount("/static", StaticFiles(directory=STATIC))
    definitions: dict[str, Any] = {}

    def api(schema: Any, reply: Any, *other_types: str) -> Callable[[Handler], None]:
        """Adds `POST /api/NAME` for the handler of that name, which gets the request's fields and files."""

        def add(handler: Handler) -> None:
            # The token is only described here. `Gate` checks it, before a body is read.
            async def route(
                request: Request, _: Annotated[Any, Security(HTTPBearer(auto_error=False))]
            ) -> Response:
                return _Handling(handler, schema, request, service)

            responses: dict[int | str, dict[str, Any]] = {
                200: {"description": "Done.", "content": {each: {} for each in other_types}},
                **{code: {"model": schemas.Problem, "description": why} for code, why in _PROBLEMS.items()},
            }
            app.post(
                f"/api/{handler.__name__}",
                name=handler.__name__,
                operation_id=handler.__name__,
                description=inspect.getdoc(handler),
                response_model=reply,
                response_class=JSONResponse if reply else Response,
                responses=responses,
                openapi_extra=_request_description(schema, definitions),
            )(route)

        return add

    @app.exception_handler(HTTPException)
    async def refuse(request: Request, error: HTTPException) -> Response:
        return response_for(error)

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(STATIC / "index.html")

    @app.get("/docs", include_in_schema=False)
    async def docs(request: Request) -> Response:
        fields = {"api": app.openapi(), "address": str(request.base_url), "needs_token": bool(access.token)}
        return HTMLResponse(_TEMPLATES.get_template("docs.html").render(fields))

    @api(schemas.CaptionRequest, schemas.Captions, LINES)
    async def caption(fields: schemas.CaptionRequest, uploads: schemas.Uploads, request: Request) -> Response:
        """Captions photos. One that fails has an `error`, and the request fails only if all of them do.

        With `Accept: application/x-ndjson`, the reply comes a line at a time: first `article` with `total`,
        the number of photos, and then each `photo` as it is finished.
        """
        work = await service.assign(fields, uploads["image"])
        if LINES in request.headers.get("accept", ""):
            return StreamingResponse(
                _lines(service, work), headers={"X-Accel-Buffering": "no"}, media_type=LINES
            )
        answers = [await service.caption(subject, work) for subject in work.subjects]
        if all(answer.status != 200 for answer in answers):
            raise Refusal(answers[0].status, answers[0].photo["error"])
        return _json({"article": work.article, "photos": [answer.photo for answer in answers]})

    @api(schemas.CheckRequest, schemas.Checked)
    async def check(fields: schemas.CheckRequest, *_: Any) -> Response:
        """Finds the names of an edited caption in the article and the hints, without the model."""
        return _json(await service.check(fields))

    @api(schemas.StoryRequest, schemas.StoryText)
    async def story(fields: schemas.StoryRequest, *_: Any) -> Response:
        """Gives a page's text and the addresses of its photos, without captioning them."""
        return _json(await service.story(fields))

    @api(schemas.PhotoRequest, schemas.PhotoFacts)
    async def photo(fields: schemas.PhotoRequest, uploads: schemas.Uploads, *_: Any) -> Response:
        """Gives a photo's names, place and date, any caption that a person gave it, and a preview."""
        return _json(await service.photo(uploads["image"], uploads["companion"], fields.url))

    @api(schemas.DownloadRequest, None, "application/zip", "text/csv")
    async def download(fields: schemas.DownloadRequest, uploads: schemas.Uploads, *_: Any) -> Response:
        """Makes one file of approved captions.

        A photo that cannot be written is left out. The header `Photos-Left-Out` counts those, and
        `left-out.txt` in the zip gives the reasons. The request fails only if all of them are left out.
        """
        return await to_thread.run_sync(make_download, fields, uploads["file"])

    @app.head("/health", include_in_schema=False)
    @app.get("/health", operation_id="health", response_description="The server is up.")
    async def health() -> schemas.Health:
        """Answers even while the model is busy, and needs no token."""
        return schemas.Health(
            status="ok",
            version=__version__,
            model=_short_name(service.model.name),
            waiting=service.batcher.waiting,
            styles=list(STYLES) if service.model.has_prompt else [],
            writes_alt_text=service.model.has_prompt,
            raw_suffixes=list(ORIGINAL_SUFFIXES),
            limits=service.limits,
        )

    app.openapi()["components"]["schemas"] |= definitions  # FastAPI keeps what it has made
    return Gate(app, access)


class _Handling(Response):
    """Reads a request and sends its handler's reply, so that the uploads stay open while a reply streams."""

    def __init__(self, handler: Handler, schema: Any, request: Request, service: Service) -> None:
        super().__init__()
        self._handler, self._request = handler, request
        self._reading = schemas.read_request(request, schema, service.limits)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with AsyncExitStack() as stack:
            try:
                fields, uploads = await stack.enter_async_context(self._reading)
                reply = await self._handler(fields, uploads, self._request)
            except HTTPException as error:
                reply = response_for(error)
            except DataError as error:
                reply = response_for(refusal_of(error))
            except Exception as error:
                reply = response_for(internal_error(error))
            await reply(scope, receive, send)


async def _lines(service: Service, work: Assignment) -> AsyncIterator[str]:
    yield _line({"article": work.article, "total": len(work.subjects)})
    for subject in work.subjects:
        yield _line({"photo": (await service.caption(subject, work)).photo})


def _line(value: object) -> str:
    return json.dumps(value, separators=(",", ":")) + "\n"


def _json(value: object) -> Response:
    return Response(_line(value), media_type="application/json")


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
    for key in schema.file_fields:
        as_form["properties"][key] = {"type": "array", "items": {"type": "string", "format": "binary"}}
    content = {"application/json": {"schema": as_json}, "multipart/form-data": {"schema": as_form}}
    return {"requestBody": {"required": True, "content": content}}


def _prose(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _type_of(schema: dict[str, Any]) -> Markup:
    if "$ref" in schema:
        return Markup('<a href="#{0}">{0}</a>').format(schema["$ref"].rpartition("/")[2])
    if "anyOf" in schema:
        return Markup(" or ").join(map(_type_of, schema["anyOf"]))
    if "prefixItems" in schema:
        return Markup("[{}]").format(Markup(", ").join(map(_type_of, schema["prefixItems"])))
    if "items" in schema:
        return Markup("list of {}").format(_type_of(schema["items"]))
    values = schema.get("enum") or ([schema["const"]] if "const" in schema else [])
    return escape(" or ".join(f'"{value}"' for value in values) or schema["type"])


_TEMPLATES = jinja2.Environment(loader=jinja2.FileSystemLoader(STATIC.parent), autoescape=True)
_TEMPLATES.filters |= {"prose": _prose, "type_of": _type_of}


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
        try:
            self.run([listener])
        except KeyboardInterrupt:
            pass  # uvicorn raises the signal again once it has stopped
        finally:
            self._batcher.close()
            self._batcher.join()  # torch aborts the process if Python exits under it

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
