"""The captioner that needs no training, and that every model is shown beside."""

import math
from collections.abc import Iterator, Sequence

from tell.captioner import Caption, Captioner
from tell.data import Example, Paragraph
from tell.text.sentences import split_sentences

_REACH = 3  # paragraphs on each side of the photo
_USUAL_WORDS = 22
_MOST_NAMES = 6


@Captioner.register("extractive")
class ExtractiveCaptioner(Captioner):
    """Quotes the best sentence for the photo's position: near it, rich in names, of a caption's length."""

    def caption(self, examples: Sequence[Example]) -> list[Caption]:
        best = (max(_candidates(example), key=lambda each: each[0], default=None) for example in examples)
        return [
            Caption(found[1] if found else (example.article.title or "").strip())
            for example, found in zip(examples, best, strict=True)
        ]


def _candidates(example: Example) -> Iterator[tuple[float, str]]:
    body = example.article.body
    for side in (reversed(body[: example.position]), body[example.position :]):
        paragraphs = [item.text for item in side if isinstance(item, Paragraph) and item.text.strip()]
        for distance, paragraph in enumerate(paragraphs[:_REACH]):
            for sentence in split_sentences(paragraph):
                yield _merit(sentence) - distance, sentence


def _merit(sentence: str) -> float:
    words = sentence.split()
    names = sum(word[0].isupper() for word in words[1:])
    return min(names, _MOST_NAMES) / _MOST_NAMES - abs(math.log(len(words) / _USUAL_WORDS))
