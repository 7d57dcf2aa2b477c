"""What a model that sees and reads a prompt can do: no story, a style for a call, and alt text."""

import csv
import io
from pathlib import Path

from tell.api import load
from tests.ingest.photos import desk
from tests.models.chat.mock import CAPTION, text_of
from tests.vlms import IMAGE_SIZE, tiny_vlm


def test_a_photo_with_no_story_is_captioned_from_its_pixels_and_hints(tell, server):
    desk.save("desk/a.jpg", desk.xmp(people=["Tom Okafor", "Ann Lee"], City="Hunslet"))
    server.answer = lambda request: "Tom Okafor and Ann Lee in Hunslet."
    for arguments in (["desk"], ["desk/a.jpg"], ["--image", "desk/a.jpg"]):
        (result,) = tell("caption", "--model", "chat:m", *arguments, "--json").json
        assert (result["caption"], result["flags"]) == ("Tom Okafor and Ann Lee in Hunslet.", [])
    assert load("chat:m").caption(None, "desk/a.jpg").text == result["caption"]
    assert "in order: Tom Okafor; Ann Lee" in text_of(server.requests[0])


def test_people_out_of_order_are_asked_for_again(server):
    server.answer_in_turn("Ann Lee and Tom Okafor.", "Tom Okafor and Ann Lee.")
    result = load("chat:m").caption("story.txt", "photo.jpg", names=["Tom Okafor", "Ann Lee"])
    assert (result.text, result.flags) == ("Tom Okafor and Ann Lee.", ())


def test_a_caption_that_another_photo_has_is_asked_for_again_without_the_story(server):
    server.answer = lambda request: CAPTION if "on Monday" in text_of(request) else "A blue field."
    desk.save("other.jpg")
    results = load("chat:m").caption("story.txt", ["photo.jpg", "other.jpg"])
    assert [each.text for each in results] == [CAPTION, "A blue field."]


def test_a_style_holds_for_one_call(server):
    model = load("chat:m")
    Path("desk.txt").write_text("Rhyme it.")
    for style in ("ap", "Be very brief.", "desk.txt", None):
        model.caption("story.txt", "photo.jpg", style=style)
    expected = ("AP style", "Be very brief.", "Rhyme it.", "one short sentence")
    assert all(words in text_of(each) for words, each in zip(expected, server.requests, strict=True))


def test_alt_text_is_written_from_the_pixels_and_ends_at_a_sentence_within_the_limit(tell, server):
    sentence = "A plain blue field fills the whole of the frame."
    server.answer = lambda request: " ".join([sentence] * 9) if "alt text" in text_of(request) else CAPTION
    words = ("caption", "--model", "chat:m", "--image", "photo.jpg", "--article", "story.txt", "--alt-text")
    (row,) = csv.DictReader(io.StringIO(tell(*words, "--format", "csv").out))
    assert (row["caption"], row["alt_text"]) == (CAPTION, " ".join([sentence] * 5))
    assert "Ann Lee" not in text_of(server.requests[1])
    server.answer = lambda request: "blue " * 99
    desk.save("other.jpg")
    assert 200 < len(load("chat:m").caption(None, "other.jpg", alt_text=True).alt_text) <= 250


def test_evaluate_gives_no_hints(tell, server, corpus):
    desk.save(corpus / "0.png", desk.xmp(people=["Tom Okafor"]))
    assert tell("evaluate", "chat:m", corpus).code == 0
    assert not any("Okafor" in text_of(each) for each in server.requests)


def test_a_person_whom_the_story_does_not_mention_gets_no_part_in_it(server):
    load("chat:m").caption("story.txt", "photo.jpg", names=["Ann Lee", "Tom Okafor"])
    assert text_of(server.requests[0]).endswith("no part in its events: Tom Okafor")
    overrides = {"model.image_size": IMAGE_SIZE, "search.max_tokens": 2}
    local = load(f"vlm:{tiny_vlm('smolvlm')}", overrides=overrides)
    known, stranger = (
        local.caption("story.txt", "photo.jpg", names=name, attention=True)
        for name in ("Ann Lee", "Tom Okafor")
    )
    assert "opened the bridge" in known.read[-1].text and not stranger.read
