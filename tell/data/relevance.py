"""Ranks an article's sentences for a photo, by their cues and, if there is a scorer, by the photo itself."""

from collections.abc import Callable, Mapping
from statistics import fmean
from typing import TypeVar, cast

from tell.config import Configurable
from tell.config.schema import NonNegativeFloat, PositiveInt
from tell.data.article import Article, Photo
from tell.data.cues import Sentence, sentences_with_cues, weigh
from tell.data.similarity import Similarity

T = TypeVar("T")


class PhotoMatch(Configurable):
    """Compares the best few texts with the photo itself, and adds that to their rank.

    Args:
        similarity: Says how well a text describes the photo.
        shortlist: How many texts, the best so far, are compared with the photo.
        weight: What one unit of similarity adds to a text's merit, which is a logarithm.
    """

    def __init__(
        self, similarity: Similarity, shortlist: PositiveInt = 8, weight: NonNegativeFloat = 0.2
    ) -> None:
        self.similarity, self.shortlist, self.weight = similarity, shortlist, weight

    def rerank(
        self, ranked: list[tuple[float, T]], photo: Photo, text_of: Callable[[T], str]
    ) -> list[tuple[float, T]]:
        """Takes and gives items with their merits, the best first."""
        shortlist, rest = ranked[: self.shortlist], ranked[self.shortlist :]
        if len(shortlist) < 2:
            return ranked
        scores = self.similarity.scores(photo, [text_of(item) for _, item in shortlist])
        mean = fmean(scores)
        moved = [
            (merit + self.weight * (score - mean), item)
            for (merit, item), score in zip(shortlist, scores, strict=True)
        ]
        return sorted(moved + rest, key=lambda each: -each[0])


def rank_sentences(
    article: Article, position: int, weights: Mapping[str, float], match: PhotoMatch | None
) -> list[tuple[float, Sentence]]:
    """The best first, each with the logarithm of its unnormalised chance."""
    ranked = [(weigh(cues, weights), sentence) for sentence, cues in sentences_with_cues(article, position)]
    ranked.sort(key=lambda each: -each[0])
    return (
        match.rerank(ranked, cast(Photo, article.body[position]), lambda each: each.text) if match else ranked
    )
