import os
from pathlib import Path

import pytest

from tell.common import TellError
from tell.common.output import Output


def contents(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def test_an_earlier_file_is_kept_only_if_it_differs(tmp_path):
    file = tmp_path / "news.2023.csv"
    for text in ("first", "first", "second", "third"):
        with Output(file) as output:
            output.write(file, text)
    assert contents(tmp_path) == {
        "news.2023.csv": "third",
        "news.2023.old-1.csv": "first",
        "news.2023.old-2.csv": "second",
    }


def test_what_describes_a_file_is_set_aside_with_it(tmp_path):
    captions, scores = tmp_path / "g.jsonl", tmp_path / "scores.json"
    for file in (captions, scores, tmp_path / "g.statistics.npz", tmp_path / "scores.old-1.json"):
        file.write_text("old")
    with Output(captions, scores) as output:
        output.write(captions, "new", outdates=[scores, tmp_path / "g.statistics.npz"])
    kept = {"g.old-2.jsonl", "g.old-2.statistics.npz", "scores.old-2.json", "scores.old-1.json"}
    assert contents(tmp_path) == dict.fromkeys(kept, "old") | {"g.jsonl": "new"}


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
def test_an_input_is_refused_under_any_name(tmp_path, link):
    (read := tmp_path / "in.txt").write_text("mine")
    written = tmp_path / "other.txt" if link else tmp_path / ".." / tmp_path.name / "in.txt"
    if link:
        link(read, written)
    with pytest.raises(TellError, match="reads"), Output(written, inputs=[None, read]):
        pass


def test_folders_protect_what_they_hold(tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    (corpus / "articles.jsonl").write_text("mine")
    (corpus / "link").symlink_to(__file__)
    for output in (
        Output(corpus / "articles.jsonl", inputs=[corpus]),
        Output(folder=corpus, inputs=[corpus / "articles.jsonl"]),
        Output(folder=corpus, inputs=[corpus / "link"]),
        Output(folder=tmp_path, inputs=[corpus]),
    ):
        with pytest.raises(TellError, match="reads"), output:
            pass
    with Output(corpus / "new.txt", folder=corpus / "out", inputs=[corpus]) as output:
        output.write(corpus / "new.txt", "new")
    assert sorted(each.name for each in corpus.iterdir()) == ["articles.jsonl", "link", "new.txt"]


def test_one_name_for_two_outputs_is_refused(tmp_path):
    with pytest.raises(TellError, match="two outputs"), Output(tmp_path / "a", tmp_path / "b/../a"):
        pass


@pytest.mark.parametrize("make", [Output, lambda place: Output(folder=place)])
def test_a_second_writer_is_refused_until_the_first_is_done(tmp_path, make):
    place = tmp_path / "deep/down/a"
    with make(place), pytest.raises(TellError, match="another command"), make(place):
        pass
    with make(place):
        pass
    assert not list(tmp_path.iterdir())


def test_links_and_devices_stay_what_they_are(tmp_path):
    (link := tmp_path / "link").symlink_to(tmp_path / "target")
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with Output(link, pipe) as output:
        output.write(link, "text")
        output.write(pipe, "text")
    assert link.is_symlink() and Path(tmp_path / "target").read_text() == "text"
    assert pipe.is_fifo() and os.read(reader, 9) == b"text"
    os.close(reader)


def test_only_its_own_leftovers_go_and_a_private_file_stays_private(tmp_path):
    others = {".out.csv.0123abcd.tmp": "another command's", ".out.notes.tmp": "mine"}
    for name, text in (others | {".out.0123abcd.tmp": "killed", "out": "old"}).items():
        (tmp_path / name).write_text(text)
    (file := tmp_path / "out").chmod(0o600)
    with Output(file) as output:
        output.write(file, "new")
    assert contents(tmp_path) == others | {"out": "new", "out.old-1": "old"}
    assert file.stat().st_mode & 0o777 == 0o600
