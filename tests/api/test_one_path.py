"""Every way to ask gives the same caption, and every real page and awkward image gets an answer."""

import json
from pathlib import Path

import pytest

from tell.api import load
from tests.stories import ENGINEER, MAYOR, RAIN, read_lines, save_photo, story
from tests.support import OUTSIDE, outside_cases, tiny_config, write_corpus

TEXTS = [[MAYOR, RAIN, ENGINEER], [ENGINEER], [RAIN, "Chief Tom Ray closed the road in York on Friday."]]


@pytest.fixture
def model(request, make_archive):
    if request.param == "paper":
        return make_archive(model=tiny_config({"model.contexts": ["image", "article"]})["model"])
    return "extractive" if request.param == "extractive" else request.getfixturevalue("generator_archive")


@pytest.mark.parametrize(
    "model", ["extractive", "generator", pytest.param("paper", marks=pytest.mark.slow)], indirect=True
)
def test_evaluate_caption_predict_and_python_agree_alone_and_in_a_batch(tell, model):
    photos = [str(save_photo(Path(f"corpus/{name}.png"), name)) for name in ("red", "blue", "green")]
    references = [{"path": Path(photo).name, "caption": "The reference."} for photo in photos]
    write_corpus(
        Path("corpus"), [story(each, texts=t, title=None) for each, t in zip(references, TEXTS, strict=True)]
    )
    articles = ["\n\n".join(texts) for texts in TEXTS]
    pairs = list(zip(articles, photos, strict=True))
    Path("in.jsonl").write_text("\n".join(json.dumps({"article": a, "image": i}) for a, i in pairs))
    Path("story.txt").write_text(articles[1])

    assert tell("evaluate", model, "corpus").code == 0
    evaluated = read_lines(Path("generations.jsonl").read_text())
    expected = [line["generation"] for line in evaluated]
    assert len(set(expected)) > 1

    lines = tell("caption", "--model", model, "corpus", "--json").json
    assert [(each["id"], each["caption"]) for each in lines] == [
        (e["id"], e["generation"]) for e in evaluated
    ]
    (alone,) = tell(
        "caption", "--model", model, "--image", photos[1], "--article", "story.txt", "--json"
    ).json
    assert alone["caption"] == expected[1]
    for size in (1, 3):
        lines = read_lines(tell("predict", model, "in.jsonl", "--batch-size", size).out)
        assert [each["caption"] for each in lines] == expected
    loaded = load(model)
    assert [each.text for each in loaded.caption(articles, photos)] == expected
    assert [loaded.caption(*pair).text for pair in pairs] == expected


@pytest.mark.parametrize("page", outside_cases("pages/*.html"))
def test_a_real_page_gets_captions_or_a_reason(tell, page):
    outcome = tell("caption", page, "--model", "extractive", "--no-download", "--json")
    known = json.loads((OUTSIDE / "pages/expected.json").read_text()).get(page.name, {}).get("photos", [])
    if outcome.code:
        assert not known and page.name in outcome.err and "--image" in outcome.err
    else:
        assert len(outcome.json) >= max(1, len(known))
        assert all(each["image"] and each["caption"] == each["quote"]["text"] for each in outcome.json)


@pytest.mark.slow
@pytest.mark.parametrize("page", outside_cases("pages/*.html"))
def test_a_model_says_why_it_lacks_a_real_pages_photos(generator, page):
    for result in generator.caption_article(page, download=False):
        assert result.text or "Give" in result.error


@pytest.mark.slow
@pytest.mark.parametrize("image", outside_cases("images/*", lambda path: path.suffix not in (".md", ".json")))
def test_an_awkward_image_gets_a_caption(generator, extractive, image):
    result = generator.caption(MAYOR, image, attention=True)
    assert result.text and extractive.caption(MAYOR, image).text == MAYOR
    for left, top, right, bottom in result.attention.patches + result.attention.faces:
        assert 0 <= left <= right <= 1 and 0 <= top <= bottom <= 1
