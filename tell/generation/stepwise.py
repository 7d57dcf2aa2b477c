"""The loop that beam search and sampling share: extend every draft by a token that the rules allow."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import torch

from tell.config.schema import NonNegativeFloat, NonNegativeInt, PositiveInt
from tell.data import Context, Example
from tell.data.grounding import Grounds
from tell.decoders import Decoder
from tell.decoders.captured import steps_of
from tell.generation.name_rule import NameRule
from tell.generation.search import Hypothesis, Search


class Draft(NamedTuple):
    ids: list[int]
    log_probs: list[float]
    row: int
    """In the decoder's state."""
    number: int = 0
    """Tells an example's drafts apart, for a search that needs to."""


class Option(NamedTuple):
    """A draft, and a token that could come next."""

    draft: Draft
    token: int
    log_prob: float


class StepwiseSearch(Search):
    """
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

    options_per_draft: int
    n_best: int | None = None

    def choose(
        self, options: list[list[Option]], finished: int, step: int, allows: Callable[[Option], bool]
    ) -> Iterator[Option]:
        """The next drafts of one example, from each present draft's options, which come likeliest first."""
        raise NotImplementedError

    def search(
        self, decoder: Decoder, contexts: Mapping[str, Context], examples: Sequence[Example] = ()
    ) -> list[list[Hypothesis]]:
        vocabulary, mask = decoder.tokenizer.vocabulary, next(iter(contexts.values())).mask
        rules = [self._rules(decoder, examples[row] if self.grounded else None) for row in range(len(mask))]
        drafts = [[Draft([], [], row)] for row in range(len(mask))]
        finished: list[list[Hypothesis]] = [[] for _ in mask]
        ids = torch.full((len(mask),), vocabulary.start_id, device=mask.device)
        steps = steps_of(decoder)
        state, limit = steps.start(contexts), min(self.max_tokens, decoder.max_tokens - 1)
        for step in range(limit):
            best, tokens, state = steps.likeliest(ids, state, self.options_per_draft)
            likeliest = [
                list(zip(*row, strict=True)) for row in zip(tokens.tolist(), best.tolist(), strict=True)
            ]
            rows: dict[tuple[int, int], int] = {}  # drafts with the same tokens share a row
            for own, done, allows in zip(drafts, finished, rules, strict=True):
                options = [[Option(draft, *each) for each in likeliest[draft.row]] for draft in own]
                chosen = list(self.choose(options, len(done), step, allows)) if own else []
                own.clear()
                # A caption that breaks a rule is better than none.
                for draft, token, log_prob in chosen if chosen or done else options[0][:1]:
                    longer = Hypothesis([*draft.ids, token], [*draft.log_probs, log_prob])
                    if token == vocabulary.end_id or step + 1 == limit:
                        done.append(longer)
                    else:
                        own.append(
                            Draft(*longer, rows.setdefault((draft.row, token), len(rows)), draft.number)
                        )
            if not rows:
                break
            kept, ids = torch.tensor(list(rows), device=mask.device).T
            state = steps.reorder(state, kept)
        return [sorted(done, key=self._merit, reverse=True)[: self.n_best] for done in finished]

    def _merit(self, hypothesis: Hypothesis) -> float:
        return sum(hypothesis.log_probs) / len(hypothesis.ids) ** self.length_penalty

    def _rules(self, decoder: Decoder, example: Example | None) -> Callable[[Option], bool]:
        tokenizer, size = decoder.tokenizer, self.no_repeat_ngram
        end_id = tokenizer.vocabulary.end_id
        names = NameRule(Grounds(example.article, example.hints.line), tokenizer) if example else None

        def allows(option: Option) -> bool:
            ids = [*option.draft.ids, option.token]
            if option.log_prob == -math.inf:
                return False
            if option.token == end_id and len(ids) <= self.min_tokens:
                return False
            if size and any(ids[first : first + size] == ids[-size:] for first in range(len(ids) - size)):
                return False
            return names is None or names.allows(ids)

        return allows
