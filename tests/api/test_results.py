"""From a decoder's weights to words, spans and boxes."""

import pytest
import torch

import tell
from tell.api import Span
from tell.api.results import traced_attention
from tell.data import Context
from tell.decoders import Decoder
from tell.decoders.copying import CopyingDecoder
from tell.encoders.regions import Mtcnn
from tell.generation import Hypothesis
from tell.models.captioner import Trace
from tell.text.tokenizer import PretrainedTokenizer
from tests.stories import ENGINEER, MAYOR, RAIN, STORY, TITLE, draw
from tests.support import RESNET, text_example, tiny_config

SOURCES = {-2: "3 May.", -1: TITLE, 1: MAYOR, 2: RAIN, 3: ENGINEER}


def check_shapes(result):
    attention = result.attention
    assert attention.words
    for word in attention.words:
        assert result.text[word.start : word.end] == word.text
        for kind in ("article", "patches", "faces", "objects"):
            assert len(getattr(word, kind)) == len(getattr(attention, kind))
            assert min(getattr(word, kind), default=0) >= 0 and sum(getattr(word, kind)) < 1.01
    for span in attention.article:
        assert SOURCES[span.position][span.start : span.end] == span.text


def test_a_word_that_attends_to_its_own_tokens_lights_its_own_span():
    text, tokenizer = "Zoë Ångström’s 3,000 𠮷野家 fans, U.S. team.", PretrainedTokenizer()
    example = text_example(f"  {text}")
    ids, spans = tokenizer.split(example.passage.text)
    context = Context(
        torch.zeros(1, len(ids), 1), torch.ones(1, len(ids), dtype=bool), spans=torch.tensor([spans])
    )
    pieces = [tokenizer.decode(ids[: count + 1]) for count in range(len(ids))]
    trace = Trace(pieces, {"text": torch.eye(len(ids))[None]}, {"text": context}, {}, example.passage)
    attention = traced_attention(f"Added. {text}", text, trace, example)
    added, *words = attention.words
    assert [word.text for word in words] == ["Zoë", "Ångström’s", "3,000", "𠮷野家", "fans", "U.S", "team"]
    assert attention.article == tuple(Span(0, word.start - 5, word.end - 5, word.text) for word in words)
    torch.testing.assert_close(torch.tensor([word.article for word in words]), torch.eye(len(words)))
    assert not any(added.article)


def test_a_model_shows_words_patches_within_the_crop_and_faces(generator, monkeypatch):
    monkeypatch.setattr(Mtcnn, "detect", lambda self, image: torch.tensor([[300.0, 20, 340, 70]]))
    photo = draw("green", (400, 100))
    result = generator.caption(STORY, photo, date="3 May", attention=True)
    check_shapes(result)
    attention = result.attention
    assert {-2, -1, 1} <= {span.position for span in attention.article}
    assert attention.faces == ((0.75, 0.2, 0.85, 0.7),) and len(attention.patches) == 49
    # The shorter side is scaled to 256, of which the middle 224 are kept.
    crop = (*attention.patches[0][:2], *attention.patches[-1][2:])
    assert crop == pytest.approx((400 / 1024, 16 / 256, 624 / 1024, 240 / 256), abs=1e-4)
    assert any(word.faces[0] and min(word.patches) for word in attention.words)
    assert generator.caption(STORY, photo, date="3 May").text == result.text


@pytest.mark.parametrize("decoder", [{}, {"type": "lstm", "hidden_width": 8, "layers": 1}])
def test_the_papers_decoders_show_them_too(make_archive, monkeypatch, decoder):
    monkeypatch.setattr(Mtcnn, "detect", lambda self, image: torch.tensor([[0.0, 0, 48, 16]]))
    model = tiny_config()["model"] | {"contexts": ["image", "article", "things"]}
    model["encoders"]["things"] = {"type": "objects", "detector": "mtcnn", "embedder": RESNET}
    model["encoders"]["things"]["boxes"] = not decoder  # kept from the decoder, they are still shown
    model["decoder"] = decoder | {"width": 16} if decoder else model["decoder"]
    window = {"type": "retrieval", "max_tokens": 60}
    result = tell.load(make_archive(model=model, window=window)).caption(STORY, draw(), attention=True)
    check_shapes(result)
    attention = result.attention
    assert attention.objects == ((0, 0, 0.5, 0.25),) and len(attention.patches) == 49 and not attention.faces
    assert "Photo" not in {span.text for span in attention.article} and max(attention.words[0].article) > 0


def test_a_decoder_that_cannot_tell_gives_none(generator, monkeypatch):
    monkeypatch.setattr(CopyingDecoder, "attention", Decoder.attention)
    result = generator.caption(STORY, draw(), attention=True)
    assert result.text and result.attention is None


def test_no_weights_are_computed_unless_asked_for(generator, monkeypatch):
    monkeypatch.setattr(CopyingDecoder, "attention", lambda *_: pytest.fail("attention was computed"))
    assert generator.caption(STORY, draw()).text


def test_each_quoted_word_points_at_itself(extractive):
    result = extractive.caption(STORY, names="Ann Lee", place="Otley Chevin", attention=True)
    check_shapes(result)
    otley, chevin, *quoted = result.attention.words
    assert not any(otley.article + chevin.article)
    assert [result.attention.article[word.article.index(1)].text for word in quoted] == MAYOR[:-1].split()


def test_spaces_around_a_written_caption_are_dropped(generator, monkeypatch):
    def caption(text):
        found = [[Hypothesis([*tokenizer.split(text).ids, tokenizer.vocabulary.end_id], [])]]
        monkeypatch.setattr(captioner.search, "search", lambda *_: found)
        return generator.caption("Boats left.", draw(), names="Boats", place="Leeds", attention=True)

    captioner = generator.pipeline.captioner
    tokenizer = captioner.model.decoder.tokenizer
    result = caption("  Boats left. ")
    assert result.text == "Leeds. Boats left."
    assert [any(word.article) for word in result.attention.words] == [False, True, True]
