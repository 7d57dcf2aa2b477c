"""Minimum Bayes risk: of the captions that a search finds, the one that the others agree with most."""

from collections.abc import Mapping, Sequence

from tell.config.scalars import PositiveFloat, PositiveInt
from tell.data import Context, Example
from tell.decoders import Decoder
from tell.generation.search import Hypothesis, Search

_ORDERS = (1, 2, 3, 4)


@Search.register("consensus")
class ConsensusSearch(Search):
    """The likeliest caption is often short and vague. This one keeps what the model says again and again.

    Args:
        pool: Its captions are the candidates, and they vote.
        length_tolerance: In words. Agreement falls as a bell curve of this width in the difference of lengths.
        n_best: How many captions to give.
    """

    def __init__(self, pool: Search, length_tolerance: PositiveFloat = 6.0, n_best: PositiveInt = 1) -> None:
        self.pool, self.length_tolerance, self.n_best = pool, length_tolerance, n_best

    def search(
        self, decoder: Decoder, contexts: Mapping[str, Context], examples: Sequence[Example] = ()
    ) -> list[list[Hypothesis]]:
        return [
            self.rank(found, decoder)[: self.n_best]
            for found in self.pool.search(decoder, contexts, examples)
        ]

    def rank(self, found: list[Hypothesis], decoder: Decoder) -> list[Hypothesis]:
        raise NotImplementedError
