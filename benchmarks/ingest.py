"""Time and memory of `tell ingest` on synthetic tables, and whether a killed run ends the same.

python -m benchmarks.ingest --rows 10000 100000 --kill
"""

import argparse
import csv
import hashlib
import os
import random
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

from PIL import Image

_WORDS = [f"word{number}" for number in range(5000)]
_PHOTOS_PER_FOLDER = 1000


def write_archive(folder: Path, rows: int) -> None:
    """An article has 300 words and two photos, whose rows lie half the table apart and give bare names."""
    with (folder / "table.csv").open("w", newline="") as stream:
        table = csv.writer(stream)
        table.writerow(["article_id", "headline", "date", "article", "image", "caption"])
        for row in range(rows):
            number = row % (rows // 2)
            words = random.Random(number).choices(_WORDS, k=300)
            text = "\n\n".join(" ".join(words[start : start + 60]) for start in range(0, 300, 60))
            day = date(2015, 1, 1) + timedelta(days=number % 2000)
            table.writerow([number, f"Story {number}", day, text, f"{row}.jpg", f"Photo {row}."])
            photos = folder / "photos" / str(row // _PHOTOS_PER_FOLDER)
            photos.mkdir(parents=True, exist_ok=True)
            coarse = Image.frombytes("RGB", (8, 6), random.Random(row).randbytes(144))
            coarse.resize((64, 48), Image.Resampling.BILINEAR).save(photos / f"{row}.jpg")


def start(folder: Path, output: str) -> subprocess.Popen[bytes]:
    """Each output has a cache of its own, so that no run gains from another's."""
    command = [sys.executable, "-m", "tell", "ingest", "table.csv", "photos", "-o", output, "-q"]
    settings = {"TELL_CACHE": str(folder / f"cache-{output}"), "PYTHONPATH": str(Path(__file__).parents[1])}
    return subprocess.Popen(command, cwd=folder, env=os.environ | settings, stdout=subprocess.DEVNULL)


def measure(folder: Path, output: str) -> str:
    started, process = time.monotonic(), start(folder, output)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("tell ingest failed")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    cpu, wall = usage.ru_utime + usage.ru_stime, time.monotonic() - started
    return f"{cpu:.1f} CPU s, {wall:.1f} s of wall time, {megabytes:.0f} MB at the peak"


def kill_halfway(folder: Path, output: str, rows: int) -> None:
    """When one of the 256 folders that the photos are copied to has half of its share."""
    process = start(folder, output)
    while len(list((folder / output).glob(".ingest/images/00/*"))) < rows / 256 / 2:
        if process.poll() is not None:
            sys.exit("The run ended before it could be killed. Give more rows.")
        time.sleep(0.1)
    process.kill()
    process.wait()


def digest(folder: Path) -> str:
    total = hashlib.sha256()
    for file in sorted(each for each in folder.rglob("*") if each.is_file()):
        total.update(bytes(file.relative_to(folder)) + file.read_bytes())
    return total.hexdigest()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--again", action="store_true", help="also time a second run, which adds nothing")
    parser.add_argument("--kill", action="store_true", help="also kill a run halfway, and finish it")
    arguments = parser.parse_args()
    for rows in arguments.rows:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_archive(folder, rows)
            print(f"{rows:,} rows: {measure(folder, 'whole')}", flush=True)
            if arguments.again:
                print(f"  again: {measure(folder, 'whole')}", flush=True)
            if arguments.kill:
                kill_halfway(folder, "killed", rows)
                print(f"  after a kill: {measure(folder, 'killed')}", flush=True)
                if digest(folder / "killed") != digest(folder / "whole"):
                    sys.exit("The two corpora differ.")
                print("  Every file is the same as the unbroken run's.")


if __name__ == "__main__":
    main()
