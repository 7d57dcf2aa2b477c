"""A vision-language model beside transformers' own `generate`, from a story and a photo's file to captions.

Both have the same weights, precision, prompt and single tile, and write the same number of tokens. The story
and the photo are synthetic, and no feature is stored. The two take turns.
"""

import statistics
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from PIL import Image

from benchmarks.measuring import DEVICE, clock, main
from benchmarks.stories import article_text, write_photo
from tell.common.hub import pretrained_network
from tell.common.runtime import HALF_TYPES
from tell.config import build
from tell.data import Article, Example, Paragraph, Photo, Window
from tell.data.images import ImageChecker
from tell.encoders.features import FeatureSource
from tell.encoders.pretrained import VLM_CLASS
from tell.encoders.store import FeatureStore
from tell.encoders.vision import process
from tell.generation import Search
from tell.models import Model
from tell.models.captioner import ModelCaptioner

SMOLVLM = "HuggingFaceTB/SmolVLM-500M-Instruct"
CAPTION_TOKENS, IMAGE_SIZE, REPEATS = 20, 512, 3
_SAMPLING = {"temperature": 0.7, "top_k": 20}


def measure(name: str = SMOLVLM, image_size: int = IMAGE_SIZE, repeats: int = REPEATS) -> dict[str, Any]:
    """Seconds are for one photo, with all its candidates."""
    model: Any = build(Model, {"type": "vlm", "name": name, "image_size": image_size})
    model.finalise(DEVICE)
    precision = model.auto_precision(DEVICE)
    dtype = HALF_TYPES.get(precision, torch.float32)
    network = pretrained_network(VLM_CLASS, name).eval().to(DEVICE, dtype)
    figures: dict[str, Any] = {"model": name, "precision": precision, "caption_tokens": CAPTION_TOKENS}
    with TemporaryDirectory() as folder, ImageChecker() as images:
        store, path = FeatureStore(Path(folder), 0), write_photo(0, Path(folder))
        sources = {key: FeatureSource(each, store, DEVICE) for key, each in model.extractors.items()}
        article = Article([Photo(path), Paragraph(article_text(0, paragraphs=8))], "A synthetic story")
        window = build(Window, {"type": "retrieval", "max_tokens": 192})
        example = Example(article, 0, images.check(path), window)
        figures["prompt_tokens"] = len(model.prepare_inputs(example)["prompt"]["token_ids"]) + 1

        def ours(candidates: int) -> None:
            lengths = {"min_tokens": CAPTION_TOKENS, "max_tokens": CAPTION_TOKENS}
            search = build(Search, {"type": "sample", "samples": candidates} | _SAMPLING | lengths)
            ModelCaptioner(model, sources, search, DEVICE).caption([example])

        def theirs(candidates: int) -> None:
            content = [{"type": "text", "text": model.prompt.text(example)}, {"type": "image"}]
            photo = example.image.load().resize((image_size, image_size), Image.Resampling.LANCZOS)
            inputs: Any = process(name, [{"role": "user", "content": content}], photo)
            lengths = {"min_new_tokens": CAPTION_TOKENS, "max_new_tokens": CAPTION_TOKENS}
            options = _SAMPLING | lengths | {"do_sample": True, "num_return_sequences": candidates}
            network.generate(**inputs.to(DEVICE, dtype), **options)

        for candidates in (1, 8):
            times: dict[Any, list[float]] = {ours: [], theirs: []}
            for _ in range(1 + repeats):
                for side, taken in times.items():
                    began = clock()
                    side(candidates)
                    taken.append(clock() - began)
            our_time, their_time = (
                statistics.median(each[1:]) for each in times.values()
            )  # the first warms up
            figures[f"candidates_{candidates}"] = {
                "seconds": our_time,
                "transformers_seconds": their_time,
                "speed_up": their_time / our_time,
            }
    return figures


if __name__ == "__main__":
    main(measure)
