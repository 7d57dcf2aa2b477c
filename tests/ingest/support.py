"""Small archives to ingest, and ways to look at the corpus that results."""

import csv
import json
import random
from datetime import date, timedelta
from pathlib import Path

from PIL import Image


def photo(path, seed=0, size=(48, 32)):
    """A smooth picture that is like no other seed's."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    coarse = Image.frombytes("RGB", (6, 4), random.Random(seed).randbytes(72))
    coarse.resize(size, Image.Resampling.BICUBIC).save(path)
    return path


def story(number, **changes):
    """A table's row, with its photo in `photos`. A change to None drops the column."""
    photo(f"photos/{number}.png", number)
    row = {
        "article_id": f"a{number}",
        "title": f"Story {number}",
        "date": str(date(2020, 1, 1) + timedelta(days=number)),
        "article": f"The opening of story {number}.\n\nIts end.",
        "image": f"photos/{number}.png",
        "caption": f"Scene {number}.",
    }
    return {key: value for key, value in (row | changes).items() if value is not None}


def write_table(rows, path="table.csv"):
    with Path(path).open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, list({key: None for row in rows for key in row}))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines() if line.strip()]


def articles(folder="corpus"):
    return read_lines(Path(folder, "articles.jsonl"))


def splits(folder="corpus"):
    return {each["id"]: each["split"] for each in articles(folder)}


def rejections(folder="corpus"):
    file = Path(folder, "rejected.jsonl")
    return [(each["where"], each["reason"]) for each in read_lines(file)] if file.exists() else []


def photos_of(article):
    return [item for item in article["body"] if item["type"] == "image"]


def captions(folder="corpus"):
    return [[item.get("caption") for item in photos_of(each)] for each in articles(folder)]


def contents(folder):
    files = (each for each in Path(folder).rglob("*") if each.is_file())
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}
