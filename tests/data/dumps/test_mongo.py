"""mongodump's formats, whatever they hold."""

import gzip
import os
from collections import Counter
from pathlib import Path

import bson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tell.common import DataError
from tell.data.dumps.mongo import Dump, decode_bson
from tests.data.release_support import write_folder
from tests.original_data import write_archive
from tests.support import outside_cases

COLLECTIONS = {"a": [{"_id": n, "text": "x" * n} for n in range(5)], "b": [{"_id": "only"}], "empty": []}


def read(path, database="db", names=tuple(COLLECTIONS), **skip):
    dump = Dump(path, database, names)
    dump.survey()
    found = {name: [] for name in names}
    for document in dump.documents(dict.fromkeys(names, 0) | skip):
        found[document.collection].append(decode_bson(document.raw, path))
    return found


def assert_every_cut_is_truncation(file, attempt, knowable=lambda size: True):
    for size in filter(knowable, reversed(range(file.stat().st_size))):
        os.truncate(file, size)
        with pytest.raises(DataError, match=f"{file.name} is truncated"):
            attempt()


@pytest.mark.parametrize("gzipped", [False, True])
def test_both_forms_read_whole_and_from_the_middle(tmp_path, gzipped):
    archive = write_archive(tmp_path / "any.name", "db", COLLECTIONS, gzipped, block=2)
    folder = write_folder(tmp_path / "dump", "db", COLLECTIONS, gzipped)
    for path in (archive, folder, folder / "db"):
        assert read(path) == COLLECTIONS
        assert read(path, a=3, b=1) == {"a": COLLECTIONS["a"][3:], "b": [], "empty": []}
    assert read(archive, "other", ["a"]) == {"a": []}


@pytest.mark.parametrize("gzipped", [False, True])
def test_an_archive_is_truncated_wherever_it_is_cut(tmp_path, gzipped):
    archive = write_archive(tmp_path / "archive", "db", COLLECTIONS, gzipped, block=2)
    assert_every_cut_is_truncation(archive, lambda: read(archive, names=["b"]))


def test_a_gzipped_copy_of_a_cut_archive_is_truncated(tmp_path):
    whole = write_archive(tmp_path / "archive", "db", COLLECTIONS, gzipped=False).read_bytes()
    for size in range(0, len(whole), 7):
        (tmp_path / "archive").write_bytes(gzip.compress(whole[:size]))
        with pytest.raises(DataError, match="is truncated"):
            read(tmp_path / "archive")


@pytest.mark.parametrize("gzipped", [False, True])
def test_a_folder_is_truncated_wherever_that_can_be_known(tmp_path, gzipped):
    file = write_folder(tmp_path, "db", COLLECTIONS, gzipped) / "db" / f"a.bson{'.gz' * gzipped}"
    between = {len(b"".join(map(bson.encode, COLLECTIONS["a"][:count]))) for count in range(5)}
    assert_every_cut_is_truncation(file, lambda: read(tmp_path), lambda size: gzipped or size not in between)
    file.unlink()
    with pytest.raises(DataError, match=r"truncated: .* no a\.bson"):
        read(tmp_path)


def test_a_changed_letter_fails_the_checksum(tmp_path):
    archive = write_archive(tmp_path / "archive", "db", COLLECTIONS, gzipped=False)
    archive.write_bytes(archive.read_bytes().replace(b"xxxx", b"xyxx"))
    with pytest.raises(DataError, match=r"damaged: the checksum of db\.a"):
        read(archive)


@given(gzipped=st.booleans(), place=st.floats(0, 0.999), flip=st.integers(1, 255))
def test_any_changed_byte_is_refused_cleanly_or_changes_no_document(tmp_path_factory, gzipped, place, flip):
    archive = write_archive(tmp_path_factory.getbasetemp() / "flipped", "db", COLLECTIONS, gzipped)
    data = bytearray(archive.read_bytes())
    data[int(place * len(data))] ^= flip
    archive.write_bytes(data)
    try:
        assert read(archive) == COLLECTIONS
    except DataError as error:
        assert str(archive) in str(error)


@pytest.mark.parametrize(
    "data", [b'{"body": []}', gzip.compress(b"a tar file", mtime=0), bson.encode({"a": 1})]
)
def test_another_kind_of_file_is_named_as_such(data):
    Path("file").write_bytes(data)
    with pytest.raises(DataError, match="not a mongodump archive"):
        read(Path("file"))


_OUTSIDE_COUNTS = {
    "test.bar.archive": {"test.bar": 1},
    "dump-w-oplog.archive": {"test.foo": 25, ".oplog": 18},
    "timeseries.archive": {"admin.system.version": 1},
    "dump": {"indextest.test_collection": 100},
    "dump-gzip": {"test.foo": 1},
}


@pytest.mark.parametrize(
    "path", outside_cases("formats/mongo/*", lambda path: path.is_dir() or path.suffix == ".archive")
)
def test_the_samples_of_mongodumps_makers(path):
    counts = Counter()
    for database, names in Dump(path, "none", []).survey().databases.items():
        for document in Dump(path, database, list(names)).documents(dict.fromkeys(names, 0)):
            counts[f"{database}.{document.collection}"] += 1
    assert counts and counts.items() >= _OUTSIDE_COUNTS.get(path.name, {}).items()
