"""From requests to results: checks each photo, captions the batch, applies the hints and traces the names."""

import logging
import tempfile
import textwrap
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os.path import commonprefix
from pathlib import Path
from typing import Any

from tell.api.requests import Pending, Request, photo_of
from tell.api.results import (
    Attention,
    Name,
    Result,
    Span,
    quoted_attention,
    sentence,
    span_of,
    traced_attention,
)
from tell.common.errors import DataError, TellError
from tell.common.limits import FIELD_CHARACTERS
from tell.common.runtime import explain_out_of_memory
from tell.data import Article, Example, Paragraph, Passage, Window
from tell.data.article import check_article
from tell.data.example import text_at
from tell.data.hints import HINTS, Hints
from tell.data.images import NO_IMAGE, ImageChecker, as_file
from tell.data.prompt import prompt_of, template_fields
from tell.models.captioner import Caption, Captioner, caption_each
from tell.models.extractive import NO_STORY
from tell.text.names import Grounds, name_spans
from tell.text.words import sentence_spans

logger = logging.getLogger(__name__)

_LONGEST_ALT_TEXT = 250  # characters, by IPTC's standard
_USE_A_LANGUAGE_MODEL = "Leave it out, or use `default`, chat:NAME or vlm:NAME."


class Pipeline:
    """`stored` has, by context, the key of the features that each photo must bring."""

    def __init__(self, captioner: Captioner, window: Window, stored: Mapping[str, str]) -> None:
        self.captioner, self.prompt = captioner, prompt_of(captioner)
        self._window, self._stored = window, stored
        self._lock = threading.Lock()  # torch's weight cache is not for several threads

    def run(self, batch: Sequence[Pending]) -> list[Result]:
        results: dict[int, Result] = {}
        ready: dict[int, tuple[Request, Example]] = {}
        with tempfile.TemporaryDirectory(prefix="tell-") as scratch, ImageChecker() as checker:
            for number, pending in enumerate(batch):
                try:
                    request = pending.ready(self.captioner.needs_pixels)
                    ready[number] = request, self._example(request, Path(scratch, str(number)), checker)
                except TellError as error:
                    results[number] = _failure(pending.request, error)
            with self._lock, explain_out_of_memory("Lower the batch size."):
                results |= zip(ready, self._results(list(ready.values())), strict=True)
        return [results[number] for number in range(len(batch))]

    def check(self, text: str, request: Request) -> Result:
        hints = request.hints.over(request.metadata)
        example = Example(request.article, photo_of(request)[0] or 0, NO_IMAGE, self._window, hints)
        return _reviewed(text, self.captioner.reviewer.name_spans(text, hints), request, example)

    def check_options(self, style: str | None, alt_text: bool) -> None:
        """Raises DataError for what this model cannot do."""
        if alt_text and not self.prompt:
            raise DataError(f"This model cannot write alt text, as it has no prompt. {_USE_A_LANGUAGE_MODEL}")
        if style and not (self.prompt and "style" in template_fields(self.prompt.template)):
            raise DataError(f"This model has no prompt that takes a style. {_USE_A_LANGUAGE_MODEL}")
        FIELD_CHARACTERS.check(len(style or ""), "the style")

    def _example(self, request: Request, spare: Path, checker: ImageChecker) -> Example:
        self.check_options(request.style, request.alt_text)
        article, (position, photo) = check_article(request.article), photo_of(request)
        if position is None:
            raise DataError("the article has no photo at that position")
        if request.image is None and self.captioner.needs_pixels:
            raise DataError(
                "this model reads the photo, and there is none. Give its file, or use `extractive`"
            )
        if not (self.captioner.needs_pixels or any(article.texts()) or article.title):
            raise DataError(NO_STORY)
        for context, key in self._stored.items():
            if key not in photo.features:
                raise DataError(
                    f"the model reads stored '{key}', which this photo lacks, and its config does not say "
                    'what made them. Give them in the photo\'s "features" in a corpus, or name the encoder '
                    f"""that made them: -o '{{"model.encoders.{context}": {{"type": "...", ...}}}}'"""
                )
        image = NO_IMAGE if request.image is None else as_file(request.image, spare, checker)
        body = list(article.body)
        body[position] = replace(photo, path=None if image is NO_IMAGE else image.path)
        hints = request.hints.over(request.metadata)
        return Example(replace(article, body=body), position, image, self._window, hints, request.style)

    def _results(self, photos: Sequence[tuple[Request, Example]]) -> list[Result]:
        captions = caption_each(self.captioner, [example for _, example in photos])
        results = [
            self._distinct_result(*each, caption) for each, caption in zip(photos, captions, strict=True)
        ]
        rows = [row for row, (request, _) in enumerate(photos) if request.alt_text and not results[row].error]
        # Written from the pixels alone, since a model that has the story tells that instead.
        asked = [replace(photos[row][1].without_story(), hints=Hints(), alt_text=True) for row in rows]
        for row, caption in zip(rows, caption_each(self.captioner, asked), strict=True):
            results[row] = replace(results[row], alt_text=_alt_text(caption))
        return results

    def _distinct_result(self, request: Request, example: Example, caption: Caption) -> Result:
        """With a caption that the story's other photos do not have, if the captioner can find one."""
        if caption.error:
            return _failure(request, caption.error)
        taken = set() if request.taken is None else request.taken
        used, choices = set(map(_comparable, taken)), self._choices(caption, request, example)

        def are_used(texts: Iterable[str]) -> bool:
            return used.issuperset(map(_comparable, texts))

        if are_used(choices) and (second := self._second_try(caption, example, taken)):
            others = self._choices(second, request, example)
            caption, choices = (caption, choices) if are_used(others) else (second, others)
        if are_used(choices) and example.hints.names and not self.captioner.reads_hints:
            choices.setdefault(example.hints.line, "")
        text = min(choices, key=lambda each: are_used([each]))
        if not text and not example.passage.text:
            return _failure(request, "the article has no text to make a caption from")
        taken.add(text)
        return self._result(text, choices, caption, request, example)

    def _second_try(self, first: Caption, example: Example, taken: set[str]) -> Caption | None:
        if first.quote:
            (second,) = caption_each(self.captioner, [replace(example, avoid=frozenset(taken))])
        elif self.prompt:  # it has summed up the story, and without that it must look at the photo
            (second,) = caption_each(self.captioner, [example.without_story()])
            second = replace(second, read=lambda: Passage(""))
        else:
            return None
        return None if second.error else second

    def _choices(self, caption: Caption, request: Request, example: Example) -> dict[str, str]:
        """Finished captions, the best first, each with its part that the captioner wrote.

        A captioner that reads hints has ranked its own. For any other, only a caption that is about the
        hints may stand with them: a name before an unrelated sentence would say something false of a person.
        """
        hints, written = example.hints, [caption.text, *caption.alternatives]
        if hints and not self.captioner.reads_hints:
            if about := sorted(filter(hints.are_subject_of, written), key=hints.shortfall):
                return {f"{hints.missing_from(each).line} {each}".lstrip(): each for each in about}
            # Nearly every photo's file has a date, and many a town. Those alone make no caption.
            if hints.names or request.hints.place:
                return {hints.line: ""}
        return {each: each for each in written}

    def _result(
        self, text: str, choices: Mapping[str, str], caption: Caption, request: Request, example: Example
    ) -> Result:
        hints, written = example.hints, choices[text]
        # A quotation's names are all the article's, so the tagger, which takes seconds to load, is spared.
        reviewer = self.captioner.reviewer
        spans = name_spans(text, hints.names, None) if caption.quote else reviewer.name_spans(text, hints)
        quote = _quoted(written, caption, example)
        others: dict[str, str] = {}
        for each in choices:  # a search gives the same words with and without a full stop
            if _comparable(each) != _comparable(text):
                others.setdefault(_comparable(each), each)
        result = replace(
            _reviewed(text, spans, request, example),
            alternatives=tuple(others.values()),
            quote=quote,
        )
        if not request.attention:
            return result
        attention: Attention | None = None
        if quote:
            attention = quoted_attention(text, quote, example)
        elif text and not written:  # the hints alone, which were drawn from nothing
            attention = quoted_attention(text, Span(HINTS, 0, 0, ""), example)
        elif caption.trace and (trace := caption.trace(written)):
            attention = traced_attention(text, written, trace, example)
        passage = caption.read() if caption.read else example.passage
        return replace(result, attention=attention, read=_spans_read(passage, example))


def _alt_text(caption: Caption) -> str | None:
    if caption.error:
        logger.warning("A photo has no alt text: %s", sentence(caption.error))
    ends = [end for _, end in sentence_spans(caption.text) if end <= _LONGEST_ALT_TEXT]
    whole_sentences = caption.text[: max(ends, default=None)]
    return textwrap.shorten(whole_sentences, _LONGEST_ALT_TEXT, placeholder="…") or None


def _failure(request: Request, reason: object) -> Result:
    return Result(error=sentence(reason), **_identify(request))


def _identify(request: Request) -> dict[str, Any]:
    """The fields of a result that say which photo it is of. Its id is the one that `tell evaluate` gives."""
    (position, photo), article = photo_of(request), request.article
    image = request.image if isinstance(request.image, Path) else photo.path or photo.url
    own_id = photo.id or (f"{article.id}_{position}" if article.id and position is not None else None)
    file = photo.extra.get("file") or photo.extra.get("original_file")  # of a sheet's row, or of a corpus
    return {
        "image": image and str(image),
        "file": file if isinstance(file, str) else None,
        "id": own_id,
        "article_id": article.id,
        "position": position,
    }


def _comparable(caption: str) -> str:
    return caption.rstrip(".").casefold()


def _reviewed(text: str, spans: Sequence[tuple[int, int]], request: Request, example: Example) -> Result:
    """The result for a caption whose names stand at `spans`."""
    hints, names = example.hints, []
    in_article, in_hints = Grounds(example.article), Grounds(Article([Paragraph(hints.line)]))
    for start, end in spans:
        name = text[start:end]
        hinted = in_hints.find(name)
        place = in_article.find(name) or (hinted and hinted._replace(position=HINTS))
        names.append(Name(name, start, end, bool(place), span_of(example, *place) if place else None))
    missing = hints.missing_from(text).listed()
    return Result(text, names=tuple(names), missing_hints=missing, hints=hints, **_identify(request))


def _quoted(written: str, caption: Caption, example: Example) -> Span | None:
    """Where the chosen text stands in the article, if the captioner quotes."""
    if not (caption.quote and written):
        return None
    if written == caption.text:
        return span_of(example, *caption.quote)
    article = example.article
    texts = ((position, text_at(article, position)) for position in range(-1, len(article.body)))
    starts = ((position, text.find(written)) for position, text in texts if written in text)
    return next((Span(position, start, start + len(written), written) for position, start in starts), None)


def _spans_read(passage: Passage, example: Example) -> tuple[Span, ...]:
    """The article's characters that the passage has. A window's own marks, and the hints, are left out."""
    found, ends = [], [each.start for each in passage.excerpts[1:]]
    for (start, position, offset), end in zip(passage.excerpts, [*ends, None], strict=False):
        source = "" if position == HINTS else text_at(example.article, position)[offset:]
        if same := commonprefix([source, passage.text[start:end]]).rstrip():  # noqa: RUF071 (not paths)
            found.append((position, offset, offset + len(same)))
    spans: list[Span] = []
    for position, start, end in sorted(found):
        if spans and spans[-1].position == position and start <= spans[-1].end + 1:
            last = spans.pop()
            start, end = last.start, max(end, last.end)
        spans.append(span_of(example, position, start, end))
    return tuple(spans)
