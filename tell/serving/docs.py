"""What OpenAPI cannot work out from the routes, and the page that shows the whole description."""

import copy
import re
from typing import Any

import jinja2
from markupsafe import Markup, escape

from tell.serving.schemas import CaptionRequest, Problem

LINES = "application/x-ndjson"

_PROBLEMS = {
    400: "The body is malformed.",
    401: "The token is missing or wrong.",
    403: "The Host or Origin is foreign, or the address may not be fetched.",
    408: "The upload took too long.",
    413: "The request is over a limit. `/health` gives them.",
    415: "The body is neither JSON nor a form.",
    422: "A field, the page or the photo cannot be used.",
    500: "The server failed, and its log has the reason.",
    502: "The article's site failed. A later try may work.",
    503: "The server is full, or is stopping. `Retry-After` says when to try again.",
}
CAPTION_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"description": "At least one photo has a caption.", "content": {LINES: {}}},
    **{status: {"model": Problem, "description": text} for status, text in _PROBLEMS.items()},
}

_JSON = CaptionRequest.model_json_schema()
_FORM = copy.deepcopy(_JSON)
_FORM["properties"]["image"] = {"type": "array", "items": {"type": "string", "format": "binary"}}
CAPTION_OPERATION = {
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": _JSON}, "multipart/form-data": {"schema": _FORM}},
    }
}


def render_docs(description: dict[str, Any], address: str, needs_token: bool) -> str:
    return _TEMPLATES.get_template("docs.html").render(
        api=description, address=address, needs_token=needs_token
    )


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


_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("tell.serving"), autoescape=True)
_TEMPLATES.filters |= {"prose": _prose, "type_of": _type_of}
