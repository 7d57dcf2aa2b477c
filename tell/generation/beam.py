from collections.abc import Callable, Iterator
from heapq import merge
from itertools import islice
from typing import Any

from tell.common.errors import ConfigurationError
from tell.config.schema import PositiveInt
from tell.generation.search import Search
from tell.generation.stepwise import Option, StepwiseSearch

_SPARE_OPTIONS = 32  # for when the rules forbid the likeliest


@Search.register("beam")
class BeamSearch(StepwiseSearch):
    """Keeps the likeliest drafts. One that ends keeps its place in the beam, so a beam of one is greedy.

    Args:
        beam_size: How many drafts are kept.
        n_best: How many captions to give.
    """

    def __init__(self, beam_size: PositiveInt = 4, n_best: PositiveInt = 1, **rules: Any) -> None:
        super().__init__(**rules)
        if n_best > beam_size:
            raise ConfigurationError(f"n_best ({n_best}) cannot be above beam_size ({beam_size}).")
        self.beam_size, self.n_best, self.options_per_draft = beam_size, n_best, beam_size + _SPARE_OPTIONS

    def choose(
        self, options: list[list[Option]], finished: int, step: int, allows: Callable[[Option], bool]
    ) -> Iterator[Option]:
        ranked = merge(*options, key=lambda option: -sum(option.draft.log_probs) - option.log_prob)
        return islice(filter(allows, ranked), self.beam_size - finished)
