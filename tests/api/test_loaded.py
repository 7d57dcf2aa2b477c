"""`tell.load`, and what its object takes and gives."""

import io
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import tell
from tell.api import Hints, Request, Span, article_from_text
from tell.common.errors import DataError, TellError
from tell.data import Article, Paragraph, Photo, StoredFeature
from tell.data.images import as_file, load_image
from tell.encoders.regions import Mtcnn
from tell.models import TransformAndTell
from tell.models.captioner import Caption, Captioner
from tests.stories import ENGINEER, MAYOR, RAIN, STORY, TITLE, draw, save_photo
from tests.support import RESNET, ROOT, generator_model, outside_cases, tiny_config


@Captioner.register("parrot", exist_ok=True)
class Parrot(Captioner):
    """Says the title, and then the first paragraph."""

    def caption(self, examples):
        if any(each.article.title == "Bad" for each in examples):
            raise DataError("this one is bad")
        return [Caption(each.article.title, (each.article.body[1].text,)) for each in examples]


def test_importing_tell_imports_no_torch():
    script = "import sys, tell; assert 'load' in dir(tell) and 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0


def test_extractive_quotes_and_says_where_the_words_and_names_are(extractive):
    result = extractive.caption(STORY, draw())
    assert str(result) == MAYOR and result.quote == Span(1, 0, len(MAYOR), MAYOR)
    assert len(result.alternatives) == 2 and result.attention is None
    name = result.names[0]
    assert (name.text, name.start, name.supported, name.source) == (
        "Ann Lee",
        6,
        True,
        Span(1, 6, 13, "Ann Lee"),
    )
    assert (
        json.loads(json.dumps(result.to_json())) == result.to_json() and result.to_json()["caption"] == MAYOR
    )


def test_every_form_of_article_and_photo_gives_one_caption(generator):
    photo = save_photo(Path("a.png"))
    Path("my story.txt").write_text(STORY)
    article = Article([Photo(photo), *map(Paragraph, (MAYOR, RAIN, ENGINEER))], TITLE)
    articles = [STORY, "my story.txt", Path("my story.txt"), article, article, ENGINEER, STORY]
    images = ["a.png", photo, photo.read_bytes(), draw(), None, photo, draw("blue", (300, 40))]
    *same, other_text, other_photo = generator.caption(articles, images, attention=True)
    assert len({(each.text, each.alternatives) for each in same}) == 1 and same[0].alternatives
    assert other_text.text != same[0].text and other_photo.attention != same[0].attention
    assert [each.image for each in same] == ["a.png", "a.png", None, None, "a.png"]


@pytest.mark.parametrize("path", outside_cases("images/*", lambda path: path.suffix not in (".md", ".json")))
def test_an_opened_picture_is_read_as_its_file(path, tmp_path):
    with Image.open(path) as opened:
        found, expected = as_file(opened, tmp_path / "spare", None).load(), load_image(path)
    assert (found.mode, found.size, found.tobytes()) == (expected.mode, expected.size, expected.tobytes())


def test_a_trained_model_refuses_a_blank_article(generator):
    with pytest.raises(TellError, match="no text"):
        generator.caption(" ", draw())


def test_an_opened_picture_is_turned_upright(tmp_path):
    exif, stored = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    draw().save(stored, "JPEG", exif=exif)
    assert as_file(Image.open(stored), tmp_path / "spare", None).load().size == (64, 96)


@pytest.mark.parametrize(
    ("article", "image", "message"),
    [
        ("story.txt", b"", "story.txt: No such file"),
        (STORY, "gone.jpg", "gone.jpg does not exist"),
        (STORY, b"not a picture", "The photo is not an image"),
        (STORY, 7, "not int"),
        (7, None, "the article must be"),
        (None, None, "no story"),
        (" ", None, "no text"),
        ([STORY], [None, None], "1 articles and 2 photos"),
    ],
)
def test_bad_input_raises_with_the_reason(extractive, article, image, message):
    with pytest.raises(TellError, match=message):
        extractive.caption(article, image)


def test_a_bad_photo_in_a_batch_stops_no_other():
    model, bad = tell.load("parrot", batch_size=3), "Bad\n\nText."
    results = model.caption(
        [STORY, STORY, bad, "gone.txt", STORY, STORY], [draw(), b"?", *[draw()] * 3, None]
    )
    assert [each.text for each in results] == [TITLE, "", "", "", TITLE, ""]
    assert [each.to_json()["caption"] is None for each in results] == [bool(each.error) for each in results]
    assert results[2].error == "this one is bad." and "no file here" in results[5].error


def test_every_photo_of_an_article_gets_a_caption_or_a_reason(generator, extractive):
    photos = Photo(save_photo(Path("a.png"))), Photo(Path("gone.png")), Photo(url="https://photos.test/a.jpg")
    article = Article([Paragraph(MAYOR), *photos], id="story")
    first, second, third = generator.caption_article(article, download=False)
    assert first.text and (first.id, first.position) == ("story_1", 1)
    assert "does not exist" in second.error and "downloading is off" in third.error
    assert [each.text for each in extractive.caption_article(article, download=False)] == [MAYOR] * 3


def test_a_request_names_no_file(generator):
    Path("secret.txt").write_text(STORY)
    article = Article([Photo(save_photo(Path("a.png"))), Paragraph("secret.txt")])
    by_article, by_string = generator.run([Request(article), Request(article, image="a.png")])
    assert "there is none" in by_article.error and "not str" in by_string.error
    assert article_from_text("secret.txt").body == [Photo(), Paragraph("secret.txt")]


def test_a_batch_mixes_articles_hints_and_attention_from_any_thread(generator):
    requests = [
        Request(article_from_text(STORY), image=draw()),
        Request(article_from_text(RAIN), image=draw("blue"), hints=Hints(date="3 May"), attention=True),
        Request(article_from_text(RAIN), position=1, image=draw()),
    ]
    together = generator.run(requests)
    with ThreadPoolExecutor(3) as threads:
        alone = [result for (result,) in threads.map(generator.run, ([each] for each in requests))]
    assert [each.text for each in together] == [each.text for each in alone]
    assert [bool(each.attention) for each in together] == [False, True, False]
    assert [bool(each.hints) for each in together] == [False, True, False]
    assert "no photo at that position" in together[2].error


def test_extractive_quotes_the_sentence_with_the_hinted_name_and_adds_the_rest(extractive):
    result = extractive.caption(STORY, names=["Priya Nair"], place="Hunslet", date="3 May 2024")
    assert result.text == f"Hunslet, 3 May 2024. {ENGINEER}" and result.quote.text == ENGINEER
    assert all(each.startswith("Priya Nair in Hunslet, 3 May 2024. ") for each in result.alternatives)


def test_hints_reach_the_tokens_that_a_model_reads(generator, monkeypatch):
    read, encode = [], TransformAndTell.encode

    def spy(self, batch):
        contexts = encode(self, batch)
        read.append(self.decoder.tokenizer.decode(contexts["article"].token_ids[0].tolist()))
        return contexts

    monkeypatch.setattr(TransformAndTell, "encode", spy)
    result = generator.caption(
        f"{STORY} {RAIN * 99}", draw(), names="Omar Haddad", place="Hunslet", date="May 3"
    )
    assert read[0].startswith("Omar Haddad in Hunslet, May 3. Leeds opens")
    assert all(hint in result.text for hint in ("Omar Haddad", "Hunslet", "May 3"))


def test_the_alternative_that_has_a_hint_leads():
    result = tell.load("parrot").caption(STORY, draw(), names="Ann Lee", attention=True)
    assert (result.text, result.alternatives, result.attention) == (MAYOR, (), None)


@pytest.mark.parametrize("has_spacy", [True, False])
def test_a_name_is_from_the_article_or_the_hints_or_unsupported(monkeypatch, caplog, has_spacy):
    def missing(name):
        raise TellError("The spaCy model is not installed.")

    if not has_spacy:
        monkeypatch.setattr("tell.text.names._load", missing)
    monkeypatch.setattr(Parrot, "caption", lambda *_: [Caption("Barack Obama met Ann Lee and bell hooks.")])
    result = tell.load("parrot").caption(STORY, draw(), names="bell hooks")
    assert [(each.text, each.supported, each.source and each.source.position) for each in result.names] == [
        ("Barack Obama", False, None),
        ("Ann Lee", True, 1),
        ("bell hooks", True, -2),
    ]
    assert ("by their capitals" in caplog.text) != has_spacy


def test_a_model_of_the_text_alone_needs_no_photo_and_loading_leaves_the_seed(make_archive, generators):
    archive = make_archive(model=generator_model(generators["bart"]))
    before = torch.manual_seed(7).get_state()
    model = tell.load(archive, overrides={"search.max_tokens": 2})
    assert torch.equal(torch.get_rng_state(), before)
    assert not model.needs_pixels and model.caption(STORY) == model.caption(STORY, draw())
    assert tell.load(archive, overrides={"window": {"type": "retrieval", "match": {}}}).needs_pixels


def test_faces_are_found_only_in_a_photo_that_brings_none(make_archive, monkeypatch):
    monkeypatch.setattr(Mtcnn, "detect", lambda self, image: torch.tensor([[0.0, 0, 48, 16]]))
    faces = {"type": "faces", "stored": "faces", "detector": "mtcnn", "embedder": RESNET}
    model = tiny_config()["model"] | {"contexts": ["faces"], "encoders": {"faces": faces}}
    np.save("faces.npy", np.ones((2, 512)))
    article = Article(
        [Photo(features={"faces": StoredFeature(Path("faces.npy"))}), Photo(), Paragraph(MAYOR)]
    )
    requests = [Request(article, position, draw(), attention=True) for position in (0, 1)]
    stored, new = tell.load(make_archive(model=model)).run(requests)
    assert (stored.attention.faces, new.attention.faces) == ((), ((0, 0, 0.5, 0.25),))


def test_a_model_of_stored_features_says_how_to_compute_them(make_archive):
    model = tiny_config()["model"] | {"contexts": ["people"]}
    model["encoders"] = {"people": {"type": "precomputed", "name": "faces", "width": 512}}
    archive = make_archive(model=model)
    np.save("faces.npy", np.ones((2, 512)))
    article = Article(
        [Photo(features={"faces": StoredFeature(Path("faces.npy"))}), Photo(), Paragraph(MAYOR)]
    )
    stored, new = tell.load(archive).run([Request(article, position, draw()) for position in (0, 1)])
    assert stored.text and """-o '{"model.encoders.people": """ in new.error
    overrides = json.dumps(
        {"model.encoders.people": {"type": "faces", "detector": "mtcnn", "embedder": RESNET}}
    )
    assert tell.load(archive, overrides=overrides).caption(STORY, draw()).text


def test_both_calls_can_be_kept_off_the_network(extractive):
    for call in (extractive.caption, extractive.caption_article):
        with pytest.raises(TellError, match="downloading is off"):
            call("https://news.test/story", download=False)
