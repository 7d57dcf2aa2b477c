"""The same limits at every way in, and what users bring well within them."""

import base64
import json
import re
import signal
from pathlib import Path

import httpx2
import pytest
from PIL import Image

import tell
from tell.common import TellError
from tell.data import Article, Paragraph, Photo
from tests.limits.capped import black_png, huge_file, needs_caps, start_tell
from tests.support import record, write_corpus

BOOK = "".join(f"Ann Lee opened the bridge number {n} on a Monday.\n" for n in range(10_000))
TOO_LONG = "word " * 1_000_001
LONG_MESSAGE = "5,000,005 characters, and the limit is 5,000,000."
WIDE_MESSAGE = "400,000,000 pixels, and the limit is 250,000,000."


def run(*arguments, **options):
    process = start_tell(*arguments, **options)
    out, err = process.communicate()
    assert "Traceback" not in err, err
    return process.returncode, out, err


@needs_caps
@pytest.mark.slow
def test_predict_answers_every_line():
    folder = write_corpus(Path("in"), [])
    (folder / "wide.png").write_bytes(black_png(20_000, 20_000, rows=1))
    (folder / "large.png").write_bytes(black_png(10_000, 10_000))
    huge_file(folder / "huge.jpg")
    huge_file(folder / "huge.txt")
    asked = [
        ({"article": TOO_LONG}, LONG_MESSAGE),
        (record(None, text=TOO_LONG), LONG_MESSAGE),
        ({"article": "huge.txt"}, "huge.txt has 3,000,000,000 bytes, and the limit is 50,000,000."),
        ({"article": "Text.", "image": "wide.png"}, WIDE_MESSAGE),
        ({"article": "Text.", "image": "huge.jpg"}, "the limit is 1,000,000,000."),
        ({"article": BOOK, "image": "large.png"}, None),
    ]
    lines = "".join(f"\n{json.dumps(question)}" for question, _ in asked)
    huge_file(folder / "articles.jsonl", b'{"article": "', lines.encode(), size=10**8)
    code, out, err = run("predict", "extractive", folder)
    first, *others = (json.loads(line)["error"] for line in out.splitlines())
    assert code == 0 and "articles.jsonl:1: the line is over the limit of 50,000,000 bytes" in err and first
    for error, (_, message) in zip(others, asked, strict=True):
        assert message in error if message else error is None
    assert "6 of 7 photos got no caption" in err


@needs_caps
@pytest.mark.slow
def test_caption_stops_reading_an_endless_pipe():
    with Path("/dev/zero").open("rb") as endless:
        code, _, err = run("caption", "--image", "a.jpg", "--article", "-", stdin=endless)
    assert code == 1 and "standard input is over the limit of 50,000,000 bytes" in err


@needs_caps
@pytest.mark.slow
def test_score_refuses_a_file_that_is_too_large():
    huge_file("generations.jsonl", b'{"caption": "a", "generation": "b"}\n{"caption": "')
    code, _, err = run("score", "generations.jsonl")
    assert code == 1 and "generations.jsonl has 3,000,000,000 bytes" in err


@needs_caps
@pytest.mark.slow
def test_the_server_refuses_and_goes_on():
    with start_tell("serve", "--model", "extractive", "--port", 0) as server:
        try:
            url = next(found[0] for line in server.stderr if (found := re.search(r"http://127\S+", line)))

            def ask(article, png):
                body = {"article": article, "image": base64.b64encode(png).decode(), "preview": True}
                reply = httpx2.post(f"{url}api/caption", json=body, timeout=600, trust_env=False)
                return reply.status_code, reply.json().get("error", "")

            status, error = ask(TOO_LONG + ".", black_png(8, 8))
            assert status == 413 and "the limit is 5,000,000." in error
            status, error = ask("Text.", black_png(20_000, 20_000, rows=1))
            assert status == 413 and WIDE_MESSAGE in error
            assert ask(BOOK, black_png(10_000, 10_000)) == (200, "")
        finally:
            server.send_signal(signal.SIGTERM)


def test_the_python_api_checks_what_was_never_a_file():
    model, photo = tell.load("extractive"), Image.new("RGB", (8, 8))
    articles = [TOO_LONG, Article([Paragraph(TOO_LONG), Photo()]), "Some text.", "Some text."]
    results = model.caption(articles, [photo, photo, Image.new("1", (100_001, 1)), photo])
    assert all(LONG_MESSAGE in each.error for each in results[:2])
    assert "limit is 100,000." in results[2].error and results[3].text == "Some text."
    assert LONG_MESSAGE in model.run([tell.api.Request(articles[1])])[0].error
    with pytest.raises(TellError, match="5,001 photos"):
        model.caption_article(Article([Photo()] * 5001))


def test_caption_skips_a_corpuss_line_and_says_where(tell):
    outcome = tell(
        "caption",
        write_corpus(Path("in"), [record(text=TOO_LONG), record()]),
        "--model",
        "extractive",
        "--json",
    )
    assert [each["caption"] for each in outcome.json] == [None, "Some text."]
    assert "articles.jsonl:1: the article has 5,000,015 characters" in outcome.err
