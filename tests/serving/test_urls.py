"""Articles by URL. Every name under .test is this test's own loopback site, and only news.test is allowed."""

import pytest

from tests.serving.support import encoded, marked_photo, news_page
from tests.web import Reply, redirect

PHOTO = marked_photo()


@pytest.fixture
def ask(serve, site):
    def ask(model, page, request=None, **limits):
        site.routes |= {"/story": page, "/a.jpg": PHOTO, "/b.jpg": PHOTO}
        client = serve(model, allow=["news.test"], **limits)
        return client.post("/api/caption", json={"url": site.url("/story", "news.test")} | (request or {}))

    return ask


def test_each_photo_of_a_page_is_captioned_or_says_why_not(ask, site, sample_model):
    site.routes |= {"/wide.jpg": marked_photo((1100, 1000)), "/long.jpg": PHOTO + bytes(200_000)}
    page = news_page("/a.jpg", "/gone.jpg", "/wide.jpg", "/long.jpg", "/b.jpg")
    reply = ask(sample_model, page, pixels=10**6, bytes=150_000, photos=4).json()
    good, gone, wide, long = reply["photos"]
    assert good["caption"] and good["image"] == site.url("/a.jpg", "news.test")
    assert reply["article"]["body"][good["position"]]["caption"] == "The published caption of photo 1."
    assert "404" in gone["error"] and "1 megapixels" in wide["error"] and "150 kB" in long["error"]
    assert reply["article"]["photos_left_out"] == 1 and "/b.jpg" not in site.paths


def test_a_captioner_of_text_fetches_photos_only_to_show_them(ask, site, extractive):
    page = news_page("/a.jpg", "/gone.jpg")
    assert all(photo["caption"] for photo in ask(extractive, page).json()["photos"])
    assert site.paths == ["/story"]
    shown, gone = ask(extractive, page, {"preview": True}).json()["photos"]
    assert shown["preview"] and gone["caption"] and not gone["preview"] and "404" in gone["warning"]


def test_an_upload_takes_the_place_of_the_pages_photos(ask, site, echo):
    (photo,) = ask(echo, news_page("/a.jpg", "/b.jpg"), {"image": encoded(PHOTO)}).json()["photos"]
    assert photo["caption"] and site.paths == ["/story"]


@pytest.mark.parametrize("host", ["127.0.0.1", "inside.test"])
def test_only_allowed_private_addresses_are_fetched(ask, site, echo, host):
    inside = site.url("/inside", host)
    site.routes["/inside"] = PHOTO
    for reply in (
        ask(echo, "", {"url": inside}),
        ask(echo, redirect(inside)),
        ask(echo, news_page(inside + "?a.jpg")),
    ):
        assert reply.status_code == 403 and "--allow-host" in reply.json()["error"]
    assert set(site.paths) == {"/story"}


def test_a_page_cannot_name_a_file_of_the_servers(ask, echo, tmp_path):
    (tmp_path / "own.jpg").write_bytes(PHOTO)
    reply = ask(echo, news_page("own.jpg", tmp_path / "own.jpg", (tmp_path / "own.jpg").as_uri()))
    assert reply.status_code == 422 and not echo.captioner.batches


@pytest.mark.parametrize(
    ("page", "status", "reason"),
    [
        (Reply(status=404), 422, "404"),
        (Reply(status=503), 502, "503"),
        (PHOTO, 422, "paste the article"),
        (news_page(), 422, "photo"),
    ],
    ids=["absent", "failing", "no page", "no photo"],
)
def test_a_page_that_cannot_be_used_says_why(ask, echo, page, status, reason):
    reply = ask(echo, page)
    assert reply.status_code == status and reason in reply.json()["error"]


def test_a_page_is_given_as_text_and_its_photos_as_they_are(serve, site, echo):
    site.routes |= {"/story": news_page("/a.jpg", "/b.jpg"), "/a.jpg": PHOTO}
    client = serve(echo, allow=["news.test"])
    story = client.post("/api/story", json={"url": site.url("/story", "news.test")}).json()
    assert story["text"].count("\n[photo]\n") == 2 and "published caption" not in story["text"]
    assert story["photos"][1]["caption"] == "The published caption of photo 2."
    photo = client.post("/api/photo", json={"url": story["photos"][0]["url"]}).json()
    assert photo["name"] == "a.jpg" and photo["content"].endswith(f",{encoded(PHOTO)}")

    for route in ("/api/story", "/api/photo"):
        assert client.post(route, json={"url": site.url("/inside", "inside.test")}).status_code == 403
    assert client.post("/api/photo", json={"url": site.url("/story", "news.test")}).status_code == 422
    assert "/inside" not in site.paths
