import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from tell.data import Article, Paragraph, Photo, StoredFeature
from tell.data.corpus import Corpus
from tell.data.dataset import Scan
from tell.data.example import LeadWindow
from tell.ingest import add_articles
from tests.ingest.support import (
    articles,
    captions,
    contents,
    photo,
    photos_of,
    rejections,
    story,
    write_table,
)
from tests.support import ROOT, outside_cases, record, write_corpus


@pytest.fixture
def ingest(tell):
    return lambda *sources: tell("ingest", *sources, "-o", "corpus", "--json")


def test_the_corpus_stands_alone_and_can_be_moved(ingest):
    rows = [story(number) for number in range(10)]
    photo("photos/0.png", size=(400, 300))  # large enough for a thread
    first = Path("photos/0.png").read_bytes()
    summary = ingest(write_table(rows)).json
    shutil.rmtree("photos")
    corpus = Path("corpus").rename("elsewhere")

    assert (summary["articles"], summary["images"], summary["rejected"]) == (10, 10, 0)
    assert {each.name for each in corpus.glob("[!.]*")} == {"articles.jsonl", "corpus.json", "images"}
    assert json.loads((corpus / "corpus.json").read_text()) == {"format": "tell-corpus", "version": 1}
    (image,) = photos_of(articles(corpus)[0])
    assert (corpus / image["path"]).read_bytes() == first and image["original_file"] == "0.png"
    scan = Scan(Corpus(corpus), LeadWindow(), ["train", "valid", "test"])
    assert [len(scan.require(split)) for split in ("train", "valid", "test")] == [8, 1, 1]


def test_the_summary_in_words(tell):
    rows = [*map(story, range(10)), story(10, caption="")]
    outcome = tell("ingest", write_table(rows), "-o", "corpus")
    assert outcome.out.startswith("Added 10 articles and 10 photos to corpus.")
    assert "8  2020-01-01 to 2020-01-08" in outcome.out and "10 by date" in outcome.out
    assert "Rejected 1 item (no caption: 1). See corpus/rejected.jsonl." in outcome.out


def test_articles_without_photos_and_blank_captions_are_counted(ingest, tell):
    blank, bare = record(text="One."), record(text="Two.")
    blank["body"][1]["caption"] = " "
    del bare["body"][1]["caption"]
    write_corpus(Path("old"), [record(), blank, bare, {"body": [{"type": "paragraph", "text": "Three."}]}])
    summary = ingest("old").json
    assert [summary[key] for key in ("articles_without_photos", "blank_captions", "uncaptioned")] == [1, 1, 1]
    out = tell("ingest", "old", "-o", "corpus").out
    assert "1 article with no photo" in out and "1 photo with a blank caption" in out


def test_captions_are_cleaned_except_a_corpus_own(ingest):
    written = [
        "FILE - Ann Lee in Leeds. (AP Photo/Kim Ito, File)",
        "<p>A tug &amp; a ferry.</p>",
        "CAPTION TK",
    ]
    ingest(write_table([story(number, caption=caption) for number, caption in enumerate(written)]))
    assert captions() == [["Ann Lee in Leeds."], ["A tug & a ferry."]]
    assert "Kim Ito" in photos_of(articles()[0])[0]["credit"]
    assert [reason for _, reason in rejections()] == ["no caption"]

    exact = record()
    exact["body"][1]["caption"] = written[0]
    ingest(write_corpus(Path("old"), [exact]))
    assert captions()[-1] == written[:1]


def test_articles_are_added_and_updated_from_python():
    def approved(key, *captions):
        photos = [Photo(photo(f"{caption}.png", ord(caption[0])), caption) for caption in captions]
        return Article([*photos, Paragraph(f"Story {key}.")], id=key, split="train")

    add_articles([approved("a", "One"), approved("b", "Two")], Path("corpus"))
    summary = add_articles([approved("a", "Only (AP)", "New")], Path("corpus"))
    assert captions() == [["Only (AP)", "New"], ["Two"]]
    assert (summary["updated"], summary["gone"]) == (1, 0)
    add_articles([approved("b", "Second")], Path("corpus"))
    assert sorted(captions()[1]) == ["Second", "Two"]


def test_a_second_run_touches_nothing(ingest):
    table = write_table([story(1), story(2, article_id=""), story(3, caption="")])
    ingest(table)
    before, status = contents("corpus"), Path("corpus/articles.jsonl").stat()
    summary = ingest(Path(table).absolute().name).json
    assert (summary["added"], summary["already_stored"]) == ({"articles": 0, "images": 0}, 2)
    assert contents("corpus") == before
    assert Path("corpus/articles.jsonl").stat().st_ino == status.st_ino


def test_a_rerun_adds_new_rows_and_repaired_photos_in_their_places(ingest):
    rows = [story(number, article_id="a", article="One text.") for number in (1, 2, 3)]
    Path("photos/2.png").write_bytes(Path("photos/2.png").read_bytes()[:200])
    ingest(write_table(rows))
    assert captions() == [["Scene 1.", "Scene 3."]]
    assert rejections() == [("table.csv:3", "unreadable image")]

    photo("photos/2.png", 2)
    assert ingest(write_table([*rows, story(4)])).json["added"] == {"articles": 1, "images": 2}
    assert captions() == [["Scene 1.", "Scene 2.", "Scene 3."], ["Scene 4."]]
    assert rejections() == []


def test_a_deleted_copy_is_restored(ingest):
    table = write_table([story(1)])
    ingest(table)
    before = contents("corpus")
    shutil.rmtree("corpus/images")
    ingest(table)
    assert contents("corpus") == before


def test_two_tables_may_use_one_id_for_different_articles(ingest):
    tables = [write_table([story(number, article_id="1")], f"{number}.csv") for number in (1, 2)]
    for sources in (tables[:1], tables[1:], tables):
        ingest(*sources)
    assert captions() == [["Scene 1."], ["Scene 2."]]
    assert len({each["id"] for each in articles()}) == 2


def test_rejections_of_other_sources_stay_listed(ingest):
    for name in ("a.csv", "b.csv", "a.csv"):
        ingest(write_table([story(1, article="Text."), story(2, caption="")], name))
    assert rejections() == [("b.csv:3", "no caption"), ("a.csv:3", "no caption")]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_a_hand_made_corpus_keeps_every_byte(ingest, encoding):
    file = write_corpus(Path("corpus"), []) / "articles.jsonl"
    lines = [
        json.dumps(record("Café", own=1), ensure_ascii=False),
        "",
        json.dumps(record(path="gone.png")),
        "{",
    ]
    file.write_bytes(before := "\r\n".join(lines).encode(encoding))
    file.chmod(0o640)
    assert ingest(write_table([story(1), story(2, image="corpus/a.png")])).json["articles"] == 4

    assert file.read_bytes().startswith(before + b"\n") and file.stat().st_mode & 0o777 == 0o640
    assert photos_of(json.loads(file.read_bytes().splitlines()[-1]))[0]["path"] == "a.png"
    assert len(list(Path("corpus/images").rglob("*.png"))) == 1


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"notes.txt": "Mine."}, "has other files"),
        ({"articles.jsonl": '{"article": "A table, with a corpus\'s name."}'}, "No line is an article"),
        ({"articles.jsonl": "", "corpus.json": '{"format": "tell-corpus", "version": 99}'}, "Upgrade tell"),
        *(
            ({"articles.jsonl": "", f"{name}.jsonl": "Mine."}, "is not tell's")
            for name in ("duplicates", "rejected", "gone", "history")
        ),
        (
            {
                "articles.jsonl": "",
                "corpus.json": '{"format": "tell-corpus", "version": 1, "conversion": {}}',
            },
            "converted from a dump",
        ),
    ],
)
def test_a_folder_that_is_not_ours_is_left_alone(ingest, files, message):
    Path("corpus").mkdir()
    for name, text in files.items():
        Path("corpus", name).write_text(text)
    before = contents("corpus")
    outcome = ingest(write_table([story(1)]))
    assert outcome.code == 1 and message in outcome.err
    assert contents("corpus") == before


@pytest.mark.parametrize("is_linked", [False, True])
@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("rejected.jsonl", "where"),
        ("gone.jsonl", "gone"),
        ("history.jsonl", "replaced"),
        ("duplicates.jsonl", "kind"),
        (".sources.json", "note"),
        (".ingest/rows.jsonl", "note"),
    ],
)
def test_an_input_is_never_one_of_the_files_that_a_run_replaces(ingest, name, key, is_linked):
    ingest(write_table([story(1)]))
    table = Path("corpus", name)
    table.parent.mkdir(exist_ok=True)
    table.write_text(json.dumps({key: "Leeds"} | story(2)) + "\n")
    Path("link.jsonl").symlink_to(table)
    before = contents("corpus")
    outcome = ingest("link.jsonl" if is_linked else table, "--images", ".")
    assert outcome.code == 1 and "which this command reads" in outcome.err
    assert contents("corpus") == before


def test_other_inputs_may_lie_in_the_corpus(ingest):
    ingest(write_table([story(1)]))
    photo("corpus/images/mine.png", 7)
    table = write_table([story(2, image="mine.png")], "corpus/table.csv")
    before = contents("corpus")
    assert ingest(table, "--images", "corpus/images").json["articles"] == 2
    changed = {name for name, content in before.items() if contents("corpus").get(name) != content}
    assert changed == {"articles.jsonl", ".sources.json"}


@pytest.mark.parametrize("text", ["Café", "Ž", "£5 at Zoë’s"])
def test_a_line_in_windows_1252_is_read_as_that_among_lines_in_utf_8(text):
    line = json.dumps(record(text), ensure_ascii=False) + "\n"
    file = write_corpus(Path("corpus"), []) / "articles.jsonl"
    file.write_bytes(line.encode("cp1252") + line.encode())
    corpus = Corpus(file)
    first, second = (corpus.parse(each.raw) for each in corpus.lines())
    assert first == second


def test_two_runs_cannot_share_a_folder(ingest):
    Path("corpus").mkdir()
    with FileLock("corpus/.lock"):
        outcome = ingest(write_table([story(1)]))
    assert outcome.code == 1 and "being written by another" in outcome.err
    assert ingest("table.csv").json["articles"] == 1


def test_nothing_usable_writes_no_corpus_and_says_why(ingest):
    outcome = ingest(write_table([story(1, image="nowhere.png")]))
    assert outcome.code == 1 and "corpus/rejected.jsonl says why" in outcome.err
    assert not Path("corpus/articles.jsonl").exists()
    assert ingest(write_table([story(1)])).json["articles"] == 1


def test_arguments_that_nothing_reads(ingest):
    Path("notes.bin").write_bytes(bytes(range(256)))
    assert "missing.csv does not exist" in ingest(write_table([story(1)]), "missing.csv").err
    assert "does not exist" in ingest("x" * 5000).err
    assert "it is none of these: " in ingest("notes.bin").err
    assert "Did you mean 'table'" in ingest("table.csv", "--type", "tabel").err
    assert not Path("corpus").exists()
    assert ingest("table.csv", "notes.bin").json["rejected_by_reason"] == {"not recognised": 1}


def test_merging_carries_features_and_unknown_keys(ingest):
    faces = np.arange(12, dtype=np.float16).reshape(4, 3)
    good, bad = record(split="Val", desk="metro"), record(text="Other.")
    good["body"][1]["features"] = {"faces": {"path": "faces.npy", "rows": [1, 3]}, "objects": None}
    bad["body"][1]["features"] = {"faces": {"path": "faces.npy", "rows": [0, 1], "crc32": 1}}
    np.save(write_corpus(Path("old"), [good, bad, "{"]) / "faces.npy", faces)
    ingest("old")
    assert ingest("old").json["added"] == {"articles": 0, "images": 0}
    shutil.rmtree("old")

    (article,) = articles()
    features = photos_of(article)[0]["features"]
    assert (article["split"], article["desk"], features["objects"]) == ("valid", "metro", None)
    assert np.array_equal(StoredFeature(Path("corpus", features["faces"])).load(), faces[1:3])
    assert [reason for _, reason in rejections()] == ["unreadable features", "malformed line"]


@pytest.mark.parametrize("image", outside_cases("images/*", lambda path: path.suffix not in (".md", ".json")))
def test_awkward_images_are_copied_as_they_are(ingest, image):
    ingest(write_table([story(1, image=str(image))]))
    assert Path("corpus", photos_of(articles()[0])[0]["path"]).read_bytes() == image.read_bytes()


def test_it_runs_without_torch():
    code = (
        "import sys; from tell.commands import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    )
    command = [sys.executable, "-c", code, "ingest", write_table([story(1)]), "-o", "corpus"]
    assert subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=False).returncode == 0
