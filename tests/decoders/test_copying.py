import random

import pytest
import torch

from tell.config import ConfigurationError, build
from tell.data import Context
from tell.decoders import Decoder
from tell.generation.search import GreedySearch
from tell.text.tokenizer import PretrainedTokenizer
from tests.support import BART, T5

SIZES = {"width": 16, "vocab_size": 2000, "cutoffs": [32]}
WRITERS = {
    "dynamic_conv": {"heads": 2, "ffn_width": 16, "kernel_sizes": [3]},
    "lstm": {"hidden_width": 16, "layers": 1},
}
BEFORE, AFTER, FILLER = 3, 4, 5


def make_decoder(kind, copy=True):
    torch.manual_seed(0)
    writer = {"type": kind, "dropout": 0} | SIZES | WRITERS[kind]
    section = {"type": "copy", "decoder": writer, "pointer_width": 8} if copy else writer
    return build(Decoder, section, context_widths={"article": 4})


def articles(names, draw):
    """Each has a name of three tokens, whose vectors say only where it starts and ends."""
    rows = []
    for name in names:
        left, right = draw.randrange(4), draw.randrange(1, 4)
        ids, roles = [*[FILLER] * left, *name, *[FILLER] * right], [*[0] * left, 1, 2, 2, *[0] * right]
        rows.append({"vectors": torch.eye(4)[roles], "token_ids": torch.tensor(ids)})
    return {"article": Context.collate(rows)}, torch.tensor([[0, BEFORE, *name, AFTER, 2] for name in names])


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("copy", [True, False])
def test_a_name_of_tokens_never_trained_on_comes_out_whole_only_by_copying(kind, copy):
    decoder, draw = make_decoder(kind, copy), random.Random(0)
    optimizer = torch.optim.Adam(decoder.parameters(), 0.02)
    for _ in range(80):
        contexts, captions = articles([draw.sample(range(32, 1900), 3) for _ in range(16)], draw)
        optimizer.zero_grad()
        (-decoder(captions, contexts).log_probs.mean()).backward()
        optimizer.step()
    contexts, captions = articles([draw.sample(range(1900, 2000), 3) for _ in range(10)], draw)
    found = GreedySearch(8).search(decoder.eval(), contexts)
    right = sum(best.ids == caption[1:].tolist() for (best,), caption in zip(found, captions, strict=True))
    assert right == (10 if copy else 0)


def test_the_likelihood_is_the_mixture_of_writing_and_of_every_place_that_has_the_token():
    decoder = make_decoder("dynamic_conv").eval()
    torch.nn.init.zeros_(decoder.query[1].weight), torch.nn.init.zeros_(decoder.query[1].bias)
    decoder.controls.bias.data = torch.tensor([0.5, 0, 0, 0])
    contexts = {
        "article": Context.collate([{"vectors": torch.randn(4, 4), "token_ids": torch.tensor([7, 8, 7, 9])}])
    }
    ids, gate = torch.tensor([[0, 7, 9, 20]]), torch.tensor(0.5).sigmoid()
    expected = gate * decoder.decoder(ids, contexts).log_probs.exp() + (1 - gate) * torch.tensor(
        [0.5, 0.25, 0]
    )
    torch.testing.assert_close(decoder(ids, contexts).log_probs.exp(), expected)


def test_a_source_without_tokens_or_with_other_ids_is_refused():
    decoder = make_decoder("lstm")
    with pytest.raises(ConfigurationError, match="no tokens to copy"):
        decoder.start({"article": Context.collate([{"vectors": torch.zeros(2, 4)}])})
    decoder.check_tokenizers({"article": PretrainedTokenizer(BART)})
    with pytest.raises(ConfigurationError, match="other token ids"):
        decoder.check_tokenizers({"article": PretrainedTokenizer(T5)})
