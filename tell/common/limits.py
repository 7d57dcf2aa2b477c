"""The most that any input may be, and reading that stops there."""

import io
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from tell.common.errors import ConfigurationError, DataError, TellError

_CHUNK_BYTES = 2**20


class LimitError(DataError):
    """Data is past a limit. It may be well formed."""


@dataclass(frozen=True)
class Limit:
    most: int
    unit: str
    remedy: str
    error: type[TellError] = LimitError

    def check(self, found: int, subject: object) -> None:
        """`subject` begins the sentence: a file, or such as "the article" if the caller adds the place."""
        if found > self.most:
            raise self.refusal(subject, found)

    def refusal(self, subject: object, found: int | None = None) -> TellError:
        """Without `found`, for what was not read to its end."""
        if found is None:
            return self.error(f"{subject} is over the limit of {self.most:,} {self.unit}. {self.remedy}.")
        return self.error(
            f"{subject} has {found:,} {self.unit}, and the limit is {self.most:,}. {self.remedy}."
        )


ARTICLE_CHARACTERS = Limit(5 * 10**6, "characters", "Split it into several articles")
ARTICLE_PARAGRAPHS = Limit(100_000, "paragraphs", "Split it into several articles")
ARTICLE_PHOTOS = Limit(5000, "photos", "Split it into several articles")
ARTICLE_BYTES = Limit(50 * 10**6, "bytes", "Give a file with one article")
HINT_CHARACTERS = Limit(400, "characters", "Give fewer, since they would crowd out the article")

IMAGE_BYTES = Limit(10**9, "bytes", "Save it as JPEG, or smaller")
IMAGE_PIXELS = Limit(250 * 10**6, "pixels", "Save it smaller")
IMAGE_SIDE = Limit(100_000, "pixels on its longer side", "Save it smaller")

LINE_BYTES = Limit(50 * 10**6, "bytes", "Give each record a line of its own, and split one that is so long")
JSON_NESTING = Limit(100, "levels of nesting", "Flatten it")

CONFIG_BYTES = Limit(10**6, "bytes", "Check that this is the config", ConfigurationError)

PAGE_BYTES = Limit(30 * 10**6, "bytes", "Save the article alone")
PAGE_PARTS = Limit(150_000, "elements and runs of text", "Save the article alone")
PAGE_NESTING = Limit(400, "levels of nesting", "Save the article alone")
BUNDLE_BYTES = Limit(100 * 10**6, "bytes", "Save the page as HTML, with its files in a folder")
DOWNLOAD_BYTES = Limit(200 * 10**6, "bytes", "Save the file, and give that")
TABLE_BYTES = Limit(2 * 10**9, "bytes", "Split it into several files")
METADATA_BYTES = Limit(10 * 10**6, "bytes", "Export it without its editing history")
METADATA_NESTING = Limit(100, "levels of nesting", "Export it again")
FIELD_CHARACTERS = Limit(10_000, "characters", "Shorten it")


def read_bytes(path: Path, limit: Limit) -> bytes:
    """Raises OSError, as `Path.read_bytes` does."""
    with path.open("rb") as stream:
        limit.check(os.fstat(stream.fileno()).st_size, path)
        return read_stream(stream, limit, path)


def read_stream(stream: IO[bytes], limit: Limit, subject: object) -> bytes:
    """For a pipe too, which gives no size. Asking for the whole limit would reserve that much memory."""
    content = io.BytesIO()
    while chunk := stream.read(_CHUNK_BYTES):
        content.write(chunk)
        if content.tell() > limit.most:
            raise limit.refusal(subject)
    return content.getvalue()


def read_lines(stream: IO[bytes], limit: Limit = LINE_BYTES) -> Iterator[bytes]:
    """Each line with its end. One past the limit is cut a byte beyond it, for `check_line` to refuse.

    The rest of it is passed over only when the next line is asked for, and is never held.
    """
    while line := stream.readline(limit.most + 1):
        yield line
        if len(line) > limit.most:
            while line and not line.endswith(b"\n"):
                line = stream.readline(_CHUNK_BYTES)


def check_line(line: bytes, subject: object = "the line") -> None:
    if len(line) > LINE_BYTES.most:
        raise LINE_BYTES.refusal(subject)


def parse_json(text: str, subject: object = "the JSON", limit: Limit = JSON_NESTING) -> Any:
    """Takes raw tabs and line breaks in strings. Raises ValueError for what is not JSON."""
    try:
        value = json.loads(text, strict=False)
    except RecursionError:
        raise limit.refusal(subject) from None
    if text.count("[") + text.count("{") > limit.most:
        check_nesting(value, subject, limit)
    return value


def check_nesting(value: Any, subject: object, limit: Limit = JSON_NESTING) -> None:
    """So that whatever copies or writes the value later cannot run out of stack."""
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limit.most):
        children = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for each in children for item in each if isinstance(item, (dict, list))]
        if not level:
            return
    raise limit.refusal(subject)
