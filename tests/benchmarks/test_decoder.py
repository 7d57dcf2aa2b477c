"""The benchmark's baseline computes what the product does, and its workload is the one that it states."""

import json
from bisect import bisect
from copy import deepcopy

import pytest
import torch

from benchmarks import decoder, measuring
from benchmarks.baseline import PlainBertAdam
from benchmarks.workload import BANDS, Workload
from tell.decoders.attention import ContextSource
from tell.training.optimizers import BertAdam
from tests.support import ROOT

CUTOFFS = [40, 70]
SMALL = {"width": 128, "vocab_size": 100, "cutoffs": CUTOFFS}
CONVOLUTION, LSTM = {"heads": 1, "ffn_width": 8, "kernel_sizes": [3, 7]}, {"hidden_width": 24, "layers": 2}
POSITIONS = {"article": 200, "image": 5, "faces": 0, "objects": 3}


@pytest.fixture(autouse=True)
def without_the_matmul(monkeypatch):
    monkeypatch.setattr(measuring, "matmul_rate", lambda: 1.0)


def make_workload(row="9_transformer_objects"):
    sizes = SMALL | (LSTM if "lstm" in row else CONVOLUTION)
    overrides = json.dumps({f"model.decoder.{key}": value for key, value in sizes.items()})
    return Workload(ROOT / "expt/nytimes" / row / "config.yaml", overrides, POSITIONS)


@pytest.mark.parametrize("row", ["1_lstm_glove", "2_transformer_glove", "9_transformer_objects"])
def test_the_baseline_gives_our_tokens_loss_and_gradients(row):
    workload = make_workload(row)
    with torch.no_grad():
        for parameter in workload.model.parameters():  # biases start at zero, which would hide a lost one
            parameter += 0.01 * torch.randn_like(parameter)
    differences = decoder.compare_generation(workload)[1] | decoder.compare_training(workload)
    assert max(differences.values()) < 1e-4, differences


def test_those_sizes_fold_the_article_as_the_full_ones_do():
    workload = make_workload()
    contexts = workload.extracted(1, mixed=True)
    assert (
        workload.decoder.blocks[0]
        .attentions["article"]
        .folding_pays(ContextSource.of(contexts["article"]), 25)
    )


def test_the_comparison_notices_a_difference():
    workload = make_workload()
    workload.decoder.blocks[0].attentions["article"].register_forward_hook(lambda *call: call[-1] * 0.5)
    differences = decoder.compare_generation(workload)[1] | decoder.compare_training(workload)
    assert all(differences[name] > decoder.TOLERANCES[name] for name in ("log_probs", "gradients"))


def test_the_baselines_update_is_ours():
    ours = torch.nn.Linear(4, 3)
    theirs = deepcopy(ours)
    optimizers = {ours: BertAdam(ours.named_parameters(), lr=0.1), theirs: PlainBertAdam(theirs, lr=0.1)}
    for inputs in torch.randn(3, 4):
        for layer, optimizer in optimizers.items():
            layer.zero_grad()
            layer(inputs).square().sum().backward()
            optimizer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_targets_and_generated_tokens_have_the_stated_mix_of_bands():
    workload = make_workload()
    with workload.steered(3):
        generated = [each.ids for each in workload.generate(workload.extracted(3, mixed=True))]
    for ids in generated + workload.captions(3)[:, 1:].tolist():
        assert sorted(bisect(CUTOFFS, each) for each in ids) == BANDS


def test_the_timed_step_trains_every_parameter():
    workload = make_workload()
    before, (train, validate) = deepcopy(workload.model.state_dict()), workload.steps(2)
    loss = validate()
    train()
    assert validate()[0, 0] < loss[0, 0]  # the sums, of the caption's loss
    unchanged = [name for name, each in workload.model.named_parameters() if each.equal(before[name])]
    assert all(".faces." in name for name in unchanged)  # there are none
