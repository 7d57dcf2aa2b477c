"""What bounds the work on a long text must not change what is found in it."""

import json
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tell.data import Article, Paragraph, Photo
from tell.data.article import TITLE
from tell.data.corpus import Corpus
from tell.data.retrieval import sentences_with_cues
from tell.text import names as tagger
from tell.text import words as sentences
from tell.text.tokenizer import PretrainedTokenizer, first_tokens
from tell.text.words import break_long_words, cut_at_spaces, sentence_spans
from tests.support import record, write_corpus


@pytest.mark.parametrize("piece", ["Ann Lee’s café opened. ", "=" * 300 + " ", "東京", " "], ids=range(4))
def test_the_first_tokens_are_those_of_the_whole_text(piece):
    tokenizer, text = PretrainedTokenizer(), piece * (30_000 // len(piece))
    ids, spans = tokenizer.split(text)
    assert first_tokens(tokenizer, text, 50) == (ids[:50], spans[:50])


@given(st.text("ab ", max_size=60), st.integers(1, 9))
def test_pieces_cover_their_text(text, longest):
    pieces = [text[start:end] for start, end in cut_at_spaces(text, longest)]
    assert "".join(pieces) == text and max(map(len, pieces)) <= longest


def test_a_huge_word_is_broken_where_it_lies():
    text = f"See {'(' * 1000} and {'x' * 200} now."
    broken = break_long_words(text)
    assert len(broken) == len(text) and max(map(len, broken.split())) == 200 and broken.endswith(text[-210:])


def test_a_text_without_full_stops_is_cut_between_words():
    text = "one long list, " * 1000
    found = [text[start:end] for start, end in sentence_spans(text)]
    assert len(found) > 2 and max(map(len, found)) <= 5000 and " ".join(found) == text.strip()


def test_a_paragraph_that_is_split_in_pieces_keeps_its_places(monkeypatch):
    monkeypatch.setattr(sentences, "_SPLIT_AT_ONCE", 24)
    text = "It is done. " * 9
    assert [text[start:end] for start, end in sentence_spans(text)] == ["It is done."] * 9


def test_a_text_that_is_tagged_in_pieces_keeps_its_names(monkeypatch):
    monkeypatch.setattr(tagger, "_CHARACTERS_AT_ONCE", 60)
    texts = ["", "We met Obama in Paris today. " * 10, "", "We left London."]
    found = [[], ["Obama", "Paris"] * 10, [], ["London"]]
    assert list(tagger.Tagger().names(texts)) == [each.names for each in tagger.Tagger().tag(texts)] == found


def test_only_an_article_with_many_photos_limits_each_ones_reach():
    def positions(photos):
        body = [*(Paragraph(f"Line {n} is here.") for n in range(600)), *[Photo()] * photos]
        return [sentence.position for sentence, _ in sentences_with_cues(Article(body, "Title"), 600)]

    assert positions(80) == [TITLE, *range(600)]
    assert positions(1000) == [TITLE, *range(500, 600)]


def test_a_corpus_saved_with_its_accents_apart_reads_the_same():
    each = record("José’s café.", "café.png", "Zoë came.", title="Café")
    each["body"][1]["features"] = {"faces": "café.npy"}
    line = json.dumps(each, ensure_ascii=False)
    corpus = Corpus(write_corpus(Path("corpus"), [line, unicodedata.normalize("NFD", line)]))
    Path("corpus/a.png").rename("corpus/café.png")
    np.save("corpus/café.npy", np.ones((1, 2)))
    joined, apart = (corpus.parse(line.raw) for line in corpus.lines())
    assert apart == joined and joined.body[0].text == "Zoë came."
