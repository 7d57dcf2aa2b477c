"""The API's requests and replies, from which its OpenAPI description is made, and the reader of requests."""

import base64
import io
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, WithJsonSchema
from starlette.datastructures import UploadFile
from starlette.requests import Request as HTTPRequest

from tell.api import Attention, Hints, Name, Span
from tell.common.errors import suggest, summary_of
from tell.common.files import decode, well_formed
from tell.common.limits import ARTICLE_PHOTOS, FIELD_CHARACTERS, parse_json
from tell.serving.guard import FORM, Limits, Refusal, check_body_size, media_type


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _as_text(value: object) -> object:
    if isinstance(value, list):
        raise ValueError("it is given twice, or as a list. Give one text")
    if isinstance(value, UploadFile):
        value.file.seek(0)
        with suppress(UnicodeDecodeError):
            if "\0" not in (text := decode(value.file.read())):
                return text
        raise ValueError("the file is not plain text. Save text as UTF-8, and send photos as `image`")
    return well_formed(value) if isinstance(value, str) else value


def _as_files(value: object) -> list[UploadFile]:
    given = [each for each in listed(value) if each != ""]
    return [each if isinstance(each, UploadFile) else _from_base64(each) for each in given]


def _from_base64(text: Any) -> UploadFile:
    try:
        digits = text.partition(",")[2] if text.startswith("data:") else text
        return UploadFile(io.BytesIO(base64.b64decode("".join(digits.split()), validate=True)))
    except (AttributeError, ValueError):
        raise ValueError(
            "it takes the content of a file: base64 in JSON, or a file in a form, as with "
            "curl -F image=@photo.jpg. The server reads no path"
        ) from None


def _from_json_text(value: object) -> object:
    is_text = isinstance(value, str | UploadFile)
    return _parsed(str(_as_text(value)).encode(), "`stories`") if is_text else value


def _parsed(content: bytes, subject: str) -> Any:
    try:
        return parse_json(decode(content), subject)
    except ValueError as error:
        raise Refusal(400, f"{subject} is not valid JSON ({summary_of(error)}).") from None


Text = Annotated[str, BeforeValidator(_as_text)]
Line = Annotated[Text, Field(max_length=FIELD_CHARACTERS.most)]
Number = Annotated[int, Field(ge=1, le=ARTICLE_PHOTOS.most)]
Files = Annotated[
    list[UploadFile],
    BeforeValidator(_as_files),
    WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]}),
]


class _Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, arbitrary_types_allowed=True)

    most_form_fields: ClassVar[int] = 1000  # `names` and `avoid` may repeat


Fields = TypeVar("Fields", bound=_Schema)


class _HintFields(_Schema):
    names: Text | list[Text] = Field(default_factory=list)
    """Who is in the photo, in order: a list, or one text such as "A, B and C". A form repeats the field."""
    place: Text | None = None
    """Where the photo was taken."""
    date: Text | None = None
    """When, as it should read in the caption."""

    def hints(self) -> Hints:
        names = Hints.split(self.names) if isinstance(self.names, str) else self.names
        return Hints(names, self.place, self.date)


class StoryRequest(_Schema):
    """Give either `article` or `url`."""

    article: Text | None = None
    """The article's text or HTML. Each line `[photo]` marks a photo's place. In a form, it may be a file."""
    url: Text | None = None
    """The address of an article's page."""
    title: Text | None = None
    """The headline."""
    published: Line | None = None
    """The article's date, as 2024-05-03."""


class CheckRequest(_HintFields, StoryRequest):
    """The fields besides `caption` are those of a request for captions."""

    caption: Line
    """As an editor has it now."""
    number: Number = 1
    """Which of the story's photos this is."""


class CaptionRequest(_HintFields, StoryRequest):
    """Give `article` or `url`. A model that sees needs neither if there is an `image`.

    Without an `image`, the article's own photos are captioned.
    """

    image: Files = Field(default_factory=list)
    """The content of a photo's file, or of several: base64 in JSON, and files in a form. Never a path."""
    number: Number | None = None
    """Which of the story's photos the first `image` is, when they are sent in several requests."""
    avoid: Text | list[Text] = Field(default_factory=list)
    """The captions that the story's other photos have, so that these get their own."""
    metadata: bool | Literal["given"] = True
    """Whether each photo's own names, place and date stand in for those that are not given. "given" says
    that those given are the photo's own, as from `/api/photo`, and need not be what the caption is about."""
    style: Line | None = None
    """One of the `styles` of `/health`, or the desk's own words. By default, the server's."""
    alt_text: bool = False
    """Whether to write alt text too."""
    attention: bool = False
    """Whether to say what the model read, and what it attended to for each word."""
    preview: bool = False
    """Whether to return each photo as a small upright JPEG, which the attention's boxes fit."""


class PhotoRequest(_Schema):
    """Give either `image` or `url`."""

    image: Files = Field(default_factory=list)
    """The content of one photo's file."""
    companion: Files = Field(default_factory=list)
    """Its .xmp sidecars and, in a form, the raw file of the same name, whose metadata count too."""
    url: Text | None = None
    """The address of a photo."""


class ApprovedPhoto(_HintFields):
    """If `names` is given, and is not what `/api/photo` gave, it replaces the people in the photo's copy."""

    id: Line | None = None
    """Saving a corpus again with the same ids updates it, when it is ingested."""
    name: Line
    """Of its file."""
    files: list[int] = Field(default_factory=list)
    """Indices into `file`: the photo, and then its companions. A sheet needs none."""
    number: Number | None = None
    """Which of the story's photos this is. By default, its place in the list."""
    caption: Annotated[Line, Field(pattern=r"\S")]
    alt_text: Line | None = None
    edited: bool = False
    """Whether a person wrote or changed the caption. If not, the file marks it as tell's."""
    replaces: Text | None = None
    """The person's caption that the file has, as `/api/photo` gave it. Any other is never replaced."""
    replaces_alt_text: Text | None = None
    """The same for a person's alt text."""


class ApprovedStory(StoryRequest):
    """Its `url` is only recorded, and is not fetched."""

    id: Line | None = None
    photos: list[ApprovedPhoto] = Field(min_length=1)


class DownloadRequest(_Schema):
    """Send a form: a JSON body is held in memory, so it has the limit of any other request."""

    most_form_fields = 3  # unlike files, they are held in memory

    format: Literal["photos", "sheet", "corpus"]
    """A zip of copies with the captions inside, a CSV file, or a zip of a corpus."""
    stories: Annotated[list[ApprovedStory], Field(min_length=1), BeforeValidator(_from_json_text)]
    """In a form, as JSON text."""
    file: Files = Field(default_factory=list)
    """The photos and their companions."""


class BodyItem(_Schema):
    """A paragraph or a photo."""

    type: Literal["paragraph", "image"]
    text: str | None = None
    """A paragraph's."""
    caption: str | None = None
    """The one that a photo has on its page. The model never sees it."""


class ReadArticle(_Schema):
    """The article as the server read it. Each `position` is an index into its `body`."""

    title: str | None
    url: str | None
    hints: str
    """The names, place and date that the request gave, as one sentence."""
    body: list[BodyItem]
    photos_left_out: int
    """How many of a page's photos were past the limit."""


class Preview(_Schema):
    url: str
    """A `data:` URL."""
    width: int
    height: int


class PhotoHints(_Schema):
    names: list[str]
    place: str | None
    date: str | None
    line: str
    """All of them as one sentence, which a span at position -2 is a part of."""


class CaptionedPhoto(_Schema):
    """One photo's caption. Offsets count Unicode code points, and an `end` is one past the last."""

    image: str | None
    """The name of the uploaded file, or the photo's address."""
    caption: str | None
    """Null if there is an `error`."""
    error: str | None
    alt_text: str | None
    hints: PhotoHints
    """Those that were used: the request's, and the photo's own."""
    alternatives: list[str]
    """The next best captions, from a model whose search gives several."""
    names: list[Name]
    """Those in `caption`."""
    alternative_names: list[list[Name]]
    """Those in each of the `alternatives`."""
    missing_hints: list[str]
    """The names, place and date that were given, and that a prompted model left out of `caption`."""
    flags: list[str]
    """Why `caption` needs checking: `unsupported_name`, `missing_hint`, both or neither."""
    quote: Span | None
    """What was quoted, by a captioner that quotes."""
    read: list[Span] | None
    """The parts of the article that the model read, if `attention` was asked for and it can tell."""
    attention: Attention | None
    position: int | None
    """The photo's place in the article."""
    preview: Preview | None
    warning: str | None
    """Why a photo that was captioned from the text alone has no preview."""


class Captions(_Schema):
    article: ReadArticle
    photos: list[CaptionedPhoto]
    """In the order of the page, or of the uploads."""


class Checked(_Schema):
    """As for a caption that the model wrote."""

    article: ReadArticle
    hints: PhotoHints
    names: list[Name]
    missing_hints: list[str]
    flags: list[str]


class PagePhoto(_Schema):
    url: str
    caption: str | None
    """The one that it has on its page."""


class StoryText(_Schema):
    title: str | None
    text: str
    """With a line `[photo]` for each of the `photos`, ready to be edited and sent as `article`."""
    url: str | None
    published: str | None
    photos: list[PagePhoto]


class PhotoFacts(_Schema):
    name: str
    hints: PhotoHints
    """From its metadata."""
    caption: str | None
    """What people have put in the file or its companions, with any credit. Several have a line each."""
    alt_text: str | None
    """A person's."""
    preview: Preview
    content: str | None
    """For a photo that was given by `url`, its file as a `data:` URL."""


class Health(_Schema):
    status: Literal["ok"]
    version: str
    model: str
    waiting: int
    """Photos in the queue."""
    styles: list[str]
    """The built-in ones. Empty for a model that takes no style."""
    writes_alt_text: bool
    raw_suffixes: list[str]
    """Of the files that are taken for the same photo as a JPEG of their name."""
    limits: Limits


class Problem(_Schema):
    error: str
    """What is wrong, and what to do about it."""


@asynccontextmanager
async def read_request(request: HTTPRequest, schema: type[Fields], limits: Limits) -> AsyncIterator[Fields]:
    """Reads JSON or a form into one shape. Its files can be read until the block ends."""
    if (kind := media_type(request.headers)) == FORM:
        async with request.form(
            max_files=limits.download_files, max_fields=schema.most_form_fields, max_part_size=limits.bytes
        ) as form:
            for _, value in form.multi_items():
                check_body_size(getattr(value, "size", 0), limits.bytes)
            given = {key: form[key] if len(form.getlist(key)) == 1 else form.getlist(key) for key in form}
            yield _validate(given, schema)
    elif kind == "application/json":
        yield _validate(await _json_fields(request), schema)
    else:
        raise Refusal(415, f"Send the request with Content-Type application/json or {FORM}.")


async def _json_fields(request: HTTPRequest) -> dict[str, Any]:
    # Not request.body(), which would keep a copy for as long as the request waits.
    body = b"".join([chunk async for chunk in request.stream()])
    if not isinstance(value := _parsed(body, "The body"), dict):
        raise Refusal(422, 'The body must be a JSON object, such as {"url": "https://..."}.')
    return {key: each for key, each in value.items() if each is not None}


def _validate(given: dict[str, Any], schema: type[Fields]) -> Fields:
    for unknown in (key[:40] for key in given if key not in schema.model_fields):
        raise Refusal(422, f"There is no field '{unknown}'. {suggest(unknown, schema.model_fields)}")
    try:
        return schema.model_validate(given)
    except ValidationError as error:
        last = error.errors()[-1]
        # A union adds the name of its branch, such as list[str], to the place.
        place = ".".join(str(each)[:40] for each in last["loc"] if "[" not in str(each))
        raise Refusal(422, f"`{place}`: {last['msg'].removeprefix('Value error, ')}") from None
