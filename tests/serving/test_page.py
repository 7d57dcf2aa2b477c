"""The page in Chromium, on a trained model."""

import html
import io
import re
from dataclasses import replace

import pytest
from PIL import Image
from playwright.sync_api import expect

from tell.api import Caption
from tell.serving.guard import Access
from tests.browser import PHONE, browser, open_page  # noqa: F401
from tests.serving.page import add, captions, opened, submit, write
from tests.serving.support import (
    SCENES,
    STORY,
    THREE_MARKS,
    WORDS_READ,
    box_of_colour,
    marked_photo,
    news_page,
    wait_for,
    xmp,
)

# ruff: noqa: F811 (fixtures are imported, and then named as arguments)

MARKUP = '<img src=x onerror="alert(1)"><b>bold</b>'


def weights(page, selector):
    return page.locator(selector).evaluate_all("all => all.map(e => +e.style.getPropertyValue('--weight'))")


def box_in(frame, locator):
    """In pixels from the frame's corner."""
    outer, inner = frame.bounding_box(), locator.bounding_box()
    left, top = inner["x"] - outer["x"], inner["y"] - outer["y"]
    return left, top, left + inner["width"], top + inner["height"]


def test_pointing_and_keys_show_each_words_own_attention(open_page, serve, sample_model):
    client = serve(sample_model)
    page = opened(open_page, client)
    submit(page)
    request = {"data": {"article": STORY, "attention": True}, "files": {"image": marked_photo()}}
    (photo,) = client.post("/api/caption", **request).json()["photos"]
    words, read = photo["attention"]["words"], photo["attention"]["article"]
    assert page.locator(".words").text_content() == photo["caption"]

    def check(index):
        assert page.locator(".word[aria-selected=true]").inner_text() == words[index]["text"]
        assert words[index]["text"] in page.locator(".why").inner_text()
        for selector, kind in ((".overlay g", "patches"), (".story span[style]", "article")):
            theirs = words[index][kind]
            assert weights(page, selector) == pytest.approx([each / max(theirs) for each in theirs], abs=1e-4)
        assert page.locator(".story span[style]").all_inner_texts() == [span["text"] for span in read]

    expect(page.locator(".overlay")).to_be_hidden()
    page.locator(".word").nth(2).hover()
    check(2)
    page.mouse.move(0, 0)
    expect(page.locator(".overlay")).to_be_hidden()

    page.get_by_role("button", name="Remove", exact=True).focus()
    for key, index in (("Tab", 0), ("ArrowRight", 1), ("End", len(words) - 1), ("ArrowLeft", len(words) - 2)):
        page.keyboard.press(key)
        check(index)
    page.keyboard.press("Escape")
    expect(page.locator(".overlay")).to_be_hidden()


@pytest.mark.parametrize(
    "options",
    [{}, pytest.param(PHONE | {"color_scheme": "dark"}, marks=pytest.mark.slow)],
    ids=["desktop", "phone"],
)
def test_the_overlay_sits_on_photos_of_any_shape(open_page, serve, sample_model, options):
    page = opened(open_page, serve(sample_model), **options)
    shapes = [((1500, 300), "JPEG", 1), ((300, 900), "JPEG", 6), ((600, 400), "TIFF", 8)]
    for size, kind, orientation in shapes:
        submit(page, STORY, (f"photo.{kind}", marked_photo(size, kind, orientation)))
        frame = page.locator(".frame")
        frame.locator("img").evaluate("image => image.decode()")
        seen = Image.open(io.BytesIO(frame.screenshot()))
        assert seen.width / seen.height == pytest.approx(size[0] / size[1], rel=0.04)
        page.locator(".word").first.click()

        for selector, channel in ((".box.object", 0), (".box.face", 2)):
            assert box_in(frame, page.locator(selector)) == pytest.approx(box_of_colour(seen, channel), abs=3)
        side = min(seen.size) * 224 / 256
        left, top, cell = (seen.width - side) / 2, (seen.height - side) / 2, side / 7
        for row, column in ((0, 0), (1, 5), (6, 6)):
            x, y = left + column * cell, top + row * cell
            patch = page.locator(".overlay g").nth(7 * row + column)
            assert box_in(frame, patch) == pytest.approx((x, y, x + cell, y + cell), abs=3)
        assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
    is_dark = max(Image.open(io.BytesIO(page.locator(".story").screenshot())).getpixel((4, 4))[:3]) < 60
    assert is_dark == bool(options)


def test_even_attention_names_no_part_of_the_photo(open_page, serve, sample_model, monkeypatch):
    def flattened(result):
        words = [replace(word, patches=(0.0201, *[0.02] * 48)) for word in result.attention.words]
        return replace(result, attention=replace(result.attention, words=tuple(words)))

    run = sample_model.run
    monkeypatch.setattr(sample_model, "run", lambda requests: list(map(flattened, run(requests))))
    page = opened(open_page, serve(sample_model))
    page.locator(".word").first.hover()
    why = page.locator(".why").inner_text()
    assert "evenly over its crop" in why and "of the photo" not in why


def test_names_are_marked_and_captions_can_be_edited_and_copied(open_page, serve, sample_model):
    page = opened(open_page, serve(sample_model), permissions=["clipboard-read", "clipboard-write"])
    # The sample model can write only the names that it was trained on, and none of them is here.
    submit(page, "Zoe Quist won a prize.")
    draft = page.get_by_label("Your caption")
    caption = draft.input_value()
    marked = " ".join(page.locator(".word.unsupported").all_inner_texts())
    assert marked and marked in caption
    expect(page.locator(".warning")).to_contain_text(f"Not in the article: {marked}")
    expect(page.locator(".choices label").nth(1).locator(".unsupported")).to_be_visible()

    draft.fill("My own words.")
    page.locator(".choices input").nth(1).check()
    assert draft.input_value() not in (caption, "My own words.")
    page.locator(".choices input").first.check()
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == "My own words."


def test_text_stays_text_and_offsets_survive_emoji(open_page, serve, extractive):
    page = opened(open_page, serve(extractive))
    sentence = f"🎈🎈 Nina Patel won a prize {MARKUP} in Oslo."
    submit(page, f"<p>{html.escape(sentence)}</p>", (MARKUP, marked_photo()), Place=MARKUP)
    assert sentence in page.locator(".story").inner_text() and MARKUP in page.locator(".words").inner_text()
    assert page.locator(".card b, #tabs b, #notice b, img[src=x]").count() == 0
    page.get_by_role("option", name="Oslo").hover()
    tinted = zip(page.locator(".story span").all_inner_texts(), weights(page, ".story span"), strict=True)
    assert [text for text, weight in tinted if weight] == ["Oslo"]


def test_a_url_shows_progress_and_then_each_photo_or_its_error(open_page, serve, echo, site):
    site.routes |= {"/story": news_page("/a.jpg", "/gone.jpg"), "/a.jpg": marked_photo()}
    page = opened(open_page, serve(echo, allow=["news.test"]))
    page.get_by_label("Give a URL").check()
    page.get_by_label("Address of the article").fill(site.url("/story", "news.test"))
    echo.captioner.go.clear()
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Writing 1 caption…")
    echo.captioner.go.set()
    expect(page.get_by_role("status")).to_have_text("0 of 2 photos approved. 1 failed.")
    expect(page.get_by_label("Headline")).to_have_value("Oslo holds its fair")
    expect(page.locator(".card").first).to_contain_text("The published caption of photo 1.")
    expect(page.locator(".card").last).to_contain_text("404")


def test_an_edit_outlasts_new_photos_enter_clear_and_a_reload(open_page, serve, extractive):
    page = opened(open_page, serve(extractive))
    submit(page, THREE_MARKS)
    page.get_by_label("Your caption").fill("My own words.")
    add(page, ("b.jpg", marked_photo()), ("c.jpg", marked_photo()))
    page.get_by_label("Headline").fill("Bridge opens")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Your caption").last).not_to_be_empty()
    page.get_by_label("Place").first.fill("Leeds")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("approved")
    expected = ["My own words.", *SCENES[1:]]
    assert captions(page) == expected

    page.get_by_role("button", name="Clear", exact=True).click()
    expect(page.locator(".card")).to_have_count(0)
    page.reload()
    page.get_by_role("button", name="Bring back").click()
    assert captions(page) == expected
    page.get_by_role("button", name="Remove", exact=True).first.click()
    page.get_by_role("button", name="Undo").click()
    page.reload()
    expect(page.get_by_label("Article", exact=True)).to_have_value(THREE_MARKS)
    assert captions(page) == expected and page.get_by_label("Place").first.input_value() == "Leeds"
    assert (
        page.locator(".frame img").first.evaluate("image => image.decode().then(() => image.naturalWidth)")
        == 320
    )

    page.get_by_role("button", name="Write again").first.click()
    expect(page.get_by_label("Your caption").first).not_to_have_value("My own words.")
    page.get_by_role("radio", name="My own words.").check()
    assert captions(page) == expected


def test_writing_again_gives_another_caption_and_stop_ends_the_queue(open_page, serve, extractive, echo):
    page = opened(open_page, serve(extractive))
    submit(page)
    page.get_by_role("button", name="Write again").click()
    expect(page.get_by_label("Your caption")).to_have_value(STORY.split("\n")[-1])

    page = opened(open_page, serve(echo))
    page.get_by_label("Article", exact=True).fill("One.")
    add(page, *[(f"{number}.jpg", marked_photo()) for number in range(3)])
    echo.captioner.go.clear()
    page.get_by_role("button", name="Write captions").click()
    wait_for(lambda: page.wait_for_timeout(10) or ["One."] in echo.captioner.batches)
    page.get_by_role("button", name="Stop").click()
    echo.captioner.go.set()
    page.reload()
    expect(page.get_by_role("status")).to_have_text("0 of 3 photos approved.")
    assert captions(page) == [""] * 3


def test_a_story_pasted_over_another_can_become_a_new_one(open_page, serve, echo):
    page = opened(open_page, serve(echo), permissions=["clipboard-read", "clipboard-write"])
    submit(page, "One.")
    page.evaluate("navigator.clipboard.writeText('Two.')")
    for keys in ("ControlOrMeta+a", "ControlOrMeta+v"):
        page.get_by_label("Article", exact=True).press(keys)
    page.get_by_role("button", name="Make this a new story").click()
    assert page.locator("#tabs button").all_text_contents() == ["One.0/1", "Two.0/0"]


def test_a_second_tab_cannot_undo_the_firsts_work(open_page, serve, extractive):
    first = opened(open_page, serve(extractive))
    second = first.context.new_page()
    second.goto(first.url)
    second.get_by_label("Your caption").fill("From the second tab.")
    first.get_by_role("button", name="Go on here").click()
    expect(first.get_by_label("Your caption")).to_have_value("From the second tab.")


def test_names_are_for_one_photo_and_nothing_of_the_example_stays(open_page, serve, echo):
    page = opened(open_page, serve(echo))
    page.get_by_label("Article", exact=True).fill("One.")
    expect(page.get_by_label("Headline")).to_be_empty()
    expect(page.locator(".card")).to_have_count(0)
    add(page, ("a.jpg", marked_photo()), ("b.jpg", marked_photo()))
    page.get_by_label("Names").first.fill("Ann Lee, Bo Chen, and Tom Okafor")
    write(page)
    assert "Ann Lee, Bo Chen and Tom Okafor" in captions(page)[0] and captions(page)[1] == "One."
    submit(page, "Two.")
    assert captions(page) == ["Two."]

    page.get_by_label("Move to another story").select_option(label="One.")
    page.get_by_role("button", name="One. 0/3").click()
    page.get_by_role("button", name="Move up").last.click()
    assert page.locator(".card h3").all_inner_texts() == ["a.jpg", "photo.jpg", "b.jpg"]


def test_a_dropped_folder_replaces_an_example_that_is_still_being_written(open_page, serve, echo, tmp_path):
    (tmp_path / "card/later").mkdir(parents=True)
    for name in ("IMG_10.jpg", "IMG_9.jpg", "later/IMG_1.jpg", ".DS_Store"):
        (tmp_path / "card" / name).write_bytes(marked_photo())
    (tmp_path / "card/IMG_9.jpg.xmp").write_bytes(xmp(people=["Lee, Ann"]))
    echo.captioner.go.clear()
    page = open_page(serve(echo).url)
    wait_for(lambda: page.wait_for_timeout(10) or echo.captioner.started.is_set())
    devtools = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(tmp_path / "card")], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": kind, "x": 700, "y": 300, "data": data})
    expect(page.locator(".card h3")).to_have_text(["IMG_9.jpg", "IMG_10.jpg", "IMG_1.jpg"])
    echo.captioner.go.set()
    page.get_by_label("Article", exact=True).fill("One.")
    write(page)
    assert captions(page)[0] == "Lee, Ann." and page.get_by_label("Headline").input_value() == ""
    expect(page.get_by_role("alert", include_hidden=True)).to_be_empty()


def test_a_story_file_among_the_photos_fills_only_an_empty_story(open_page, serve, extractive):
    page = opened(open_page, serve(extractive))
    story = f"Café opens\n\n{THREE_MARKS}".encode("utf-16")
    add(page, ("Story.txt", story), *[(f"{number}.jpg", marked_photo()) for number in range(3)])
    expect(page.get_by_label("Headline")).to_have_value("Café opens")
    write(page)
    assert captions(page) == SCENES
    add(page, ("story.txt", b"Another story."))
    expect(page.get_by_role("alert")).to_contain_text("story.txt is not an image")
    expect(page.get_by_label("Article", exact=True)).to_have_value(THREE_MARKS)


def test_the_warning_follows_the_chosen_and_the_edited_text(open_page, serve, echo, monkeypatch):
    written = Caption("Mark Doyle waves.", ("Nina Patel waves.",))
    monkeypatch.setattr(echo.captioner, "caption", lambda examples: [written] * len(examples))
    page = opened(open_page, serve(echo))
    submit(page)
    warning = page.locator(".warning")
    expect(warning).to_have_text("Not in the article: Mark Doyle.")
    page.get_by_role("radio", name="Nina Patel waves.").check()
    expect(warning).to_be_hidden()
    page.get_by_label("Your caption").fill("Tom Okafor waves.")
    expect(warning).to_have_text("Not in the article: Tom Okafor.")
    page.get_by_label("Names").fill("Tom Okafor, Ann Lee")
    expect(warning).to_have_text("Left out, or out of order: Ann Lee.")
    page.get_by_role("option", name="Tom Okafor").hover()
    assert "".join(page.locator(".given .origin").all_inner_texts()) == "Tom Okafor"

    page.get_by_label("Names").clear()
    expect(warning).to_have_text("Not in the article: Tom Okafor.")
    page.get_by_label("Article", exact=True).fill(f"{STORY} Tom Okafor came too.")
    expect(warning).to_be_hidden()


def test_only_what_was_read_of_a_paragraph_shows_as_read(open_page, serve, echo):
    page = opened(open_page, serve(echo))
    submit(page, f"{'Word ' * (WORDS_READ - 1)}read. Not read.\n\nNor is this.")
    assert page.locator(".story .unread").all_text_contents() == [" Not read.", "Nor is this."]


def test_on_a_phone_a_caption_and_any_error_are_in_view(open_page, serve, echo):
    page = opened(open_page, serve(echo, bytes=300_000), **PHONE)
    expect(page.get_by_label("Your caption")).to_be_in_viewport(ratio=1)
    submit(page, STORY, *[(f"{number}.jpg", marked_photo((240, 320))) for number in range(4)])
    page.reload()
    expect(page.get_by_label("Your caption").first).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]

    alert = page.get_by_role("alert")
    page.get_by_label("Your caption").nth(2).scroll_into_view_if_needed()
    page.evaluate("""() => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File(["not a photo"], "notes.jpg"));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }""")
    expect(alert).to_contain_text("notes.jpg is not an image")
    expect(alert).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Show").click()
    expect(page.locator(".card .problem").last).to_be_in_viewport()
    add(page, ("large.jpg", bytes(400_000)))
    expect(alert).to_contain_text("the limit is 0.3 MB")

    page.route("**/api/caption", lambda route: route.abort())
    page.get_by_label("Names").first.fill("Ann Lee")
    page.get_by_role("button", name="Write again").first.click()
    expect(alert).to_contain_text("The server did not answer")
    expect(alert).to_be_in_viewport(ratio=1)
    page.unroute("**/api/caption")
    page.get_by_role("button", name="Try again").click()
    expect(page.get_by_label("Your caption").first).to_have_value(re.compile("Ann Lee"))


@pytest.mark.slow
def test_the_token_comes_from_the_link_or_is_asked_for(open_page, serve, extractive):
    access = Access.for_address("0.0.0.0")  # the rules alone: the server is on loopback
    client = serve(extractive, access)
    page = open_page(f"{client.url}/#token={access.token}")
    expect(page.get_by_label("Your caption")).not_to_be_empty()
    assert access.token not in page.url

    page = open_page(client.url)
    expect(page.get_by_role("alert")).to_contain_text("needs a token")
    for token, selector, text in (("wrong", "#notice", "wrong"), (access.token, ".words", "Novak")):
        page.get_by_label("This server's token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator(selector)).to_contain_text(text)


def test_the_docs_page_shows_the_api_with_nothing_from_other_hosts(open_page, serve, extractive):
    page = open_page(f"{serve(extractive).url}/docs", **PHONE)
    expect(page.get_by_role("heading", name="/api/caption")).to_be_visible()
    assert "application/x-ndjson" in page.locator("p code").all_inner_texts()[1]
    page.get_by_role("link", name="Attention").click()
    expect(page.get_by_role("heading", name="Attention")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
