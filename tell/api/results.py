"""What captioning gives back, and its forms in JSON, CSV and text.

Offsets count Unicode code points, as Python does, and an end is one past the last.
"""

import csv
import io
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor

from tell.common.files import well_formed
from tell.common.logs import one_line
from tell.data import Context, Example, Passage
from tell.data.example import text_at
from tell.data.hints import HINTS, Hints
from tell.data.images import Box
from tell.models.captioner import Trace
from tell.text.words import WORD

_WORD = re.compile(rf"{WORD.pattern}(?:(?:[-'’.]|(?<=\d)[,:](?=\d)){WORD.pattern})*")
_LISTS = ("article", "patches", "faces", "objects")
_COLUMNS: "dict[str, Callable[[Result], str | None]]" = {
    "image": lambda result: result.image,
    "caption": lambda result: result.text,
    "unsupported_names": lambda result: "; ".join(_unsupported(result)),
    "alternatives": lambda result: " | ".join(result.alternatives),
    "error": lambda result: result.error,
    "id": lambda result: result.id,
    "article_id": lambda result: result.article_id,
    "missing_hints": lambda result: "; ".join(result.missing_hints),
    "alt_text": lambda result: result.alt_text,
    "file": lambda result: result.file,
}
CSV_HEADER = ",".join(_COLUMNS)


@dataclass(frozen=True)
class Span:
    """Characters of the article."""

    position: int
    """The paragraph's index in `Article.body`, -1 for the title, or -2 for the hints' `line`."""
    start: int
    end: int
    text: str


def span_of(example: Example, position: int, start: int, end: int) -> Span:
    text = example.hints.line if position == HINTS else text_at(example.article, position)
    return Span(position, start, end, text[start:end])


@dataclass(frozen=True)
class Name:
    """A person, place, organisation or the like, at `start` to `end` in the caption."""

    text: str
    start: int
    end: int
    supported: bool
    """False if neither the article nor the hints have it."""
    source: Span | None


@dataclass(frozen=True)
class Word:
    """A word of the caption, with a weight for each item of the `Attention`'s list of the same name.

    Weights are from 0 to 1. Compare them only within one list.
    """

    text: str
    start: int
    end: int
    article: tuple[float, ...]
    patches: tuple[float, ...]
    faces: tuple[float, ...]
    objects: tuple[float, ...]


@dataclass(frozen=True)
class Attention:
    """What could be attended to, and how much each word did. What a model does not read is empty.

    Boxes are left, top, right and bottom, as shares of the whole upright photo.
    """

    words: tuple[Word, ...]
    article: tuple[Span, ...] = ()
    """The words that the model read, in page order."""
    patches: tuple[Box, ...] = ()
    """They cover only the centre crop."""
    faces: tuple[Box, ...] = ()
    objects: tuple[Box, ...] = ()


@dataclass(frozen=True)
class Result:
    """One photo's caption, or the reason why it has none. It prints as its text."""

    text: str = ""
    error: str | None = None
    alternatives: tuple[str, ...] = ()
    names: tuple[Name, ...] = ()
    quote: Span | None = None
    """What was quoted, by a captioner that quotes."""
    attention: Attention | None = None
    """If it was asked for, and the captioner can tell."""
    image: str | None = None
    """The photo's path or URL, if it has one."""
    id: str | None = None
    article_id: str | None = None
    position: int | None = None
    """The photo's index in `Article.body`."""
    missing_hints: tuple[str, ...] = ()
    """Those that the caption lacks, or has out of order."""
    hints: Hints = field(default_factory=Hints)
    """All that it was written from, the photo's own among them."""
    alt_text: str | None = None
    """If it was asked for."""
    file: str | None = None
    """The desk's own name for the photo: that in its sheet, or the one that a corpus's copy was made from."""
    read: tuple[Span, ...] = ()
    """With `attention`: the parts of the article that were read, in page order."""

    @property
    def flags(self) -> tuple[str, ...]:
        """Why an editor should check the caption: `unsupported_name`, `missing_hint`, both or neither."""
        found = {
            "unsupported_name": not all(name.supported for name in self.names),
            "missing_hint": bool(self.missing_hints),
        }
        return tuple(flag for flag, holds in found.items() if holds)

    def __str__(self) -> str:
        return self.text

    def to_json(self) -> dict[str, Any]:
        """Every field, in lists and dicts. `text` is under `caption`, and is null after an error."""
        fields = json.loads(json.dumps(asdict(self)))  # which makes lists of tuples
        text = fields.pop("text")
        return {
            "image": self.image,
            "caption": None if self.error else text,
            **fields,
            "flags": [*self.flags],
        }


def traced_attention(caption: str, written: str, trace: Trace, example: Example) -> Attention:
    """Turns a decoder's weights, from tokens to positions, into weights from words to what people see.

    `written` is the model's part of `caption`, and ends it. A word has the mean of its tokens' weights.
    """
    words = list(_WORD.finditer(caption))
    tokens = _token_spans(written, trace.pieces) + len(caption) - len(written)
    means = _overlaps([word.span() for word in words], tokens)
    means /= means.sum(dim=1, keepdim=True).clamp(min=1)
    spans: dict[Span, Tensor] = {}
    columns: dict[str, list[tuple[Any, Tensor]]] = {kind: [] for kind in _LISTS}
    for name, by_token in trace.weights.items():
        context = trace.contexts[name]
        real = context.mask[0].cpu()
        weights = means @ by_token[0].float().cpu()[:, real]
        if context.boxes is not None:
            columns[trace.kinds[name]] += [
                (tuple(round(edge, 4) for edge in box), column)
                for box, column in zip(context.boxes[0].cpu()[real].tolist(), weights.T, strict=True)
                if box[0] < box[2]  # where stored features were found is not known
            ]
        for span, members in _article_words(context, trace.passage, example):
            spans[span] = spans.get(span, 0) + weights @ members
    columns["article"] = sorted(spans.items(), key=lambda each: (each[0].position, each[0].start))
    return _assemble(words, columns)


def quoted_attention(caption: str, quote: Span, example: Example) -> Attention:
    """Each word of the quotation, which ends the caption, has all its weight on its own place."""
    words, shift = list(_WORD.finditer(caption)), len(caption) - quote.end
    article = [
        (span_of(example, quote.position, word.start() - shift, word.end() - shift), column)
        for word, column in zip(words, torch.eye(len(words)), strict=True)
        if word.start() - shift >= quote.start
    ]
    return _assemble(words, {kind: [] for kind in _LISTS} | {"article": article})


def _assemble(words: Sequence[re.Match[str]], columns: Mapping[str, list[tuple[Any, Tensor]]]) -> Attention:
    """`columns` has each item with its weights, (words,)."""
    weights = [[column.clamp(max=1).tolist() for _, column in columns[kind]] for kind in _LISTS]
    return Attention(
        tuple(
            # Significant digits, since a photo's share may be tiny and still worth showing.
            Word(word[0], *word.span(), *(tuple(float(f"{c[row]:.3g}") for c in each) for each in weights))
            for row, word in enumerate(words)
        ),
        *(tuple(item for item, _ in columns[kind]) for kind in _LISTS),
    )


def _token_spans(text: str, pieces: Sequence[str]) -> Tensor:
    """(tokens, 2). A token that is part of a letter stands at that letter."""
    ends = [len(os.path.commonprefix([text, piece])) for piece in pieces]  # noqa: RUF071 (not paths)
    spans = [(start, max(end, start + 1)) for start, end in zip([0, *ends], ends, strict=False)]
    return torch.tensor(spans).view(-1, 2)


def _overlaps(words: Sequence[tuple[int, int]], tokens: Tensor) -> Tensor:
    """(words, tokens), 1 where they share a character."""
    starts, ends = torch.tensor(words, dtype=torch.long).view(-1, 2, 1).unbind(dim=1)
    return ((tokens[:, 0] < ends) & (tokens[:, 1] > starts)).float()


def _article_words(context: Context, passage: Passage, example: Example) -> Iterator[tuple[Span, Tensor]]:
    """Each word that was read, with its share (positions,) of each of the context's real positions."""
    if context.spans is None or not passage.excerpts:
        return
    words = [word for word in _WORD.finditer(passage.text) if word.start() >= passage.excerpts[0].start]
    shares = _overlaps([word.span() for word in words], context.spans[0][context.mask[0]].cpu())
    shares /= shares.sum(dim=0).clamp(min=1)
    for word, members in zip(words, shares, strict=True):
        position, start = passage.locate(word.start())
        span = span_of(example, position, start, start + len(word[0]))
        if members.any() and span.text == word[0]:  # a window's own marks are not the article's
            yield span, members


def sentence(reason: object) -> str:
    """For a result's `error`."""
    return f"{str(reason).rstrip('.')}."


def concerns(result: Result) -> list[str]:
    """Its flags, in words."""
    absent = [each for each in result.missing_hints if Hints(each).missing_from(result.text)]
    found = {
        "not in the article": _unsupported(result),
        "left out of the caption": absent,
        "out of the editor's order": [each for each in result.missing_hints if each not in absent],
    }
    return [f"{label}: {', '.join(items)}" for label, items in found.items() if items]


def _unsupported(result: Result) -> list[str]:
    return list(dict.fromkeys(name.text for name in result.names if not name.supported))


def as_text(result: Result) -> str:
    lines = [result.file or result.image or result.id or result.article_id or "Photo"]
    lines += [f"no caption: {result.error}" if result.error else result.text, *concerns(result)]
    lines += [f"or: {each}" for each in result.alternatives]
    lines += [f"alt text: {result.alt_text}"] if result.alt_text else []
    return "\n  ".join(map(one_line, lines))


def as_json(result: Result) -> str:
    return json.dumps(result.to_json())


def as_csv(result: Result) -> str:
    return csv_line(value(result) for value in _COLUMNS.values())


def to_csv(results: Iterable[Result]) -> str:
    """A header, and a row for each. Save it as `utf-8-sig`, which Excel needs."""
    return "".join(f"{line}\n" for line in (CSV_HEADER, *map(as_csv, results)))


def csv_line(cells: Iterable[str | None]) -> str:
    """A cell that a spreadsheet would run as a formula gets an apostrophe in front."""
    texts, row = (one_line(well_formed(cell or "")) for cell in cells), io.StringIO()
    csv.writer(row, lineterminator="").writerow("'" * text.startswith(tuple("=+-@")) + text for text in texts)
    return row.getvalue()
