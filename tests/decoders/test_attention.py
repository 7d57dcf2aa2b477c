"""The weights that a decoder reports are the ones that it reads by."""

from functools import partial

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM

from tell.config import build
from tell.data import Context
from tell.decoders import Decoder
from tell.decoders.attention import ContextAttention, ContextSource
from tell.decoders.decoder import Rows
from tell.decoders.lstm import DotAttention, recurrent_map
from tell.models import Model
from tests.support import batch_of, generator_model, text_example

SMALL = {"width": 16, "vocab_size": 12, "cutoffs": [4, 8]}
CONVOLUTION = {"type": "dynamic_conv", "heads": 2, "ffn_width": 8, "kernel_sizes": [1, 3]} | SMALL
LSTM = {"type": "lstm", "hidden_width": 24, "layers": 2} | SMALL
IDS = torch.tensor([[0, 5, 9, 3, 11, 2]] * 2)


@pytest.fixture(autouse=True)
def seeded_and_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def make_contexts():
    text = [{"vectors": torch.randn(size, 16), "token_ids": torch.arange(3, 3 + size)} for size in (7, 4)]
    faces = [{"vectors": torch.randn(size, 6)} for size in (0, 4)]
    return {"article": Context.collate(text), "faces": Context.collate(faces)}


def make_decoder(section):
    decoder = build(Decoder, section, context_widths={"article": 16, "faces": 6})
    decoder.load_pretrained()
    return decoder.eval()


@pytest.mark.parametrize("copy", [False, True])
@pytest.mark.parametrize("kind", ["dynamic_conv", "lstm", "bart", "t5"])
def test_weights_skip_padding_and_depend_on_no_later_token_and_no_other_row(generators, kind, copy):
    generator = {"type": "seq2seq", "name": generators.get(kind), "pool": {"faces": 2}}
    section = {"dynamic_conv": CONVOLUTION, "lstm": LSTM}.get(kind, generator)
    decoder, contexts = (
        make_decoder({"type": "copy", "decoder": section} if copy else section),
        make_contexts(),
    )
    before = decoder(IDS, contexts).log_probs
    weights = decoder.attention(IDS, contexts)
    alone = decoder.attention(IDS[1:, :4], {name: each.row(1) for name, each in contexts.items()})
    for name, context in contexts.items():
        assert torch.equal(weights[name] > 0, context.mask[:, None].expand(-1, 5, -1))
        assert weights[name].sum(dim=-1).max() <= 1 + 1e-5
        torch.testing.assert_close(alone[name], weights[name][1:, :3])
    assert torch.equal(decoder(IDS, contexts).log_probs, before)


@pytest.mark.parametrize("folded", [False, True])
def test_the_papers_attention_is_the_mean_of_its_values_by_the_weights(monkeypatch, folded):
    attention, x, contexts = ContextAttention(16, 16, 1, dropout=0), torch.randn(2, 3, 16), make_contexts()
    monkeypatch.setattr(attention, "folding_pays", lambda *_: folded)
    attention.slot_value.zero_()
    source = ContextSource.of(contexts["article"])
    inputs = (x, source, attention.remember(source, queries=3), Rows.of(contexts))
    expected = attention.output(attention.weights(*inputs) @ attention.value(source.vectors))
    torch.testing.assert_close(attention(*inputs), expected)


def test_the_lstms_attention_is_too():
    attention, context, hidden, seen = DotAttention(8, 16), make_contexts()["article"], torch.randn(2, 8), []
    read = attention.over(
        context, Rows.of({"article": context}), partial(recurrent_map, length=1, rows=len(hidden)), seen
    )(hidden)
    expected = attention.output(torch.cat([(seen[0] @ context.vectors)[:, 0], hidden], dim=-1)).tanh()
    torch.testing.assert_close(read, expected)


@pytest.mark.parametrize("kind", ["bart", "t5"])
def test_a_generators_weights_are_those_that_transformers_reports(generators, kind):
    model = build(Model, generator_model(generators[kind]))
    model.load_pretrained()
    examples = [text_example("Ann Lee opened the bridge."), text_example("Rain.")]
    contexts = model.eval().encode(batch_of(model, examples))
    ids, article = torch.tensor([model.caption_ids("Ann Lee in Leeds.")] * 2), contexts["article"]
    theirs = AutoModelForSeq2SeqLM.from_pretrained(generators[kind], attn_implementation="eager")
    opening = int(kind == "bart")
    labels = ids[:, 1 - opening :].contiguous()
    layers = theirs(article.token_ids, article.mask, labels=labels, output_attentions=True).cross_attentions
    expected = torch.stack(layers).mean(dim=(0, 2))[:, opening:]
    torch.testing.assert_close(model.decoder.attention(ids, contexts)["article"], expected)


def test_a_pooled_vectors_weight_is_shared_by_its_members(generators):
    decoder = make_decoder({"type": "seq2seq", "name": generators["bart"], "pool": {"faces": 2}})
    first, second, third, fourth = decoder.attention(IDS, make_contexts())["faces"][1].T
    assert torch.equal(first, second) and torch.equal(third, fourth) and not torch.equal(first, third)


@pytest.mark.parametrize("inner_tells", [True, False])
def test_a_copied_token_points_at_where_it_stands(monkeypatch, inner_tells):
    decoder = make_decoder({"type": "copy", "decoder": CONVOLUTION})
    decoder.controls.bias[0] = -20  # always copies, if it can
    if not inner_tells:
        monkeypatch.setattr(type(decoder.decoder), "attention", Decoder.attention)
    weights = decoder.attention(IDS, make_contexts())["article"][0]
    torch.testing.assert_close(weights[:3], torch.eye(7)[[5 - 3, 9 - 3, 3 - 3]])
    assert (weights[3].sum() > 1e-3) == inner_tells  # 11 is not in the article, so it was written
