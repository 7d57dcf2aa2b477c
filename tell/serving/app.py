"""The routes: the page, the API, its docs and the health check."""

import json
import mimetypes
from collections.abc import AsyncIterator
from pathlib import Path, PurePath
from typing import Annotated, Any

from fastapi import FastAPI, Request, Security
from fastapi.responses import FileResponse, HTMLResponse, Response, StreamingResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from tell import __version__
from tell.serving import schemas
from tell.serving.access import Access, Gate
from tell.serving.admission import Admission
from tell.serving.bodies import read_body
from tell.serving.docs import CAPTION_OPERATION, CAPTION_RESPONSES, LINES, render_docs
from tell.serving.refusals import Refusal, response_for
from tell.serving.service import Service, internal_error
from tell.serving.stories import Story

STATIC = Path(__file__).with_name("static")

# Only describes the token. `Gate` checks it, before a body is read.
_Token = Annotated[Any, Security(HTTPBearer(auto_error=False))]


def create_app(service: Service, access: Access) -> Gate:
    mimetypes.add_type("text/javascript", ".js")  # Windows may call it plain text, which browsers won't run
    # FastAPI's own docs pages load their scripts from other hosts.
    app = FastAPI(title="tell", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(Admission, limits=service.limits)
    app.mount("/static", StaticFiles(directory=STATIC))

    @app.exception_handler(HTTPException)
    async def refuse(request: Request, error: HTTPException) -> Response:
        return response_for(error)

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(STATIC / "index.html")

    @app.get("/docs", include_in_schema=False)
    async def docs(request: Request) -> Response:
        return HTMLResponse(render_docs(app.openapi(), str(request.base_url), bool(access.token)))

    @app.post(
        "/api/caption",
        operation_id="caption",
        response_model=schemas.Captions,
        responses=CAPTION_RESPONSES,
        openapi_extra=CAPTION_OPERATION,
    )
    async def caption(request: Request, _: _Token) -> Response:
        """Captions photos. One that fails has an `error`, and the request fails only if all of them do.

        With `Accept: application/x-ndjson`, the reply comes a line at a time: first `article` with `total`,
        the number of photos, and then each `photo` as it is finished.
        """
        try:
            story = await service.read(*await read_body(request, service.limits))
        except HTTPException:
            raise
        except Exception as error:
            raise internal_error(error) from None
        if LINES in request.headers.get("accept", ""):
            return StreamingResponse(
                _lines(service, story), headers={"X-Accel-Buffering": "no"}, media_type=LINES
            )
        answers = [await service.caption(subject, story.wants_previews) for subject in story.subjects]
        if all(answer.status != 200 for answer in answers):
            raise Refusal(answers[0].status, answers[0].photo["error"])
        reply = {"article": story.to_json(), "photos": [answer.photo for answer in answers]}
        return Response(_line(reply), media_type="application/json")

    @app.head("/health", include_in_schema=False)
    @app.get("/health", operation_id="health", response_description="The server is up.")
    async def health() -> schemas.Health:
        """Answers even while the model is busy, and needs no token."""
        limits = {name: getattr(service.limits, name) for name in schemas.Limits.model_fields}
        return schemas.Health(
            status="ok",
            version=__version__,
            model=_short_name(service.model.name),
            waiting=service.batcher.waiting,
            limits=schemas.Limits(**limits),
        )

    return Gate(app, access)


async def _lines(service: Service, story: Story) -> AsyncIterator[str]:
    yield _line({"article": story.to_json(), "total": len(story.subjects)})
    for subject in story.subjects:
        yield _line({"photo": (await service.caption(subject, story.wants_previews)).photo})


def _line(value: object) -> str:
    return json.dumps(value, separators=(",", ":")) + "\n"


def _short_name(model: str) -> str:
    """Enough to tell models apart, without the server's folders."""
    if model.startswith("chat:"):
        return model
    path = PurePath(model)
    return (path.parent.name if path.name == "model.tar.gz" else "") or path.name or model
