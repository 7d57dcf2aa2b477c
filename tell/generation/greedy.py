from collections.abc import Mapping, Sequence

import torch

from tell.config.schema import PositiveInt
from tell.data import Context, Example
from tell.decoders import Decoder
from tell.decoders.captured import steps_of
from tell.generation.search import Hypothesis, Search

_TOKENS_BETWEEN_LOOKS = 5  # a GPU idles while the host looks for finished captions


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
        vocabulary, steps = decoder.tokenizer.vocabulary, steps_of(decoder)
        mask = next(iter(contexts.values())).mask
        hypotheses = [Hypothesis([], []) for _ in range(len(mask))]
        unfinished, state = hypotheses, steps.start(contexts)
        ids = torch.full((len(mask),), vocabulary.start_id, device=mask.device)
        limit = min(self.max_tokens, decoder.max_tokens - 1)
        stride = 1 if steps is decoder else _TOKENS_BETWEEN_LOOKS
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
