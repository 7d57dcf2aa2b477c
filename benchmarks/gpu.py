"""Training and generation on a GPU, beside their targets and the original's way.

    python -m benchmarks.gpu [--json] [--no-compile] [--tiny]

The corpus is synthetic, and all weights are random. Only the hub's config and tokeniser files are read.

Steps are those of real `tell train` runs, timed by their own TensorBoard records once their graphs are
captured. Row 9 freezes its layer mix halfway, and is compiled, as a run of the paper's length would be.
The original's way is benchmarks/baseline.py in half precision, with RoBERTa and ResNet at each step. It
loads no data.
"""

import argparse
import json
import logging
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from benchmarks import stand_ins
from benchmarks.baseline import Features, PlainBertAdam
from benchmarks.decoder import FULL_MODEL, TRAINING_BATCH
from benchmarks.measuring import DEVICE, machine, seconds
from benchmarks.workload import BANDS, POSITIONS, Workload
from tell.common.hub import pretrained_network
from tell.training.trainer import _STEPS_BETWEEN_READS

ROOT = Path(__file__).parent.parent
BEST, BEST_BATCH = ROOT / "expt/corpus/best.jsonnet", 8
HALF = torch.float16 if DEVICE.type == "cuda" else torch.bfloat16

ROWS = {
    "exact_step": ("Row 9's step, exact", 27),
    "frozen_step": ("Row 9's step, with the mix frozen", 15),
    "generate_1": ("25 tokens at batch 1", 29),
    "generate_32": ("25 tokens at batch 32", 31),
    "best_step": ("corpus/best, a step of 8", 60),
}
"""Each one's label, and its target in milliseconds on an H100."""


class Size(NamedTuple):
    photos: int
    warm_up: int
    """Steps that are not timed. Like `steps`, it is a whole number of stretches between read-backs."""
    steps: int
    repeats: int
    """Of what is timed outside `tell train`."""
    resnet: str
    pixels: int


FULL = Size(600, 2 * _STEPS_BETWEEN_READS, 6 * _STEPS_BETWEEN_READS, 10, "resnet152", 224)
TINY = Size(6, 0, _STEPS_BETWEEN_READS, 1, "resnet18", 32)


class Timing(NamedTuple):
    milliseconds: float
    log: str


class Bench:
    """Writes the corpus and the stand-in weights into `folder`, where the runs go too."""

    def __init__(self, folder: Path, tiny: bool, compiles: bool) -> None:
        self._folder, self._tiny, self._size = folder, tiny, TINY if tiny else FULL
        self._compiles = compiles and not tiny
        self._corpus = stand_ins.write_corpus(folder / "corpus", self._size.photos)
        self._roberta = stand_ins.write_roberta(folder, tiny)
        self._row_9: dict[str, Any] = {"model.encoders.article.name": self._roberta}
        self._positions = POSITIONS
        if tiny:
            decoder = {"width": 16, "heads": 2, "ffn_width": 16, "kernel_sizes": [3], "band_factor": 2}
            self._row_9 |= {f"model.decoder.{key}": value for key, value in decoder.items()}
            self._row_9 |= {"model.encoders.article.max_tokens": 16, "model.encoders.objects.max_objects": 2}
            self._positions = dict.fromkeys(POSITIONS, 2)
        self._row_9 |= self._backbone("torchvision", self._size.resnet)

    def row_9_steps(self) -> list[Timing]:
        """Exact, and then with the mix frozen."""
        settings = {"trainer.freeze_mix_after": 0.5, "trainer.compile": self._compiles}
        return self._train(FULL_MODEL, self._row_9 | settings, TRAINING_BATCH, phases=2)

    def best_step(self) -> Timing:
        """It is not compiled, as a run of its usual length is not."""
        bart = stand_ins.write_bart(self._folder, self._tiny)
        settings = self._backbone("timm", "resnet18.a1_in1k") | {
            "model.encoders.article.name": bart,
            "model.decoder.decoder.name": bart,
            "model.encoders.faces.stored": "faces",
            "search": {"type": "greedy"},  # its own needs SigLIP and spaCy, and plays no part in a step
        }
        if self._tiny:
            settings |= {
                "model.encoders.article.max_tokens": 16,
                "model.encoders.article.tuning.freeze_layers": 0,
                "model.max_caption_tokens": 4,
            }
        return self._train(BEST, settings, BEST_BATCH, phases=1)[0]

    def generation(self) -> dict[int, Timing]:
        """By batch size. The contexts are given, and the model is finalised as a loaded one is."""
        workload, timings = self._workload(), {}
        workload.never_end()
        workload.model.finalise(DEVICE)
        for batch in (1, 32):
            contexts = workload.extracted(batch, mixed=True)
            with _recorded_log() as log:
                taken = self._milliseconds(lambda given=contexts: workload.generate(given))
            timings[batch] = Timing(taken, log.getvalue())
        return timings

    def baseline_generation(self) -> dict[int, float]:
        workload, times = self._workload(), {}
        workload.model.eval().to(HALF)
        for batch in (1, 32):
            contexts = {
                name: replace(each, vectors=each.vectors.to(HALF))
                for name, each in workload.extracted(batch, mixed=True).items()
            }
            times[batch] = self._milliseconds(
                lambda given=contexts: workload.plain.generate(given, len(BANDS))
            )
        return times

    def baseline_step(self) -> float:
        """The frozen networks have half-precision weights. The decoder's stay in fp32, under autocast."""
        workload, batch, side = self._workload(), 2 if self._tiny else TRAINING_BATCH, self._size.pixels
        model, captions = workload.model.train(), workload.captions(batch)
        roberta = pretrained_network("AutoModel", self._roberta).eval().to(DEVICE, HALF)
        stages = list(stand_ins.resnet(self._size.resnet).children())[:-2]
        resnet = torch.nn.Sequential(*stages).eval().to(DEVICE, HALF)
        ids = torch.randint(4, 50_000, (batch, self._positions["article"]), device=DEVICE)
        pixels = torch.randn(batch, 3, side, side, device=DEVICE, dtype=HALF)
        given = workload.extracted(batch, mixed=True)
        brought = {name: Features([given[name].vectors.to(HALF)], given[name].mask) for name in given}
        optimizer = PlainBertAdam(model)

        def step() -> None:
            with torch.no_grad():
                layers = roberta(ids, output_hidden_states=True).hidden_states
                patches = resnet(pixels).flatten(2).mT
            encoded = {
                "article": Features(list(layers), given["article"].mask),
                "image": Features([patches], patches.new_ones(patches.shape[:2], dtype=torch.bool)),
            }
            model.zero_grad()
            with torch.autocast(DEVICE.type, HALF):
                loss = workload.plain.loss(captions, brought | encoded)
            loss.backward()
            optimizer.step()

        return self._milliseconds(step)

    def _backbone(self, kind: str, name: str) -> dict[str, Any]:
        section = stand_ins.write_backbone(self._folder, kind, name) | {"input_size": self._size.pixels}
        return {"model.encoders.image.backbone": section}

    def _workload(self) -> Workload:
        return Workload(FULL_MODEL, json.dumps(self._row_9), self._positions)

    def _milliseconds(self, work: Any) -> float:
        # A shape that comes once in a search is captured in the second, and checked in the third.
        return 1000 * seconds(work, self._size.repeats, warm_ups=0 if self._tiny else 3)

    def _train(self, config: Path, settings: dict[str, Any], batch: int, phases: int) -> list[Timing]:
        run, length = self._folder / f"run-{config.stem}", self._size.warm_up + self._size.steps
        batch = 1 if self._tiny else batch
        overrides = settings | {
            "dataset_reader": {"type": "corpus", "path": str(self._corpus)},
            "data_loader.batch_size": batch,
            "data_loader.examples_per_epoch": phases * length * batch,
            "trainer.num_epochs": 1,
            "trainer.sample_captions": 0,
            "trainer.checkpoint_minutes": 60,
            "trainer.static_shapes": True,
        }
        command = [sys.executable, "-m", "tell", "train", str(config), "-s", str(run)]
        variables = os.environ | {"TELL_CACHE": str(self._folder / "cache"), "TELL_CORPUS": str(self._corpus)}
        done = subprocess.run([*command, "-o", json.dumps(overrides)], env=variables, stdout=2, cwd=ROOT)
        if done.returncode:
            sys.exit(f"error: `tell train {config}` failed with status {done.returncode}.")
        times = _record_times(run)
        logs = (run / "out.log").read_text("utf-8").split("The layer mix is frozen")
        return [
            Timing(
                step_milliseconds(times, phase * length + self._size.warm_up + 1, (phase + 1) * length), log
            )
            for phase, log in zip(range(phases), logs, strict=True)
        ]


def step_milliseconds(times: dict[int, float], first: int, last: int) -> float:
    """The mean step between two read-backs.

    A run writes its steps' records when it reads their losses back, and so has just waited for the device.
    It does that after its first step, every 50 from there, before it freezes the mix, and at the end.
    """
    if skipped := [step for step in range(first, last + 1) if step not in times]:
        sys.exit(f"error: step {skipped[0]} was skipped for not being finite, so the run is not timed.")
    return 1000 * (times[last] - times[first]) / (last - first)


def _record_times(run: Path) -> dict[int, float]:
    events = EventAccumulator(str(run / "log"), {"scalars": 0}).Reload()
    return {each.step: each.wall_time for each in events.Scalars("step/loss")}


def graphs_in(log: str) -> dict[str, Any]:
    """What a log says of graphs. One that is given up was captured first, so a warning overrules a count."""
    warnings = re.findall(r"(?:The [\w ]+|Training|Decoding) (?:runs eagerly|is not compiled).*", log)
    compiled = len(re.findall(r"Compiling the", log))
    return {"captured": len(re.findall(r"Captured the", log)), "compiled": compiled, "warnings": warnings}


@contextmanager
def _recorded_log() -> Iterator[StringIO]:
    logger, handler = logging.getLogger("tell"), logging.StreamHandler(StringIO())
    level = logger.level
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    try:
        yield handler.stream
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def measure(tiny: bool = False, compiles: bool = True) -> dict[str, Any]:
    began, rows = time.monotonic(), {}

    def add(name: str, timing: Timing, baseline: float | None) -> None:
        label, target = ROWS[name]
        rows[name] = {"ms": timing.milliseconds, "target_ms": target, "baseline_ms": baseline}
        rows[name] |= graphs_in(timing.log)
        print(f"== {label}: {timing.milliseconds:.1f} ms", file=sys.stderr, flush=True)

    with TemporaryDirectory() as temporary:
        bench = Bench(Path(temporary), tiny, compiles)
        baseline_step, baselines = bench.baseline_step(), bench.baseline_generation()
        for batch, timing in bench.generation().items():
            add(f"generate_{batch}", timing, baselines[batch])
        torch.cuda.empty_cache()  # the runs have processes of their own
        for name, timing in zip(("exact_step", "frozen_step"), bench.row_9_steps(), strict=True):
            add(name, timing, baseline_step)
        add("best_step", bench.best_step(), None)
    return {
        "rows": {name: rows[name] for name in ROWS},
        "tiny": tiny,
        "data": "a synthetic corpus, and random weights",
        "minutes": (time.monotonic() - began) / 60,
        "machine": machine(),
    }


def table(figures: dict[str, Any]) -> str:
    cells = [("ms", "tell", "Target", "", "Original's way", "Times faster", "Graphs captured", "Compiled")]
    notes = []
    for name, row in figures["rows"].items():
        label, baseline = ROWS[name][0], row["baseline_ms"]
        verdict = "" if figures["tiny"] else "met" if row["ms"] <= row["target_ms"] else "MISSED"
        beside = (f"{baseline:.1f}", f"{baseline / row['ms']:.1f}") if baseline else ("-", "-")
        graphs = (f"{row['captured']}{'*' * bool(row['warnings'])}", str(row["compiled"]))
        cells.append((label, f"{row['ms']:.1f}", str(row["target_ms"]), verdict, *beside, *graphs))
        notes += [f"* {label}: {warning}" for warning in row["warnings"]]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    lines = ["  ".join([label.ljust(first), *map(str.rjust, rest, widths)]) for label, *rest in cells]
    about = figures["machine"]
    notes.append(
        f"Measured on {about['device']} with torch {about['torch']}, in {figures['minutes']:.1f} minutes, "
        f"with {figures['data']}. The targets are for an H100."
    )
    if figures["tiny"]:
        notes.append("The models and batches are tiny, so this shows only that the benchmark runs.")
    return "\n".join([*lines, "", *notes])


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.gpu", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    parser.add_argument("--no-compile", action="store_true", help="Time row 9 as a short run has it.")
    parser.add_argument("--tiny", action="store_true", help="Check that it runs. This needs no GPU.")
    arguments = parser.parse_args(argv)
    if DEVICE.type != "cuda" and not arguments.tiny:
        sys.exit("error: this benchmark needs a CUDA GPU, and torch finds none. --tiny checks that it runs.")
    with redirect_stdout(sys.stderr):
        figures = measure(arguments.tiny, not arguments.no_compile)
    print(json.dumps(figures, indent=2) if arguments.json else table(figures))


if __name__ == "__main__":
    main()
