"""`chat:NAME`, against a mock."""

import base64
import io
import json
import threading
import time
from pathlib import Path

import pytest
from PIL import ExifTags, Image

from tell import load
from tell.common import TellError
from tests.models.chat.mock import CAPTION, completion, problem, text_of
from tests.serving.conftest import serve  # noqa: F401
from tests.serving.support import box_of_colour, encoded, marked_photo

ONE = ("caption", "--model", "chat:qwen3-vl:8b", "--image", "photo.jpg", "--article", "story.txt")
QUICK = ("--spacy-model", "none", "--output-dir", "out")
KEY = "sk-a-made-up-key-0123456789"


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_a_request_is_portable_and_is_paid_for_once(tell, server):
    first, second = tell(*ONE), tell(*ONE)
    assert first.out == second.out == f"{CAPTION}\n"
    (request,) = server.requests
    (message,) = request.pop("messages")
    assert request == {"model": "qwen3-vl:8b", "temperature": 0, "max_tokens": 1000}
    assert [part["type"] for part in message["content"]] == ["text", "image_url"]
    assert first.err.count(server.url) == 1 and "100 in and 7 out" in first.err
    assert "0 new, 1 cached" in second.err
    tell(*ONE, "-o", '{"cache": false}')
    assert len(server.requests) == 2


def test_an_unusable_cache_is_ignored(server, monkeypatch):
    monkeypatch.setenv("TELL_CACHE", "story.txt/cache")
    assert load("chat:m").caption("story.txt", "photo.jpg").text == CAPTION


def test_the_photo_is_upright_scaled_and_bare(server):
    with Image.open(io.BytesIO(marked_photo((2000, 1000), orientation=6))) as photo:
        exif = photo.getexif()
        exif[ExifTags.Base.ImageDescription] = "private"
        photo.save("turned.jpg", exif=exif, comment="private", xmp=b"private")
    load("chat:m").caption("story.txt", "turned.jpg")
    kind, _, data = server.requests[0]["messages"][0]["content"][1]["image_url"]["url"].partition(",")
    sent = Image.open(io.BytesIO(content := base64.b64decode(data)))
    assert (kind, sent.size) == ("data:image/jpeg;base64", (768, 384))
    assert b"private" not in content and not sent.getexif()
    assert box_of_colour(sent, 0)[:2] == pytest.approx((77, 58), abs=3)


def test_only_the_user_chooses_the_address(tell, server, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert "there is no default" in tell(*ONE).err
    assert "no http" in tell(*ONE, "--base-url", "localhost:11434").err
    assert "unknown key" in tell(*ONE, "-o", json.dumps({"base_url": server.url})).err
    assert not server.requests
    done = tell(*ONE, "--base-url", server.url.replace("//", "//ann:secret@"))
    assert done.code == 0 and "secret" not in done.err


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (problem(401, f"Incorrect API key provided: {KEY[:8]}***"), "refused the key"),
        (problem(400, "API key not valid. Please pass a valid API key."), "refused the key"),
        (problem(404, "model 'm' not found"), "There is no model 'm'"),
        (problem(400, "m is not a multimodal model"), "takes no images"),
        (problem(400, "Invalid content type. image_url is only supported by certain models."), "no images"),
        (problem(404, "No endpoints found that support image input"), "takes no images"),
        (problem(500, "image input is not supported - hint: provide the mmproj"), "takes no images"),
        (problem(500, "this model is missing data required for image input"), "takes no images"),
        (problem(429, "You exceeded your quota", code="insufficient_quota"), "no credit"),
        ((307, ""), "not the API itself"),
        ((200, "<html>Welcome</html>"), "no chat completion"),
    ],
)
def test_what_no_photo_can_get_past_stops_at_once(tell, server, corpus, monkeypatch, answer, said):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.answer = lambda request: answer
    done = tell("caption", "--model", "chat:m", corpus, "-o", '{"retries": 0}')
    assert (done.code, done.out, len(server.requests)) == (1, "", 1)
    assert said in done.err and KEY[:8] not in done.err


def test_a_server_that_is_not_running_stops_it_too(server):
    server.stop()
    with pytest.raises(TellError, match="cannot be reached"):
        load("chat:m", overrides={"retries": 0}).caption("story.txt", ["photo.jpg"] * 3)


def test_the_key_reaches_only_the_server(tell, server, corpus, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    server.answer = lambda request: problem(400, f"Bad {KEY}") if "story 1" in text_of(request) else CAPTION
    done = tell("evaluate", "chat:m", corpus, *QUICK, "--verbose")
    assert done.code == 0 and set(server.keys) == {f"Bearer {KEY}"} and KEY not in done.out + done.err
    assert not [file for file in Path().rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()]


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (completion("A crowd waits by", "length"), "cut off"),
        (completion(None, refusal="No."), "refused"),
        (completion("", "content_filter"), "refused"),
        ("I'm sorry, but I can't identify people in photos.", "refused"),
        ("<think>Hm.</think>", "no caption"),
        (problem(400, "This model's maximum context length is 512 tokens"), "too long"),
        (problem(400, "Unsupported image format"), "failed on this photo"),
        (problem(503, "Busy"), "failed on this photo"),
        ((200, {"choices": []}), "no chat completion"),
    ],
)
def test_one_photos_failure_is_its_own(tell, server, corpus, answer, said):
    server.answer = lambda request: answer if "story 0" in text_of(request) else CAPTION
    done = tell("caption", "--model", "chat:m", corpus)
    failed, *others = lines(done.out)
    assert done.code == 0 and failed["caption"] is None and said in failed["error"]
    assert [each["caption"] for each in others] == [CAPTION] * 8
    assert len(server.requests) == 9 + 3 * (answer[0] == 503)


def test_a_busy_server_is_tried_again_and_a_silent_one_is_not_waited_for(server):
    server.answer_in_turn(problem(429, "Slow down"), problem(503, "Busy"), CAPTION)
    assert load("chat:m").caption("story.txt", "photo.jpg").text == CAPTION
    server.answer = lambda request: time.sleep(1) or CAPTION
    with pytest.raises(TellError, match="did not answer in time"):
        load("chat:n", overrides={"timeout": 0.1, "retries": 0}).caption("story.txt", "photo.jpg")


def test_requests_go_together_up_to_the_limit(tell, server, corpus):
    pairs, held, most = threading.Barrier(2, timeout=30), [], []

    def answer(request):
        held.append(request)
        most.append(len(held))
        if len(server.requests) > 1:
            pairs.wait()
        held.pop()
        return f"The photo of {text_of(request).split('This is ')[1][:7]}."

    server.answer = answer
    done = tell("caption", "--model", "chat:m", corpus, "-o", '{"concurrency": 2}', "--batch-size", 9)
    assert [each["caption"] for each in lines(done.out)] == [f"The photo of story {n}." for n in range(9)]
    assert max(most) == 2


def test_a_reasoning_model_gets_the_fields_that_it_takes(server):
    def answer(request):
        if "max_tokens" in request:
            return problem(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        if "temperature" in request:
            return problem(400, "Unsupported value: 'temperature' does not support 0 with this model.")
        return CAPTION

    server.answer = answer
    model = load("chat:m", overrides={"extra_body": {"reasoning_effort": "low"}})
    assert [each.text for each in model.caption(["One story.", "Another."], "photo.jpg")] == [CAPTION] * 2
    assert len(server.requests) == 4
    assert server.requests[-1].keys() == {"model", "messages", "max_completion_tokens", "reasoning_effort"}
    assert model.usage == {"requests": 2, "cached": 0, "prompt_tokens": 200, "completion_tokens": 14}


def test_a_caption_with_a_strange_name_or_without_a_hint_is_asked_for_again(server):
    server.answer_in_turn("Barack Obama cuts a ribbon.", "A woman cuts a ribbon.", "Bo Chen cuts a ribbon.")
    result = load("chat:m").caption("story.txt", "photo.jpg", names=["Bo Chen"])
    assert (result.text, result.flags) == ("Bo Chen cuts a ribbon.", ())
    assert result.alternatives == ("A woman cuts a ribbon.", "Barack Obama cuts a ribbon.")
    assert "lacks: Barack Obama" in text_of(server.requests[1])


def test_the_best_is_kept_and_flagged_if_none_is_sound(tell, server, serve):  # noqa: F811
    best = "Barack Obama cuts a ribbon."
    server.answer_in_turn(best, "Barack Obama and Joe Biden cut a ribbon.", completion("Bo", "length"))
    (result,) = tell(*ONE, "--name", "Bo Chen", "--json").json
    assert (result["caption"], result["missing_hints"]) == (best, ["Bo Chen"])
    assert result["flags"] == ["unsupported_name", "missing_hint"]
    done = tell(*ONE, "--name", "Bo Chen")
    assert "Not in the article: Barack Obama" in done.err and "Left out of the caption: Bo Chen" in done.err
    assert len(server.requests) == 3

    model = load("chat:qwen3-vl:8b")
    story, photo = Path("story.txt").read_text(), encoded(Path("photo.jpg").read_bytes())
    reply = serve(model).post("/api/caption", json={"article": story, "image": photo, "names": "Bo Chen"})
    assert all(reply.json()["photos"][0][key] == result[key] for key in ("caption", "flags", "missing_hints"))


def test_evaluate_scores_what_it_can_and_signs_with_the_model_and_the_prompt(tell, server, corpus):
    server.answer = lambda request: problem(400, "No") if "story 2" in text_of(request) else CAPTION
    scores = tell("evaluate", "chat:m:8b", corpus, *QUICK, "--json").json
    assert (scores["failed"], scores["usage"]["prompt_tokens"]) == (1, 500)
    written = lines(Path("out/generations.jsonl").read_text())
    assert [bool(each["generation"]) for each in written] == ["error" not in each for each in written]
    assert "|model:chat:m:8b|prompt:" in scores["signature"]
    assert "model:" not in scores["extractive"]["signature"]
    assert not any("Caption" in text_of(each) for each in server.requests)

    styled = tell("evaluate", "chat:m:8b", corpus, *QUICK, "--json", "--style", "ap").json
    assert styled["signature"] != scores["signature"]
    server.answer = lambda request: problem(400, "No")
    assert "No photo got a caption" in tell("evaluate", "chat:other", corpus, *QUICK).err


def test_style_language_examples_and_window_reach_the_prompt(tell, server, corpus):
    Path("desk.txt").write_bytes("Say “who” first.\r\n\r\nIt costs $5.\r\n".encode("utf-16"))
    Path("in.jsonl").write_text(json.dumps({"article": "story.txt", "image": "photo.jpg"}))
    options = ("--style", "desk.txt", "--language", "German", "--examples", corpus)
    done = tell("predict", "chat:m", "in.jsonl", *options, "-o", '{"window.max_bytes": 26}')
    assert lines(done.out)[0]["caption"] == CAPTION
    text = text_of(server.requests[0])
    assert "Say “who” first.\nIt costs $5. Write in German." in text and "Mayor Ann Lee\n" in text
    assert [f"Caption {n}." in text for n in range(9)] == [False] * 6 + [True] * 3
