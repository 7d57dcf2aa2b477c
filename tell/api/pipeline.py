"""From requests to results, through a captioner."""

import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tell.api.attention import quoted_attention, traced_attention
from tell.api.names import NameFinder, span_of
from tell.api.photos import as_file
from tell.api.requests import Request, photo_of
from tell.api.results import Attention, Result
from tell.common.errors import DataError
from tell.common.runtime import explain_out_of_memory
from tell.data import Example, Window
from tell.data.article import check_article
from tell.data.hints import Hints
from tell.data.image_checks import ImageChecker
from tell.data.images import NO_IMAGE
from tell.models.captioner import Caption, Captioner


class _Job(NamedTuple):
    request: Request
    example: Example


class Pipeline:
    """`stored` has, by context, the key of the features that each photo must bring."""

    def __init__(self, captioner: Captioner, window: Window, stored: Mapping[str, str]) -> None:
        self.captioner, self._window, self._stored = captioner, window, stored
        self._names = NameFinder()
        self._lock = threading.Lock()  # torch's weight cache and spaCy are not for several threads

    def run(self, requests: Sequence[Request]) -> list[Result]:
        """Takes one batch."""
        jobs: dict[int, _Job] = {}
        results: dict[int, Result] = {}
        with (
            self._lock,
            tempfile.TemporaryDirectory(prefix="tell-") as scratch,
            ImageChecker() as checker,
            explain_out_of_memory("Lower the batch size."),
        ):
            for number, request in enumerate(requests):
                try:
                    jobs[number] = self._prepare(request, Path(scratch) / str(number), checker)
                except DataError as error:
                    results[number] = failure(request, error)
            results.update(zip(jobs, self._caption(list(jobs.values())), strict=True))
        return [results[number] for number in range(len(requests))]

    def _prepare(self, request: Request, spare: Path, checker: ImageChecker) -> _Job:
        check_article(request.article)
        position, photo = photo_of(request)
        if position is None:
            raise DataError("the article has no photo at that position")
        if request.image is None and self.captioner.needs_pixels:
            raise DataError(
                "this model reads the photo, and there is none. Give its file, or use `extractive`"
            )
        for context, key in self._stored.items():
            if key not in photo.features:
                raise DataError(
                    f"the model reads stored '{key}', which this photo lacks, and its config does not say "
                    'what made them. Give them in the photo\'s "features" in a corpus, or name the encoder '
                    f"""that made them: -o '{{"model.encoders.{context}": {{"type": "...", ...}}}}'"""
                )
        image = NO_IMAGE if request.image is None else as_file(request.image, spare, checker)
        body = list(request.article.body)
        body[position] = replace(photo, path=None if image is NO_IMAGE else image.path)
        example = Example(replace(request.article, body=body), position, image, self._window, request.hints)
        return _Job(request, example)

    def _caption(self, jobs: Sequence[_Job]) -> list[Result]:
        try:
            captions = self.captioner.caption([job.example for job in jobs]) if jobs else []
        except DataError as error:
            if len(jobs) == 1:
                return [failure(jobs[0].request, error)]
            return [result for job in jobs for result in self._caption([job])]
        return [self._result(job, caption) for job, caption in zip(jobs, captions, strict=True)]

    def _result(self, job: _Job, caption: Caption) -> Result:
        """The caption with the most hints leads, and each is opened by the hints that it lacks.

        A captioner that reads hints has ranked its own, and they stay as it wrote them.
        """
        request, example = job
        if caption.error:
            return failure(request, caption.error)
        hints = Hints() if self.captioner.reads_hints else request.hints
        ranked = sorted([caption.text, *caption.alternatives], key=hints.shortfall)
        completed = (" ".join(filter(None, (hints.missing_from(each).line, each))) for each in ranked)
        text, *alternatives = dict.fromkeys(completed)
        if not text and not example.passage.text:
            return failure(request, "the article has no text to make a caption from")
        quote = span_of(example, *caption.quote) if caption.quote and ranked[0] == caption.text else None
        attention: Attention | None = None
        if request.attention and quote:
            attention = quoted_attention(text, quote, example)
        elif request.attention and caption.trace and (trace := caption.trace(ranked[0])):
            attention = traced_attention(text, ranked[0], trace, example)
        names, missing = self._names.names(text, example), request.hints.missing_from(text).listed()
        return Result(
            text,
            None,
            tuple(alternatives),
            names,
            quote,
            attention,
            missing_hints=missing,
            **identify(request),
        )


def failure(request: Request, reason: object) -> Result:
    return Result(error=f"{str(reason).rstrip('.')}.", **identify(request))


def identify(request: Request) -> dict[str, Any]:
    """The fields of a result that say which photo it is of. Its id is the one that `tell evaluate` gives."""
    (position, photo), article = photo_of(request), request.article
    image = request.image if isinstance(request.image, Path) else photo.path or photo.url
    own_id = photo.id or (f"{article.id}_{position}" if article.id and position is not None else None)
    return {"image": image and str(image), "id": own_id, "article_id": article.id, "position": position}
