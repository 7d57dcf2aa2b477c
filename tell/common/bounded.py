"""Reads files, lines and JSON, and stops at their limits."""

import io
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from tell.common.limits import JSON_NESTING, LINE_BYTES, Limit

_CHUNK_BYTES = 2**20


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


def check_line(line: bytes, subject: object = "the line", limit: Limit = LINE_BYTES) -> None:
    if len(line) > limit.most:
        raise limit.refusal(subject)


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
