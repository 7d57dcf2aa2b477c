"""What generation and a training step cost for one example, in the paper's full model and in the baseline.

    python -m benchmarks.decoder [--json]

Weights are random and inputs synthetic: 512 article tokens, 49 patches, 4 faces, 16 objects, and 25 tokens
to predict, of which 18, 4 and 3 lie in the three vocabulary bands. The frozen encoders are not run.
"""

import math
from pathlib import Path
from typing import Any

import torch

from benchmarks.baseline import PlainBertAdam
from benchmarks.measuring import (
    DEVICE,
    Cost,
    cost,
    counted_gflop,
    counted_operations,
    main,
    seconds,
    without_onednn,
)
from benchmarks.workload import BANDS, Workload
from tell.decoders.lstm import LstmDecoder

FULL_MODEL = Path(__file__).parent.parent / "expt/nytimes/9_transformer_objects/config.yaml"
GENERATION_BATCH, TRAINING_BATCH = 32, 15
BASELINE_BATCH = 4
"""At 15 the baseline's stacked layers take 2.4 GB, and at 32 its generation takes minutes."""
TOLERANCES = {"tokens": 0, "log_probs": 1e-3, "loss": 1e-3, "gradients": 2e-2}
"""Rounding can put one ReLU's input on the other side of zero, which moves a gradient by about 0.3%."""


def measure() -> dict[str, Any]:
    workload, finalised = Workload(FULL_MODEL), Workload(FULL_MODEL)  # one seed, so the same weights
    finalised.model.finalise(DEVICE, "fp32")  # as a model that is loaded to caption is
    baseline_generation, differences = compare_generation(workload, finalised)
    differences |= compare_training(workload)
    if any(differences[name] > most for name, most in TOLERANCES.items()):
        raise RuntimeError(f"Our outputs are not the baseline's: {differences}")
    costs = {
        "generate": generation_cost(finalised),
        "generate_every_band": generation_cost(finalised, every_band=True, repeats=1),
    }
    del finalised
    with without_onednn():
        costs["generate_without_onednn"] = generation_cost(workload, repeats=1)
    costs |= {
        "baseline_generate": baseline_generation,
        "baseline_train": baseline_training_cost(workload),
        "train": training_cost(workload),  # last, since a trainer changes how the process allocates
    }
    with without_onednn():
        costs["train_without_onednn"] = training_cost(workload, repeats=1, warm_ups=1)
    return {f"{name}_gflop_equivalent": each.gflop_equivalent for name, each in costs.items()} | {
        "matmul_gflop_per_second": costs["generate"].matmul_gflop_per_second,
        "counted_gflop": count_flops(workload),
        "operations_in_a_step": counted_operations(workload.steps(1)[0]),
        "costs": {name: each._asdict() for name, each in costs.items()},
        "differences_from_baseline": differences,
    }


def generation_cost(workload: Workload, every_band: bool = False, repeats: int = 3) -> Cost:
    contexts = workload.extracted(GENERATION_BATCH, mixed=True)
    with workload.steered(GENERATION_BATCH, every_band):
        return cost(lambda: workload.generate(contexts), GENERATION_BATCH, repeats, warm_ups=0)


def training_cost(workload: Workload, repeats: int = 3, warm_ups: int = 2) -> Cost:
    """Forward, backward, the check of the gradients' norm, and the update.

    The first step makes the optimiser's state, and the heap is still growing in the second.
    """
    return cost(workload.steps(TRAINING_BATCH)[0], TRAINING_BATCH, repeats, warm_ups)


def validation_cost(workload: Workload, repeats: int = 1) -> Cost:
    return cost(workload.steps(TRAINING_BATCH)[1], TRAINING_BATCH, repeats)


def baseline_training_cost(workload: Workload, repeats: int = 1) -> Cost:
    """The update is timed apart, and shared by as many examples as ours is."""
    model, batch = workload.model.train(), _baseline_batch(workload)
    ids, features, optimizer = workload.captions(batch), workload.features(batch), PlainBertAdam(model)

    def differentiate() -> None:
        model.zero_grad()
        workload.plain.loss(ids, features).backward()

    passes = cost(differentiate, batch, repeats)
    total = passes.seconds + seconds(optimizer.step, repeats, warm_ups=0) / TRAINING_BATCH
    model.zero_grad()
    return passes._replace(seconds=total, gflop_equivalent=total * passes.matmul_gflop_per_second)


@torch.no_grad()
def baseline_validation_cost(workload: Workload, repeats: int = 1) -> Cost:
    batch = _baseline_batch(workload)
    ids, features = workload.captions(batch), workload.features(batch)
    workload.model.eval()
    return cost(lambda: workload.plain.loss(ids, features), batch, repeats)


def _baseline_batch(workload: Workload) -> int:
    # An LSTM reads all its weights at each token, so a small batch would be unfair to it.
    return TRAINING_BATCH if isinstance(workload.decoder, LstmDecoder) else BASELINE_BATCH


def compare_generation(workload: Workload, twin: Workload | None = None) -> tuple[Cost, dict[str, float]]:
    """The baseline's cost, and how far our tokens and log-probabilities are from those that it gave.

    Ours come from `twin`, if there is one.
    """
    contexts, runs = workload.extracted(BASELINE_BATCH, mixed=True), []
    workload.model.eval()
    with (twin or workload).steered(BASELINE_BATCH):
        ours = (twin or workload).generate(contexts)
    with workload.steered(BASELINE_BATCH):
        taken = cost(lambda: runs.append(workload.plain.generate(contexts, len(BANDS))), BASELINE_BATCH, 1, 0)
    ids, log_probs = (each.cpu() for each in runs[0])
    return taken, {
        "tokens": (ids != torch.tensor([each.ids for each in ours])).sum().item(),
        "log_probs": _largest(log_probs - torch.tensor([each.log_probs for each in ours])),
    }


def compare_training(workload: Workload, batch: int = 2) -> dict[str, float]:
    """Without dropout: the gap in the loss, and the largest relative gap in any tensor's gradient."""
    model, ids = workload.model.train(), workload.captions(batch)
    for dropout in (each for each in model.modules() if isinstance(each, torch.nn.Dropout)):
        dropout.eval()  # the rest stays on the path that training takes
    parameters = list(model.parameters())
    ours = model(workload.batch(batch))["caption"].sum / ids[:, 1:].numel()
    theirs = workload.plain.loss(ids, workload.features(batch))
    pairs = zip(torch.autograd.grad(ours, parameters), torch.autograd.grad(theirs, parameters), strict=True)
    gaps = [(one - other).norm() / other.norm().clamp(min=1e-6) for one, other in pairs]
    return {"loss": _largest(ours - theirs), "gradients": _largest(torch.stack(gaps))}


def count_flops(workload: Workload) -> dict[str, float]:
    """Counts don't depend on the batch, so they are of one example."""
    model, plain, ids = workload.model, workload.plain, workload.captions(1)
    contexts, batch, features = workload.extracted(1, True), workload.batch(1), workload.features(1)
    with workload.steered(1):
        counts = {
            "generate": counted_gflop(lambda: workload.generate(contexts)),
            "baseline_generate": counted_gflop(lambda: plain.generate(contexts, 1)) * len(BANDS),
        }
    model.train()
    counts["train"] = counted_gflop(lambda: model(batch)["caption"].sum.backward())
    counts["baseline_train"] = counted_gflop(lambda: plain.loss(ids, features).backward())
    model.zero_grad()
    return counts


def _largest(gaps: torch.Tensor) -> float:
    return gaps.abs().nan_to_num(math.inf).max().item()


if __name__ == "__main__":
    main(measure)
