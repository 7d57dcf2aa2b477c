"""Measures `tell report` on synthetic runs the size of NYTimes800k's test split, and the page in Chromium.

    python -m benchmarks.report --examples 20000 --runs 3

Times are of the CPU: the command's, and that of the page's main thread, layout included.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

from tell.data.synthetic import FIRST_NAMES, LAST_NAMES
from tell.evaluation.generations import Generation, generation_lines
from tell.evaluation.scoring import Scorer
from tell.evaluation.statistics import pack_statistics, statistics_file
from tell.reporting.tables import choose_columns
from tests.browser import PATIENCE_MS, launch

PARAGRAPHS, WORDS, PHOTOS = 22, 44, 3  # the paper's articles have 974 words, and its test ones 2.6 photos
_IMAGES = 20
_SYLLABLES = ("ba", "den", "fo", "gri", "lu", "mat", "no", "pre", "ri", "sol", "ta", "ven")


def generate(folder: Path, examples: int, runs: int) -> list[Path]:
    """A corpus, and runs as `tell evaluate` leaves them."""
    random = Random(0)
    vocabulary = ["".join(random.choices(_SYLLABLES, k=random.randint(1, 3))) for _ in range(5000)]

    def words(count: int) -> str:
        return " ".join(random.choices(vocabulary, k=count))

    def name() -> str:
        return f"{random.choice(FIRST_NAMES)} {random.choice(LAST_NAMES)}"

    for number in range(_IMAGES):  # smooth noise, which compresses about as a photo does
        noise = np.random.default_rng(number).integers(256, size=(40, 60, 3), dtype=np.uint8)
        Image.fromarray(noise).resize((900, 600), Image.Resampling.BICUBIC).save(folder / f"{number}.jpg")
    photos = []
    with (folder / "articles.jsonl").open("w") as stream:
        for first in range(0, examples, PHOTOS):
            body = [{"type": "paragraph", "text": f"{words(WORDS)}."} for _ in range(PARAGRAPHS)]
            for number in range(first, min(first + PHOTOS, examples)):
                names, middle, image = [name(), name()], words(14), folder / f"{number % _IMAGES}.jpg"
                photo = {"id": f"photo-{number}", "caption": f" {middle} ".join(names), "path": image.name}
                body.insert(random.randrange(len(body)), {"type": "image"} | photo)
                keys = {"id": photo["id"], "article_id": str(first), "image_path": str(image)}
                photos.append((names, middle, keys))
            stream.write(json.dumps({"id": str(first), "title": words(8), "body": body}) + "\n")

    files = [folder / f"run-{number}/generations.jsonl" for number in range(runs)]
    for file in files:
        lines = []
        for names, middle, keys in photos:
            guesses = [random.choice([each, name()]) for each in names]
            kept = [random.choice([word, words(1)]) for word in middle.split()]
            tags = _tags("caption", names) | _tags("generated", guesses) | {"synthetic": True}
            text = " ".join([guesses[0], *kept, guesses[1]])
            lines.append(Generation(f" {middle} ".join(names), text, keys | tags))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(b"".join(generation_lines(lines)))
        scorer = Scorer(keys=[column.key for column in choose_columns("table3")])
        statistics_file(file).write_bytes(
            pack_statistics(scorer.measure({"run": lines})["run"], file, "corpus")
        )
    return [file.parent for file in files]


def _tags(side: str, names: list[str]) -> dict[str, Any]:
    entities = [{"text": name, "label": "PERSON"} for name in names]
    return {f"{side}_names": " ".join(names).split(), f"{side}_entities": entities}


def write_page(runs: list[Path], file: Path) -> dict[str, Any]:
    command = [sys.executable, "-m", "tell", "report", *map(str, runs), "-o", str(file), "--json", "-q"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        summary = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    return {key: summary[key] for key in ("examples", "photos", "articles", "warnings")} | {
        "file MB": round(summary["bytes"] / 1e6, 1),
        "command seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "command peak MB": round(usage.ru_maxrss / 1e3),
    }


def use_page(file: Path) -> dict[str, Any]:
    with sync_playwright() as playwright:
        page = launch(playwright).new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.goto((file.parent / "0.jpg").as_uri())  # so that the report opens in the process being measured
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def metrics() -> dict[str, float]:
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            return {each["name"]: each["value"] for each in session.send("Performance.getMetrics")["metrics"]}

        steps = {
            "open": lambda: page.goto(file.as_uri()),
            "sort": lambda: page.select_option("[name=order]", "cider-low"),
            "next page": lambda: page.click("#next"),
            "first search": lambda: page.fill("[name=search]", "tanaka"),
            "later search": lambda: page.fill("[name=search]", "okafor solvenba"),
        }
        results = {}
        for name, step in steps.items():
            before = metrics()["ThreadTime"]
            step()
            results[f"{name} ms"] = round(1000 * (metrics()["ThreadTime"] - before))
        elements = page.evaluate("document.querySelectorAll('*').length")
        return results | {"elements": elements, "script heap MB": round(metrics()["JSHeapUsedSize"] / 1e6)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=20000)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        file = Path(name) / "report.html"
        written = write_page(generate(Path(name), arguments.examples, arguments.runs), file)
        print(json.dumps(written | use_page(file), indent=2))


if __name__ == "__main__":
    main()
