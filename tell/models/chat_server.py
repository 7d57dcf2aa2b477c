"""Asks an OpenAI-compatible server.

A DataError means that one request failed, and any other TellError that none can succeed.
"""

import hashlib
import json
import logging
import os
import re
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.pool import ThreadPool
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from tell.common.cache import Cache
from tell.common.errors import DataError, TellError, summary_of
from tell.common.logs import one_line

logger = logging.getLogger(__name__)

_HOW_TO_GIVE_IT = "Give --base-url or set $OPENAI_BASE_URL, such as http://localhost:11434/v1 for Ollama."
_CONNECT_SECONDS = 10
_REASONING_TOKENS = 4000  # `max_completion_tokens` also counts what a model thinks before it answers

# Servers have no common codes for these, only their wording.
_BAD_KEY = re.compile(r"(?:invalid|incorrect|valid) api.key|api.key (?:is )?(?:not valid|invalid)", re.I)
_NO_IMAGES = re.compile(
    r"not a multimodal|at most 0 image|image_url is only supported|unknown variant .image_url"
    r"|(?:support|required for) image input|(?:not|n.t) support (?:images|vision|multimodal)"
    r"|(?:image inputs?|images|vision|multimodal inputs?) (?:is |are )?(?:not |un)supported",
    re.I,
)
_NO_MODEL = re.compile(
    r"model_not_found|(?:invalid|unknown|not a valid) model|model \S+ (?:not found|does not exist)"
    r"|is pinned to",
    re.I,
)
_UNSUPPORTED = re.compile(r"unsupported|not support|deprecated", re.I)
_TOO_LONG = re.compile(r"context.(?:length|size|window)", re.I)


class _Part(BaseModel):
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    refusal: str | None = None


class Reply(BaseModel):
    message: _Message
    finish_reason: str | None = None

    @property
    def text(self) -> str:
        content = self.message.content or ""
        return content if isinstance(content, str) else "".join(part.text for part in content)


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(BaseModel):
    choices: list[Reply] = Field(min_length=1)
    usage: _Usage | None = None


class ChatServer:
    """The key is read here, and goes only into the requests' header."""

    def __init__(
        self, base_url: str | None, model: str, concurrency: int, retries: int, timeout: float, cache: bool
    ) -> None:
        import openai

        url = (base_url or os.environ.get("OPENAI_BASE_URL", "")).strip()
        self.address, self._is_local = _public_address(url)
        self.usage = Counter(requests=0, cached=0, prompt_tokens=0, completion_tokens=0)
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise TellError("$OPENAI_API_KEY has a character that no key has. Copy the key again.")
        self._client = openai.OpenAI(
            base_url=url,
            api_key=self._key or "none",  # the library wants one, and a local server ignores it
            max_retries=retries,
            timeout=openai.Timeout(timeout, connect=_CONNECT_SECONDS),
            http_client=openai.DefaultHttpxClient(follow_redirects=False),  # photos go only where we say
        )
        self._model, self._concurrency = model, concurrency
        self._cache = Cache("replies") if cache else None
        self._refused: set[str] = set()
        self._has_announced = self._has_answered = False
        self._alone, self._counting = threading.Lock(), threading.Lock()

    def ask_all(self, requests: Sequence[Callable[[], dict[str, Any]]]) -> list[Reply | DataError]:
        """Each request is made in its turn, so that few photos are in memory at once."""
        if not self._has_announced:
            self._has_announced = True
            level = logging.INFO if self._is_local else logging.WARNING
            logger.log(level, "Photos and their articles go to %s, for '%s'.", self.address, self._model)
        stop = threading.Event()

        def answer(number: int) -> tuple[int, Reply | DataError]:
            try:
                return number, self._ask(requests[number](), stop)
            except DataError as error:
                return number, error

        # Unlike an executor's, its threads do not make Ctrl-C wait for a slow server.
        with ThreadPool(self._concurrency) as pool:
            try:
                answers = dict(pool.imap_unordered(answer, range(len(requests))))
            finally:
                stop.set()
        return [answers[number] for number in range(len(requests))]

    def _ask(self, request: dict[str, Any], stop: threading.Event) -> Reply:
        asked = json.dumps([self.address, self._model, request], sort_keys=True)
        key = hashlib.sha256(asked.encode()).digest()
        with suppress(KeyError, ValidationError):
            reply = Reply.model_validate_json((self._cache.get([key]) if self._cache else {})[key])
            self._count(cached=1)
            return reply
        with self._alone:  # until the server has answered once, so that a wrong setting costs one request
            first = None if self._has_answered else self._send(request, stop)
        reply = first or self._send(request, stop)
        if self._cache and (reply.text or reply.message.refusal or reply.finish_reason == "length"):
            self._cache.put({key: reply.model_dump_json().encode()})
        return reply

    def _send(self, request: Mapping[str, Any], stop: threading.Event) -> Reply:
        import openai

        while not stop.is_set():
            fields = {key: value for key, value in request.items() if key not in self._refused}
            if "max_tokens" not in fields:
                fields.setdefault("max_completion_tokens", request["max_tokens"] + _REASONING_TOKENS)
            try:
                response = self._client.chat.completions.with_raw_response.create(
                    model=self._model, messages=fields.pop("messages"), extra_body=fields
                )
                outcome = self._read(response.content)
            except openai.APIError as error:
                if refused := _refused_field(error, fields):
                    self._refused.add(refused)
                    continue
                outcome = self._explain(error)
            if isinstance(outcome, Reply):
                return outcome
            if not isinstance(outcome, DataError):
                stop.set()
            raise outcome  # outside the handler, since the library's error may quote the key
        raise DataError("the run was stopped")

    def _read(self, content: bytes) -> Reply | TellError:
        try:
            completion = _Completion.model_validate_json(content)
        except ValidationError:
            kind = DataError if self._has_answered or content.lstrip().startswith(b"{") else TellError
            return kind(f"{self.address} answered with no chat completion. Check that this is its API.")
        self._has_answered = True
        self._count(requests=1, **(completion.usage or _Usage()).model_dump(exclude_none=True))
        return completion.choices[0]

    def _count(self, **counts: int) -> None:
        with self._counting:
            self.usage.update(counts)

    def _explain(self, error: Any) -> TellError:
        import httpx2
        import openai

        address, cause = self.address, error.__cause__
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            remedy = "Start the server, or correct the address."
            return TellError(f"{address} cannot be reached ({summary_of(cause)}). {remedy}")
        if isinstance(error, openai.APITimeoutError):
            return DataError(
                "the server did not answer in time. Raise `timeout` or lower `concurrency` with -o"
            )
        if not isinstance(error, openai.APIStatusError):
            return DataError("the connection to the server broke. Try again")
        status, said = error.status_code, _message(error)
        shown = one_line(said.replace(self._key, "***") if self._key else said)[:300].rstrip(".")
        where, answer = f"'{self._model}' at {address}", f"({status}: {shown})"
        if status in (401, 403) or _BAD_KEY.search(said):  # not quoted, since servers echo a part of the key
            problem = "refused the key" if self._key else "asks for a key"
            return TellError(
                f"{address} {problem} ({status}). Set $OPENAI_API_KEY to one for '{self._model}'."
            )
        if _NO_IMAGES.search(said):
            return TellError(f"{where} takes no images {answer}. Name a vision-language model.")
        if status == 404 or _NO_MODEL.search(f"{error.code} {said}"):
            return TellError(f"There is no model {where} {answer}. Check its name, and the address's /v1.")
        if status < 400 or status == 405:
            return TellError(f"{address} is not the API itself ({status}). Give its own address, with /v1.")
        if status == 402 or error.code == "insufficient_quota":
            return TellError(f"The account for {where} has no credit {answer}. Add some, and run this again.")
        if _TOO_LONG.search(said):
            return DataError(
                f"the prompt is too long for the model {answer}. Lower `window.max_bytes` with -o"
            )
        return DataError(f"the server failed on this photo {answer}. Try again later")


def _message(error: Any) -> str:
    body = error.body or ""
    return str(body.get("message") or body.get("detail") or body if isinstance(body, dict) else body)


def _refused_field(error: Any, fields: Mapping[str, Any]) -> str | None:
    """OpenAI's reasoning models take neither of these, and say so one at a time."""
    if getattr(error, "status_code", None) != 400 or not _UNSUPPORTED.search(said := _message(error)):
        return None
    return next((key for key in ("max_tokens", "temperature") if key in fields and key in said), None)


def _public_address(url: str) -> tuple[str, bool]:
    """The address without any password or query, and whether it is this machine's."""
    import httpx2

    if not url:
        raise TellError(
            f"A chat model needs its server's address, and there is no default. {_HOW_TO_GIVE_IT}"
        )
    with suppress(httpx2.InvalidURL, UnicodeError):
        parts = httpx2.URL(url)
        if parts.scheme in ("http", "https") and parts.host and (parts.port or 0) < 2**16:
            address = f"{parts.scheme}://{parts.netloc.decode()}{parts.path.rstrip('/')}"
            return address, parts.host in ("localhost", "127.0.0.1", "::1")
    raise TellError(f"The server's address is no http:// or https:// URL. {_HOW_TO_GIVE_IT}")
