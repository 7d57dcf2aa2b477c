"""Our model against the original implementation's outputs."""

import json
import math
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from tell.common import TellError
from tell.config import build
from tell.data import Context
from tell.encoders import Encoder
from tell.encoders.article import LayerMix
from tell.generation.greedy import GreedySearch
from tell.model import Model
from tell.reference.weights import translate_weights
from tests.support import outside_cases


class Given(Encoder):
    """Stands where a frozen encoder would, for the cases' own input tensors."""

    def __init__(self, width: int, layers: int | None = None):
        super().__init__()
        self.width = width
        self.mix = LayerMix(layers) if layers else None

    def forward(self, examples, extracted):
        return replace(extracted, vectors=self.mix(extracted.vectors)) if self.mix else extracted


Encoder.register("given")(Given)


def ours(context):
    return {"obj": "objects"}.get(context, context)


def read_json(path):
    return json.loads(path.read_text())


def load_case(folder):
    sizes, case = read_json(folder / "sizes.json"), load_file(folder / "case.safetensors")
    encoders, extracted = {}, {}
    for name in sizes["contexts"]:
        mixed = name == "article" and sizes["layer_mix"]
        vectors = case["in.article_layers"].permute(1, 2, 0, 3) if mixed else case[f"in.{name}"]
        padding = case.get(f"in.{name}_pad", torch.zeros(vectors.shape[:2]))
        extracted[ours(name)] = Context(vectors, ~padding.bool())
        layers = sizes["mixed_layers"] if mixed else None
        encoders[ours(name)] = {"type": "given", "width": sizes["context_widths"][name], "layers": layers}
    decoder = {
        key: sizes[key] for key in ("width", "heads", "ffn_width", "kernel_sizes", "vocab_size", "cutoffs")
    }
    decoder["band_factor"] = sizes["adaptive_factor"]
    model = build(Model, {"encoders": encoders, "contexts": list(encoders), "decoder": decoder}).eval()
    computed_positions = model.decoder.positions.table.clone()
    model.load_state_dict(translate_weights(load_file(folder / "state.safetensors")))
    close(computed_positions[2:], model.decoder.positions.table[2:])
    return model, extracted, case, sizes


def close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


def is_convolution(folder):
    return (folder / "sizes.json").exists() and read_json(folder / "sizes.json")["decoder"] == "dynamic_conv"


@pytest.mark.reference
@pytest.mark.parametrize("folder", outside_cases("reference/golden/*", is_convolution))
def test_golden_case(folder):
    model, extracted, case, sizes = load_case(folder)
    ids, decoder = case["in.caption_ids"], model.decoder
    targets = ids[:, 1:]
    real = targets != sizes["pad_id"]

    prediction = decoder(ids, model.encode([], extracted))
    close(prediction.hidden[real], case["out.hidden"][real])
    close(decoder.vocabulary.log_probs(prediction.hidden)[real], case["out.log_probs"][real])

    captions = [row[row != sizes["pad_id"]].tolist() for row in ids]
    assert sum(len(caption) - 1 for caption in captions) == case["out.n_targets"]
    close(model([], extracted, captions) / case["out.n_targets"], case["out.loss_all_terms"])

    with torch.no_grad():
        found = GreedySearch(sizes["max_new_tokens"]).search(decoder, model.encode([], extracted))
    for (best,), expected, log_probs in zip(
        found, case["out.greedy_ids"], case["out.greedy_log_probs"], strict=True
    ):
        padding = [sizes["pad_id"]] * (len(expected) - 1 - len(best.ids))
        assert [sizes["bos_id"], *best.ids, *padding] == expected.tolist()
        close(torch.tensor(best.log_probs), log_probs[: len(best.ids)])

    loss = defective_loss(decoder, prediction, targets, real)
    close(loss[None], case["out.loss"])
    loss.backward()
    parameters, state = dict(model.named_parameters()), load_file(folder / "state.safetensors")
    for key, expected in read_json(folder / "grad_norms.json").items():
        gradients = [parameters[name].grad.flatten() for name in translate_weights({key: state[key]})]
        assert torch.cat(gradients).norm().item() == pytest.approx(expected, rel=1e-3, abs=1e-5), key


def defective_loss(decoder, prediction, targets, real):
    """The original counts only the head's term for the second id of each tail band."""
    log_probs, everything = prediction.log_probs, decoder.vocabulary.log_probs(prediction.hidden)
    for start, stop in decoder.vocabulary.bands[1:]:
        log_probs = torch.where(targets == start + 1, everything[..., start:stop].logsumexp(-1), log_probs)
    return -log_probs[real].mean() / math.log(2)


def test_packed_attention_is_split_and_frozen_encoders_are_dropped():
    packed = torch.arange(6.0)
    weights = translate_weights(
        {"decoder.layers.1.context_attns.obj.in_proj_bias": packed, "resnet.conv1.weight": packed}
    )
    assert {name: tensor.tolist() for name, tensor in weights.items()} == {
        "decoder.blocks.1.attentions.objects.query.bias": [0, 1],
        "decoder.blocks.1.attentions.objects.key.bias": [2, 3],
        "decoder.blocks.1.attentions.objects.value.bias": [4, 5],
    }


def test_an_unknown_weight_is_refused_by_name():
    with pytest.raises(TellError, match=r"decoder\.h\.0"):
        translate_weights({"decoder.h.0": torch.zeros(1)})
