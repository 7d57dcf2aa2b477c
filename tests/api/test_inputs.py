"""Articles as people save and paste them."""

import json
import textwrap
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tell.api import article_from_text
from tell.api.inputs import Inputs, with_photo
from tell.common.errors import DataError
from tell.data import Article, Paragraph, Photo
from tell.ingest.photos.articles import story_article
from tests.stories import ENGINEER, MAYOR, TITLE, save_photo, story

PARAGRAPHS = [f"{MAYOR} Zoë Björk came too, and she stayed for most of the afternoon.", ENGINEER]
TEXT = "\n\n".join([TITLE, *PARAGRAPHS])
WRAPPED = [textwrap.fill(each, 40) for each in (TITLE, *PARAGRAPHS)]


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.replace("\n\n", "\n").encode(),
        TEXT.replace("\n\n", "\n", 1).encode(),
        TEXT.replace("\n", " \r\n").encode("utf-16"),
        TEXT.replace("\n", "\r").encode("cp1252"),
        f"\n# {TEXT}\n\n\x1a".encode("utf-8-sig"),
        unicodedata.normalize("NFD", TEXT).encode(),
        f"\x1b[32m{TEXT}\x1b[0m\0".encode(),
        "\n\n".join(WRAPPED).encode(),
        "\n".join([TITLE, *WRAPPED[1:]]).encode(),
    ],
    ids=lambda content: str(len(content)),
)
def test_a_text_file_reads_the_same_however_it_was_saved(content):
    Path("story.txt").write_bytes(content)
    assert Inputs().article("story.txt") == Article([Photo(), *map(Paragraph, PARAGRAPHS)], TITLE)


def test_a_mark_places_the_photo_and_a_given_title_is_not_repeated():
    expected = Article([Paragraph(MAYOR), Photo(), Paragraph(ENGINEER)], TITLE)
    assert article_from_text(f"{TITLE}\n{MAYOR}\n[Photo]\n{ENGINEER}", TITLE) == expected
    assert article_from_text(f"{MAYOR}\n[photo]\n{ENGINEER}", TITLE) == expected


@given(st.text(alphabet="aA .\n\r\t", max_size=60))
def test_no_word_is_lost_or_moved(text):
    article = article_from_text(text)
    assert " ".join([article.title or "", *(each.text for each in article.body[1:])]).split() == text.split()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.docx", b"PK\x03\x04", "not plain text"),
        ("a.pdf", b"%PDF-1.7", "not plain text"),
        ("a.txt", b"\x01\x02\x03\x04\x00", "not plain text"),
        ("a.txt", "é".encode() + b"\xff", "not valid text"),
        ("a.txt", b" \n", "is empty"),
        ("a.jpg", b"", "is a photo"),
        ("a.json", b"[]", "not one article"),
    ],
)
def test_a_file_that_is_no_article_is_named(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        Inputs().article(name)


def test_a_photo_given_apart_takes_its_own_place_or_the_top():
    Path("a.json").write_text(json.dumps(story("a.png", "b.png")))
    article, photo = Inputs().article("a.json"), save_photo(Path("b.png")).absolute()
    assert with_photo(article, photo) == (article, 1)
    longer, position = with_photo(article, b"another")
    assert (position, longer.body[1:]) == (0, article.body)


@pytest.mark.parametrize("line", ["Will it open?", "Title: Will it open?", "## Will it open?"])
def test_a_story_has_the_headline_that_ingesting_gives_it(line):
    text = f"{line}\n{MAYOR}\n[photo]\n{ENGINEER}"
    expected = Article([Paragraph(MAYOR), Photo(), Paragraph(ENGINEER)], "Will it open?")
    assert article_from_text(text) == expected
    assert story_article("a", text, {}, None).title == expected.title
