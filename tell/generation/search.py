"""The interface of a search, and the three that go a token at a time: greedy, beam and sampling."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from heapq import merge
from itertools import accumulate, islice
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch

from tell.common.errors import ConfigurationError
from tell.config import Registrable
from tell.config.schema import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, Range
from tell.data import Context, Example
from tell.decoders import Decoder
from tell.decoders.decoder import steps_of
from tell.encoders.extractor import networks_in
from tell.generation.name_rules import NameRule
from tell.text.names import Grounds

_TOKENS_BETWEEN_CHECKS = 5  # a GPU idles while the host checks for finished captions
_SPARE_CANDIDATES = 32  # for when the rules forbid the likeliest


class Hypothesis(NamedTuple):
    ids: list[int]
    """After the start marker, and with the end marker if it was reached."""
    log_probs: list[float]
    """One for each id."""


class Search(Registrable):
    default_implementation = "greedy"

    def search(
        self, decoder: Decoder, contexts: Mapping[str, Context], examples: Sequence[Example] = ()
    ) -> list[list[Hypothesis]]:
        """For each row of the contexts, and so for each example, one or more hypotheses, the best first."""
        raise NotImplementedError

    def check_pretrained(self) -> None:
        """Fetches the models that it needs, so that a missing one is known before the first caption."""
        for network in networks_in(self):
            network.network  # noqa: B018


@Search.register("greedy")
class GreedySearch(Search):
    """Takes the likeliest token, until the end marker or `max_tokens`. Finished rows leave the batch.

    Args:
        max_tokens: The longest caption.
    """

    needs_pixels = False

    def __init__(self, max_tokens: PositiveInt = 100) -> None:
        self.max_tokens = max_tokens

    def search(
        self, decoder: Decoder, contexts: Mapping[str, Context], examples: Sequence[Example] = ()
    ) -> list[list[Hypothesis]]:
        vocabulary, steps = decoder.tokenizer.vocabulary, steps_of(decoder)
        mask = next(iter(contexts.values())).mask
        hypotheses = [Hypothesis([], []) for _ in range(len(mask))]
        unfinished, state = hypotheses, steps.start(contexts)
        ids = torch.full((len(mask),), vocabulary.start_id, device=mask.device)
        limit = min(self.max_tokens, decoder.max_tokens - 1)
        stride = 1 if steps is decoder else _TOKENS_BETWEEN_CHECKS
        for first in range(0, limit, stride):
            chosen = []
            for _ in range(min(stride, limit - first)):
                log_probs, best, state = steps.likeliest(ids, state, 1)
                ids = best[:, 0]
                chosen.append((best, log_probs))
            by_row = (torch.cat(each, dim=1).tolist() for each in zip(*chosen, strict=True))
            for hypothesis, tokens, scores in zip(unfinished, *by_row, strict=True):
                length = tokens.index(vocabulary.end_id) + 1 if vocabulary.end_id in tokens else len(tokens)
                hypothesis.ids.extend(tokens[:length])
                hypothesis.log_probs.extend(scores[:length])
            going = [row for row, each in enumerate(unfinished) if each.ids[-1] != vocabulary.end_id]
            if not going:
                break
            if len(going) < len(unfinished):
                rows = torch.tensor(going, device=ids.device)
                unfinished = [unfinished[row] for row in going]
                ids, state = ids[rows], steps.reorder(state, rows)
        return [[hypothesis] for hypothesis in hypotheses]


class Prefix(NamedTuple):
    """A hypothesis that has not ended yet."""

    ids: list[int]
    log_probs: list[float]
    row: int
    """Its row in the decoder's state."""
    number: int = 0
    """Which of an example's samples it is."""


class Candidate(NamedTuple):
    """A prefix, and a token that could come next."""

    prefix: Prefix
    token: int
    log_prob: float


class StepwiseSearch(Search):
    """The loop that beam search and sampling share: extend each prefix by a token that the rules allow.

    Args:
        max_tokens: The longest caption.
        min_tokens: The end marker cannot come before this many others.
        length_penalty: Captions are ranked by log-probability over their length to this power.
        no_repeat_ngram: No run of this many tokens comes twice. 0 allows any.
        grounded: Writes only the names and numbers that the article has.
    """

    def __init__(
        self,
        max_tokens: PositiveInt = 100,
        min_tokens: NonNegativeInt = 0,
        length_penalty: NonNegativeFloat = 1.0,
        no_repeat_ngram: NonNegativeInt = 0,
        grounded: bool = False,
    ) -> None:
        self.max_tokens, self.min_tokens, self.length_penalty = max_tokens, min_tokens, length_penalty
        self.no_repeat_ngram, self.grounded = no_repeat_ngram, grounded

    candidates_each: int
    n_best: int | None = None

    def choose(
        self, candidates: list[list[Candidate]], finished: int, step: int, allows: Callable[[Candidate], bool]
    ) -> Iterator[Candidate]:
        """Picks among one example's candidates, which come by prefix, and likeliest first."""
        raise NotImplementedError

    def search(
        self, decoder: Decoder, contexts: Mapping[str, Context], examples: Sequence[Example] = ()
    ) -> list[list[Hypothesis]]:
        vocabulary, mask = decoder.tokenizer.vocabulary, next(iter(contexts.values())).mask
        rules = [self._rules(decoder, examples[row] if self.grounded else None) for row in range(len(mask))]
        prefixes = [[Prefix([], [], row)] for row in range(len(mask))]
        finished: list[list[Hypothesis]] = [[] for _ in mask]
        ids = torch.full((len(mask),), vocabulary.start_id, device=mask.device)
        steps = steps_of(decoder)
        state, limit = steps.start(contexts), min(self.max_tokens, decoder.max_tokens - 1)
        for step in range(limit):
            best, tokens, state = steps.likeliest(ids, state, self.candidates_each)
            likeliest = [
                list(zip(*row, strict=True)) for row in zip(tokens.tolist(), best.tolist(), strict=True)
            ]
            rows: dict[tuple[int, int], int] = {}  # prefixes with the same tokens share a row
            for own, done, allows in zip(prefixes, finished, rules, strict=True):
                candidates = [[Candidate(prefix, *each) for each in likeliest[prefix.row]] for prefix in own]
                chosen = list(self.choose(candidates, len(done), step, allows)) if own else []
                own.clear()
                # A caption that breaks a rule is better than none.
                for prefix, token, log_prob in chosen if chosen or done else candidates[0][:1]:
                    longer = Hypothesis([*prefix.ids, token], [*prefix.log_probs, log_prob])
                    if token == vocabulary.end_id or step + 1 == limit:
                        done.append(longer)
                    else:
                        own.append(
                            Prefix(*longer, rows.setdefault((prefix.row, token), len(rows)), prefix.number)
                        )
            if not rows:
                break
            kept, ids = torch.tensor(list(rows), device=mask.device).T
            state = steps.reorder(state, kept)
        return [sorted(done, key=self._score, reverse=True)[: self.n_best] for done in finished]

    def _score(self, hypothesis: Hypothesis) -> float:
        return sum(hypothesis.log_probs) / len(hypothesis.ids) ** self.length_penalty

    def _rules(self, decoder: Decoder, example: Example | None) -> Callable[[Candidate], bool]:
        tokenizer, size = decoder.tokenizer, self.no_repeat_ngram
        end_id = tokenizer.vocabulary.end_id
        names = NameRule(Grounds(example.article, example.hints.line), tokenizer) if example else None

        def allows(candidate: Candidate) -> bool:
            ids = [*candidate.prefix.ids, candidate.token]
            if candidate.log_prob == -math.inf:
                return False
            if candidate.token == end_id and len(ids) <= self.min_tokens:
                return False
            if size and any(ids[first : first + size] == ids[-size:] for first in range(len(ids) - size)):
                return False
            return names is None or names.allows(ids)

        return allows


@Search.register("beam")
class BeamSearch(StepwiseSearch):
    """Keeps the likeliest hypotheses. One that ends keeps its place, so a beam of one is greedy.

    Args:
        beam_size: How many hypotheses are kept.
        n_best: How many captions to give.
    """

    needs_pixels = False

    def __init__(self, beam_size: PositiveInt = 4, n_best: PositiveInt = 1, **rules: Any) -> None:
        super().__init__(**rules)
        if n_best > beam_size:
            raise ConfigurationError(f"n_best ({n_best}) cannot be above beam_size ({beam_size}).")
        self.beam_size, self.n_best, self.candidates_each = beam_size, n_best, beam_size + _SPARE_CANDIDATES

    def choose(
        self, candidates: list[list[Candidate]], finished: int, step: int, allows: Callable[[Candidate], bool]
    ) -> Iterator[Candidate]:
        ranked = merge(
            *candidates, key=lambda candidate: -sum(candidate.prefix.log_probs) - candidate.log_prob
        )
        return islice(filter(allows, ranked), self.beam_size - finished)


@Search.register("sample")
class SamplingSearch(StepwiseSearch):
    """Draws captions at random. A photo's are the same in any batch, and at every call with this seed.

    A sample that the rules leave no token for is dropped, so there may be fewer than `samples`.

    Args:
        samples: How many captions to draw for a photo.
        temperature: Below 1, likely tokens get likelier.
        top_k: Only so many of the likeliest tokens can be drawn.
        top_p: Of those, only as many as it takes to reach this probability.
        seed: Of the draws.
    """

    needs_pixels = False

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
        self.candidates_each = top_k

    def choose(
        self, candidates: list[list[Candidate]], finished: int, step: int, allows: Callable[[Candidate], bool]
    ) -> Iterator[Candidate]:
        if step == 0:
            candidates = [
                [each._replace(prefix=each.prefix._replace(number=number)) for each in candidates[0]]
                for number in range(self.samples)
            ]
        noise = _gumbel_noise(self.seed, step, self.samples, self.candidates_each)
        for own in candidates:
            above = accumulate((math.exp(each.log_prob) for each in own), initial=0.0)
            nucleus = [each for each, mass in zip(own, above, strict=False) if mass < self.top_p]
            # Gumbel noise draws without replacement, so the first token that is allowed is a fair draw.
            keys = [
                each.log_prob / self.temperature + noise[each.prefix.number][rank]
                for rank, each in enumerate(nucleus)
            ]
            drawn = (nucleus[rank] for rank in sorted(range(len(keys)), key=keys.__getitem__, reverse=True))
            yield from islice(filter(allows, drawn), 1)


@lru_cache(maxsize=1)
def _gumbel_noise(seed: int, step: int, samples: int, ranks: int) -> list[list[float]]:
    return np.random.default_rng([seed, step]).gumbel(size=(samples, ranks)).tolist()
