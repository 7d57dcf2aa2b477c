"""One caption from an article's text and a photo's file, through `tell.load`, by stage, exact and in int8.

The story is synthetic, is in no cache, and follows a small one that warms the model up. No model is trained:

paper  Variant 9 at full size. RoBERTa-large is real. ResNet-152, YOLO, FaceNet and the decoder are random.
best   expt/corpus/best.jsonnet. Its pretrained parts are real. It samples at a high temperature, since an
       untrained BART would write the same caption 24 times, and those would share their work.

The detectors run, and are then taken to have found 4 faces and 16 objects. Every caption has 25 tokens.
"""

import gc
import json
import os
import statistics
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

import tell
from benchmarks.measuring import DEVICE, clock, main, matmul_rate
from benchmarks.stories import article_text, write_photo
from tell.config import build, load_config
from tell.encoders.onednn import Int8Weight
from tell.encoders.yolo import YoloNetwork
from tell.models.weights import save_weights
from tell.training.experiment import Experiment

EXPERIMENTS = Path(__file__).parent.parent / "expt"
CAPTION_TOKENS = 25
FOUND = {"faces": 4, "objects": 16}
REPEATS = 1 if DEVICE.type == "cpu" else 9


def paper(folder: Path) -> tuple[Path, dict[str, Any]]:
    from facenet_pytorch import InceptionResnetV1
    from torchvision.models import resnet152

    def saved(network: torch.nn.Module) -> str:
        path = folder / f"{type(network).__name__}.safetensors"
        save_weights(network.state_dict(), path)
        return str(path)

    resnet = saved(resnet152(zero_init_residual=True))  # other random weights overflow half precision
    return EXPERIMENTS / "nytimes/9_transformer_objects/config.yaml", {
        "model.encoders.image.backbone.weights": resnet,
        "model.encoders.faces.embedder": {"type": "facenet", "weights": saved(InceptionResnetV1())},
        "model.encoders.objects.detector": {"type": "yolov3_spp", "weights": saved(YoloNetwork())},
        "model.encoders.objects.embedder.weights": resnet,
        "search.max_tokens": CAPTION_TOKENS,
    }


def best(folder: Path) -> tuple[Path, dict[str, Any]]:
    pool = {"min_tokens": CAPTION_TOKENS, "max_tokens": CAPTION_TOKENS, "temperature": 10}
    return EXPERIMENTS / "corpus/best.jsonnet", {f"search.pool.{key}": each for key, each in pool.items()}


class Stopwatch:
    """Times the stages of a loaded model, and holds it to the stated sizes."""

    def __init__(self, captioner: Any) -> None:
        self.seconds: Counter[str] = Counter()
        self.found = dict.fromkeys(FOUND, 1)
        for name, source in captioner.sources.items():
            self._time(name, source, "rows")
            self._time(name, source, "finish")
            if name in FOUND:
                _after(source.extractor.detector, "detect", lambda _, name=name: _boxes(self.found[name]))
        search = captioner.search
        writer = getattr(search, "pool", search)
        self._time("trained_encoders", captioner.model, "encode")
        self._time("decoder", writer, "search")
        _after(writer, "search", _check_lengths)
        if writer is not search:
            self._time("photo_match", search.match, "rerank")
            self._time("name_check", search.check, "passes")

    def _time(self, stage: str, part: object, method: str) -> None:
        work = getattr(part, method)

        def timed(*arguments: Any) -> Any:
            began = clock()
            result = work(*arguments)
            self.seconds[stage] += clock() - began
            return result

        setattr(part, method, timed)


def _after(part: object, method: str, change: Callable[[Any], Any]) -> None:
    work = getattr(part, method)
    setattr(part, method, lambda *arguments: change(work(*arguments)))


def _boxes(count: int) -> torch.Tensor:
    return torch.tensor([0.0, 0.0, 200.0, 200.0]) + 30 * torch.arange(count)[:, None]


def _check_lengths(found: Any) -> Any:
    if (lengths := {len(each.ids) for row in found for each in row}) != {CAPTION_TOKENS}:
        raise AssertionError(f"Captions must have {CAPTION_TOKENS} tokens, and have {lengths}.")
    return found


def write_untrained(config: Path, changes: dict[str, Any], weights: Path) -> None:
    model = build(Experiment, load_config(config, json.dumps(changes))).build_model()
    model.load_pretrained()
    save_weights(model.state_dict(), weights)


def time_captions(config: Path, changes: dict[str, Any], weights: Path) -> dict[str, Any]:
    began = clock()
    model = tell.load(config, weights=weights, overrides=changes, device=DEVICE.type)
    loading, watch, calls = clock() - began, Stopwatch(model.pipeline.captioner), []
    model.caption(article_text(0, paragraphs=1), write_photo(0, weights.parent))  # loads and packs the rest
    watch.found = FOUND
    for seed in range(1, 1 + REPEATS):
        text, photo = article_text(seed), write_photo(seed, weights.parent)
        watch.seconds.clear()
        began = clock()
        model.caption(text, photo)
        total = clock() - began
        calls.append({"total": total, **watch.seconds, "other": total - watch.seconds.total()})
    stages = {stage: statistics.median(call[stage] for call in calls) for stage in calls[0]}
    total = stages.pop("total")
    return {
        "seconds": total,
        "gflop_equivalent": total * matmul_rate(),
        "stage_seconds": stages,
        "load_seconds": loading,
    }


def measure() -> dict[str, Any]:
    figures: dict[str, Any] = {"caption_tokens": CAPTION_TOKENS, **FOUND}
    for recipe in (paper, best):
        with (
            tempfile.TemporaryDirectory() as folder,
            patch.dict(os.environ, TELL_CACHE=folder, TELL_CORPUS=folder),
        ):
            torch.manual_seed(0)
            (config, changes), weights = recipe(Path(folder)), Path(folder) / "untrained.safetensors"
            write_untrained(config, changes, weights)
            for precision in ("fp32", "int8") if Int8Weight.runs_on(DEVICE) else ("fp32",):
                gc.collect()  # the last model
                figures[f"{recipe.__name__}_{precision}"] = time_captions(
                    config, changes | {"inference_precision": precision}, weights
                )
    return figures


if __name__ == "__main__":
    main(measure)
