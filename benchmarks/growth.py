"""How time and memory grow with an input: at its usual size, at ten times that, and near its limit.

All inputs are synthetic. Each is handled once, in a forked process, so that nothing is cached.
"""

import io
import json
import multiprocessing
import os
import resource
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from PIL import Image

import tell
from benchmarks.measuring import main
from tell.api import Request, article_from_text
from tell.config import build, load_config
from tell.data import Article, Paragraph, Photo, Window
from tell.data.article import article_from_json, article_to_json
from tell.data.corpus import parse_line
from tell.data.images import load_image
from tell.data.synthetic import FIRST_NAMES, LAST_NAMES
from tell.text.names import Grounds, Tagger
from tell.text.tokenizer import PretrainedTokenizer
from tell.text.words import sentence_spans

_CHARACTERS = (6000, 60_000, 4_800_000)
_PAST_SPACYS_LIMIT = 1_200_000  # our own limit would take over a minute
_PHOTOS_CAPTIONED = 50
_WORDS = """the of and in on a to for with said harbour council bridge opened winter market voters after
    report ferry school budget flood police judge union station museum wages river crowd delayed"""


class Case(NamedTuple):
    unit: str
    sizes: tuple[int, int, int]
    make: Callable[[int], Any]
    work: Callable[[Any], object]


def paragraphs(characters: int) -> list[str]:
    """Each has three sentences, and about 350 characters."""
    random, words = Random(0), _WORDS.split()

    def sentence() -> str:
        name = f"{random.choice(FIRST_NAMES)} {random.choice(LAST_NAMES)}"
        return f"Then {' '.join(random.choices(words, k=15))}, said {name}."

    found: list[str] = []
    while characters > 0:
        found.append(" ".join(sentence() for _ in range(3)))
        characters -= len(found[-1]) + 1
    return found


def article(characters: int) -> Article:
    body: list[Paragraph | Photo] = [*map(Paragraph, paragraphs(characters))]
    body.insert(len(body) // 2, Photo())
    return Article(body, "Harbour bridge opens")


def one_paragraph(characters: int) -> str:
    return " ".join(paragraphs(characters))


def one_word(characters: int) -> str:
    return "".join(Random(0).choices("abcdefgh(.)-", k=characters))


def gallery(photos: int) -> Article:
    texts = paragraphs(350 * photos)
    body = [
        item
        for number in range(photos)
        for item in (Paragraph(texts[number % len(texts)]), Photo(caption=f"Photo {number}."))
    ]
    return Article(body, "The year in pictures")


def photo(megapixels: int) -> bytes:
    side, file = int((megapixels * 10**6) ** 0.5), io.BytesIO()
    Image.effect_noise((256, 256), 40).resize((side, side)).convert("RGB").save(file, "JPEG")
    return file.getvalue()


def config(folder: Path, suffix: str, size: int) -> Path:
    path = folder / f"config{suffix}"
    path.write_text(
        json.dumps({f"key{n:06}": {"type": "a", "width": 1} for n in range(size // 60)}, indent=3)
    )
    return path


def cases(folder: Path) -> Iterator[tuple[str, Case]]:
    model, tagger, tokenizer = tell.load("extractive"), Tagger(), PretrainedTokenizer()
    windows = {name: build(Window, name) for name in ("lead", "location", "retrieval")}

    def read(name: str, each: Article) -> object:
        return tokenizer.encode(windows[name].select(each, each.photos()[0][0]).text, 512)

    def everything(text: str) -> object:
        each = article_from_text(text)
        return [read(name, each) for name in windows], model.caption(each, attention=True)

    def some_photos(each: Article) -> object:
        positions = [position for position, _ in each.photos()]
        step = max(1, len(positions) // _PHOTOS_CAPTIONED)
        return model.run([Request(each, position) for position in positions[::step]])

    def line(characters: int) -> bytes:
        return json.dumps(article_to_json(article(characters))).encode()

    def wrapped(characters: int) -> str:
        return "\n".join(textwrap.fill(each) for each in paragraphs(characters))

    everything("Ann Lee opened the bridge.")  # loads what is loaded at first use
    text = partial(Case, "characters", _CHARACTERS)
    yield "a corpus's line", text(line, lambda raw: article_from_json(parse_line(raw, ""), folder))
    yield "wrapped plain text", text(wrapped, article_from_text)
    for name in windows:
        yield f"the {name} window", text(article, partial(read, name))
    yield "splitting sentences", text(one_paragraph, sentence_spans)
    yield "finding a name's source", text(article, lambda each: Grounds(each).find("Nobody Known"))
    yield "extractive, with names", text(article, model.caption)
    nouns = text(one_paragraph, lambda each: list(tagger.names([each])))
    yield "spaCy's proper nouns", nouns._replace(sizes=(*_CHARACTERS[:2], _PAST_SPACYS_LIMIT))
    yield "one paragraph", text(one_paragraph, everything)
    yield "one sentence", text(lambda size: one_paragraph(size).replace(".", ","), everything)
    yield "one word", text(one_word, everything)
    yield f"up to {_PHOTOS_CAPTIONED} of many photos", Case("photos", (5, 50, 5000), gallery, some_photos)
    yield "a JPEG", Case("megapixels", (10, 100, 240), photo, partial(load_image, Path("photo")))
    for name, suffix in (("YAML", ".yaml"), ("Jsonnet", ".jsonnet")):
        yield name, Case("bytes", (2000, 20_000, 900_000), partial(config, folder, suffix), load_config)


def cost(work: Callable[[], object]) -> dict[str, float]:
    """CPU time, with that of any further process, and how far resident memory rose."""

    def used() -> tuple[float, int]:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return time.process_time() + children.ru_utime + children.ru_stime, peak

    def run() -> None:
        seconds, peak = used()
        work()
        sending.send({"seconds": used()[0] - seconds, "added_memory_mb": (used()[1] - peak) / 1e6})

    receiving, sending = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    sending.close()
    figures = receiving.recv()
    process.join()
    return figures


def measure() -> dict[str, Any]:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    with tempfile.TemporaryDirectory() as folder:
        return {
            name: {f"{size:,} {case.unit}": cost(partial(case.work, case.make(size))) for size in case.sizes}
            for name, case in cases(Path(folder))
        }


if __name__ == "__main__":
    main(measure)
