import shutil
import tempfile
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tell.data import Article, Paragraph, Photo
from tell.ingest import add_articles
from tell.ingest.splits import held_out_sizes
from tests.ingest.support import articles, photo, photos_of, read_lines, splits, story, write_table
from tests.support import ROOT

ORDER = {"train": 0, "valid": 1, "test": 2}


@pytest.fixture
def ingest(tell):
    return lambda rows, folder="corpus": tell("ingest", write_table(rows), "-o", folder, "--json").json


def assigned(dates, captioned=lambda number: True, folder=None):
    """The splits of a corpus, once it has articles with these dates. Their photos await a download."""
    folder = Path(folder or tempfile.mkdtemp(dir="."))

    def article(number, day):
        caption = "A quay." if captioned(number) else None
        body = [Paragraph(f"Story {number}."), Photo(None, caption, url=f"https://example.com/{number}.jpg")]
        return Article(body, id=str(number), date=day)

    add_articles([article(*each) for each in enumerate(dates)], folder)
    return list(splits(folder).values())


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
    assert held_out_sizes(444_914, {}) == {"test": 8375, "valid": 2978}


@given(st.lists(st.none() | st.integers(1, 6).map("2020-01-0{}".format), min_size=3, max_size=30))
def test_three_articles_or_more_fill_every_split(dates):
    assert set(assigned(dates)) == set(ORDER)


@given(st.lists(st.integers(1, 9).map("2020-01-0{}".format), min_size=3, max_size=30))
def test_no_split_is_earlier_than_the_one_before(dates):
    ranked = [day for _, day in sorted(zip(map(ORDER.get, assigned(dates)), dates, strict=True))]
    assert ranked == sorted(dates)


def test_the_hash_does_not_depend_on_the_other_articles():
    few, many = assigned([None] * 100), assigned([None] * 1000)
    assert few == many[:100]
    assert all(70 < many.count(split) < 130 for split in ("valid", "test"))


def test_a_growing_archive_keeps_its_shares_and_holds_out_its_latest(ingest, tell):
    ingest([story(number) for number in range(20)])
    later = write_table([story(number) for number in range(20, 32)], "later.csv")
    assert tell("ingest", later, "-o", "corpus", "--json").json["moved"] == 4
    assert list(splits().values()) == ["train"] * 26 + ["valid"] * 3 + ["test"] * 3
    assert tell("ingest", later, "table.csv", "-o", "corpus", "--json").json["moved"] == 0


@settings(max_examples=25)
@given(st.permutations(range(40)), st.lists(st.integers(1, 40), max_size=3))
def test_whatever_the_order_of_additions_nothing_moves_away_from_train(days, sizes):
    dates, before, folder = (
        [str(date(2020, 1, 1) + timedelta(day)) for day in days],
        [],
        tempfile.mkdtemp(dir="."),
    )
    for size in sorted({*sizes, 40}):
        found = assigned(dates[:size], folder=folder)
        assert all(ORDER[now] <= ORDER[then] for then, now in zip(before, found, strict=False))
        before = found
    assert before.count("train") >= 32


def test_given_and_hand_set_splits_stay_as_the_archive_grows(ingest):
    rows = [story(0, split="test"), *(story(number, split="") for number in range(1, 20))]
    ingest(rows)
    file = Path("corpus/articles.jsonl")
    file.write_text(
        file.read_text().replace('"2020-01-19", "split": "valid"', '"2020-01-19", "split": "test"')
    )
    ingest(rows + [story(number) for number in range(20, 40)])
    assert [key for key, split in splits().items() if split == "test"] == ["a0", "a18", "a38", "a39"]


def test_a_version_1_corpus_grows_with_its_lines_unchanged(ingest):
    shutil.copytree(ROOT / "tests/formats/v1/corpus", "corpus")
    before = Path("corpus/articles.jsonl").read_bytes()
    summary = ingest([story(number) for number in range(24)])
    assert Path("corpus/articles.jsonl").read_bytes().startswith(before)
    assert [each["articles"] for each in summary["splits"].values()] == [24, 3, 3]


@pytest.mark.parametrize("runs", [1, 2])
@pytest.mark.parametrize(
    "copied",
    [{"image": "photos/3.png"}, {"image": "small.jpg"}, {"article": "THE OPENING of story 3 - its end"}],
)
def test_duplicates_share_a_split(ingest, copied, runs):
    rows = [*map(story, range(19)), story(19, **copied)]
    with Image.open(photo("photos/3.png", 3, (600, 400))) as large:
        large.resize((300, 200)).save("photos/small.jpg", quality=70)
    summary = [ingest(each) for each in (rows[:10], rows)[-runs:]][-1]
    assert splits()["a19"] == splits()["a3"] == "train" and summary["duplicates"] == 0
    assert Counter(splits().values()) == {"train": 16, "valid": 2, "test": 2}


def test_train_comes_first_where_duplicates_leave_too_few(ingest):
    ingest([story(1), story(2), story(3, image="photos/1.png")])
    assert splits() == {"a1": "train", "a2": "test", "a3": "train"}


def test_a_logo_on_every_article_still_leaves_some_to_hold_out(ingest):
    ingest([story(number, image="photos/0.png") for number in range(10)])
    assert Counter(splits().values()) == {"train": 8, "valid": 1, "test": 1}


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
