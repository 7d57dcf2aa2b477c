import io
import json
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tell.common import DataError
from tell.ingest.datasets import json_entries

TEXT = st.text(st.sampled_from('a .,"\\ud83é’😀\n'), max_size=12)


def entries(content):
    return list(json_entries(io.BytesIO(content), Path("a.json")))


@given(
    st.dictionaries(TEXT, st.lists(TEXT, max_size=3), max_size=4),
    st.sampled_from(["utf-8", "utf-8-sig"]),
    st.booleans(),
)
def test_the_entries_are_jsons(value, encoding, escaped):
    assert entries(json.dumps(value, ensure_ascii=escaped).encode(encoding)) == list(value.items())


@pytest.mark.parametrize("shift", range(14))
def test_an_emoji_is_whole_wherever_a_chunk_ends(shift):
    text = "a" * (2**20 - shift) + "😀"
    assert entries(json.dumps([text]).encode()) == [("1", text)]


def test_half_an_emoji_takes_nothing_with_it():
    assert entries(json.dumps(["a\ud83dé \ude00", 2]).encode()) == [("1", "a\ufffdé \ufffd"), ("2", 2)]


@pytest.mark.parametrize(
    "content", [b"", b"<html>", b'{"a": 1, "b": "cut', b'{"a": 1}\n{"a": 2}', b'["\xe9"]']
)
def test_a_damaged_file_is_named(content):
    with pytest.raises(DataError, match=r"a\.json is .*Download it again"):
        entries(content)


def test_memory_does_not_follow_the_files_size():
    (file := Path("a.json")).write_text(json.dumps({str(key): "word, " * 10_000 for key in range(500)}))
    tracemalloc.start()
    with file.open("rb") as stream:
        count = sum(1 for _ in json_entries(stream, file))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 500 and peak < file.stat().st_size / 3
