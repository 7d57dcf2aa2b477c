"""What the tests of the release's readers share."""

import gzip
from dataclasses import replace

import bson

from tell.config import build
from tell.data import DatasetReader, Photo
from tell.data.dataset import Scan
from tell.data.example import LeadWindow


def reader(dataset, image_dir, **keys):
    """A test must name its dump or its own server. The default server may be somebody's."""
    assert "path" in keys or ("mongo_host" in keys and "mongo_port" in keys)
    return build(DatasetReader, {"type": dataset, "image_dir": image_dir} | keys)


def content(source):
    """All that a reader gives, in order, with the features' values in place of where they lie."""

    def loaded(item):
        if not isinstance(item, Photo):
            return item
        values = {name: each and each.load().tobytes() for name, each in item.features.items()}
        return replace(item, features=values)

    counters = source.corpus().folder / "name_counters.json"
    articles = [replace(each, body=[loaded(item) for item in each.body]) for each in source.read()]
    return articles, counters.read_text() if counters.exists() else None


def examples(source, split, window=None):
    return list(Scan(source.corpus(), window or LeadWindow(), [split]).dataset(split))


def write_folder(folder, database, collections, gzipped=False):
    """As `mongodump --out` does."""
    (folder / database).mkdir(parents=True)
    for name, documents in collections.items():
        for suffix, data in (("bson", b"".join(map(bson.encode, documents))), ("metadata.json", b"{}")):
            file = folder / database / f"{name}.{suffix}{'.gz' * gzipped}"
            file.write_bytes(gzip.compress(data) if gzipped else data)
    return folder
