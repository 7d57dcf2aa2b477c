from collections.abc import Mapping, Sequence

import torch

from tell.config.scalars import PositiveInt
from tell.data import Context, Example
from tell.decoders import Decoder
from tell.generation.search import Hypothesis, Search


@Search.register("greedy")
class GreedySearch(Search):
    """Takes the likeliest token, until the end marker or `max_tokens`. Finished rows leave the batch.

    Args:
        max_tokens: The longest caption.
    """

    def __init__(self, max_tokens: PositiveInt = 100) -> None:
        self.max_tokens = max_tokens

    def search(
        self, decoder: Decoder, contexts: Mapping[str, Context], examples: Sequence[Example] = ()
    ) -> list[list[Hypothesis]]:
        vocabulary = decoder.tokenizer.vocabulary
        mask = next(iter(contexts.values())).mask
        hypotheses = [Hypothesis([], []) for _ in mask]
        unfinished, state = hypotheses, decoder.start(contexts)
        ids = torch.full((len(mask),), vocabulary.start_id, device=mask.device)
        for _ in range(min(self.max_tokens, decoder.max_tokens - 1)):
            log_probs, ids, state = decoder.likeliest(ids, state, 1)
            log_probs, ids = log_probs[:, 0], ids[:, 0]
            for hypothesis, token, log_prob in zip(unfinished, ids.tolist(), log_probs.tolist(), strict=True):
                hypothesis.ids.append(token)
                hypothesis.log_probs.append(log_prob)
            going = [row for row, each in enumerate(unfinished) if each.ids[-1] != vocabulary.end_id]
            if not going:
                break
            if len(going) < len(unfinished):
                rows = torch.tensor(going, device=ids.device)
                unfinished, ids, state = (
                    [unfinished[row] for row in going],
                    ids[rows],
                    decoder.reorder(state, rows),
                )
        return [[hypothesis] for hypothesis in hypotheses]
