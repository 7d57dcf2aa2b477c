from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tell.data import Article, Paragraph, Photo
from tell.ingest.index import Index
from tell.ingest.splits import _sizes, assign_splits
from tests.ingest.support import articles, photo, photos_of, read_lines, splits, story, write_table

ORDER = {"train": 0, "valid": 1, "test": 2}


@pytest.fixture
def ingest(tell):
    return lambda rows, folder="corpus": tell("ingest", write_table(rows), "-o", folder, "--json").json


def assigned(dates, captioned=lambda number: True):
    """The splits of articles with these dates, without any files."""
    index, path = Index("", None, None), Path("a.png")
    for number, date in enumerate(dates):
        body = [Paragraph(f"Story {number}."), Photo(path, "A caption." if captioned(number) else None)]
        index.add(Article(body, id=str(number), date=date), {path: "digest"})
    assign_splits(index, counts_pending=False)
    found = [record["split"] for record in index.new_records()]
    index.close()
    return found


def test_given_splits_are_kept_by_article_and_by_photo(ingest):
    shared = {"article_id": "a3", "article": "One text."}
    rows = [story(1, split="TEST"), story(2, split="val"), story(3, split="train", **shared)]
    summary = ingest([*rows, story(4, split="test", **shared)])
    assert [each.get("split") for each in articles()] == ["test", "valid", None]
    assert [each["split"] for each in photos_of(articles()[2])] == ["train", "test"]
    assert summary["split_by"] == {"given": 3, "time": 0, "hash": 0}


def test_the_latest_are_held_out_whatever_the_order_of_rows(ingest):
    ingest([story(number) for number in reversed(range(20))])
    assert list(splits().values()) == ["test"] * 2 + ["valid"] * 2 + ["train"] * 16


def test_one_days_stories_stay_together():
    dates = [f"2020-01-{day:02}" for day in range(1, 9) for _ in range(3)]
    assert assigned(dates) == ["train"] * 18 + ["valid"] * 3 + ["test"] * 3


def test_a_day_that_holds_most_of_the_archive_is_cut():
    found = assigned(["2020-01-01"] * 2 + ["2020-01-02"] * 18)
    assert Counter(found) == {"train": 16, "valid": 2, "test": 2}


def test_articles_without_captions_do_not_fill_a_split():
    found = assigned([f"2020-01-{day:02}" for day in range(1, 21)], captioned=lambda number: number < 10)
    assert found[:10] == ["train"] * 8 + ["valid", "test"]


def test_a_large_archive_holds_out_as_many_as_the_paper():
    assert _sizes(444_914, {}) == {"test": 8375, "valid": 2978}


@given(st.lists(st.none() | st.integers(1, 6).map("2020-01-0{}".format), min_size=3, max_size=30))
def test_three_articles_or_more_fill_every_split(dates):
    assert set(assigned(dates)) == set(ORDER)


@given(st.lists(st.integers(1, 9).map("2020-01-0{}".format), min_size=3, max_size=30))
def test_no_split_is_earlier_than_the_one_before(dates):
    ranked = [date for _, date in sorted(zip(map(ORDER.get, assigned(dates)), dates, strict=True))]
    assert ranked == sorted(dates)


def test_the_hash_does_not_depend_on_the_other_articles():
    few, many = assigned([None] * 100), assigned([None] * 1000)
    assert few == many[:100]
    assert all(70 < many.count(split) < 130 for split in ("valid", "test"))


def test_later_additions_follow_the_corpus_dates(ingest):
    ingest([story(number) for number in range(10, 30)])
    before = splits()
    ingest([story(number) for number in (1, 31)] + [story(40, date="2020-01-27")])
    assert splits() == before | {"a1": "train", "a31": "test", "a40": "valid"}


def test_a_large_later_addition_does_not_all_become_test(ingest):
    ingest([story(number) for number in range(3)])
    before = splits()
    ingest([story(number) for number in range(30)])
    assert before.items() <= splits().items()
    assert Counter(splits().values()) == {"train": 24, "valid": 3, "test": 3}


def test_duplicates_across_splits_are_reported(ingest):
    with Image.open(photo("photos/large.png", 50, (600, 400))) as large:
        large.resize((300, 200)).save("photos/small.jpg", quality=70)
    for name, grey in (("dark", 10), ("darker", 9)):
        Image.new("L", (40, 40), grey).save(f"photos/{name}.png")
    train = [
        story(1),
        story(2),
        story(3, image="large.png"),
        story(4, image="dark.png"),
        story(9, image="1.png"),
    ]
    test = [
        story(5, image="2.png"),
        story(6, article="THE OPENING of story 1 - its end"),
        story(7, image="small.jpg"),
        story(8, image="darker.png"),
    ]
    summary = ingest([row | {"split": "train"} for row in train] + [row | {"split": "test"} for row in test])

    groups = read_lines("corpus/duplicates.jsonl")
    found = {each["kind"]: [article["id"] for article in each["articles"]] for each in groups}
    assert found == {"same photo": ["a5", "a2"], "same text": ["a6", "a1"], "similar photo": ["a7", "a3"]}
    assert summary["duplicates"] == 3
