"""Minimum Bayes risk: of the captions that a search finds, the one that the others agree with most."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from statistics import fmean
from typing import NamedTuple

from tell.config.schema import NonNegativeInt, PositiveFloat, PositiveInt
from tell.data import Context, Example
from tell.data.images import may_read_pixels
from tell.data.retrieval import FOR_A_WINDOW, PhotoMatch, rank_sentences
from tell.decoders import Decoder
from tell.generation.name_rules import NameCheck
from tell.generation.search import Hypothesis, Search
from tell.text.names import Grounds, check_installed
from tell.text.words import WORD, fold, weight

_ORDERS = (1, 2, 3, 4)
_LEAST = 1e-9
_WHOLE = re.compile(r"\A[^\ufffd]*[^\s,;:(\ufffd]\s*$")


class _Profile(NamedTuple):
    grams: list[dict[tuple[str, ...], float]]
    """For each order, the n-grams' weights, as a unit vector."""
    length: int


@Search.register("consensus")
class ConsensusSearch(Search):
    """The likeliest caption is often short and vague. This one keeps what the model says again and again.

    Args:
        pool: Its captions are the candidates, and they vote.
        sentences: How many of the article's, the likeliest to be drawn on, vote too. Together they have half.
        length_factor: The length aimed at, over the pool's. Sampling at a low temperature runs short.
        length_tolerance: In words, the width of the bell curve around that length.
        match: Compares the best candidates with the photo.
        check: Captions whose names fail it come after all that pass.
        n_best: How many captions to give.
    """

    def __init__(
        self,
        pool: Search,
        sentences: NonNegativeInt = 3,
        length_factor: PositiveFloat = 1.0,
        length_tolerance: PositiveFloat = 8.0,
        match: PhotoMatch | None = None,
        check: NameCheck | None = None,
        n_best: PositiveInt = 1,
    ) -> None:
        self.pool, self.sentences, self.match, self.n_best = pool, sentences, match, n_best
        self.length_factor, self.length_tolerance, self.check = length_factor, length_tolerance, check

    @property
    def needs_pixels(self) -> bool:
        return self.match is not None or may_read_pixels(self.pool)

    def search(
        self, decoder: Decoder, contexts: Mapping[str, Context], examples: Sequence[Example] = ()
    ) -> list[list[Hypothesis]]:
        results, end_id = [], decoder.tokenizer.vocabulary.end_id
        for found, example in zip(self.pool.search(decoder, contexts, examples), examples, strict=True):
            texts = [decoder.tokenizer.decode(each.ids) for each in found]
            drawn = dict(zip(texts, found, strict=True))
            # One that is empty, has half a letter, breaks off or was cut votes, but loses to any whole one.
            whole = {
                text: each for text, each in drawn.items() if each.ids[-1] == end_id and _WHOLE.search(text)
            }
            candidates = whole or drawn
            ranked = self._passing_first(self.rank(list(candidates), texts, example), example)
            results.append([candidates[text] for text in islice(ranked, self.n_best)])
        return results

    def check_pretrained(self) -> None:
        if self.check:
            check_installed(self.check.spacy_model)
        super().check_pretrained()

    def rank(self, candidates: Sequence[str], votes: Sequence[str], example: Example) -> list[str]:
        """The candidates, best first. `votes` are all the captions drawn, the candidates among them."""
        profiles = {text: _profile(text) for text in votes}
        ranked = (
            rank_sentences(example.article, example.position, FOR_A_WINDOW, None) if self.sentences else []
        )
        sentences = [_profile(sentence.text) for _, sentence in ranked[: self.sentences]]
        utilities = []
        for text in candidates:
            others = list(votes)
            others.remove(text)
            utilities.append(
                (self._utility(profiles[text], [profiles[each] for each in others or votes], sentences), text)
            )
        utilities.sort(key=lambda each: -each[0])
        if self.match:
            utilities = self.match.rerank(utilities, example.photo, str)
        return [text for _, text in utilities]

    def _passing_first(self, ranked: Sequence[str], example: Example) -> Iterator[str]:
        """Those with the most hints lead. Tagging is slow, so each is checked only once its turn comes."""
        grounds, failed = Grounds(example.article, example.hints.line), []
        for text in sorted(ranked, key=example.hints.shortfall):
            if self.check is None or self.check.passes(text, grounds):
                yield text
            else:
                failed.append(text)
        yield from failed

    def _utility(self, own: _Profile, others: Sequence[_Profile], sentences: Sequence[_Profile]) -> float:
        agreement = sum(
            fmean(_agreement(own, each) for each in group) for group in (others, sentences) if group
        )
        gaps = ((own.length - self.length_factor * each.length) / self.length_tolerance for each in others)
        return math.log(agreement + _LEAST) + math.log(
            fmean(math.exp(-(gap**2) / 2) for gap in gaps) + _LEAST
        )


def _profile(text: str) -> _Profile:
    words, grams = [fold(word) for word in WORD.findall(text)], []
    for order in _ORDERS:
        counts = Counter(zip(*(words[first:] for first in range(order)), strict=False))
        weights = {gram: max(map(weight, gram)) for gram in counts}  # so that repeating earns nothing
        norm = math.hypot(*(count * weights[gram] for gram, count in counts.items()))
        grams.append({gram: each / norm for gram, each in weights.items()})
    return _Profile(grams, len(text.split()))


def _agreement(one: _Profile, other: _Profile) -> float:
    """The root of the mean cosine, so that many partial agreements beat one near copy."""
    pairs = zip(one.grams, other.grams, strict=True)
    return math.sqrt(
        fmean(sum(value * theirs.get(gram, 0.0) for gram, value in ours.items()) for ours, theirs in pairs)
    )
