"""Reads a request's body, whether JSON or a form, into one shape."""

import base64
from typing import Any, NamedTuple

from pydantic import ValidationError
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect, Request

from tell.common.errors import DataError, suggest, summary_of
from tell.common.files import decode
from tell.common.limits import parse_json
from tell.serving.admission import Limits
from tell.serving.refusals import Refusal, refusal_of
from tell.serving.schemas import CaptionRequest

_NOT_A_PHOTO = (
    "`image` takes the content of a photo's file: base64 in JSON, or a file in a form, as with "
    "curl -F image=@photo.jpg. The server reads no path."
)


class Upload(NamedTuple):
    name: str | None
    content: bytes


async def read_body(request: Request, limits: Limits) -> tuple[CaptionRequest, list[Upload]]:
    """The photos come apart from the other fields, whose `image` is left empty."""
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    try:
        if kind == "multipart/form-data":
            given, uploads = await _read_form(request, limits)
        elif kind == "application/json":
            # Not request.body(), which would keep a copy for as long as the request waits.
            given, uploads = _json_fields(b"".join([chunk async for chunk in request.stream()])), []
        else:
            raise Refusal(415, "Send the request with Content-Type application/json or multipart/form-data.")
    except ClientDisconnect:
        raise Refusal(400, "The upload was cut short. Send it again.") from None
    fields = _validate(given)
    encoded = [fields.image] if isinstance(fields.image, str) else fields.image
    if (count := len(uploads) + len(encoded)) > limits.photos:
        raise Refusal(
            413, f"There are {count:,} photos, and the limit is {limits.photos}. Send fewer at a time."
        )
    uploads += [Upload(None, _from_base64(each)) for each in encoded]
    return fields.model_copy(update={"image": []}), uploads


def _json_fields(body: bytes) -> dict[str, Any]:
    try:
        value = parse_json(decode(body), "The body")
    except DataError as error:
        raise refusal_of(error) from None
    except ValueError as error:
        raise Refusal(400, f"The body is not valid JSON ({summary_of(error)}).") from None
    if not isinstance(value, dict):
        raise Refusal(422, 'The body must be a JSON object, such as {"url": "https://..."}.')
    return {key: each for key, each in value.items() if each is not None}


async def _read_form(request: Request, limits: Limits) -> tuple[dict[str, Any], list[Upload]]:
    given: dict[str, Any] = {}
    uploads = []
    async with request.form(max_part_size=limits.bytes) as form:
        for key, value in form.multi_items():
            if isinstance(value, UploadFile):
                content = await value.read()
                if key == "image":
                    uploads.append(Upload(value.filename, content))
                    continue
                value = _text_of(content, key)
            if key in ("names", "image"):
                given.setdefault(key, []).extend([value] if value else [])
            elif key in given:
                raise Refusal(422, f"`{key:.40}` is given twice. Give it once.")
            else:
                given[key] = value
    return given, uploads


def _text_of(content: bytes, key: str) -> str:
    try:
        if "\0" not in (text := decode(content)):
            return text
    except UnicodeDecodeError:
        pass
    raise Refusal(
        422, f"The file for `{key:.40}` is not plain text. Save text as UTF-8, and send photos as `image`."
    )


def _validate(given: dict[str, Any]) -> CaptionRequest:
    for unknown in (key[:40] for key in given if key not in CaptionRequest.model_fields):
        raise Refusal(422, f"There is no field '{unknown}'. {suggest(unknown, CaptionRequest.model_fields)}")
    try:
        return CaptionRequest.model_validate(given)
    except ValidationError as error:
        first = error.errors()[-1]
        raise Refusal(422, f"`{''.join(map(str, first['loc'][:1]))}`: {first['msg']}") from None


def _from_base64(text: str) -> bytes:
    digits = text.partition(",")[2] if text.startswith("data:") else text
    try:
        return base64.b64decode("".join(digits.split()), validate=True)
    except ValueError:
        raise Refusal(422, _NOT_A_PHOTO) from None
