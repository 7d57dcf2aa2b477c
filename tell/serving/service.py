"""What the routes do: read a story, look at a photo, caption photos through the model's queue, and check."""

import asyncio
import base64
import io
import logging
import threading
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import unquote, urlsplit

from anyio import CapacityLimiter, to_thread
from PIL import Image
from starlette.datastructures import UploadFile

from tell.api import Hints, LoadedModel, Request, Result
from tell.common.errors import DataError, TellError, summary_of
from tell.common.limits import PAGE_BYTES
from tell.data import Article, Paragraph, Photo
from tell.data.images import load_image, open_image
from tell.ingest.photos.metadata import read_metadata
from tell.ingest.stories import article_from_text, read_fetched_story, read_story, with_photos
from tell.ingest.web.fetcher import Fetched, Fetcher, FetchError, RefusedAddressError, RobotsError
from tell.serving.approved import file_name, numbered_places, persons_caption, saved_photo
from tell.serving.guard import Limits, Refusal, refusal_of
from tell.serving.schemas import CaptionedPhoto, CaptionRequest, CheckRequest, StoryRequest, listed

logger = logging.getLogger(__name__)

_In = TypeVar("_In")
_Out = TypeVar("_Out")

_DECODED_AT_ONCE = 2  # a decoded photo can take hundreds of megabytes
_PREVIEW_SIDE = 1400
_PASTE = "You can paste the article and add its photo instead."
_GIVE_ONE = "Give either the article's text, as `article`, or its address, as `url`."


class Subject(NamedTuple):
    """One photo to caption: an upload, one that is still at `url`, or a mark alone."""

    request: Request
    """Without its image."""
    label: str
    """For messages."""
    upload: UploadFile | None = None
    url: str | None = None


@dataclass(frozen=True)
class Assignment:
    """What one request asks to have captioned."""

    article: dict[str, Any]
    """As the reply gives it."""
    subjects: list[Subject]
    wants_previews: bool
    uses_metadata: bool


class Answer(NamedTuple):
    photo: dict[str, Any]
    status: int
    """What a request for this photo alone would get."""


def make_fetcher(allow: Sequence[str], **options: Any) -> Fetcher:
    """Less patient than a crawler's, since a person is waiting. `options` are Fetcher's."""
    return Fetcher(allow=allow, delay=0.25, retries=1, total_timeout=30, max_wait=10, **options)


class Service:
    def __init__(self, model: LoadedModel, fetcher: Fetcher, limits: Limits) -> None:
        self.model, self.limits = model, limits
        self.batcher = Batcher(model.run, model.batch_size)
        self._fetcher = fetcher
        # Threads of their own, so that slow sites cannot hold up the page's files.
        self._reading = CapacityLimiter(limits.requests)
        self._decoding = CapacityLimiter(_DECODED_AT_ONCE)

    def warm_up(self) -> None:
        """Pretrained networks load at their first use, which should be before any visitor's."""
        article = article_from_text("The harbour was quiet on Monday.")
        request = Request(article, image=Image.new("RGB", (64, 48)), attention=True)
        self.model.check("The harbour at Oslo.", request)
        (result,) = self.model.run([request])
        if result.error:
            logger.warning("The model could not caption a trial photo: %s", result.error)

    async def story(self, fields: StoryRequest) -> dict[str, Any]:
        article = await self._in_thread(self._read_story, fields)
        body = [item for item in article.body if isinstance(item, Paragraph) or item.url]
        return {
            "title": article.title,
            "text": "\n\n".join(item.text if isinstance(item, Paragraph) else "[photo]" for item in body),
            "url": article.url,
            "published": article.date,
            "photos": [
                {"url": each.url, "caption": each.caption} for each in body if isinstance(each, Photo)
            ],
        }

    async def photo(
        self, images: list[UploadFile], companions: list[UploadFile], url: str | None
    ) -> dict[str, Any]:
        if len(images) + bool(url) != 1:
            raise Refusal(422, "Give either one photo, as `image`, or its address, as `url`.")
        if url:
            content = (await self._in_thread(self._fetch, url, self.limits.bytes)).content
            images = [UploadFile(io.BytesIO(content), filename=unquote(urlsplit(url).path))]
        facts = await to_thread.run_sync(self._inspect, images[0], companions, limiter=self._decoding)
        return facts | {"content": _data_url(content, "application/octet-stream") if url else None}

    async def check(self, fields: CheckRequest) -> dict[str, Any]:
        hints = fields.hints()
        story = await self._in_thread(self._read_story, fields, True)
        article, positions = numbered_places(story, fields.number)
        request = Request(article, positions[fields.number - 1], hints=hints)
        found = (await self._in_thread(self.model.check, fields.caption, request)).to_json()
        described = {"article": _article_json(article, hints), "hints": _hints_json(hints)}
        return described | {key: found[key] for key in ("names", "missing_hints", "flags")}

    async def assign(self, fields: CaptionRequest, uploads: list[UploadFile]) -> Assignment:
        """Raises for a fault of the whole request. Those of single photos wait for `caption`."""
        most, hints = self.limits.photos, fields.hints()
        if len(uploads) > most:
            raise Refusal(
                413, f"There are {len(uploads):,} photos, and the limit is {most}. Send fewer at a time."
            )
        article = await self._in_thread(self._read_story, fields, bool(uploads))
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
            taken=set(listed(fields.avoid)),
        )
        subjects = []
        for index, position in enumerate(positions[:most]):
            upload = uploads[index] if uploads else None
            label = (upload and upload.filename) or f"Photo {index + 1}"
            subjects.append(Subject(replace(shared, position=position), label, upload, urls[position]))
        described = _article_json(article, hints, len(positions[most:]))
        return Assignment(described, subjects, fields.preview, fields.metadata is True)

    async def caption(self, subject: Subject, work: Assignment) -> Answer:
        """Raises nothing, so that one photo's failure leaves the story's others."""
        request, shown = subject.request, dict.fromkeys(("preview", "warning"))
        try:
            try:
                content, shown["preview"] = await self._picture(subject, work.wants_previews)
                request = replace(request, image=content)
                if content and work.uses_metadata:
                    request = replace(request, metadata=await self._in_thread(_own_hints, content))
            except Refusal as refusal:
                if self.model.needs_pixels or not subject.url:
                    raise
                shown["warning"] = refusal.detail
            # Cancelling this wait, as a hang-up does, takes the photo out of the queue.
            result = await asyncio.wrap_future(self.batcher.submit(request))
            fields = await self._in_thread(self._describe, request, result)
            status = 422 if result.error else 200
        except Exception as error:
            problem = error if isinstance(error, Refusal) else internal_error(error)
            fields = self._describe(request, Result(error=problem.detail, position=request.position))
            status = problem.status_code
        fields |= shown | {"image": subject.upload.filename if subject.upload else subject.url}
        return Answer({key: fields[key] for key in CaptionedPhoto.model_fields}, status)

    def _describe(self, request: Request, result: Result) -> dict[str, Any]:
        """An editor may take any of the alternatives, so their names are checked too."""
        hinted = replace(request, hints=result.hints)
        names = [self.model.check(each, hinted).to_json()["names"] for each in result.alternatives]
        fields = result.to_json() | {"alternative_names": names, "hints": _hints_json(result.hints)}
        return fields | {"read": fields["read"] or None}

    async def _picture(self, subject: Subject, wants_preview: bool) -> tuple[bytes | None, Any]:
        """The file's content and its preview. A photo's `path` is never looked at."""
        if subject.upload:
            content = await subject.upload.read()
        elif subject.url and (wants_preview or self.model.needs_pixels):
            content = (await self._in_thread(self._fetch, subject.url, self.limits.bytes)).content
        else:
            return None, None
        preview = await to_thread.run_sync(
            self._open, content, subject.label, wants_preview, limiter=self._decoding
        )
        return content, preview

    def _open(self, content: bytes, label: str, wants_preview: bool) -> dict[str, Any] | None:
        """Checks the size in the file's header before anything decodes it.

        The preview is the model's own reading of the file, so that no browser can turn or crop it otherwise.
        """
        try:
            with open_image(Path(label), content) as stored:
                width, height = stored.size
            if width * height > self.limits.pixels:
                size = f"{label} is {width:,} by {height:,} pixels"
                raise Refusal(
                    413, f"{size}, and the limit is {self.limits.pixels / 1e6:g} megapixels. Save it smaller."
                )
            if not wants_preview:
                return None
            image = load_image(Path(label), content)
        except DataError as error:
            raise refusal_of(error) from None
        image.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE))
        image.save(buffer := io.BytesIO(), "JPEG", quality=88)
        return {
            "url": _data_url(buffer.getvalue(), "image/jpeg"),
            "width": image.width,
            "height": image.height,
        }

    def _inspect(self, image: UploadFile, companions: list[UploadFile]) -> dict[str, Any]:
        preview = self._open(image.file.read(), file_name(image.filename), wants_preview=True)
        with (
            TemporaryDirectory(prefix="tell-") as folder,
            saved_photo(Path(folder), image.filename, image, companions) as path,
        ):
            metadata = read_metadata(path)
        texts = {"caption": persons_caption(metadata), "alt_text": metadata.alt_text}
        return {"name": path.name, "hints": _hints_json(metadata.hints), **texts, "preview": preview}

    def _read_story(self, fields: StoryRequest, may_be_absent: bool = False) -> Article:
        """No field is ever taken for a path."""
        text, url = (fields.article or "").strip(), (fields.url or "").strip()
        if (text and url) or not (text or url or may_be_absent):
            raise Refusal(422, _GIVE_ONE)
        try:
            if url:
                article = read_fetched_story(self._fetch(url, PAGE_BYTES.most, _PASTE), fields.title)
            else:
                article = read_story(text, fields.title)
        except DataError as error:
            raise refusal_of(error, _PASTE if url else "") from None
        characters = sum(map(len, filter(None, (article.title, *article.texts()))))
        if characters > self.limits.characters:
            raise Refusal(
                413,
                f"The article has {characters:,} characters, and the limit is {self.limits.characters:,}. "
                "Paste the part around the photo.",
            )
        return replace(article, date=fields.published or article.date)

    def _fetch(self, url: str, most_bytes: int, remedy: str = "") -> Fetched:
        try:
            return self._fetcher.get(url, max_bytes=most_bytes)
        except RefusedAddressError as error:
            raise Refusal(403, f"{error} Whoever runs this server can allow it with --allow-host.") from None
        except FetchError as error:
            status = 403 if isinstance(error, RobotsError) else 502 if error.temporary else 422
            raise Refusal(status, f"{error} {remedy}".strip()) from None

    async def _in_thread(self, work: Callable[..., _Out], *arguments: object) -> _Out:
        return await to_thread.run_sync(work, *arguments, limiter=self._reading)


def internal_error(error: Exception) -> Refusal:
    """The cause goes to the log alone, since it may name the server's files."""
    logger.warning("A request failed: %s", error if isinstance(error, TellError) else summary_of(error))
    logger.debug("%s", "".join(traceback.format_exception(error)))
    return Refusal(500, "The server failed on this one. Its log has the reason.")


def _own_hints(content: bytes) -> Hints:
    try:
        return read_metadata(Path("photo"), content).hints
    except DataError:
        return Hints()  # if the pixels cannot be read either, the model says so


def _article_json(article: Article, hints: Hints, left_out: int = 0) -> dict[str, Any]:
    body = [
        {"type": "paragraph", "text": item.text}
        if isinstance(item, Paragraph)
        else {"type": "image", "caption": item.caption}
        for item in article.body
    ]
    about = {"title": article.title, "url": article.url, "hints": hints.line}
    return about | {"body": body, "photos_left_out": left_out}


def _hints_json(hints: Hints) -> dict[str, Any]:
    return {"names": list(hints.names), "place": hints.place, "date": hints.date, "line": hints.line}


def _data_url(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


class Batcher(Generic[_In, _Out]):
    """One thread runs the model, on whatever has queued up since its last batch.

    A job never waits for others to join it. `Admission` bounds the queue: a request has one job at a time.
    """

    def __init__(self, run: Callable[[Sequence[_In]], Sequence[_Out]], batch_size: int) -> None:
        self._run, self._batch_size = run, batch_size
        self._queue: deque[tuple[_In, Future[_Out]]] = deque()
        self._changed = threading.Condition()
        self._is_closed = False
        self.answered = 0
        self._thread = threading.Thread(target=self._work, name="captions", daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        with self._changed:
            return sum(not future.cancelled() for _, future in self._queue)

    def submit(self, job: _In) -> Future[_Out]:
        """A job whose future is cancelled before its turn is never run."""
        future: Future[_Out] = Future()
        with self._changed:
            if self._is_closed:
                raise _stopping()
            # Cancelled jobs go now, so that clients who keep hanging up cannot fill the memory.
            self._queue = deque(each for each in self._queue if not each[1].cancelled())
            self._queue.append((job, future))
            self._changed.notify()
        return future

    def close(self) -> None:
        """Refuses the jobs that wait, and all later ones. The batch in hand goes on."""
        with self._changed:
            self._is_closed = True
            for _, future in self._take(len(self._queue)):
                future.set_exception(_stopping())
            self._changed.notify()

    def join(self) -> None:
        self._thread.join()

    def _take(self, most: int) -> list[tuple[_In, Future[_Out]]]:
        taken: list[tuple[_In, Future[_Out]]] = []
        while self._queue and len(taken) < most:
            job, future = self._queue.popleft()
            if future.set_running_or_notify_cancel():
                taken.append((job, future))
        return taken

    def _work(self) -> None:
        while not self._is_closed:
            self._answer(self._next_batch())

    def _next_batch(self) -> list[tuple[_In, Future[_Out]]]:
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._is_closed)
            return self._take(self._batch_size)

    def _answer(self, batch: list[tuple[_In, Future[_Out]]]) -> None:
        if not batch:
            return
        try:
            answered = list(zip(batch, self._run([job for job, _ in batch]), strict=True))
        except Exception as error:
            if len(batch) == 1:
                return batch[0][1].set_exception(error)
        else:
            logger.debug("Captioned a batch of %d.", len(batch))
            self.answered += len(batch)
            for (_, future), answer in answered:
                future.set_result(answer)
            return
        # Each is tried alone, so that a bad one fails only itself. This is outside the handler, whose
        # traceback would hold the failed batch's tensors.
        for each in batch:
            self._answer([each])


def _stopping() -> Refusal:
    return Refusal(503, "The server is stopping. Try again once it is back.")
