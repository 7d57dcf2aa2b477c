"""The captioner that needs no training, and that every model is shown beside."""

import math
from collections.abc import Iterator, Sequence

from tell.captioner import Caption, Captioner
from tell.data import Example, Paragraph
from tell.text.sentences import split_sentences

_REACH = 3  # paragraphs on each side of the photo
_MOST_NAMES = 6
# The best of a grid search for CIDEr on a training split. A paragraph of distance costs 1.
_USUAL_WORDS = 14
_NAMES_WEIGHT = 2
_COST_OF_FOLLOWING = 0.25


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
    before, after = body[: example.position][::-1], body[example.position :]
    for side, cost in ((before, 0), (after, _COST_OF_FOLLOWING)):
        paragraphs = [item.text for item in side if isinstance(item, Paragraph) and item.text.strip()]
        for distance, paragraph in enumerate(paragraphs[:_REACH]):
            for sentence in split_sentences(paragraph):
                yield _merit(sentence) - distance - cost, sentence


def _merit(sentence: str) -> float:
    words = sentence.split()
    names = sum(word[0].isupper() for word in words[1:])
    return _NAMES_WEIGHT * min(names, _MOST_NAMES) / _MOST_NAMES - abs(math.log(len(words) / _USUAL_WORDS))
