"""Measures converting synthetic NYTimes800k dumps, and the passes at the start of training on them.

    python -m benchmarks.convert_release --articles 450 4500

An article is sized so that NYTimes800k's 445,000 would make a dump of about its 61 GB. Each step runs in a
process of its own, which imports tell itself, so that its peak memory is its own.
"""

import argparse
import io
import json
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

PARAGRAPHS, WORDS = 22, 44  # the paper gives 974 words an article, and 1.8 photos
_VOCABULARY = (
    "the of and to in a that for on was with said he as at by his from is it but not have an who had their "
    "city year people police school company president game music market court building week officials"
)


def generate(folder: Path, articles: int) -> dict[str, Any]:
    import numpy as np
    from PIL import Image

    from tests.original_data import write_archive

    random, vocabulary, jpeg = np.random.default_rng(0), _VOCABULARY.split(), io.BytesIO()
    Image.effect_noise((224, 224), 10).convert("RGB").save(jpeg, "JPEG")
    hashes = [[f"{n:062x}{i:02x}" for i in range(1 if n % 5 == 0 else 2)] for n in range(articles)]
    (folder / "images").mkdir()
    for name in (name for names in hashes for name in names):
        (folder / "images" / f"{name}.jpg").write_bytes(jpeg.getvalue() + name.encode())

    def section(kind: str, length: int) -> dict[str, Any]:
        words = [
            f"Name{draw % 10**6}" if draw % 10 == 0 else vocabulary[draw % len(vocabulary)]
            for draw in random.integers(2**40, size=length).tolist()
        ]
        tags = [
            {
                "start": 6 * n,
                "end": 6 * n + len(word),
                "text": word,
                "pos": "X" if word.islower() else "PROPN",
            }
            for n, word in enumerate(words)
        ]
        return {"type": kind, "text": " ".join(words), "parts_of_speech": tags}

    def vectors(most: int, width: int) -> list[list[float]]:
        return random.random((random.integers(most + 1), width), dtype=np.float32).tolist()

    def documents() -> Iterator[dict[str, Any]]:
        for names in hashes:
            sections, positions = [section("paragraph", WORDS) for _ in range(PARAGRAPHS)], []
            for index, name in enumerate(names):
                positions.append(10 * index)
                photo = {"hash": name, "facenet_details": {"embeddings": vectors(3, 512)}}
                sections.insert(positions[-1], section("caption", 18) | photo)
            article = {"_id": random.bytes(12).hex(), "split": "train", "headline": {"main": "A title"}}
            yield article | {"parsed_section": sections, "image_positions": positions}

    objects = ({"_id": name, "object_features": vectors(8, 2048)} for names in hashes for name in names)
    dump = write_archive(folder / "dump.gz", "nytimes", {"articles": documents(), "objects": objects})
    return {"articles": articles, "photos": sum(map(len, hashes)), "dump_mb": dump.stat().st_size / 1e6}


def _reader(folder: Path) -> Any:
    from tell.data.readers import NYTimesReader

    return NYTimesReader(image_dir=folder / "images", path=folder / "dump.gz")


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e6 / 1024
    )


def convert(folder: Path) -> dict[str, Any]:
    reader = _reader(folder)
    before, wall, cpu = _peak_megabytes(), time.perf_counter(), time.process_time()
    files = list(reader.corpus().folder.iterdir())
    return {
        "seconds": time.perf_counter() - wall,
        "cpu_seconds": time.process_time() - cpu,
        "peak_mb_after_imports": before,
        "peak_mb": _peak_megabytes(),
        "corpus_mb": sum(file.stat().st_size for file in files) / 1e6,
        "articles_mb": reader.corpus().file.stat().st_size / 1e6,
    }


def start(folder: Path) -> dict[str, Any]:
    """CPU seconds of each pass, without the time to load libraries and weights."""
    import torch

    from tell.config import build
    from tell.data import Window
    from tell.data.dataset import Scan
    from tell.encoders.features import FeatureSource, fill_store
    from tell.encoders.store import FeatureStore
    from tell.models import Model
    from tell.models.collator import Collator
    from tell.training.feed import Feed

    encoders = {
        "article": {"type": "roberta", "name": "distilbert/distilroberta-base"},
        "faces": {"type": "precomputed", "name": "faces", "width": 512},
        "objects": {"type": "precomputed", "name": "objects", "width": 2048},
    }
    with torch.device("meta"):
        model = build(Model, {"encoders": encoders})
    store, window, seconds = FeatureStore(max_gb=0), build(Window, "location"), {}
    cpu = torch.device("cpu")
    sources = {"article": FeatureSource(model.extractors["article"], store, cpu)}
    model.caption_ids("This loads the tokeniser.")

    def timed(name: str, work: Callable[[], Any]) -> Any:
        began, result = time.process_time(), work()
        seconds[name] = time.process_time() - began
        return result

    corpus = timed("reader", _reader(folder).corpus)
    dataset = timed("scan", lambda: Scan(corpus, window, ["train"]).require("train"))
    timed("stored_features", lambda: model.check_data([dataset]))
    timed("index", lambda: Feed(dataset, Collator(model, sources, cpu, static=False)))
    timed("store_keys", lambda: fill_store(store, sources, [dataset]))
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--articles", type=int, nargs="+", default=[450, 4500])
    parser.add_argument("--starts", action="store_true", help="also time two starts on the last size")
    arguments = parser.parse_args()

    def run(step: Callable[..., dict[str, Any]], *given: Any) -> None:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            figures = {name: round(value, 3) for name, value in pool.apply(step, given).items()}
        print(step.__name__, json.dumps(figures), flush=True)

    for articles in arguments.articles:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            os.environ["TELL_CACHE"] = str(folder / "cache")
            run(generate, folder, articles)
            run(convert, folder)
            if arguments.starts and articles == arguments.articles[-1]:
                run(start, folder)
                run(start, folder)


if __name__ == "__main__":
    main()
