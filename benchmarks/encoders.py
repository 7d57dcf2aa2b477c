"""What the frozen encoders and the store cost for one example, at the paper's size.

    python -m benchmarks.encoders [--json]

RoBERTa-large has its real weights and reads 512 tokens. ResNet-152 has random ones. Inputs are synthetic.
"""

from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

import torch
from PIL import Image

from benchmarks.measuring import DEVICE, Cost, cost, counted_gflop, main
from benchmarks.stand_ins import ROBERTA, resnet
from tell.config import build
from tell.data import Article, Example, Paragraph, Photo
from tell.data.batch import Features, Packed, row_length
from tell.data.example import LeadWindow
from tell.data.images import ImageChecker
from tell.encoders import Encoder
from tell.encoders.features import FeatureSource
from tell.encoders.roberta import FrozenMix, LastLayer, TextExtractor
from tell.encoders.store import KEY_BYTES, FeatureStore

_BATCH = 15


def measure() -> dict[str, Any]:
    costs, counted = stage_costs()
    return {"counted_gflop": counted, "costs": {name: each._asdict() for name, each in costs.items()}}


def stage_costs() -> tuple[dict[str, Cost], dict[str, float]]:
    """By the names that `short_run` counts, then the networks' counted GFLOP."""
    with TemporaryDirectory() as temporary, torch.no_grad():
        folder = Path(temporary)
        example, store = _example(folder), FeatureStore(folder / "store")
        text, image = TextExtractor(ROBERTA, 512, "fp32"), _resnet()
        layers, patches = (FeatureSource(each, store, DEVICE) for each in (text, image))
        last = FeatureSource(LastLayer(text), store, DEVICE)
        batch, examples = layers.batch_size, [example] * layers.batch_size
        (row,) = layers.compute([example])
        ids, pixels = (
            row["token_ids"].to(DEVICE).expand(batch, 512),
            torch.rand(batch, 3, 224, 224).to(DEVICE),
        )
        bare = {
            "roberta": lambda: text.network(ids, output_hidden_states=True),
            "resnet": lambda: image.backbone.network(pixels),
        }
        mix = FrozenMix(text, [1 / 25] * 25)
        costs = {
            "roberta": cost(lambda: layers.compute(examples), batch, warm_ups=0),
            "baseline_roberta": cost(bare["roberta"], batch, warm_ups=0),
            "resnet": cost(lambda: patches.compute(examples), batch),
            "baseline_resnet": cost(bare["resnet"], batch),
            "mix": cost(lambda: mix.from_origin([row])),
        }
        costs |= _store_costs("layers", layers, row)
        costs |= _store_costs("one_layer", last, row | {"vectors": row["vectors"][:, -1].clone()})
        costs |= _store_costs("patches", patches, patches.compute([example])[0])
        counted = {name: counted_gflop(work, batch) for name, work in bare.items()}
        layers.release()
        narrow = FeatureSource(TextExtractor(ROBERTA, 512, "bf16"), store, DEVICE)
        costs["roberta_bf16"] = cost(lambda: narrow.compute(examples), batch, repeats=1)
    return costs, counted


def _store_costs(kind: str, source: FeatureSource, row: Features) -> dict[str, Cost]:
    """Reading includes the checksum and the batch. The files are in the system's cache."""
    entries = {
        bytes([number + 1]) * KEY_BYTES: {name: each.cpu() for name, each in row.items()}
        for number in range(_BATCH)
    }
    write = cost(lambda: source.folder.add(entries), _BATCH, repeats=1, warm_ups=0)
    source.refresh()

    def read_batch() -> None:
        packed = Packed({kind: [source.folder.get(key) for key in entries]}, {kind: row_length(row)})
        source.finish(packed.to(DEVICE)[kind])

    read = cost(read_batch, _BATCH, repeats=1)
    return {f"write_{kind}": write, f"read_{kind}": read}


def _resnet() -> Any:
    backbone = {"type": "torchvision", "name": "resnet152"}
    extractor = build(Encoder, {"type": "patches", "backbone": backbone, "keep_crops": True}).extractor
    extractor.backbone.own_weights = resnet("resnet152").state_dict()
    return extractor


def _example(folder: Path) -> Example:
    path = folder / "photo.jpg"
    Image.frombytes("RGB", (224, 224), Random(0).randbytes(224 * 224 * 3)).save(path)
    with ImageChecker() as images:
        return Example(Article([Paragraph("news " * 600), Photo(path)]), 1, images.check(path), LeadWindow())


if __name__ == "__main__":
    main(measure)
