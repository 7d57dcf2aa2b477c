"""What the routes do: read a story or a photo's metadata, queue photos for the model, and check a caption."""

import asyncio
import base64
import io
import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote, urlsplit

from anyio import CapacityLimiter, to_thread
from PIL import Image
from starlette.datastructures import UploadFile

from tell.api import Hints, LoadedModel, Request, Result
from tell.common.errors import DataError
from tell.common.limits import PAGE_BYTES
from tell.data import Article, Paragraph, Photo
from tell.data.images import load_image, open_image
from tell.ingest.photos.metadata import read_metadata
from tell.ingest.stories import read_fetched_story, read_story, with_photos
from tell.ingest.web.fetcher import Fetched, Fetcher, FetchError, RefusedAddressError, RobotsError
from tell.serving import schemas
from tell.serving.approved import file_name, numbered_places, persons_caption, saved_photo
from tell.serving.guard import Limits, Refusal, refusal_of

logger = logging.getLogger(__name__)

_T = TypeVar("_T")
JSON = dict[str, Any]

_DECODED_AT_ONCE = 2  # a decoded photo can take hundreds of megabytes
_PREVIEW_SIDE = 1400
_PASTE = "You can paste the article and add its photo instead."
_STOPPING = "The server is stopping. Try again once it is back."


class PhotoTask(NamedTuple):
    """One photo to caption: an upload, which is the request's `image`, one at `url`, or a mark alone."""

    request: Request
    number: int
    file_name: str | None
    url: str | None


def make_fetcher(allow: Sequence[str], **options: Any) -> Fetcher:
    """Less patient than a crawler's, since a person is waiting. `options` are Fetcher's."""
    return Fetcher(allow=allow, delay=0.25, retries=1, total_timeout=30, max_wait=10, **options)


class Service:
    """The methods that are not `async` block, so call them `in_thread`."""

    def __init__(self, model: LoadedModel, fetcher: Fetcher, limits: Limits) -> None:
        self.model, self.limits, self.batcher = model, limits, Batcher(model)
        self._fetcher = fetcher
        # Threads of their own, so that slow sites cannot hold up the page's files.
        self._threads = CapacityLimiter(limits.requests)
        self._decoding = threading.Semaphore(_DECODED_AT_ONCE)

    async def in_thread(self, work: Callable[..., _T], *arguments: object) -> _T:
        return await to_thread.run_sync(work, *arguments, limiter=self._threads)

    def warm_up(self) -> None:
        """Pretrained networks load at their first use, which should be before any editor waits for it."""
        article = Article([Photo(), Paragraph("The harbour was quiet on Monday.")])
        request = Request(article, image=Image.new("RGB", (64, 48)), attention=True)
        self.model.check("The harbour at Oslo.", request)
        (result,) = self.model.run([request])
        if result.error:
            logger.warning("The model could not caption a trial photo: %s", result.error)

    def story(self, fields: schemas.StoryRequest) -> JSON:
        """Gives a page's text and the addresses of its photos, without captioning them."""
        article = self._read_story(fields)
        photos = [{"url": photo.url, "caption": photo.caption} for _, photo in article.photos() if photo.url]
        # Where the page has photos, each mark must be one of theirs.
        body = [item for item in article.body if isinstance(item, Paragraph) or item.url or not photos]
        text = "\n\n".join(item.text if isinstance(item, Paragraph) else "[photo]" for item in body)
        about = {"title": article.title, "url": article.url, "published": article.date}
        return about | {"text": text, "photos": photos}

    def photo(self, fields: schemas.PhotoRequest) -> JSON:
        """Gives a photo's names, place and date, any caption that a person gave it, and a preview."""
        if len(fields.image) + bool(fields.url) != 1:
            raise Refusal(422, "Give either one photo, as `image`, or its address, as `url`.")
        if fields.url:
            name, content = unquote(urlsplit(fields.url).path), self._fetch(fields.url).content
        else:
            name, content = fields.image[0].filename or "", fields.image[0].file.read()
        preview = self._open(content, file_name(name), wants_preview=True)
        files = [UploadFile(io.BytesIO(content)), *fields.companion]
        with TemporaryDirectory(prefix="tell-") as scratch, saved_photo(Path(scratch), name, files) as path:
            metadata = read_metadata(path)
        return {
            "name": file_name(name),
            "hints": _hints_json(metadata.hints),
            "caption": persons_caption(metadata),
            "alt_text": metadata.alt_text,
            "preview": preview,
            "content": _data_url(content, "application/octet-stream") if fields.url else None,
        }

    def check(self, fields: schemas.CheckRequest) -> JSON:
        """Finds the names of an edited caption in the article and the hints, without the model."""
        hints = fields.hints()
        article, positions = numbered_places(self._read_story(fields, may_be_absent=True), fields.number)
        request = Request(article, positions[fields.number - 1], hints=hints)
        found = self.model.check(fields.caption, request).to_json()
        described = {"article": _article_json(article, hints), "hints": _hints_json(hints)}
        return described | {key: found[key] for key in ("names", "missing_hints", "flags")}

    def prepare(self, fields: schemas.CaptionRequest) -> tuple[JSON, list[PhotoTask]]:
        """The article as the reply gives it, and its photos. Faults of single photos wait for `caption`."""
        uploads, most, hints = fields.image, self.limits.photos, fields.hints()
        if len(uploads) > most:
            raise Refusal(413, f"There are {len(uploads):,} photos, and the limit is {most}. Send fewer.")
        article = self._read_story(fields, may_be_absent=bool(uploads))
        if uploads and fields.number:
            article, positions = numbered_places(article, fields.number - 1 + len(uploads))
            positions = positions[fields.number - 1 :][: len(uploads)]
        elif uploads or not (article.photos() or (fields.url or "").strip()):
            article, positions = with_photos(article, [Photo()] * max(len(uploads), 1))
        else:
            positions = [position for position, _ in article.photos()]
        urls = {position: photo.url for position, photo in article.photos()}
        if not positions:
            raise Refusal(422, "No photo was found in that article. Add the one to caption.")
        if self.model.needs_pixels and not (uploads or any(urls.values())):
            raise Refusal(422, "This model reads the photo, and there is none. Add one.")

        shared = Request(
            article,
            hints=Hints() if fields.metadata == "given" else hints,
            metadata=hints if fields.metadata == "given" else Hints(),
            attention=fields.attention,
            style=(fields.style or "").strip() or None,
            alt_text=fields.alt_text,
            taken=set(schemas.listed(fields.avoid)),
        )
        tasks = []
        for index, position in enumerate(positions[:most]):
            name, content = (uploads[index].filename, uploads[index].file.read()) if uploads else (None, None)
            request = replace(shared, position=position, image=content)
            tasks.append(PhotoTask(request, index + 1, name, None if uploads else urls[position]))
        return _article_json(article, hints, len(positions[most:])), tasks

    async def caption(self, task: PhotoTask, fields: schemas.CaptionRequest) -> tuple[JSON, int]:
        """The photo's part of the reply, and the status that a request for it alone would get.

        Raises nothing, so that one photo's failure leaves the story's others.
        """
        request, shown = task.request, dict.fromkeys(("preview", "warning"))
        try:
            try:
                request, shown["preview"] = await self.in_thread(self._with_image, task, fields)
            except (Refusal, DataError) as error:
                if self.model.needs_pixels or not task.url:
                    raise
                shown["warning"] = refusal_of(error).detail
            result = await self.batcher.run(request)
            found = await self.in_thread(self._describe, request, result)
            status = 422 if result.error else 200
        except Exception as error:
            refusal = refusal_of(error)
            found = self._describe(request, Result(error=refusal.detail, position=request.position))
            status = refusal.status_code
        found |= shown | {"image": task.file_name or task.url}
        return {key: found[key] for key in schemas.CaptionedPhoto.model_fields}, status

    def _with_image(self, task: PhotoTask, fields: schemas.CaptionRequest) -> tuple[Request, JSON | None]:
        """The request with its file and that file's hints, and the preview. No `path` is ever opened."""
        content, label = task.request.image, task.file_name or f"Photo {task.number}"
        if task.url and (fields.preview or self.model.needs_pixels):
            content = self._fetch(task.url).content
        if not isinstance(content, bytes):
            return task.request, None
        preview = self._open(content, label, fields.preview)
        metadata = (
            read_metadata(Path(label), content).hints if fields.metadata is True else task.request.metadata
        )
        return replace(task.request, image=content, metadata=metadata), preview

    def _describe(self, request: Request, result: Result) -> JSON:
        """An editor may take any of the alternatives, so their names are checked too."""
        hinted = replace(request, hints=result.hints)
        names = [self.model.check(each, hinted).to_json()["names"] for each in result.alternatives]
        found = result.to_json() | {"alternative_names": names, "hints": _hints_json(result.hints)}
        return found | {"read": found["read"] or None}

    def _open(self, content: bytes, label: str, wants_preview: bool) -> JSON | None:
        """Checks the size in the file's header before anything decodes it.

        The preview is the model's own reading of the file, so that no browser can turn or crop it otherwise.
        """
        with self._decoding:
            with open_image(Path(label), content) as stored:
                width, height = stored.size
            if width * height > self.limits.pixels:
                size, most = f"{width:,} by {height:,} pixels", f"{self.limits.pixels / 1e6:g} megapixels"
                raise Refusal(413, f"{label} is {size}, and the limit is {most}. Save it smaller.")
            if not wants_preview:
                return None
            image = load_image(Path(label), content)
            image.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE))
        image.save(buffer := io.BytesIO(), "JPEG", quality=88)
        url = _data_url(buffer.getvalue(), "image/jpeg")
        return {"url": url, "width": image.width, "height": image.height}

    def _read_story(self, fields: schemas.StoryRequest, may_be_absent: bool = False) -> Article:
        """No field is ever taken for a path."""
        text, url = (fields.article or "").strip(), (fields.url or "").strip()
        if (text and url) or not (text or url or may_be_absent):
            raise Refusal(422, "Give either the article's text, as `article`, or its address, as `url`.")
        article = self._read_page(url, fields.title) if url else read_story(text, fields.title)
        return replace(article, date=fields.published or article.date)

    def _read_page(self, url: str, title: str | None) -> Article:
        try:
            return read_fetched_story(self._fetch(url, PAGE_BYTES.most), title)
        except (Refusal, DataError) as error:
            refusal = refusal_of(error)
            raise Refusal(refusal.status_code, f"{refusal.detail} {_PASTE}") from None

    def _fetch(self, url: str, most_bytes: int | None = None) -> Fetched:
        try:
            return self._fetcher.get(url, max_bytes=most_bytes or self.limits.bytes)
        except RefusedAddressError as error:
            raise Refusal(403, f"{error} Whoever runs this server can allow it with --allow-host.") from None
        except FetchError as error:
            status = 403 if isinstance(error, RobotsError) else 502 if error.temporary else 422
            raise Refusal(status, error) from None


def _article_json(article: Article, hints: Hints, left_out: int = 0) -> JSON:
    body = [
        {"type": "paragraph", "text": item.text}
        if isinstance(item, Paragraph)
        else {"type": "image", "caption": item.caption}
        for item in article.body
    ]
    about = {"title": article.title, "url": article.url, "hints": hints.line}
    return about | {"body": body, "photos_left_out": left_out}


def _hints_json(hints: Hints) -> JSON:
    return {"names": list(hints.names), "place": hints.place, "date": hints.date, "line": hints.line}


def _data_url(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


class Batcher:
    """One thread runs the model, on whatever has queued up since its last batch.

    A photo never waits for others to join it. `Gate` bounds the queue: a request adds one photo at a time.
    """

    def __init__(self, model: LoadedModel) -> None:
        self.waiting: dict[asyncio.Future[Result | Exception], Request] = {}
        self.thread = ThreadPoolExecutor(1, "captions")
        self.answered = 0
        self._model, self._is_closed = model, False
        self._worker: asyncio.Task[None] | None = None

    async def run(self, request: Request) -> Result:
        """Cancelling this, as a hang-up does, takes the photo out of the queue."""
        if self._is_closed:
            raise Refusal(503, _STOPPING)
        future = asyncio.get_running_loop().create_future()
        self.waiting[future] = request
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        try:
            outcome: Result | Exception = await future
        finally:
            self.waiting.pop(future, None)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def close(self) -> None:
        """Refuses the photos that wait, and all later ones. The batch in hand goes on."""
        self._is_closed = True
        while self.waiting:
            if not (future := self.waiting.popitem()[0]).cancelled():
                future.set_result(Refusal(503, _STOPPING))

    async def _work(self) -> None:
        while futures := list(self.waiting)[: self._model.batch_size]:
            batch = [self.waiting.pop(future) for future in futures]
            outcomes = await asyncio.wrap_future(self.thread.submit(self._caption, batch))
            for future, outcome in zip(futures, outcomes, strict=True):
                if not future.cancelled():
                    future.set_result(outcome)

    def _caption(self, batch: list[Request]) -> Sequence[Result | Exception]:
        try:
            results = self._model.run(batch)
            logger.debug("Captioned a batch of %d.", len(batch))
            self.answered += len(batch)
            return results
        except Exception as error:
            if len(batch) == 1:
                return [error]
        # Each is tried alone, so that a bad one fails only itself. This is outside the handler, whose
        # traceback would hold the failed batch's tensors.
        return [self._caption([request])[0] for request in batch]
