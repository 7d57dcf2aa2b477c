import hashlib
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from tell.common.files import cache_dir
from tell.data.retrieval import cached_vectors


def test_vectors_that_release_0_1_kept_are_not_computed_again(tmp_path, monkeypatch):
    monkeypatch.setenv("TELL_CACHE", str(tmp_path))
    assert cache_dir() == tmp_path
    row = (hashlib.sha256(b"clip\0photo").digest(), np.array([1, 2], np.float16).tobytes())
    with closing(sqlite3.connect(tmp_path / "vectors-1.sqlite")) as database, database:
        database.execute("CREATE TABLE vectors (key BLOB PRIMARY KEY, vector BLOB)")
        database.execute("INSERT INTO vectors VALUES (?, ?)", row)
    found = cached_vectors("clip", [b"photo"], lambda _: pytest.fail("computed again"))
    assert found.tolist() == [[1, 2]]
