"""A source that is read again corrects its own articles, and never another's."""

import shutil
from pathlib import Path

import pytest

from tell.ingest.corpus_folder import OutputCorpus
from tests.ingest.support import (
    articles,
    captions,
    contents,
    photo,
    photos_of,
    read_lines,
    rejections,
    splits,
    story,
    write_table,
)

IDS = {"article ids": "article_id", "row numbers": "id", "no ids": None}


@pytest.fixture
def ingest(tell):
    def run(rows, table="table.csv", to="corpus"):
        Path(table).parent.mkdir(exist_ok=True)
        return tell("ingest", write_table(rows, table), "--images", ".", "-o", to, "--json").json

    return run


def numbered(rows, column):
    """With ids that count from 1 in this column, or with none."""
    rows = [{key: value for key, value in row.items() if key != "article_id"} for row in rows]
    return [row | ({column: number} if column else {}) for number, row in enumerate(rows, start=1)]


def edit_corpus(old, new):
    file = Path("corpus/articles.jsonl")
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize("ids", IDS)
@pytest.mark.parametrize(
    "change",
    [
        {"caption": "Corrected."},
        {"article": "Something else altogether."},
        {"title": "Retitled"},
        {"image": "photos/9.png"},
        {"image": "photos/9.png", "caption": "Corrected."},
        {"date": "2019-01-01"},
        {"credit": "Kim Ito"},
        {"credit": ""},
        {"split": "test"},
        {"desk": "Arts"},
    ],
    ids=lambda change: " ".join(change),
)
def test_a_changed_row_updates_its_article(ingest, change, ids):
    def rows(**changes):
        shared = {"split": "train", "credit": "AP", "desk": "News"}
        return numbered([story(1, **shared), story(2, **shared | changes), story(3, **shared)], IDS[ids])

    story(9)
    ingest(rows())
    before = articles()
    summary = ingest(rows(**change))
    ingest(rows(**change), to="afresh")

    assert articles() == [
        new | {"id": old["id"]} for old, new in zip(before, articles("afresh"), strict=True)
    ]
    assert [summary[key] for key in ("updated", "gone", "rejected")] == [1, 0, 0]
    assert [each["was"] for each in read_lines("corpus/history.jsonl")] == [before[1]]
    assert Path("corpus", photos_of(before[1])[0]["path"]).is_file()
    after = contents("corpus")
    assert ingest(rows(**change))["updated"] == 0 and contents("corpus") == after


@pytest.mark.parametrize("ids", IDS)
def test_rows_that_have_gone_are_kept_and_listed_until_they_return(ingest, ids):
    rows = [story(number, date="2020-01-01") for number in range(5)]
    ingest(numbered(rows, IDS[ids]))
    before = splits(), captions()
    for _ in range(2):
        assert ingest(numbered(rows[:1] + rows[2:], IDS[ids]))["gone"] == 1
        assert [each["title"] for each in read_lines("corpus/gone.jsonl")] == ["Story 1"]
        assert (splits(), captions()) == before
    assert ingest(numbered(rows, IDS[ids]))["gone"] == 0 and not Path("corpus/gone.jsonl").exists()
    assert (splits(), captions()) == before


def test_a_photo_whose_row_or_file_has_gone_stays(ingest):
    rows = [story(number, article_id="a", article="One text.") for number in (1, 2, 3)]
    ingest(rows)
    Path("photos/3.png").unlink()
    ingest([rows[0], rows[2]])
    assert captions() == [["Scene 1.", "Scene 2.", "Scene 3."]]
    assert [each["caption"] for each in read_lines("corpus/gone.jsonl")] == ["Scene 2.", "Scene 3."]


@pytest.mark.parametrize("second", ["february.csv", "table.csv", "february/table.csv"])
@pytest.mark.parametrize(
    "shared",
    [{}, {"date": None}, {"date": "2020-01-01"}, {"image": "photos/1.png"}, {"url": "https://a.org/today"}],
    ids=str,
)
def test_two_exports_that_count_from_1_and_share_a_headline(ingest, second, shared):
    shared = shared | {"article_id": "1", "title": "Council meets"}
    ingest([story(1, article="It passed the budget.", **shared)])
    for _ in range(2):
        summary = ingest([story(40, article="Members closed a library.", **shared)], second)
    assert captions() == [["Scene 1."], ["Scene 40."]] and (summary["updated"], rejections()) == (0, [])
    assert articles()[1]["body"][1]["text"] == "Members closed a library."


def test_a_regular_feature_in_the_next_export_is_another_article(ingest):
    ingest([story(1, title="Weather", article="Rain in the north today, with wind.")], "january.csv")
    ingest([story(1, title="Weather", article="Sun in the north today, with wind.", date="2020-02-02")])
    assert [each["date"] for each in articles()] == ["2020-01-02", "2020-02-02"] and rejections() == []


@pytest.mark.parametrize("change", [{"date": "2021-01-01"}, {"image": "photos/9.png"}])
def test_a_rewritten_row_among_unchanged_ones_updates_its_article(ingest, change):
    story(9)
    ingest([story(1), story(2), story(3)])
    summary = ingest([story(1), story(2, article="Wholly new words.", caption="New.", **change), story(3)])
    assert (summary["updated"], summary["gone"], captions()) == (1, 0, [["Scene 1."], ["New."], ["Scene 3."]])


def test_another_source_adds_photos_and_corrects_nothing(ingest):
    ingest([story(1), story(2)])
    more = story(3, article_id="a1", title="Story 1", article=story(1)["article"])
    ingest([story(1, caption="Reworded."), more, story(2, article="Rewritten.")], "other.csv")
    assert captions() == [["Scene 1.", "Scene 3."], ["Scene 2."]]
    assert [reason for _, reason in rejections()] == ["changed caption", "changed article"]

    story(4)
    ingest([story(1, image="photos/4.png", caption="Another."), story(2)])
    assert sorted(captions()[0]) == ["Another.", "Scene 3."]


@pytest.mark.parametrize("is_moved", [False, True])
def test_a_copy_under_the_same_name_in_another_folder_is_the_same_source(ingest, is_moved):
    ingest([story(1), story(2), story(3)])
    if is_moved:
        Path("table.csv").unlink()
    summary = ingest([story(1), story(2, caption="Corrected.")], "new/table.csv")
    assert (summary["updated"], summary["gone"], captions()[1]) == (1, 1, ["Corrected."])


def test_a_later_export_with_the_same_ids_and_addresses_corrects_an_earlier(ingest):
    first = [story(1, url="https://example.com/1")]
    ingest(first, "june.csv")
    assert ingest([first[0] | {"caption": "Corrected."}], "july.csv")["updated"] == 1
    assert ingest(first, "june.csv")["updated"] == 0 and captions() == [["Corrected."]]


def test_an_edit_in_the_corpus_outlasts_an_unchanged_source(ingest):
    rows = [story(1, split="train"), story(2, split="test")]
    ingest(rows)
    edit_corpus("Scene 1.", "By hand.")
    edit_corpus('"test"', '"unused"')
    ingest([rows[0], rows[1] | {"caption": "Corrected."}])
    assert (captions(), splits()["a2"]) == ([["By hand."], ["Corrected."]], "unused")


def test_a_corpus_that_names_no_sources_takes_corrections_too(ingest):
    ingest([story(1), story(2), story(3)])
    Path("corpus/.sources.json").unlink()
    photo("photos/9.png", 9)
    summary = ingest([story(1), story(2, caption="Corrected."), story(3, image="photos/9.png")])
    assert (summary["updated"], captions()) == (2, [["Scene 1."], ["Corrected."], ["Scene 3."]])
    assert photos_of(articles()[2])[0]["original_file"] == "9.png"


@pytest.mark.parametrize("lists_written", range(5))
def test_a_correction_that_is_interrupted_ends_the_same(ingest, tell, monkeypatch, lists_written):
    ingest([story(number) for number in range(10)])
    shutil.copytree("corpus", "whole")
    rows = [story(0, caption="Corrected."), *map(story, range(2, 14))]
    ingest(rows, to="whole")
    publish, calls = OutputCorpus.publish_list, iter(range(lists_written))

    def interrupted(*arguments):
        publish(*arguments)
        if next(calls, None) is None:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(OutputCorpus, "publish_list", interrupted)
        assert tell("ingest", "table.csv", "-o", "corpus").code != 0
    ingest(rows)
    assert contents("corpus") == contents("whole")
