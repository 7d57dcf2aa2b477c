import base64
import io
import json

import pytest
from PIL import Image

from tell.data import Paragraph
from tell.ingest.pages import read_page
from tell.serving import schemas
from tests.serving.support import SCENES, STORY, THREE_MARKS, box_of_colour, encoded, marked_photo, tagged
from tests.serving.support import news_page as figures
from tests.support import outside_cases
from tests.web import news_page

PHOTO = marked_photo()
API = "/api/caption"


def test_json_and_a_form_give_the_same_reply_in_the_documented_shape(serve, sample_model):
    client = serve(sample_model)
    fields = {
        "title": "Oslo",
        "attention": True,
        "preview": True,
    }
    by_json = client.post(API, json=fields | {"article": STORY, "image": encoded(PHOTO)}).json()
    files = {
        "article": ("story.txt", STORY.replace("\n", "\r\n").encode("utf-16")),
        "image": ("a.jpg", PHOTO),
    }
    by_form = client.post(API, data=fields, files=files).json()

    assert by_form["photos"][0].pop("image") == "a.jpg"
    assert by_json == by_form | {"photos": [by_form["photos"][0] | {"image": None}]}
    (photo,) = schemas.Captions.model_validate(by_json).photos
    assert photo.read[0].text == "Oslo"
    assert (
        len(photo.attention.patches) == 49 and len(photo.attention.faces) == len(photo.attention.objects) == 1
    )
    assert len(photo.alternatives) == len(photo.alternative_names) == 2
    for text, names in zip(photo.alternatives, photo.alternative_names, strict=True):
        assert names and all(text[name.start : name.end] == name.text for name in names)


def test_lines_carry_what_the_whole_reply_does(serve, extractive):
    client = serve(extractive)
    request = {"article": STORY, "image": [encoded(PHOTO), f"data:image/jpeg;base64,{encoded(PHOTO)}"]}
    whole = client.post(API, json=request).json()
    lines = client.post(API, json=request, headers={"Accept": "application/x-ndjson"}).text.splitlines()
    expected = [{"article": whole["article"], "total": 2}, *({"photo": each} for each in whole["photos"])]
    assert list(map(json.loads, lines)) == expected and len(lines) == 3


@pytest.mark.parametrize(("kind", "orientation"), [("JPEG", 6), ("TIFF", 8), ("PNG", 5), ("WEBP", 1)])
def test_the_preview_is_upright_and_small(serve, extractive, kind, orientation):
    files = {"image": marked_photo((2800, 700), kind, orientation)}
    reply = serve(extractive, bytes=10**7).post(API, data={"article": STORY, "preview": True}, files=files)
    preview = reply.json()["photos"][0]["preview"]
    image = Image.open(io.BytesIO(base64.b64decode(preview["url"].partition(",")[2])))
    assert image.size == (preview["width"], preview["height"]) == (1400, 350)
    assert box_of_colour(image, 0) == pytest.approx((140, 52, 420, 158), abs=3)


def test_bad_requests_are_told_why(serve, echo):
    client = serve(echo, bytes=10**7, photos=2)
    good = {"article": STORY, "image": encoded(PHOTO)}
    as_json = {"Content-Type": "application/json"}
    cases = [
        ({"json": {}}, 422, "either the article's text"),
        ({"json": good | {"article": " \n"}}, 422, "no text"),
        ({"json": good | {"url": "https://news.test/"}}, 422, "either the article's text"),
        ({"json": {"article": STORY}}, 422, "reads the photo"),
        ({"json": {"artcle": STORY}}, 422, "Did you mean 'article'"),
        ({"json": {"": STORY}}, 422, "no field"),
        ({"json": good | {"article": 7}}, 422, "`article`"),
        ({"json": good | {"names": [{"a": 1}]}}, 422, "`names.0`"),
        ({"json": good | {"place": "x" * 500}}, 413, "the limit is 400"),
        ({"json": good | {"image": encoded(b"plain text")}}, 422, "Photo 1 is not an image"),
        ({"json": good | {"image": encoded(PHOTO[:-900])}}, 422, "cannot be read"),
        ({"json": good | {"image": [encoded(PHOTO)] * 3}}, 413, "the limit is 2"),
        ({"json": good | {"article": "word " * 1_000_001}}, 413, "the limit is 5,000,000"),
        ({"json": [good]}, 422, "JSON object"),
        ({"content": b'{"article": ', "headers": as_json}, 400, "not valid JSON"),
        ({"content": b"[" * 10**5, "headers": as_json}, 413, "100 levels of nesting"),
        ({"content": rb'{"\ud83d": 1}', "headers": as_json}, 422, "no field"),
        ({"content": STORY}, 415, "application/json"),
        ({"content": b"--", "headers": {"Content-Type": "multipart/form-data"}}, 400, "boundary"),
        ({"files": {"article": ("a.jpg", PHOTO)}}, 422, "not plain text"),
        (
            {"files": {"image": ("empty.jpg", b"")}, "data": {"article": STORY}},
            422,
            "empty.jpg is not an image",
        ),
        ({"files": {"image": PHOTO}, "data": {"article": [STORY, STORY]}}, 422, "given twice"),
    ]
    for request, status, reason in cases:
        reply = client.post(API, **request)
        assert (reply.status_code, reason in reply.json()["error"]) == (status, True), (reason, reply.text)
    assert client.post(API, json=good).status_code == 200


def test_a_storys_text_keeps_its_marks(serve, echo):
    assert serve(echo).post("/api/story", json={"article": THREE_MARKS}).json()["text"] == THREE_MARKS


def test_half_an_emoji_is_no_error(serve, extractive):
    body = json.dumps({"article": "Nina Patel \ud83d won a prize.", "place": "Oslo \ud83d", "title": None})
    reply = serve(extractive).post(API, content=body, headers={"Content-Type": "application/json"})
    assert reply.json()["article"]["body"][1]["text"] == "Nina Patel \ufffd won a prize."
    assert "Oslo \ufffd" in reply.json()["photos"][0]["caption"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (PHOTO[:-900], "cannot be read"),
        (b"Notes.", "not an image"),
        (b"", "not an image"),
        (marked_photo((1100, 1000)), "megapixels"),
    ],
    ids=["cut short", "text", "empty", "too large"],
)
def test_a_bad_file_leaves_the_others_of_its_request(serve, echo, content, reason):
    files = [("image", ("bad.jpg", content)), ("image", ("whole.jpg", PHOTO))]
    bad, whole = serve(echo, pixels=10**6).post(API, data={"article": "One."}, files=files).json()["photos"]
    assert (bad["image"], bad["caption"]) == ("bad.jpg", None) and reason in bad["error"]
    assert (whole["image"], whole["caption"], whole["error"]) == ("whole.jpg", "One.", None)


def test_each_photo_takes_its_own_mark_in_one_request_or_in_several(serve, extractive):
    client = serve(extractive)
    together = client.post(API, json={"article": THREE_MARKS, "image": [encoded(PHOTO)] * 3}).json()
    captions = [photo["caption"] for photo in together["photos"]]
    assert captions == SCENES
    for number, caption in enumerate(captions, 1):
        request = {"article": THREE_MARKS, "image": encoded(PHOTO), "number": number}
        assert client.post(API, json=request).json()["photos"][0]["caption"] == caption
    other = client.post(API, json=request | {"avoid": caption}).json()["photos"][0]["caption"]
    assert other and other != caption


def test_numbered_uploads_take_the_places_of_a_pasted_pages_pictures(serve, echo):
    client, request = serve(echo), {"article": figures("/a.jpg", "/b.jpg", "/c.jpg"), "image": encoded(PHOTO)}
    replies = [client.post(API, json=request | {"number": number}).json() for number in (1, 2, 3)]
    assert [reply["photos"][0]["position"] for reply in replies] == [2, 4, 6]


def test_each_photos_metadata_fills_the_hints_that_are_not_given(serve, echo):
    client = serve(echo)
    images = [encoded(tagged(PHOTO, people=["Tom Okafor", "Ann Lee"], city="Leeds")), encoded(PHOTO)]

    def hints(**fields):
        photos = client.post(API, json={"image": images, "article": STORY} | fields).json()["photos"]
        assert all(name in photo["caption"] for photo in photos for name in photo["hints"]["names"])
        return [(photo["hints"]["names"], photo["hints"]["place"]) for photo in photos]

    assert hints() == [(["Tom Okafor", "Ann Lee"], "Leeds"), ([], None)]
    assert hints(names="A Lee, B Chen, and C Nair")[0] == (["A Lee", "B Chen", "C Nair"], "Leeds")
    assert hints(metadata=False) == [([], None), ([], None)]


def test_a_place_from_metadata_is_treated_alike_when_the_client_has_read_it(serve, extractive):
    client = serve(extractive)
    request = {"article": STORY, "image": encoded(tagged(PHOTO, city="Leeds"))}
    variants = ({}, {"place": "Leeds", "metadata": "given"}, {"place": "Leeds"})
    read, given, typed = (client.post(API, json=request | each).json()["photos"][0] for each in variants)
    assert read == given and read["caption"] == "Nina Patel won a prize." and "Leeds" in typed["caption"]


def test_a_photo_with_no_story_needs_a_model_that_sees(serve, sample_model, extractive):
    request = {"image": encoded(PHOTO)}
    assert serve(sample_model).post(API, json=request).json()["photos"][0]["caption"]
    assert serve(extractive).post(API, json=request).status_code == 422


def test_no_field_is_taken_for_a_path(serve, echo, tmp_path):
    client = serve(echo)
    (tmp_path / "a.jpg").write_bytes(PHOTO)
    (tmp_path / "story.txt").write_text("What the file holds.")
    for name in ("a.jpg", str(tmp_path / "a.jpg"), (tmp_path / "a.jpg").as_uri()):
        assert "reads no path" in client.post(API, json={"article": STORY, "image": name}).json()["error"]
        assert client.post(API, files={"article": (None, STORY), "image": (None, name)}).status_code == 422
        assert client.post(API, json={"url": name}).status_code == 422
    reply = client.post(API, json={"article": "story.txt", "image": encoded(PHOTO)})
    assert reply.json()["photos"][0]["caption"] == "story.txt"
    assert client.get("/static/%2e%2e/app.py").status_code == 404


def test_health_gives_the_model_and_the_limits_but_no_folder(serve, sample_model):
    health = serve(sample_model, pixels=123).get("/health").json()
    assert (health["status"], health["model"], health["limits"]["pixels"]) == ("ok", "sample", 123)


def test_the_description_has_every_route_and_no_broken_reference(serve, extractive):
    description = serve(extractive).get("/openapi.json").json()
    assert set(description["paths"]) == {
        "/health",
        *(f"/api/{name}" for name in ("caption", "check", "story", "photo", "download")),
    }
    named = {part.partition('"')[0] for part in json.dumps(description).split('"$ref": "')[1:]}
    assert named == {f"#/components/schemas/{name}" for name in description["components"]["schemas"]}


@pytest.mark.slow
@pytest.mark.parametrize("path", outside_cases("images/*", lambda path: path.suffix not in (".md", ".json")))
def test_awkward_images_get_a_caption_and_a_preview(serve, sample_model, path):
    request = {
        "data": {"article": STORY, "preview": True, "attention": True},
        "files": {"image": path.read_bytes()},
    }
    (photo,) = serve(sample_model, bytes=50 * 10**6).post(API, **request).json()["photos"]
    assert photo["caption"] and photo["preview"]["width"] and photo["attention"]["patches"]


def test_a_saved_page_is_read_as_a_page(serve, extractive):
    page = news_page()
    reply = serve(extractive).post(API, files={"article": ("a.html", page), "image": ("a.jpg", PHOTO)}).json()
    expected = [item.text for item in read_page(page).body if isinstance(item, Paragraph)]
    assert [item["text"] for item in reply["article"]["body"] if "text" in item] == expected
    assert reply["photos"][0]["caption"] == extractive.caption(page, PHOTO).text
