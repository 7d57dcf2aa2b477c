import json
import tracemalloc
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tell.common import DataError
from tell.ingest.datasets import json_files
from tell.ingest.datasets.json_files import JsonFile

TEXT = st.text(st.sampled_from('a ,"\\ud83é’😀\n'), max_size=12)


def entries(content):
    Path("a.json").write_bytes(content)
    return list(JsonFile(Path("a.json")).entries())


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.dictionaries(TEXT, st.lists(TEXT, max_size=3), max_size=4),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be"]),
    st.booleans(),
    st.integers(1, 20),
)
def test_the_entries_are_jsons_wherever_a_chunk_ends(value, encoding, escaped, size):
    with mock.patch.object(json_files, "_CHUNK_BYTES", size):
        assert entries(json.dumps(value, ensure_ascii=escaped).encode(encoding)) == list(value.items())


def test_windows_1252_and_half_an_emoji():
    assert entries(' ["café’s", 2]'.encode("cp1252")) == [("1", "café’s"), ("2", 2)]
    assert entries(json.dumps(["a\ud83d b \ude00"]).encode()) == [("1", "a\ufffd b \ufffd")]


@pytest.mark.parametrize("content", [b"", b"<html>", b'{"a": 1, "b": "cut', b'{"a": 1}\n{"a": 2}'])
def test_a_damaged_file_is_named(content):
    with pytest.raises(DataError, match=r"a\.json is .*Download it again"):
        entries(content)


def test_memory_does_not_follow_the_files_size():
    Path("a.json").write_text(json.dumps({str(key): "word, " * 2000 for key in range(500)}))
    tracemalloc.start()
    count = sum(1 for _ in JsonFile(Path("a.json")).entries())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 500 and peak < Path("a.json").stat().st_size / 5
