import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import accumulate, islice
from typing import Annotated, Any

import numpy as np

from tell.config.schema import NonNegativeInt, PositiveFloat, PositiveInt, Range
from tell.generation.search import Search
from tell.generation.stepwise import Option, StepwiseSearch


@Search.register("sample")
class SamplingSearch(StepwiseSearch):
    """Draws captions at random. A photo's are the same in any batch, and at every call with this seed.

    A draft that the rules leave no token for is dropped, so there may be fewer than `samples`.

    Args:
        samples: How many captions to draw for a photo.
        temperature: Below 1, likely tokens get likelier.
        top_k: Only so many of the likeliest tokens can be drawn.
        top_p: Of those, only as many as it takes to reach this probability.
        seed: Of the draws.
    """

    def __init__(
        self,
        samples: PositiveInt = 1,
        temperature: PositiveFloat = 1.0,
        top_k: PositiveInt = 50,
        top_p: Annotated[float, Range(lambda share: 0 < share <= 1, "above 0, and 1 at most")] = 1.0,
        seed: NonNegativeInt = 0,
        **rules: Any,
    ) -> None:
        super().__init__(**rules)
        self.samples, self.temperature, self.top_p, self.seed = samples, temperature, top_p, seed
        self.options_per_draft = top_k

    def choose(
        self, options: list[list[Option]], finished: int, step: int, allows: Callable[[Option], bool]
    ) -> Iterator[Option]:
        if step == 0:
            options = [
                [each._replace(draft=each.draft._replace(number=number)) for each in options[0]]
                for number in range(self.samples)
            ]
        noise = _gumbel_noise(self.seed, step, self.samples, self.options_per_draft)
        for own in options:
            above = accumulate((math.exp(each.log_prob) for each in own), initial=0.0)
            nucleus = [each for each, mass in zip(own, above, strict=False) if mass < self.top_p]
            # Gumbel noise draws without replacement, so the first token that is allowed is a fair draw.
            keys = [
                each.log_prob / self.temperature + noise[each.draft.number][rank]
                for rank, each in enumerate(nucleus)
            ]
            drawn = (nucleus[rank] for rank in sorted(range(len(keys)), key=keys.__getitem__, reverse=True))
            yield from islice(filter(allows, drawn), 1)


@lru_cache(maxsize=1)
def _gumbel_noise(seed: int, step: int, samples: int, ranks: int) -> list[list[float]]:
    return np.random.default_rng([seed, step]).gumbel(size=(samples, ranks)).tolist()
