import json
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tell.common.errors import DataError
from tell.common.limits import PAGE_NESTING
from tell.data.article import Paragraph
from tell.ingest import read_page
from tests.ingest.pages.story import TEXT, WORDS, figure, outline, page, story

URL = "https://example.com/news/flood.html"


def json_ld(**fields):
    return f'<script type="application/ld+json">{json.dumps({"@type": "NewsArticle"} | fields)}</script>'


def photo_in(html, **arguments):
    [(_, photo)] = read_page(html, **arguments).photos()
    return photo


@pytest.mark.parametrize(
    ("image", "address"),
    [
        ('<img src="a.jpg">', "https://example.com/news/a.jpg"),
        ('<img src=" /a.jpg?x=1&amp;y=2 ">', "https://example.com/a.jpg?x=1&y=2"),
        ('<img src="//cdn.example.com/a">', "https://cdn.example.com/a"),
        ('<img src="/wait.gif" data-src="/a.jpg">', "https://example.com/a.jpg"),
        ('<img src="/wait.gif"><noscript><img src="/a.jpg"></noscript>', "https://example.com/a.jpg"),
        ('<img src="/s.jpg" srcset="/m.jpg 800w,/l.jpg 1600w, /s.jpg 400w">', "https://example.com/l.jpg"),
        ('<img srcset="/m.jpg 800w, /l.jpg 2400w, /xl.jpg 6000w">', "https://example.com/l.jpg"),
        ('<img srcset="/a.jpg, /b.jpg 2x">', "https://example.com/b.jpg"),
        ('<img srcset="/w_4,h_3/a.jpg 400w, /w_8,h_6/a.jpg 800w">', "https://example.com/w_8,h_6/a.jpg"),
        (
            '<picture><source srcset="/l.webp 1200w"><img src="$blank"></picture>',
            "https://example.com/l.webp",
        ),
        ('<img data-src="/{width}/a.jpg" width="1" height="1">', "https://example.com/1024/a.jpg"),
        ('<div style="background-image:url(/a.jpg)"></div>', "https://example.com/a.jpg"),
        ('<img src="/camera.png" width="16"><img src="/a.jpg">', "https://example.com/a.jpg"),
        ('<img src="/the-blank-page.jpg">', "https://example.com/the-blank-page.jpg"),
    ],
)
def test_a_photos_address(image, address):
    assert photo_in(story(figure(image)), url=URL).url == address


@pytest.mark.parametrize("source", ["javascript:alert(1)", "file:///etc/a.jpg", "http://[broken/a.jpg", ""])
def test_a_photo_without_a_usable_address_leaves_no_caption_behind(source):
    assert outline(read_page(story(figure(f'<img src="{source}">')), url=URL)) == "p1 p2 p3 p4"


@pytest.mark.parametrize(
    ("head", "url", "address"),
    [
        ('<base href="/media/">', URL, "https://example.com/media/a.jpg"),
        ('<link rel="canonical" href="https://example.org/x/y">', URL, "https://example.com/news/a.jpg"),
        ('<link rel="canonical" href="https://example.org/x/y">', None, "https://example.org/x/a.jpg"),
        ("<!-- saved from url=(0023)https://example.org/x/y -->", None, "https://example.org/x/a.jpg"),
        ("", None, "a.jpg"),
    ],
)
def test_what_a_relative_address_is_resolved_against(head, url, address):
    assert photo_in(story(figure('<img src="a.jpg">'), head), url=url).url == address


@pytest.mark.parametrize(
    "written", ["./Flood_files/a%20b.jpg", "Flood_files\\a b.jpg", "Flood_files/a b.jpg?v=2"]
)
def test_a_saved_pages_own_file_is_found(tmp_path, written):
    file = tmp_path / "Flood_files/a b.jpg"
    file.parent.mkdir()
    file.touch()
    html = story(figure(f'<img src="{written}" srcset="https://example.com/large.jpg 1600w">'))
    photo = photo_in(html, path=tmp_path / "Flood.html")
    assert (photo.path, photo.url) == (file.resolve(), "https://example.com/large.jpg")
    assert photo_in(html, url=URL).path is None


def test_a_saved_file_that_is_missing_takes_its_address_from_the_metadata(tmp_path):
    html = story(
        figure('<img src="x_files/alderton-photo1.jpg">'), '<meta property="og:image" content="$img1">'
    )
    photo = photo_in(html, path=tmp_path / "x.html")
    assert (photo.path, photo.url) == (None, WORDS["img1"])


@pytest.mark.parametrize(
    "written", ["../private.jpg", "%2e%2e/private.jpg", "{outside}", "file://{outside}", "link.jpg"]
)
def test_files_outside_the_pages_folder_are_not_taken(tmp_path, written):
    outside, folder = tmp_path / "private.jpg", tmp_path / "saved"
    outside.touch()
    folder.mkdir()
    (folder / "link.jpg").symlink_to(outside)
    image = f'<img src="{written.format(outside=outside)}" srcset="$img1 900w">'
    assert photo_in(story(figure(image)), path=folder / "a.html").path is None


def test_a_photo_that_only_json_ld_gives():
    image = {"@type": "ImageObject", "url": "$img1", "caption": "$cap1", "creditText": "$by1"}
    head = json_ld(image=[image, image | {"url": "$img1?square"}])
    assert outline(read_page(story(head=head))) == "img1+cap1+by1 p1 p2 p3 p4"
    unloaded = page(f"<h1>$title</h1><div>{TEXT}{figure('<div></div>')}</div>", head)
    assert outline(read_page(unloaded)) == "p1 p2 p3 p4 img1+cap1+by1"
    # What the page shows without a caption, or as a video's poster, is no captioned photo.
    assert outline(read_page(story('<img src="$img1">', head))) == "p1 p2 p3 p4"
    assert outline(read_page(story('<div class="video"></div>', head))) == "p1 p2 p3 p4"


@pytest.mark.parametrize(("caption", "kept"), [("p1", "p2 p3 p4"), ("p3", "p1 p2 p3 p4")])
def test_a_copy_of_a_caption_goes_only_when_it_stands_next_to_the_photo(caption, kept):
    html = story(figure(caption="Mara Lindqvist") + figure('<img src="$img2">', WORDS[caption].rstrip(".")))
    texts = [item.text for item in read_page(html).body if isinstance(item, Paragraph)]
    assert texts == [WORDS[key] for key in kept.split()]


@pytest.mark.parametrize("name", ["Tom Okafor", "<b>Tom Okafor</b>"])
def test_a_name_after_a_label_is_no_credit(name):
    photo = photo_in(story(figure(caption=f"Man of the match. {name}")))
    assert (photo.caption, photo.credit) == ("Man of the match. Tom Okafor", None)


def test_text_is_read_as_it_is_shown():
    text = '<b>T</b>he&nbsp;<a href="/x">ri\xadver</a><script>x</script> rose\n<b>&lt;2m</b>.'
    assert read_page(story(f"<p>{text}</p>")).body[0].text == "The river rose <2m."
    assert read_page(story("<p>The cafe\u0301 shut.</p>")).body[0].text == "The caf\xe9 shut."


@pytest.mark.parametrize(
    ("head", "shown", "day"),
    [
        (json_ld(datePublished="2024-05-02T23:30:00-05:00", dateModified="2024-06-01"), "", "2024-05-02"),
        ('<meta property="article:published_time" content="2024-05-02T10:00:00Z">', "", "2024-05-02"),
        (json_ld(datePublished="2024-05-03T01:00:00Z"), "<time>May 2, 2024</time>", "2024-05-02"),
        (json_ld(datePublished="2024-05-02T01:00:00Z"), "<time>June 9, 2024</time>", "2024-05-02"),
        ('<meta name="pdate" content="20240502">', "", "2024-05-02"),
        ("", '<time datetime="2024-05-02T10:00">Thursday</time>', "2024-05-02"),
        ("", '<div class="byline">By Ann Lee, Thursday 2nd May 2024</div>', "2024-05-02"),
        ("", '<div class="date">25/04/2024</div>', "2024-04-25"),
        ('<link rel="canonical" href="https://example.com/2024/05/02/flood">', "", "2024-05-02"),
        ("", '<div class="date">01/02/2024</div>', None),
        (json_ld(datePublished="2024-13-45"), "", None),
    ],
)
def test_the_date(head, shown, day):
    assert read_page(story(shown, head)).date == day


def test_address_and_language():
    article = read_page(story(head='<link rel="canonical" href="/flood">'), url=URL)
    assert (article.url, article.extra) == ("https://example.com/flood", {"language": "en"})
    assert read_page(story(head='<link rel="canonical" href="https://example.com/">'), url=URL).url == URL
    undeclared = story(head='<meta property="og:locale" content="de_AT">').replace(' lang="en"', "")
    assert read_page(undeclared).extra == {"language": "de-AT"}
    assert read_page(story().replace(' lang="en"', "")).extra == {}


def test_the_displayed_headline_wins_and_the_declared_one_stands_in():
    head = '<meta property="og:title" content="You Will Not Believe This Flood - The Courier">'
    assert read_page(story(head=head)).title == WORDS["title"]
    assert read_page(page(f"<div>{TEXT}</div>")).title == WORDS["title"]


@pytest.mark.parametrize(
    "value", ["[]", "7", "{", '{"@graph": 3}', "[" * 5000, '{"@type": "Article", "image": [[], {}]}']
)
def test_broken_json_ld_is_passed_over(value):
    assert (
        outline(read_page(story(head=f'<script type="application/ld+json">{value}</script>')))
        == "p1 p2 p3 p4"
    )


@pytest.mark.parametrize(
    ("text", "encoding", "declared"),
    [
        ("“Café” owners left.", "utf-8", ""),
        ("“Café” owners left.", "utf-8-sig", "windows-1252"),
        ("“Café” owners left.", "utf-8", "iso-8859-1"),
        ("“Café” owners left.", "utf-16", "utf-8"),
        ("“Café” owners left.", "cp1252", ""),
        ("“Café” owners left.", "cp1252", "iso-8859-1"),
        ("“Café” owners left.", "cp1252", "utf-8"),
        ("“Café” owners left.", "cp1252", "zlib"),
        ("Река вышла из берегов.", "cp1251", "windows-1251"),
        ("川が氾濫した。", "shift_jis", "Shift_JIS"),
        ("河水泛滥了。", "gbk", "gb2312"),
    ],
)
def test_character_sets(text, encoding, declared):
    html = f'<html><meta http-equiv="Content-Type" content="text/html; charset={declared}"><p>{text}</p>'
    assert read_page(html.encode(encoding)).body == [Paragraph(text)]


def test_the_servers_character_set_comes_before_the_pages():
    html = '<meta charset="iso-8859-1"><p>Река вышла из берегов.</p>'
    assert read_page(html.encode("koi8-r"), charset="koi8-r").body == [Paragraph("Река вышла из берегов.")]


def test_one_bad_byte_and_an_early_end_lose_nothing():
    html = story("</body></html>").encode().replace(b"Sport", b"Sp\xffort")
    assert outline(read_page(html)) == "p1 p2 p3 p4"


def listing(item):
    return page("<main><h1>Weather</h1>" + "".join(item.replace("#", str(n)) for n in range(12)) + "</main>")


REFUSED = {
    "nothing": (b" \n", "is empty"),
    "pdf": (b"%PDF-1.7\n<p>", "a PDF file"),
    "jpeg": (b"\xff\xd8\xff\xe0\x00\x10JFIF\x00\x01<p>", "binary data"),
    "json": (b'{"body": "<p>Some text.</p>"}', "JSON"),
    "feed": (b'<?xml version="1.0"?>\n<rss><item><p>Some text.</p></item></rss>', "a feed"),
    "plain text": (b"Only some text.", "not an HTML page"),
    "shell": ('<div id="root"></div><noscript>Please turn on scripts.</noscript>', "no article text"),
    "headline alone": (page(f"<main><h1>$title</h1>{figure()}</main>"), "no article text"),
    "not found": (page("<h1>Page not found</h1><p>Sorry, we could not find that.</p>"), "an error page"),
    "robots": ("<title>Just a moment...</title><p>We need to check your browser.</p>", "check for robots"),
    "paywall": (story("<div>Subscribe now to continue reading.</div>"), "behind a paywall"),
    "locked": (page("<main><h1>$title</h1><p>$p1</p></main>", json_ld(isAccessibleForFree=False)), "paywall"),
    "headings": (
        listing('<article><h2><a href="/#">$tease</a></h2><p>$blurb</p></article>'),
        "list of stories",
    ),
    "cards": (listing('<a href="/#"><img src="/#.jpg"><h3>$tease</h3><p>$blurb</p></a>'), "list of stories"),
    "links": (listing('<div><a href="/#">$tease</a><p>$blurb</p></div>'), "list of stories"),
    "pictures": (
        listing(f'<div>{figure("<img src=/#.jpg>")}<a href="/#">$tease</a><p>$blurb</p></div>'),
        "list of stories",
    ),
    "blog": (listing(f'<article><h2><a href="/#">$tease</a></h2>{TEXT * 3}</article>'), "list of stories"),
    "deep": ("<div>" * 100_000 + "<p>Some text.</p>", "limit of 400 levels"),
}


@pytest.mark.parametrize(("content", "reason"), REFUSED.values(), ids=REFUSED)
def test_what_is_no_article_is_refused_with_its_name_and_the_reason(content, reason):
    with pytest.raises(DataError, match=f"^{URL}: .*{reason}"):
        read_page(content, url=URL)


def test_a_whole_article_is_read_whatever_its_banner_says():
    html = story(f"<div class='notice'>Subscribe now to continue reading.</div>{TEXT * 2}")
    assert outline(read_page(html)) == " ".join(["p1 p2 p3 p4"] * 3)


def test_the_deepest_page_allowed_is_read():
    depth = PAGE_NESTING.most - 10
    assert outline(read_page(story("<div>" * depth + figure() + "</div>" * depth))) == "img1+cap1 p1 p2 p3 p4"


def test_no_connection_is_made(monkeypatch):
    monkeypatch.delattr(socket, "socket")
    monkeypatch.delattr(socket, "getaddrinfo")
    assert photo_in(story(figure()), url=URL).url == WORDS["img1"]
    with pytest.raises(DataError, match="not an HTML page"):
        read_page(URL)


TAGS = [
    "p",
    "div",
    "figure",
    "figcaption",
    "h1",
    "aside",
    "article",
    "table",
    "td",
    "noscript",
    "em",
    "picture",
]
PIECES = [
    *(f"<{slash}{tag}>" for tag in TAGS for slash in ("", "/")),
    *(f'<div class="{name}">' for name in ("caption", "credit", "photo", "video", "related")),
    *('<img src="$img1">', '<img srcset="$img2 2x,">', '<a href="/x">', "<br>", "\x00", "\ud800", "(", "©"),
    *("$p1", "$p2", "$cap1", "$by1", "<p>$p3</p>", figure(), figure('<img src="$img2">', "$cap2 ($by2)")),
]


@given(st.lists(st.sampled_from(PIECES), min_size=5, max_size=40).map("".join), st.booleans())
def test_any_markup_gives_an_article_that_hides_its_captions_or_a_reason(markup, uncaptioned):
    try:
        article = read_page(page(markup), uncaptioned=uncaptioned)
    except DataError:
        return
    texts = [item.text for item in article.body if isinstance(item, Paragraph)]
    assert article.body
    assert all(texts)
    for _, photo in article.photos():
        assert photo.url
        assert photo.caption or (uncaptioned and photo.caption is None)
        assert photo.caption not in texts
