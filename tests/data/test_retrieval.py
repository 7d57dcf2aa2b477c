from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tell.api import Captioner
from tell.config import build
from tell.data import Article, Example, Paragraph, Photo, Similarity, Window
from tell.data.article import TITLE
from tell.data.retrieval import cached_vectors
from tests.support import text_example

FILLERS = [f"Then the {n}a was {n}b, and so were all of the {n}c and {n}d." for n in "abcdefghijklmnopqrst"]
NEAR = "Mayor Ann Lee opened the harbour bridge in Leeds."


def window(**settings):
    return build(Window, {"type": "retrieval"} | settings)


def test_it_keeps_the_title_the_near_text_and_far_names_and_marks_the_photo():
    far = (
        "After some years of talks that led nowhere at all, the money for it came in the end from Tom Okafor."
    )
    body = [*FILLERS[:9], NEAR, None, "Crowds crossed it.", *FILLERS[9:], far]
    text = text_example(*body, title="A new bridge", window=window(max_tokens=80, name_tokens=8)).passage.text
    assert text.startswith("A new bridge ... ") and f"{NEAR} [Photo] Crowds crossed it." in text
    assert text.endswith(" | Tom Okafor")


def test_a_far_sentence_on_the_photos_subject_beats_nearer_ones():
    relevant = "Engineer Tom Ray drew the harbour bridge for Ann Lee."
    example = text_example(
        *FILLERS[:3], relevant, *FILLERS[3:9], NEAR, None, window=window(max_tokens=40, name_tokens=0)
    )
    assert example.passage.text == f"{relevant} ... {NEAR} [Photo]"


def test_captions_and_credits_change_nothing():
    def select(caption):
        photo = Photo(caption=caption, credit=caption)
        article = Article([Paragraph(NEAR), photo, *map(Paragraph, FILLERS), photo])
        return window(max_tokens=40).select(article, 1)

    assert select(None) == select(FILLERS[9]) == select("Zed Zoom")


def test_a_text_without_full_stops_is_cut_and_not_left_out():
    assert text_example("word " * 5000, window=window(max_tokens=40)).passage.text.startswith(
        "word word word"
    )


words = st.sampled_from(
    ["Ann", "Lee", "the", "bridge.", "“Go!”", "Zoë", "\n", " ", "</s>", "U.S.", "東京", "[Photo]"]
)
texts = st.lists(words, max_size=30).map(" ".join) | st.text(max_size=40)


@given(st.lists(st.none() | texts, max_size=8), st.none() | texts, st.integers(8, 80))
def test_it_fits_its_budget_and_every_excerpt_leads_back_to_the_article(body, title, budget):
    chooser = window(max_tokens=budget)
    example = text_example(*body, title=title, window=chooser)
    passage = example.passage
    assert len(chooser.tokenizer.split(passage.text).ids) <= budget
    for start, position, offset in passage.excerpts:
        source = title if position == TITLE else "[Photo]" if position == example.position else body[position]
        assert passage.text[start] == source[offset] and passage.locate(start) == (position, offset)


@Similarity.register("mentions", exist_ok=True)
class Mentions(Similarity):
    def scores(self, photo, texts):
        return [50.0 * (photo.id in text) for text in texts]


def test_a_scorer_decides_among_the_shortlist():
    chooser = window(max_tokens=28, name_tokens=0, match={"similarity": "mentions", "shortlist": 30})
    for word in ("cb,", "kb,"):
        assert word in chooser.select(Article([*map(Paragraph, FILLERS), Photo(id=word)]), len(FILLERS)).text


@pytest.mark.slow
def test_a_real_siglip_picks_the_sentence_about_the_photo(tmp_path):
    sentences = {"red": "A plain red square was shown.", "blue": "A plain blue square was shown."}
    captioner = build(Captioner, {"type": "extractive", "match": {"weight": 5}})
    article = text_example(*sentences.values()).article
    for colour, sentence in sentences.items():
        Image.new("RGB", (64, 64), colour).save(tmp_path / "a.png")
        shown = replace(article, body=[*article.body[:2], Photo(tmp_path / "a.png")])
        assert captioner.caption([Example(shown, 2, None, None)])[0].text == sentence


def test_vectors_are_computed_once_and_are_the_same_without_a_cache(monkeypatch, tmp_path):
    asked = []

    def vectors(keys):
        return cached_vectors(
            "test", keys, lambda rows: asked.append(rows) or np.array([[keys[row][0] / 7] for row in rows])
        )

    first, second = vectors([b"a", b"b"]), vectors([b"c", b"a"])
    assert asked == [[0, 1], [0]] and first[0] == second[1]
    (tmp_path / "file").touch()
    monkeypatch.setenv("TELL_CACHE", str(tmp_path / "file"))
    assert (vectors([b"a", b"b"]) == first).all()


def test_an_article_in_one_piece_is_read_from_its_start_wherever_its_photos_are():
    text, chooser = " ".join(FILLERS), window(max_tokens=80, name_tokens=0)
    first, last = (text_example(*body, window=chooser).passage.text for body in ([None, text], [text, None]))
    assert first.removeprefix("[Photo] ") == last.removesuffix(" [Photo]") and last.startswith(FILLERS[0])


def test_a_sentence_that_stands_twice_is_read_once():
    assert text_example(NEAR, FILLERS[0], NEAR, None, window=window()).passage.text.count(NEAR) == 1
