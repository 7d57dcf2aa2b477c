"""The pretrained generator, alone and inside the copying decoder."""

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from tell.common import ConfigurationError
from tell.config import build
from tell.data import Context
from tell.decoders.seq2seq import ContextProjection
from tell.generation import Search
from tell.models import Model
from tests.support import BART, ROBERTA, T5, batch_of, generator_model, text_example

TEXTS = [
    "Mayor Ann Lee opened the new bridge in Leeds on Monday.",
    "It rained.",
    "translate English to German: Good day.",
]
EXAMPLES = [text_example(text) for text in TEXTS]
every_kind = pytest.mark.parametrize("kind", ["bart", "t5"])
with_and_without_copying = pytest.mark.parametrize("copy", [False, True])


def make_model(name, **options):
    torch.manual_seed(0)
    model = build(Model, generator_model(name, **options))
    model.load_pretrained()
    return model.eval()


def trainable(model):
    return {name for name, parameter in model.named_parameters() if parameter.requires_grad}


@pytest.mark.parametrize("name", [BART, T5])
@torch.no_grad()
def test_a_real_model_scores_and_writes_as_in_transformers(name):
    ours, theirs = make_model(name), AutoModelForSeq2SeqLM.from_pretrained(name)
    inputs = AutoTokenizer.from_pretrained(name)(TEXTS, padding=True, return_tensors="pt")
    settings = {"num_beams": 1, "no_repeat_ngram_size": 0, "forced_eos_token_id": None}
    opening = 2 if name == BART else 1
    expected = theirs.generate(**inputs, max_new_tokens=5 + opening, **settings)[:, opening:]
    found, _ = ours.find_captions(
        batch_of(ours, EXAMPLES), build(Search, {"type": "beam", "beam_size": 1, "max_tokens": 6})
    )
    decode = ours.decoder.tokenizer.decode
    assert [decode(best.ids) for (best,) in found] == [decode(row.tolist()) for row in expected]

    ids = torch.tensor([ours.caption_ids("Ann Lee in Leeds.")] * 3)
    labels = ids[:, 2 - opening :].contiguous()
    logits = theirs(**inputs, labels=labels).logits.log_softmax(-1)
    log_probs = logits.gather(-1, labels[..., None])[:, opening - 1 :, 0]
    torch.testing.assert_close(
        ours.decoder(ids, ours.encode(batch_of(ours, EXAMPLES))).log_probs, log_probs, atol=1e-3, rtol=0
    )


@every_kind
@with_and_without_copying
@torch.no_grad()
def test_stepping_equals_teacher_forcing_of_one_example_however_rows_are_reordered(generators, kind, copy):
    model = make_model(generators[kind], copy=copy)
    decoder, ids = model.decoder, torch.tensor([model.caption_ids("Mayor Ann Lee in York")])
    alone = torch.cat([decoder(ids, model.encode(batch_of(model, [each]))).log_probs for each in EXAMPLES])
    state, owners = decoder.start(model.encode(batch_of(model, EXAMPLES))), torch.arange(3)
    for position, order in enumerate([[2, 0, 1, 0], [1, 1, 0, 2, 3], [2, 3, 0], [2, 0, 1], [1, 1]]):
        state, owners = decoder.reorder(state, torch.tensor(order)), owners[order]
        prediction, state = decoder.step(ids[0, position].expand(len(order)), state)
        torch.testing.assert_close(
            prediction.log_probs.exp().sum(-1), torch.ones(len(order)), atol=1e-4, rtol=0
        )
        torch.testing.assert_close(prediction.log_probs[:, ids[0, position + 1]], alone[owners, position])


@every_kind
@pytest.mark.parametrize(
    "tuning", [{}, {"freeze_layers": 1}, {"lora": {"rank": 2}}, {"freeze_embeddings": False}]
)
def test_just_what_is_trained_gets_a_gradient_and_is_saved(generators, kind, tuning):
    model = make_model(generators[kind], tuning=tuning, copy=True).train()
    with torch.autocast("cpu", torch.bfloat16):
        (loss,) = model(batch_of(model, EXAMPLES, [model.caption_ids(text) for text in TEXTS])).values()
    loss.sum.backward()
    with_gradient = {
        name
        for name, each in model.named_parameters()
        if each.grad is not None and each.grad.isfinite().all()
    }
    assert with_gradient == trainable(model) == set(model.state_dict())
    pretrained = {name for name in with_gradient if ".pretrained." in name}
    assert any(".layers.0." in name or ".block.0." in name for name in pretrained) != (
        "freeze_layers" in tuning
    )
    assert all(".lora_" in name for name in pretrained) == ("lora" in tuning)
    assert any("embed_tokens" in name for name in pretrained) == ("freeze_embeddings" in tuning)
    unloaded = build(Model, generator_model(generators[kind], tuning, copy=True))
    assert unloaded.trainable_parameters() == model.trainable_parameters()


@pytest.mark.parametrize(
    ("tuning", "message"),
    [
        ({"freeze_layers": 3}, "has 2 layers"),
        ({"freeze_layers": 2, "lora": {}}, "every layer is frozen"),
        ({"lora": {"modules": ["query"]}}, "has no 'query'.*q_proj"),
    ],
)
def test_tuning_that_does_not_fit_is_refused(generators, tuning, message):
    with pytest.raises(ConfigurationError, match=message):
        build(Model, generator_model(generators["bart"], tuning))


def test_a_model_of_another_kind_is_refused():
    with pytest.raises(ConfigurationError, match="no sequence-to-sequence model"):
        build(Model, generator_model(ROBERTA))


@pytest.mark.parametrize("pool", [None, 1, 2])
def test_a_projection_ignores_padding_and_tells_none_from_some(pool):
    projection, rows = (
        ContextProjection(6, 4, pool, 0.0),
        [{"vectors": torch.randn(count, 6)} for count in (5, 0, 1)],
    )
    together = projection(Context.collate(rows))
    for index, row in enumerate(rows):
        alone = projection(Context.collate([row]))
        torch.testing.assert_close(together.vectors[index][together.mask[index]], alone.vectors[alone.mask])
    assert together.mask.sum(1).tolist() == [1 + (pool or 5), 1, 2]
