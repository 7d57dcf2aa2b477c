"""Ranks an article's sentences for a photo, by their cues and, if there is a scorer, by the photo itself."""

from collections.abc import Mapping
from statistics import fmean

from tell.config import Configurable
from tell.config.scalars import NonNegativeFloat, PositiveInt
from tell.data.article import Article
from tell.data.cues import Sentence, sentences_with_cues, weigh
from tell.data.similarity import Similarity


class PhotoMatch(Configurable):
    """
    Args:
        shortlist: How many sentences, the best by their cues, are compared with the photo.
        weight: Of one unit of similarity, where the cues' unit is a nat.
    """

    def __init__(
        self, similarity: Similarity, shortlist: PositiveInt = 8, weight: NonNegativeFloat = 0.2
    ) -> None:
        self.similarity, self.shortlist, self.weight = similarity, shortlist, weight


def rank_sentences(
    article: Article, position: int, weights: Mapping[str, float], match: PhotoMatch | None
) -> list[tuple[float, Sentence]]:
    """The best first, each with the logarithm of its unnormalised chance."""
    ranked = [(weigh(cues, weights), sentence) for sentence, cues in sentences_with_cues(article, position)]
    ranked.sort(key=lambda each: -each[0])
    if match and ranked:
        shortlist = ranked[: match.shortlist]
        scores = match.similarity.scores(
            dict(article.photos())[position], [each.text for _, each in shortlist]
        )
        mean = fmean(scores)
        ranked[: match.shortlist] = [
            (merit + match.weight * (score - mean), sentence)
            for (merit, sentence), score in zip(shortlist, scores, strict=True)
        ]
        ranked.sort(key=lambda each: -each[0])
    return ranked
