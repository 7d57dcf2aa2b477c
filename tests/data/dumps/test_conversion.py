"""A conversion happens once, survives being stopped, and is never stale."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from tell.common import DataError
from tell.data.dumps import conversion
from tell.data.dumps.layouts import DatabaseLayout
from tests.data.release_support import content, examples, reader
from tests.original_data import make_collections, write_archive, write_release


@pytest.fixture
def release(tmp_path):
    """Makes readers of one small dump."""
    dump, images = write_release(tmp_path, "goodnews", 3)
    return lambda image_dir=images, **keys: reader("goodnews", image_dir, **{"path": dump} | keys)


@pytest.fixture
def decoded(monkeypatch):
    """The documents that conversions have worked on."""
    documents, decode = [], conversion.decode_bson
    monkeypatch.setattr(
        conversion, "decode_bson", lambda raw, where: documents.append(raw) or decode(raw, where)
    )
    return documents


def interrupt_at(patch, owner, name, number):
    """Raises just after that call has done its work."""
    calls, original = count(1), getattr(owner, name)

    def wrapper(*arguments):
        result = original(*arguments)
        if next(calls) == number:
            raise KeyboardInterrupt
        return result

    patch.setattr(owner, name, wrapper)


def test_a_second_start_converts_nothing_even_with_the_dump_gone(release, decoded, cache, caplog):
    expected = content(release())
    assert release().corpus().folder.is_relative_to(cache)
    decoded.clear()
    assert content(release()) == expected and "Using the corpus" not in caplog.text
    release().path.unlink()
    assert content(release()) == expected and not decoded
    assert "goodnews.gz does not exist. Using the corpus that was converted from it" in caplog.text


def test_a_mistyped_path_does_not_get_another_dumps_corpus(release):
    release(corpus_dir="corpus").corpus()
    with pytest.raises(DataError, match=r"typo\.gz does not exist\. Set dataset_reader\.path"):
        release(corpus_dir="corpus", path="typo.gz").corpus()


def test_a_changed_dump_is_converted_again_even_with_its_size_and_time(tmp_path, release):
    collections = make_collections("goodnews", tmp_path / "images", 1)
    for caption in ("one", "two"):
        collections["articles"][0]["images"]["0"] = caption
        os.utime(write_archive(tmp_path / "plain", "goodnews", collections, gzipped=False), (1, 1))
        for limit in (1, 2):
            source = release(tmp_path / "images", path="plain", eval_limit=limit)
            assert examples(source, "train")[0].reference == caption


def test_a_cut_dump_is_an_error_and_the_earlier_corpus_is_kept(release, decoded):
    expected, dump = content(release()), release().path
    whole = dump.rename("whole")
    dump.write_bytes(whole.read_bytes()[:-3])
    for _ in range(2):
        with pytest.raises(DataError, match="truncated"):
            release().corpus()
    dump.unlink()
    decoded.clear()
    assert content(release()) == expected and not decoded


@pytest.mark.parametrize("name", ["articles.jsonl", "objects.npy", "name_counters.json"])
def test_a_corpus_that_lost_a_file_is_made_again(release, name):
    expected = content(release())
    (release().corpus().folder / name).unlink()
    assert content(release()) == expected


def test_a_stopped_pass_goes_on_from_its_last_commit(release, decoded, monkeypatch):
    expected, total = content(release(corpus_dir="whole")), len(decoded)
    monkeypatch.setattr(conversion, "_SECONDS_BETWEEN_COMMITS", 0)
    decoded.clear()
    for _ in range(2):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            interrupt_at(patch, DatabaseLayout, "stage_objects", 2)
            release(corpus_dir="stopped").corpus()
    assert content(release(corpus_dir="stopped")) == expected
    assert len(decoded) == total + 2
    assert Path("stopped/objects.npy").read_bytes() == Path("whole/objects.npy").read_bytes()
    assert not Path("stopped/.converting").exists()


def test_work_on_an_earlier_dump_is_not_carried_on(tmp_path, release, monkeypatch):
    monkeypatch.setattr(conversion, "_SECONDS_BETWEEN_COMMITS", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, DatabaseLayout, "stage_objects", 2)
        release().corpus()
    write_release(tmp_path, "goodnews", 1)
    assert content(release()) == content(release(corpus_dir="fresh"))


def test_a_stop_after_any_rename_is_recovered_from(release, monkeypatch):
    expected = content(release())
    for number in count(1):
        try:
            with monkeypatch.context() as patch:
                interrupt_at(patch, Path, "replace", number)
                release(corpus_dir=f"corpus{number}").corpus()
            break
        except KeyboardInterrupt:
            assert content(release(corpus_dir=f"corpus{number}")) == expected
    assert number > 5


def test_of_several_at_once_one_converts(release, decoded):
    expected, total = content(release(corpus_dir="alone")), len(decoded)
    decoded.clear()
    with ThreadPoolExecutor(4) as pool:  # each takes the file lock for itself, as a process does
        assert list(pool.map(content, [release() for _ in range(4)])) == [expected] * 4
    assert len(decoded) == total


def test_moved_images_need_no_conversion(release, decoded):
    release().corpus()
    decoded.clear()
    moved = Path(shutil.move(release().image_dir, "moved")).resolve()
    assert {each.image.path.parent for each, _ in examples(release(moved), "train")} == {moved}
    assert not decoded


def test_a_missing_or_empty_image_folder_fails_before_the_conversion(release):
    with pytest.raises(DataError, match=r"images does not exist\. Unpack .* dataset_reader\.image_dir"):
        release("images", corpus_dir="corpus").corpus()
    Path("images/images_processed").mkdir(parents=True)
    with pytest.raises(DataError, match=r"has no \.jpg file"):
        release("images", corpus_dir="corpus").corpus()
    assert not Path("corpus").exists()


@pytest.mark.parametrize("top", ["images_processed", "resized", "data/goodnews/images_processed"])
def test_images_that_were_unpacked_with_their_top_folder_are_found(release, top):
    nested = shutil.copytree(release().image_dir, Path("there", top)).resolve()
    shutil.copytree(nested, "there/__MACOSX")
    Path("there/._cover.jpg").touch()
    assert not release("there").missing_inputs()
    assert {each.image.path.parent for each, _ in examples(release("there"), "train")} == {nested}


def test_of_several_folders_of_images_only_the_crops_are_taken_unasked(release):
    for name in ("images", "others"):
        shutil.copytree(release().image_dir, f"there/{name}")
    with pytest.raises(DataError, match="nor just one folder"):
        release("there").corpus()
    Path("there/others").rename("there/images_processed")
    assert examples(release("there"), "train")[0].example.image.path.parent.name == "images_processed"


def test_all_that_is_missing_is_listed_with_where_to_get_it(release):
    assert release().missing_inputs() == []
    dump, images = release("gone", path="gone.gz").missing_inputs()
    assert dump.blocks and "gone.gz does not exist" in dump.what and "goodnews-2020-04-21.gz" in dump.remedy
    assert images.blocks and "images_processed.tar.gz" in images.remedy and "github.com" in images.remedy
    release().corpus()
    release().path.unlink()
    assert release().missing_inputs() == []


@pytest.mark.parametrize("edit", ["fair", "festival"], ids=["of the same size", "longer"])
def test_an_edit_to_a_converted_corpus_is_kept_when_it_is_converted_again(tmp_path, release, edit):
    file = release(corpus_dir="corpus").corpus().file
    write_release(tmp_path, "goodnews", 2)
    release(corpus_dir="corpus").corpus()
    assert not list(file.parent.glob("*old*"))
    file.write_text(edited := file.read_text().replace("fair", edit.upper()))
    write_release(tmp_path, "goodnews", 3)
    assert "its fair" in release(corpus_dir="corpus").corpus().file.read_text()
    assert Path("corpus/articles.old-1.jsonl").read_text() == edited


def test_a_journal_that_lost_a_line_is_not_carried_on(release, monkeypatch):
    monkeypatch.setattr(conversion, "_SECONDS_BETWEEN_COMMITS", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, DatabaseLayout, "stage_objects", 2)
        release(corpus_dir="stopped").corpus()
    (log,) = Path("stopped").rglob("*.log")
    log.write_bytes(b"\0" + log.read_bytes()[1:])
    assert content(release(corpus_dir="stopped")) == content(release())


def test_a_folder_with_other_content_is_left_alone(tmp_path, release):
    Path("mine").mkdir()
    Path("mine/articles.jsonl").write_text("mine")
    with pytest.raises(DataError, match="left alone"):
        release(corpus_dir="mine").corpus()
    assert [each.read_text() for each in Path("mine").iterdir()] == ["mine"]
    release(corpus_dir="corpus").corpus()
    dump, images = write_release(tmp_path, "nytimes", 1)
    with pytest.raises(DataError, match="holds the corpus of 'goodnews'"):
        reader("nytimes", images, path=dump, corpus_dir="corpus").corpus()


_CONVERT = """
import os, signal, sys
from tell.data.readers import GoodNewsReader
from tell.data.dumps import conversion, layouts

conversion._SECONDS_BETWEEN_COMMITS = 0
if sys.argv[3:]:
    layouts.DatabaseLayout.stage_objects = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
GoodNewsReader(path=sys.argv[1], image_dir=sys.argv[2], corpus_dir="corpus").corpus()
"""


@pytest.mark.slow
def test_two_processes_finish_what_a_killed_one_began(release, decoded):
    expected = content(release())
    command = [sys.executable, "-c", _CONVERT, release().path, release().image_dir]
    assert subprocess.run([*command, "die"]).returncode == -signal.SIGKILL
    assert [each.wait() for each in [subprocess.Popen(command) for _ in range(2)]] == [0, 0]
    decoded.clear()
    assert content(release(corpus_dir="corpus")) == expected and not decoded
