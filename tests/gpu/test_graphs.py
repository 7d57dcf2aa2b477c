"""Replayed graphs give what eager code gives, and what cannot be captured runs eagerly and says so."""

import json
import math
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from torch._dynamo.utils import counters

from tell import load
from tell.common import cuda
from tell.common.graphs import Graphed
from tell.config import build
from tell.data import Context
from tell.decoders import Decoder
from tell.decoders.attention import ContextAttention
from tell.decoders.decoder import capture_steps
from tell.generation import Search
from tell.models import TransformAndTell
from tell.training import step as stepper
from tell.training.run import TrainingJob
from tell.training.step import Stepper
from tell.training.workflow import train, train_all
from tests.gpu.stand_in import Rerunning
from tests.gpu.support import needs_gpu, small_config
from tests.models.parts import PARTS, HostData
from tests.support import scale_loss
from tests.training.test_trainer import interrupt, last_weights

STEP, UPDATE, TEXT = "the training step", "the update", "the frozen text encoder"


def config_for(gpu, model="dynamic_conv", changes=None):
    """12 steps, with dropout."""
    dropout = "model.encoders.article.tuning.dropout" if model == "bart" else "model.decoder.dropout"
    settings = {"trainer.device": gpu.device, "trainer.static_shapes": True, "trainer.num_epochs": 3}
    return small_config(model, settings | {dropout: 0.1, "model.max_caption_tokens": 12} | (changes or {}))


@contextmanager
def without_graphs():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cuda, "gpu_of", lambda _: None)
        yield


def assert_as_if_eager(config, folder="run", atol=1e-5):
    with without_graphs():
        expected = train(config, Path("eager", folder))
    found = json.loads(Path(folder, "metrics.json").read_text())
    if config["trainer"]["device"] == "cuda":  # which adds in no fixed order
        atol = max(atol, 2e-3)
    for key in ("steps", "skipped_steps", "training_loss", "best_validation_loss"):
        assert found[key] == pytest.approx(expected[key], abs=atol), key
    torch.testing.assert_close(last_weights(folder), last_weights(Path("eager", folder)), atol=atol, rtol=0)


def complaints(caplog):
    return [each for each in caplog.messages if "eagerly" in each or "not compiled" in each]


@pytest.mark.parametrize(
    ("model", "changes"),
    [
        ("dynamic_conv", {"trainer.grad_norm": 0.5, "model.contexts": ["article", "image"]}),
        ("dynamic_conv", {"trainer.optimizer.type": "adamw", "data_loader.micro_batch_size": 2}),
        ("dynamic_conv", {"model.type": f"{PARTS}.WithSecondLoss", "data_loader.micro_batch_size": 2}),
        ("dynamic_conv", {"trainer.precision": "fp16"}),
        ("dynamic_conv", {"trainer.freeze_mix_after": 0.25, "store": {"path": "store", "max_gb": 1}}),
        ("lstm", {"trainer.precision": "bf16"}),
        ("bart", {"data_loader.batch_size": 1, "data_loader.examples_per_epoch": 3}),
    ],
    ids=["plain", "adamw in parts", "two losses", "fp16", "frozen mix", "lstm", "bart"],
)
def test_a_replayed_run_ends_as_the_eager_one(gpu, model, changes, caplog):
    config = config_for(gpu, model, changes)
    train(config, Path("run"))
    assert not complaints(caplog)
    assert gpu.replays[STEP] >= 4 and gpu.replays[UPDATE] >= 6 and gpu.replays["the validation step"]
    assert bool(gpu.replays[TEXT]) == (model != "bart")
    assert_as_if_eager(config)


def test_a_replayed_step_that_is_not_finite_is_skipped_and_counted(gpu, monkeypatch):
    factor, forward, step = torch.ones((), device=gpu.device), TransformAndTell.forward, Stepper.train

    def poisoned(self, feed, batch, number, *rest):
        factor.fill_(math.nan if number in (2, 9) else 1)  # as a graph is checked, and once it is trusted
        return step(self, feed, batch, number, *rest)

    monkeypatch.setattr(TransformAndTell, "forward", lambda *inputs: scale_loss(forward(*inputs), factor))
    monkeypatch.setattr(Stepper, "train", poisoned)
    assert train(config_for(gpu), Path("run"))["skipped_steps"] == 2 and gpu.replays[UPDATE] == 10
    assert_as_if_eager(config_for(gpu))


def test_a_run_goes_on_after_a_stop(gpu, monkeypatch):
    config = config_for(gpu, changes={"trainer.checkpoint_minutes": 0, "trainer.optimizer.type": "adamw"})
    interrupt(config, "run", 6, monkeypatch)
    gpu.replays.clear()
    train(config, Path("run"), recover=True)
    assert gpu.replays[STEP] and gpu.replays[UPDATE]
    assert_as_if_eager(config)


def test_runs_in_lockstep_share_the_frozen_encoders_graph(gpu):
    changes = {"mixed": {}, "last": {"model.encoders.article.layer_mix": False}}
    configs = {name: config_for(gpu, changes=each) for name, each in changes.items()}
    train_all([TrainingJob(config, Path(name)) for name, config in configs.items()])
    assert 0 < gpu.replays[TEXT] <= 12 + 3 and gpu.replays[UPDATE] == 2 * 10
    for name, config in configs.items():
        assert_as_if_eager(config, name)


def test_a_parameter_that_is_first_used_late_is_updated_too(gpu):
    changes = {"model.encoders.article.type": f"{PARTS}.LateParameter", "data_loader.examples_per_epoch": 16}
    config = config_for(gpu, changes=changes | {"trainer.num_examples": 18})
    train(config, Path("run"))
    assert last_weights("run")["encoders.article.shift"].any()
    assert_as_if_eager(config)


@pytest.mark.parametrize(
    ("part", "reasons"),
    [
        ("Undeclared", ["Undeclared cannot be captured"]),
        ("Waiting", ["The training step runs eagerly", "The validation step runs eagerly"]),
        (
            "HostData",
            ["training step runs eagerly, which is slower: its graph gave other", "validation step"],
        ),
    ],
)
def test_what_cannot_be_captured_runs_eagerly_and_says_so_once(gpu, part, reasons, monkeypatch, caplog):
    step = Stepper.train

    def with_new_host_data(self, feed, batch, number, *rest):
        monkeypatch.setattr(HostData, "factor", 1.0 + number)
        return step(self, feed, batch, number, *rest)

    monkeypatch.setattr(Stepper, "train", with_new_host_data)
    config = config_for(gpu, changes={"model.encoders.article.type": f"{PARTS}.{part}"})
    train(config, Path("run"))
    assert len(complaints(caplog)) == len(reasons) and all(each in caplog.text for each in reasons)
    assert gpu.replays[STEP] == (part == "HostData") and gpu.replays[TEXT]
    assert_as_if_eager(config)


def test_a_result_outlives_later_replays_and_each_shape_has_its_graph(gpu):
    calls, device = [], torch.device(gpu.device)
    double = Graphed(lambda x: calls.append(x) or {"twice": 2 * x}, "doubling", device)
    inputs = [torch.full((1 + number % 2,), float(number), device=device) for number in range(12)]
    results = [double(each)["twice"] for each in inputs[:6]]
    calls.clear()
    results += [double(each)["twice"] for each in inputs[6:]]
    assert not calls and [each.tolist() for each in results] == [(2 * each).tolist() for each in inputs]


@needs_gpu
def test_a_graph_outlives_another_that_is_dropped():
    x = torch.randn(32768, 640, device="cuda", dtype=torch.float16)
    kept, dropped = (Graphed(lambda x: x.T @ x, "a product", x.device) for _ in range(2))
    for _ in range(3):
        expected, _ = kept(x), dropped(x)
    dropped.forget()
    torch.cuda.empty_cache()
    assert kept(x).equal(expected)


SIZES = {"width": 16, "vocab_size": 256, "cutoffs": [64, 110], "tokenizer": {"type": f"{PARTS}.Letters"}}
CONVOLUTION = {"type": "dynamic_conv", "heads": 2, "ffn_width": 16, "kernel_sizes": [3]} | SIZES
DECODERS = {
    "dynamic_conv": CONVOLUTION,
    "lstm": {"type": "lstm", "hidden_width": 16, "layers": 2} | SIZES,
    "copy": {"type": "copy", "decoder": CONVOLUTION, "pointer_width": 8},
}


@pytest.mark.parametrize("kind", DECODERS)
@pytest.mark.parametrize(
    "search",
    [{"type": "greedy"}, {"type": "beam", "beam_size": 3, "n_best": 3}, {"type": "sample", "samples": 3}],
    ids=lambda search: search["type"],
)
@torch.no_grad()
def test_a_search_through_captured_steps_finds_the_eager_captions(gpu, kind, search, monkeypatch, caplog):
    torch.manual_seed(0)
    decoder = build(Decoder, DECODERS[kind], context_widths={"article": 8}).eval().to(gpu.device)
    for module in decoder.modules():
        module.static_shapes = True
    search = build(Search, search | {"max_tokens": 9})
    rows = [
        {"vectors": 3 * torch.randn(size, 8), "token_ids": torch.arange(size) + 3} for size in (5, 2, 4) * 3
    ]
    batches = [{"article": Context.collate(rows[first : first + 3], gpu.device)} for first in (0, 3, 6)]
    # An end marker that it does write, so that rows leave at different times.
    end = search.search(decoder, batches[0])[0][0].ids[2]
    monkeypatch.setattr(decoder.tokenizer, "vocabulary", decoder.tokenizer.vocabulary._replace(end_id=end))

    def captions():
        return [each for batch in batches for own in search.search(decoder, batch) for each in own]

    expected = captions()
    capture_steps(decoder, torch.device(gpu.device), eager=[])
    found = captions()
    assert len({len(each.ids) for each in expected}) > 1
    assert [each.ids for each in found] == [each.ids for each in expected]
    torch.testing.assert_close(
        *([each.log_probs for each in own] for own in (found, expected)), atol=1e-4, rtol=0
    )
    assert gpu.replays["the decoding step"] > 9 and not complaints(caplog)


@pytest.mark.parametrize(
    ("kind", "precision"),
    [("dynamic_conv", "fp16"), (f"{PARTS}.NeedsAutocast", "bf16"), (f"{PARTS}.UndeclaredDecoder", "fp32")],
    ids=["half weights", "autocast", "undeclared"],
)
def test_a_loaded_model_captions_through_graphs(gpu, kind, precision, caplog):
    changes = {"model.decoder.type": kind, "trainer.num_epochs": 1, "inference_precision": precision}
    stories = ["Rain in Leeds.", "Ann Lee opens the harbour.", "Snow.", "A bridge is shut."]
    with without_graphs():
        train(config_for(gpu, changes=changes), Path("run"))
        expected = [each.text for each in load("run", device=gpu.device).caption(stories)]
    model = load("run", device=gpu.device)
    assert [model.caption(each).text for each in stories] == expected
    is_declared = "Undeclared" not in kind
    assert bool(gpu.replays["the decoding step"]) == bool(gpu.replays[TEXT]) == is_declared
    assert len(complaints(caplog)) == (not is_declared)


@pytest.mark.parametrize(
    ("setting", "repaying", "compiles"),
    [(True, 999, True), (False, 1, False), ("auto", 1, True), ("auto", 9, False)],
)
def test_a_shape_is_compiled_if_the_rest_of_the_run_repays_it(gpu, setting, repaying, compiles, monkeypatch):
    calls = []
    monkeypatch.setattr(torch, "compile", lambda work, **_: lambda batch: calls.append(1) or work(batch))
    monkeypatch.setattr(stepper, "_USES_THAT_REPAY_COMPILING", repaying)
    monkeypatch.setattr(stepper, "_CALLS_TO_JUDGE_A_SHAPE", 5)
    train(config_for(gpu, changes={"trainer.compile": setting}), Path("run"))
    assert len(calls) == 3 * compiles  # warming up and recording, once


@pytest.mark.parametrize("compiled", [lambda work: 1 / 0, lambda work: 2 * work()], ids=["fails", "differs"])
def test_a_bad_compilation_leaves_the_plain_graph_in_use(gpu, compiled, monkeypatch, caplog):
    monkeypatch.setattr(torch, "compile", lambda work, **_: lambda batch: compiled(lambda: work(batch)))
    config = config_for(gpu, changes={"trainer.compile": True})
    train(config, Path("run"))
    assert ["not compiled" in each for each in complaints(caplog)] == [True] and gpu.replays[STEP] >= 8
    assert_as_if_eager(config)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["dynamic_conv", "lstm", "bart"])
def test_a_compiled_run_ends_as_the_eager_one(gpu, model, monkeypatch, caplog):
    if gpu.device == "cpu":
        monkeypatch.setattr(cuda, "gpu_of", lambda _: Rerunning())
        monkeypatch.setattr(ContextAttention, "folding_pays", lambda *_: False)
        real = torch.compile
        if model != "dynamic_conv":  # making a CPU's kernels would take minutes
            monkeypatch.setattr(
                torch, "compile", lambda work, **_: real(work, dynamic=False, backend="aot_eager")
            )
    torch.compiler.reset()
    counters.clear()
    config = config_for(
        gpu, model, {"trainer.compile": True, "data_loader.batch_size": 7, "model.max_caption_tokens": 3}
    )
    if model != "bart":  # with the paper's tokeniser
        config["model"]["decoder"] |= {"tokenizer": {}, "vocab_size": 50265, "band_factor": 4}
    monkeypatch.setattr("tell.models.collator._FEWEST_TARGETS", 4)
    train(config, Path("run"))
    assert "Compiling the training step" in caplog.text and not complaints(caplog)
    assert model == "bart" or not counters["graph_break"]  # transformers draws for LayerDrop on the host
    assert_as_if_eager(config, atol=2e-3)
