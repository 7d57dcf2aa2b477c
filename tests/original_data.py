"""A small synthetic release in the original's format. It needs no server."""

import gzip
import hashlib
import io
from datetime import datetime
from itertools import islice
from pathlib import Path
from random import Random

import bson
import numpy as np
from bson.int64 import Int64
from fastcrc import crc64

from tell.data.synthetic import COLOURS, FIRST_NAMES, LAST_NAMES, THINGS, draw_scene

TERMINATOR = b"\xff" * 4
_TOWNS = ("Bristol", "Denver", "Lisbon", "Oslo")
_PROPER_NOUNS = {*FIRST_NAMES, *LAST_NAMES, *_TOWNS}
_SPLITS = ("train", "valid", "test", "train", "train", "train")


def write_release(folder, dataset, articles=12):
    """Writes `nytimes` or `goodnews` under `folder`. Returns the gzipped archive and the image folder.

    Each article has two photos. Of six articles, four are for training, one for validation and one for
    testing, and the first three are one of each. Some photos have no faces, and some no objects.
    """
    image_dir = Path(folder) / dataset / "images_processed"
    dump = Path(folder) / f"{dataset}.gz"
    write_archive(dump, dataset, make_collections(dataset, image_dir, articles))
    return dump, image_dir


def make_collections(dataset, image_dir, articles=12):
    """The database's documents by collection. Their images are written to `image_dir`."""
    image_dir.mkdir(parents=True, exist_ok=True)
    collections = {"nytimes": {"articles": []}, "goodnews": {"articles": [], "splits": []}}[dataset]
    collections["objects"] = []
    for number in range(articles):
        random = Random(f"{dataset} {number}")
        identifier, town = f"{random.getrandbits(96):024x}", random.choice(_TOWNS)
        article = {
            "_id": identifier,
            "web_url": f"https://example.com/{identifier}",
            "headline": {"main": f"{town} holds its fair"},
        }
        photos = [_photo(random, 2 * number + index) for index in range(2)]
        add = _add_nytimes if dataset == "nytimes" else _add_goodnews
        keys = add(collections, article, photos, _SPLITS[number % len(_SPLITS)])
        for key, photo in zip(keys, photos, strict=True):
            (image_dir / f"{key}.jpg").write_bytes(photo["jpeg"])
            if photo["objects"] is not None:
                collections["objects"].append({"_id": key} | photo["objects"])
    return collections


def write_archive(path, database, collections, gzipped=True, block=3):
    """As `mongodump --archive` does, with the collections interleaved. Their documents may be generators."""
    with gzip.open(path, "wb", compresslevel=1) if gzipped else path.open("wb") as stream:
        stream.write(b"\x6d\xe2\x99\x81" + bson.encode({"concurrent_collections": 4, "version": "0.1"}))
        for name in collections:
            stream.write(bson.encode({"db": database, "collection": name, "metadata": "", "size": 0}))
        stream.write(TERMINATOR)
        unfinished, checksums = {name: iter(each) for name, each in collections.items()}, {}
        while unfinished:
            for name, documents in list(unfinished.items()):
                content = b"".join(map(bson.encode, islice(documents, block)))
                checksums[name] = crc64.xz(content, checksums.get(name, 0))
                signed = 0 if content else (checksums[name] + 2**63) % 2**64 - 2**63
                header = {"db": database, "collection": name, "EOF": not content, "CRC": Int64(signed)}
                stream.write(bson.encode(header) + content + TERMINATOR)
                if not content:
                    del unfinished[name]
    return path


def tags(text):
    found, start = [], 0
    for word in text.replace(".", " ").split():
        start = text.index(word, start)
        pos = "PROPN" if word in _PROPER_NOUNS else "X"
        found.append({"start": start, "end": start + len(word), "text": word, "pos": pos})
        start += len(word)
    return found


def _photo(random, number):
    name = f"{random.choice(FIRST_NAMES)} {random.choice(LAST_NAMES)}"
    colour, thing = random.choice(list(COLOURS)), random.choice(list(THINGS))
    jpeg = io.BytesIO()
    draw_scene(colour, thing, random).resize((224, 224)).save(jpeg, "JPEG")
    numbers = np.random.default_rng(random.getrandbits(32))
    faces = numbers.normal(size=((1, 0, 6, 2, 10)[number % 5], 512)).astype(np.float32)
    faces /= np.linalg.norm(faces, axis=1, keepdims=True)
    details = {"n_faces": len(faces), "embeddings": faces.tolist(), "detect_probs": [0.99] * len(faces)}
    count = (2, 1, None, 3, 0, 1, 2)[number % 7]  # None has no document, and 0 an empty one
    return {
        "paragraph": f"The judges praised {name}.",
        "caption": f"{name} with the {colour} {thing}.",
        "jpeg": jpeg.getvalue(),
        "faces": {"facenet_details": details} if len(faces) else {},
        "objects": None
        if count is None
        else {
            "object_features": numbers.random((count, 2048), dtype=np.float32).tolist(),
            "confidences": [0.9] * count,
            "classes": [0] * count,
        },
    }


def _add_nytimes(collections, article, photos, split):
    def section(kind, text):
        return {"type": kind, "text": text, "parts_of_speech": tags(text), "named_entities": []}

    sections, keys = [section("paragraph", "The fair opened today.")], []
    for index, photo in enumerate(photos):
        url = f"{article['web_url']}/{index}.jpg"
        keys.append(hashlib.sha256(url.encode()).hexdigest())
        sections += [
            section("paragraph", photo["paragraph"]),
            section("caption", photo["caption"]) | {"url": url, "hash": keys[-1]} | photo["faces"],
        ]
    article["headline"]["parts_of_speech"] = tags(article["headline"]["main"])
    article |= {
        "split": split,
        "pub_date": datetime(2019, {"train": 4, "valid": 5, "test": 6}[split], 1),
        "parsed_section": sections,
        "image_positions": [index for index, each in enumerate(sections) if each["type"] == "caption"],
    }
    collections["articles"].append(article)
    return keys


def _add_goodnews(collections, article, photos, split):
    body = "\n".join(["The fair opened today.", *(photo["paragraph"] for photo in photos)])
    context = f"{article['headline']['main']}\n\n{body}"
    captions = {str(index): photo["caption"] for index, photo in enumerate(photos)}
    article |= {
        "article": body,
        "article_url": article["web_url"],
        "language": "en",
        "context": context,
        "images": captions,
        "context_parts_of_speech": tags(context),
        "caption_parts_of_speech": {index: tags(text) for index, text in captions.items()},
    }
    collections["articles"].append(article)
    keys = [f"{article['_id']}_{index}" for index in captions]
    for key, index, photo in zip(keys, captions, photos, strict=True):
        place = {"_id": key, "article_id": article["_id"], "image_index": index}
        collections["splits"].append(place | {"split": split.replace("valid", "val")} | photo["faces"])
    return keys
