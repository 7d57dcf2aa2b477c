from pathlib import Path

import pytest

from tell.ingest.datasets import DumpSource, GoodNewsSource, VisualNewsSource
from tell.ingest.photos.folders import PhotoSource
from tell.ingest.source import Options

OTHERS = {
    "rows.json": b'[{"article": "A.", "image": "a.jpg", "caption": "B."}]',
    "data.json": b'{"article": "A.", "images": ["a.jpg"]}',
    "empty.json": b"",
    "rows.csv.gz": b"\x1f\x8b\x08",
}


@pytest.mark.parametrize("kind", [DumpSource, GoodNewsSource, VisualNewsSource, PhotoSource])
def test_what_is_anothers_is_left_to_it(kind):
    for name, content in OTHERS.items():
        Path(name).write_bytes(content)
    for location in (*OTHERS, ".", "nyt:2019-05", f"http://127.0.0.1/{'a' * 5000}.jpg", "a" * 5000):
        assert not kind.recognises(location, Options())
