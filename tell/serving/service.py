"""Takes each photo of a story through its download, its preview and the model's queue."""

import asyncio
import logging
import traceback
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from anyio import CapacityLimiter, to_thread
from PIL import Image

from tell.api import LoadedModel, Request, Result, article_from_text
from tell.api.names import NameFinder
from tell.common.errors import TellError, summary_of
from tell.data import Example
from tell.data.images import NO_IMAGE
from tell.data.windows import LeadWindow
from tell.ingest.web.fetcher import Fetcher
from tell.serving.admission import Limits
from tell.serving.batching import Batcher
from tell.serving.bodies import Upload
from tell.serving.pictures import make_preview
from tell.serving.refusals import Refusal
from tell.serving.schemas import CaptionRequest, Photo
from tell.serving.stories import Story, Subject, download, read_story

logger = logging.getLogger(__name__)

_DECODED_AT_ONCE = 2  # a decoded photo can take hundreds of megabytes


class Answer(NamedTuple):
    photo: dict[str, Any]
    status: int
    """What a request for this photo alone would get."""


class Service:
    def __init__(self, model: LoadedModel, fetcher: Fetcher, limits: Limits) -> None:
        self.model, self.limits = model, limits
        self.batcher = Batcher(self._run, model.batch_size)
        self._names = NameFinder()
        self._fetcher = fetcher
        # Threads of their own, so that slow sites cannot hold up the page's files.
        self._fetching = CapacityLimiter(limits.requests)
        self._decoding = CapacityLimiter(_DECODED_AT_ONCE)

    def warm_up(self) -> None:
        """Pretrained networks load at their first use, which should be before any visitor's."""
        article = article_from_text("The harbour was quiet on Monday.")
        (result,) = self.model.run([Request(article, image=Image.new("RGB", (64, 48)), attention=True)])
        if result.error:
            logger.warning("The model could not caption a trial photo: %s", result.error)

    async def read(self, fields: CaptionRequest, uploads: list[Upload]) -> Story:
        story = await to_thread.run_sync(
            read_story, fields, uploads, self._fetcher, self.limits, limiter=self._fetching
        )
        if self.model.needs_pixels and not uploads and not (fields.url or "").strip():
            raise Refusal(422, "This model reads the photo, and there is none. Add one.")
        return story

    async def caption(self, subject: Subject, wants_preview: bool) -> Answer:
        """Raises nothing, so that one photo's failure leaves the story's others."""
        request, shown = subject.request, dict.fromkeys(("preview", "warning"))
        try:
            try:
                content, shown["preview"] = await self._picture(subject, wants_preview)
                request = replace(request, image=content)
            except Refusal as refusal:
                if self.model.needs_pixels or not subject.url:
                    raise
                shown["warning"] = refusal.detail
            fields = await asyncio.wrap_future(self.batcher.submit(request))
            status = 422 if fields["error"] else 200
        except Exception as error:
            problem = error if isinstance(error, Refusal) else internal_error(error)
            fields = self._describe(request, Result(error=problem.detail, position=request.position))
            status = problem.status_code
        fields |= shown | {"image": subject.name or subject.url}
        return Answer({key: fields[key] for key in Photo.model_fields}, status)

    def _run(self, requests: Sequence[Request]) -> list[dict[str, Any]]:
        return list(map(self._describe, requests, self.model.run(requests)))

    def _describe(self, request: Request, result: Result) -> dict[str, Any]:
        """An editor may take any of the alternatives, so their names are checked too."""
        example = Example(request.article, result.position or 0, NO_IMAGE, LeadWindow(), request.hints)
        names = [list(map(asdict, self._names.names(each, example))) for each in result.alternatives]
        return result.to_json() | {"alternative_names": names}

    async def _picture(self, subject: Subject, wants_preview: bool) -> tuple[Any, Any]:
        """The file's content and its preview. A photo's `path` is never looked at."""
        content = subject.request.image
        if subject.url and (wants_preview or self.model.needs_pixels):
            content = await to_thread.run_sync(
                download, subject.url, self._fetcher, self.limits, limiter=self._fetching
            )
        if not (wants_preview and isinstance(content, bytes)):
            return content, None
        return content, await to_thread.run_sync(make_preview, content, subject.label, limiter=self._decoding)


def internal_error(error: Exception) -> Refusal:
    """The cause goes to the log alone, since it may name the server's files."""
    logger.warning("A request failed: %s", error if isinstance(error, TellError) else summary_of(error))
    logger.debug("%s", "".join(traceback.format_exception(error)))
    return Refusal(500, "The server failed on this one. Its log has the reason.")
