"""The API's requests and replies, from which its OpenAPI description is made."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from tell.api import Attention, Name, Span
from tell.common.files import well_formed

Text = Annotated[str, BeforeValidator(lambda value: well_formed(value) if isinstance(value, str) else value)]


class _Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class CaptionRequest(_Schema):
    """Give either `article` or `url`."""

    article: Text | None = None
    """The article's text. A line `[photo]` marks the photo's place. In a form, it may be a text file."""
    url: Text | None = None
    """The address of an article's page. Its own photos are captioned, unless `image` is given."""
    title: Text | None = None
    """The headline."""
    image: str | list[str] = Field(default_factory=list)
    """The content of a photo's file, or of several: base64 in JSON, and files in a form. Never a path."""
    names: Text | list[Text] = Field(default_factory=list)
    """People whom the editor knows to be in the photo. In a form, repeat the field."""
    place: Text | None = None
    """Where the photo was taken."""
    date: Text | None = None
    """When, as it should read in the caption."""
    attention: bool = False
    """Whether to say what the model attended to for each word."""
    preview: bool = False
    """Whether to return each photo as a small upright JPEG, which the attention's boxes fit."""


class Item(_Schema):
    """A paragraph or a photo."""

    type: Literal["paragraph", "image"]
    text: str | None = None
    """A paragraph's."""
    caption: str | None = None
    """The one that a photo has on its page. The model never sees it."""


class Article(_Schema):
    """The article as the server read it. Each `position` is an index into its `body`."""

    title: str | None
    url: str | None
    hints: str
    """The names, place and date that were given, as one sentence."""
    body: list[Item]
    photos_left_out: int
    """How many of a page's photos were past the limit."""


class Preview(_Schema):
    url: str
    """A `data:` URL."""
    width: int
    height: int


class Photo(_Schema):
    """One photo's caption. Offsets count Unicode code points, and an `end` is one past the last."""

    image: str | None
    """The name of the uploaded file, or the photo's address."""
    caption: str | None
    """Null if there is an `error`."""
    error: str | None
    alternatives: list[str]
    """The next best captions, from a model whose search gives several."""
    names: list[Name]
    """Those in `caption`."""
    alternative_names: list[list[Name]]
    """Those in each of the `alternatives`."""
    missing_hints: list[str]
    """The names, place and date that were given, and that a prompted model left out of `caption`."""
    flags: list[str]
    """Why `caption` needs a look: `unsupported_name`, `missing_hint`, both or neither."""
    quote: Span | None
    """What was quoted, by a captioner that quotes."""
    attention: Attention | None
    position: int | None
    """The photo's place in the article."""
    preview: Preview | None
    warning: str | None
    """Why a photo that was captioned from the text alone has no preview."""


class Captions(_Schema):
    article: Article
    photos: list[Photo]
    """In the order of the page, or of the uploads."""


class Limits(_Schema):
    requests: int
    """Taken at once."""
    bytes: int
    """Of a request's body, and of each photo that is downloaded."""
    pixels: int
    """Of each photo."""
    photos: int
    """In a request."""
    characters: int
    """Of an article."""


class Health(_Schema):
    status: Literal["ok"]
    version: str
    model: str
    waiting: int
    """Photos in the queue."""
    limits: Limits


class Problem(_Schema):
    error: str
    """What is wrong, and what to do about it."""
