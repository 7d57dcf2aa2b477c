"""A WordPress site, as its export and its REST API give it."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tell.data import Paragraph
from tell.ingest.stories import read_story
from tests.ingest.ingested import ingest, texts
from tests.ingest.support import photo

SITE = "https://news.example.org"
UPLOADS = f"{SITE}/wp-content/uploads"
FIRST, SECOND = "Mayor Ann Lee opened the new bridge on Saturday.", "It cost four million pounds."
CAPTION = "Ann Lee cuts the ribbon."
SHORTCODE = (
    f'[caption id="attachment_7"]<img class="wp-image-7" src="{UPLOADS}/2019/06/ribbon-1024x683.jpg" /> '
    f"{CAPTION} (Photo by Kim Ito)[/caption]"
)


def item(key, content="", kind="post", status="publish", more=""):
    return (
        f"<item><title>Lee&#8217;s bridge &amp; road&nbsp;{key}</title><link>{SITE}/{key}/</link>"
        f"<content:encoded><![CDATA[{content}]]></content:encoded><wp:post_id>{key}</wp:post_id>"
        f"<wp:post_date><![CDATA[2019-06-01 23:30:00]]></wp:post_date><wp:status>{status}</wp:status>"
        f"<wp:post_type>{kind}</wp:post_type>{more}</item>"
    )


def attachment(key, name, caption="", parent=0):
    more = (
        f"<excerpt:encoded><![CDATA[{caption}]]></excerpt:encoded><wp:post_parent>{parent}</wp:post_parent>"
        f"<wp:attachment_url>{UPLOADS}/{name}</wp:attachment_url>"
    )
    return item(key, "A description.", "attachment", "inherit", more)


def featuring(key):
    meta = f"<wp:meta_key>_thumbnail_id</wp:meta_key><wp:meta_value>{key}</wp:meta_value>"
    return f"<wp:postmeta>{meta}</wp:postmeta>"


def export(*items, name="site.xml", encoding="utf-8"):
    Path(name).write_text(
        '\n<?xml version="1.0" encoding="UTF-8" ?>\n<!-- A WordPress eXtended RSS file -->\n'
        '<rss version="2.0" '
        'xmlns:excerpt="http://wordpress.org/export/1.2/excerpt/" '
        'xmlns:wp="http://wordpress.org/export/1.2/" '
        f'xmlns:content="http://purl.org/rss/1.0/modules/content/"><channel><link>{SITE}</link>'
        f"{''.join(items)}</channel></rss>",
        encoding=encoding,
    )
    return name


def record(key, content, **changes):
    fields = {"id": key, "date": "2019-06-01T23:30:00", "status": "publish", "type": "post"}
    title = {"rendered": f"Lee&#8217;s bridge &amp; road {key}"}
    return fields | {"link": f"{SITE}/{key}/", "title": title, "content": {"rendered": content}} | changes


def outline(article):
    return [item.text if isinstance(item, Paragraph) else item.caption for item in article.body]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_an_export_and_the_api_give_the_same_article(tell, encoding):
    export(item(1, f"{FIRST}\x0b\n\n{SHORTCODE}\n\n{SECOND}"), encoding=encoding)
    figure = f'<img src="{UPLOADS}/2019/06/ribbon-1024x683.jpg">'
    figure += f"<figcaption>{CAPTION} (Photo by Kim Ito)</figcaption>"
    rendered = f"<p>{FIRST}</p>\n<figure>{figure}</figure>\n<p>{SECOND}</p>"
    Path("posts.json").write_text(json.dumps([record(1, rendered)]), encoding=encoding)
    [article] = ingest(tell, "site.xml").articles
    assert (article.title, article.date, article.url) == ("Lee’s bridge & road 1", "2019-06-01", f"{SITE}/1/")
    assert outline(article) == [FIRST, CAPTION, SECOND] and article.body[1].credit == "Kim Ito"
    assert ingest(tell, "posts.json", output="other").articles == [article]


def test_only_what_the_public_can_read_is_taken(tell):
    hidden = [
        item(2, "Secret.", status=status) for status in ("draft", "private", "trash", "future", "pitch")
    ]
    hidden += [
        item(3, "Secret.", more="<wp:post_password>sesame</wp:post_password>"),
        item(4, "Secret.", "revision", "inherit"),
        item(5, "Secret.", "flamingo_inbound"),
    ]
    comment = "<wp:comment><wp:comment_content>Secret.</wp:comment_content></wp:comment>"
    export(item(1, f"{FIRST}\n{SHORTCODE}", more=comment), *hidden)
    locked = record(7, "") | {"content": {"rendered": "<p>Secret.</p>", "protected": True}}
    Path("posts.json").write_text(json.dumps([record(6, "<p>Secret.</p>", status="draft"), locked]))
    result = ingest(tell, "site.xml", "posts.json")
    assert [texts(each) for each in result.articles] == [[FIRST]]
    assert [each["reason"] for each in result.rejected] == ["not published"] * 8
    assert "Secret" not in str(result)


def test_the_media_library_gives_featured_images_galleries_and_captions(tell):
    plain = f'<!-- wp:image --><figure><img src="{UPLOADS}/2019/06/b-300x200.jpg"></figure><!-- /wp:image -->'
    export(
        item(
            1, f'{FIRST}\n\n{plain}\n\n[gallery columns="2" ids="13,14,99"]\n\n{SECOND}', more=featuring(11)
        ),
        item(2, f"{SECOND}\n\n{SHORTCODE}\n\n[gallery]", more=featuring(7)),
    )
    export(
        attachment(7, "2019/06/ribbon.jpg", "The library's words."),
        attachment(11, "2019/06/a.jpg", "<em>The bridge.</em> Photo: Kim Ito"),
        attachment(12, "2019/06/b-scaled.jpg", "The river."),
        attachment(13, "2019/06/c.jpg", "The crowd."),
        attachment(14, "2019/06/d.jpg", "OLYMPUS DIGITAL CAMERA"),
        attachment(15, "2019/06/e.jpg", "The band.", parent=2),
        attachment(16, "2019/06/f.pdf", "The plans.", parent=2),
        name="media.xml",
    )
    result = ingest(tell, "site.xml", "media.xml")
    assert list(map(outline, result.articles)) == [
        ["The bridge.", FIRST, "The river.", "The crowd.", SECOND],
        [SECOND, CAPTION, "The band."],
    ]
    assert [each["reason"] for each in result.rejected] == ["no caption"] and "1 pictures by id" in result.err


def test_the_apis_pages_and_media_in_one_folder(tell):
    media = {
        "id": 8,
        "source_url": f"{UPLOADS}/2019/06/a.jpg",
        "caption": {"rendered": f"<p>{CAPTION}</p>\n"},
    }
    embedded = record(1, f"<p>{FIRST}</p>", featured_media=8, _embedded={"wp:featuredmedia": [media]})
    Path("api").mkdir()
    Path("api/posts.json").write_text(
        json.dumps([embedded]) + json.dumps([record(2, SECOND, featured_media=9)])
    )
    other = {
        "id": 9,
        "link": f"{SITE}/b/",
        "source_url": f"{UPLOADS}/b.jpg",
        "caption": {"rendered": "The river."},
    }
    Path("api/media.json").write_text(json.dumps([other]))
    assert list(map(outline, ingest(tell, "api").articles)) == [[CAPTION, FIRST], ["The river.", SECOND]]


@pytest.mark.parametrize(
    ("file", "arguments"),
    [
        ("wp-content/uploads/2019/06/ribbon.jpg", []),
        ("backup/2019/06/ribbon-scaled.jpg", ["backup"]),
        ("flat/ribbon.jpg", ["--images", "flat"]),
    ],
)
def test_a_resized_picture_is_found_among_the_uploads(tell, file, arguments):
    photo(file, 1)
    photo("wp-content/uploads/2020/01/ribbon.jpg", 2)
    [found] = ingest(tell, export(item(1, f"{FIRST}\n{SHORTCODE}")), *arguments).photos
    assert found.path.read_bytes() == Path(file).read_bytes()


def test_a_file_that_may_be_either_of_two_uploads_is_neither(tell):
    photo("flat/ribbon.jpg")
    photo("private.jpg")
    outside = SHORTCODE.replace("2019/06/ribbon-1024x683", "%2e%2e/private")
    export(
        item(1, f"{FIRST}\n{SHORTCODE}\n{outside}"), item(2, f"{SECOND}\n{SHORTCODE.replace('/06/', '/07/')}")
    )
    assert [each.path for each in ingest(tell, "site.xml", "--images", "flat").photos] == [None] * 3


def test_next_months_export_corrects_a_post_and_adds_the_new_ones(tell):
    ingest(tell, export(item(1, f"{FIRST}\n{SHORTCODE}"), name="june.xml"))
    corrected = item(1, f"{FIRST}\n{SHORTCODE.replace('Ann', 'Anne')}\n{SECOND}")
    result = ingest(tell, export(corrected, item(2, SECOND), name="july.xml"))
    assert list(map(outline, result.articles)) == [[FIRST, "Anne Lee cuts the ribbon.", SECOND], [SECOND]]


def test_an_export_that_is_cut_short_says_so_and_keeps_its_start(tell):
    file = Path(export(item(1, f"{FIRST}\n{SHORTCODE}"), item(2, SECOND)))
    file.write_bytes(file.read_bytes()[:-60])
    result = ingest(tell, "site.xml")
    assert len(result.articles) == 1 and result.reasons == {"site.xml": "damaged export"}


PIECES = [
    FIRST,
    SHORTCODE,
    "\n",
    "\n\n",
    "[gallery]",
    "[box a=1]",
    "[/box]",
    "[/caption]",
    "<p>",
    "</p>",
    "<div>",
    "</div>",
    "<br>",
]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_no_caption_or_markup_stays_in_any_posts_text(markup):
    text = " ".join(filter(None, read_story(f"<br>{markup}", guess_title=False).texts()))
    assert CAPTION not in text and not set(text) & set("[]<>")
    assert (FIRST in text) == (FIRST in markup)
