"""Bounds what the server holds: how many requests, how large, and for how long they may take to arrive."""

import asyncio
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tell.common.limits import ARTICLE_CHARACTERS
from tell.common.progress import format_bytes
from tell.serving.refusals import Refusal, response_for


@dataclass(frozen=True)
class Limits:
    requests: int
    """Taken at once, whether they are arriving, waiting or being captioned."""
    bytes: int
    """Of a request's body, and of each photo that is downloaded."""
    pixels: int
    """Of each photo."""
    photos: int = 24
    characters: int = ARTICLE_CHARACTERS.most
    upload_seconds: float = 120


class Admission:
    """Refuses a POST without reading it when the server is full, and cuts off a body that is too long."""

    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self.app, self.limits = app, limits
        self._taken = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            return await self.app(scope, receive, send)
        try:
            self._check_size(int(Headers(scope=scope).get("content-length", 0)))
            if self._taken >= self.limits.requests:
                raise Refusal(503, "The server is busy with other captions. Try again in a few seconds.")
        except Refusal as refusal:
            return await response_for(refusal)(scope, receive, send)
        self._taken += 1
        try:
            await self.app(scope, self._bounded(receive), send)
        finally:
            self._taken -= 1

    def _bounded(self, receive: Receive) -> Receive:
        size = 0
        deadline: float | None = asyncio.get_running_loop().time() + self.limits.upload_seconds

        async def receive_bounded() -> Message:
            nonlocal size, deadline
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                raise Refusal(408, "The upload took too long. Try again, or send a smaller photo.") from None
            size += len(message.get("body", b""))
            self._check_size(size)
            if not message.get("more_body"):
                deadline = None  # what follows only waits for the client to leave
            return message

        return receive_bounded

    def _check_size(self, size: int) -> None:
        if size > self.limits.bytes:
            limit = format_bytes(self.limits.bytes)
            raise Refusal(413, f"The request is over the limit of {limit}. Send fewer or smaller photos.")
