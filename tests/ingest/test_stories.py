"""Stories as people save and paste them."""

import json
import subprocess
import sys
import textwrap
import unicodedata
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tell.common.errors import DataError
from tell.data import Article, Paragraph, Photo
from tell.ingest import read_page
from tell.ingest.stories import (
    StoryReader,
    article_from_text,
    photo_named,
    place_photos,
    read_story,
    with_photos,
)
from tests.stories import ENGINEER, MAYOR, TITLE, save_photo, story

PARAGRAPHS = [f"{MAYOR} Zoë Björk came too, and she stayed for most of the afternoon.", ENGINEER]
TEXT = "\n\n".join([TITLE, *PARAGRAPHS])
WRAPPED = [textwrap.fill(each, 40) for each in (TITLE, *PARAGRAPHS)]


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.replace("\n\n", "\n").encode(),
        TEXT.replace("\n\n", "\n", 1).encode(),
        TEXT.replace("\n", " \r\n").encode("utf-16"),
        TEXT.replace("\n", "\r").encode("mac-roman"),
        TEXT.replace("\n", "\r\n").encode("cp1252"),
        f"\n# {TEXT}\n\n\x1a".encode("utf-8-sig"),
        unicodedata.normalize("NFD", TEXT).encode(),
        f"\x1b[32m{TEXT}\x1b[0m\0".encode(),
        "\n\n".join(WRAPPED).encode(),
        "\n".join([TITLE, *WRAPPED[1:]]).encode(),
    ],
    ids=lambda content: str(len(content)),
)
def test_a_text_file_reads_the_same_however_it_was_saved(content):
    Path("story.txt").write_bytes(content)
    assert StoryReader().article("story.txt") == Article([*map(Paragraph, PARAGRAPHS)], TITLE)


def test_a_mark_places_the_photo_and_a_given_title_is_not_repeated():
    expected = Article([Paragraph(MAYOR), Photo(), Paragraph(ENGINEER)], TITLE)
    assert article_from_text(f"{TITLE}\n{MAYOR}\n[Photo]\n{ENGINEER}", TITLE) == expected
    assert article_from_text(f"{MAYOR}\n[photo]\n{ENGINEER}", TITLE) == expected


@given(st.text(alphabet="aA .\n\r\t", max_size=60))
def test_no_word_is_lost_or_moved(text):
    article = article_from_text(text)
    assert " ".join([article.title or "", *(each.text for each in article.body[1:])]).split() == text.split()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.docx", b"PK\x03\x04", "not a Word document"),
        ("a.pdf", b"%PDF-1.7", "a PDF file"),
        ("a.txt", b"{\\rtf1 The bridge}", "an RTF document"),
        ("a.doc", b"\xd0\xcf\x11\xe0", "an old Word document"),
        ("a.html", b"WARC/1.0\r\n\r\n<html><p>One.</p>", "a WARC archive"),
        ("a.xml", b'<?xml version="1.0"?>\n<newsItem><html><p>One.</p></html></newsItem>', "NewsML"),
        ("a.txt", '<?xml version="1.0"?><NewsML></NewsML>'.encode("utf-16"), "NewsML"),
        ("a.txt", b'<?xml version="1.0"?><story>One.</story>', "XML"),
        ("a.txt", b"\x01\x02\x03\x04\x00", "not plain text"),
        ("a.txt", b" \n", "is empty"),
        ("a.jpg", b"", "is a photo"),
        ("a.json", b"[]", "not one article"),
    ],
)
def test_a_file_that_is_no_article_is_named(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        StoryReader().article(name)


@pytest.mark.parametrize("line", ["Will it open?", "Title: Will it open?", "## Will it open?"])
def test_a_first_line_is_the_headline(line):
    expected = Article([Paragraph(MAYOR), Photo(), Paragraph(ENGINEER)], "Will it open?")
    assert article_from_text(f"{line}\n{MAYOR}\n[photo]\n{ENGINEER}") == expected


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("José Müller said that the café – closed since the flood – would reopen in März.", "mac-roman"),
        ("Lech Wałęsa przyjechał do Gdańska w środę, żeby otworzyć nowy most na Wiśle.", "cp1250"),
    ],
)
def test_older_encodings_are_read_as_written(text, encoding):
    Path("story.txt").write_bytes(text.encode(encoding))
    assert StoryReader().article("story.txt").body == [Paragraph(text)]


def test_double_encoding_and_entities_are_undone():
    assert read_story("The cafÃ© in Leith&#8217;s port shut.").body == [
        Paragraph("The café in Leith’s port shut.")
    ]


@pytest.mark.parametrize(
    "name",
    ["stories/bridge", "./bridge", "~/my stories/bridge", "bridge.txt", "my story.docx", "C:\\news\\bridge"],
)
def test_a_path_that_does_not_exist_is_an_error(name):
    with pytest.raises(DataError, match="No such file"):
        StoryReader().article(name)


@pytest.mark.parametrize(
    "text", ["Flood", "Flood warning", "Leeds won 2/3 of the votes.", "新橋於 2/5開通。"]
)
def test_words_are_never_a_path(text):
    Path(text.partition(" 2/")[0]).write_text("The secret.")
    assert StoryReader().article(text).body == [Paragraph(text)]


CAPTION = "Ann Lee cuts the ribbon on Saturday."
URL = "https://news.example.org/wp-content/uploads/2019/06/ribbon-1024x683.jpg"
IMAGE = f'<img class="size-large wp-image-7" src="{URL}" alt="" width="1024" height="683" />'
FIGURE = f"<figure>{IMAGE}<figcaption>{CAPTION} (Photo by Kim Ito)</figcaption></figure>"


@pytest.mark.parametrize(
    "markup",
    [
        f"<p>{MAYOR}</p>{FIGURE}<p>{ENGINEER}</p>",
        f"{MAYOR}\n{FIGURE}\n{ENGINEER}",
        f"<div>{MAYOR}<br>{FIGURE}<br/>{ENGINEER}</div>",
        f'{MAYOR}\r\n\r\n[caption id="attachment_7" width="1024"]<a href="/ribbon/">{IMAGE}</a> {CAPTION} '
        f'(Photo by Kim Ito)[/caption]\r\n\r\n{ENGINEER}\r\n\r\n[gallery ids="1,2,3"]',
        f'{MAYOR}\n[caption caption="{CAPTION} (Photo by Kim Ito)"]{IMAGE}[/caption]{ENGINEER}',
        f'{MAYOR}\n[caption][media-credit name="Kim Ito"]{IMAGE}[/media-credit] {CAPTION}'
        f"[/caption]\n{ENGINEER}",
        f"<!-- wp:paragraph -->\n<p>{MAYOR}</p>\n<!-- /wp:paragraph -->\n\n"
        f'<!-- wp:image {{"id":7}} -->\n{FIGURE}\n<!-- /wp:image -->\n\n<p>{ENGINEER}</p>'
        '<figure class="wp-block-embed"><div>\nhttps://video.example/1\n</div>'
        "<figcaption>A film.</figcaption></figure>",
        f"[vc_row][vc_column_text]{MAYOR}[/vc_column_text]"
        f'[image src="{URL}" caption="{CAPTION} Photo: Kim Ito"]'
        f"[pullquote]We are glad.[/pullquote]\n\n{ENGINEER}[/vc_row][embed]https://video.example/1[/embed]",
        f'By Tom Reyes\n\n{MAYOR}\n\n<div class="wp-caption">{IMAGE}<p class="wp-caption-text">{CAPTION} '
        f"(Photo by Kim Ito)</p></div>\n\n{ENGINEER}\n\n{CAPTION}",
    ],
    ids=range(9),
)
def test_a_storys_markup_reads_as_its_page_does(markup):
    page = read_page(f"<article><h1>{TITLE}</h1><p>{MAYOR}</p>{FIGURE}<p>{ENGINEER}</p></article>")
    assert page.body == [
        Paragraph(MAYOR),
        Photo(None, CAPTION, url=URL, credit="Kim Ito"),
        Paragraph(ENGINEER),
    ]
    assert read_story(markup, TITLE) == page


@pytest.mark.parametrize(
    "line",
    [
        f"Caption: {CAPTION}",
        f"[CUTLINE: {CAPTION}]",
        f"[photo: {CAPTION}]",
        f"![{CAPTION}](a.jpg)",
        f"[caption]{CAPTION}[/caption]",
        f"[caption]{IMAGE} {CAPTION}",
        f"[CAPTION]{CAPTION}[/CAPTION]",
        f'[Caption ID="7"]{IMAGE} {CAPTION}[/caption]',
        f"[CAPTION]{IMAGE} {CAPTION}",
        f"[WP_CAPTION]{IMAGE} {CAPTION}[/WP_CAPTION]",
        f"Photo: {CAPTION}",
        f"[![{CAPTION}](a.jpg)](b.html)",
        f'[caption caption="[Left] {CAPTION}"]{IMAGE}[/caption]',
        f"![](a.jpg)\n*{CAPTION}*",
        f"&lt;figcaption&gt;{CAPTION}&lt;/figcaption&gt;",
        f"<figcaption>{CAPTION}</figcaption>",
    ],
)
def test_a_caption_that_is_typed_into_a_story_leaves_its_text(line):
    texts = read_story(f"{MAYOR}\n{line}\n{ENGINEER}").texts()
    assert list(filter(None, texts)) == [MAYOR, ENGINEER]


def test_a_label_in_capitals_is_no_shortcode():
    assert read_story(f"<p>[VIDEO] {MAYOR}</p>").texts() == (f"[VIDEO] {MAYOR}",)


@pytest.mark.parametrize("ending", ["", "</figcaption>", "</figure>"])
@pytest.mark.parametrize("line", ["{}\n", "{}\r\n\r\n", "{}<br><br>", "<div>{}</div>", "<p>{}</p>"])
def test_a_figure_that_lacks_an_end_tag_ends_with_its_caption(line, ending):
    figure = f"<figure>{IMAGE}<figcaption>{CAPTION}{ending}"
    gap = "" if line.startswith("<") else line.format("")
    article = read_story(line.format(MAYOR) + figure + gap + "".join(map(line.format, PARAGRAPHS)), TITLE)
    assert article.body == [Paragraph(MAYOR), Photo(None, CAPTION, url=URL), *map(Paragraph, PARAGRAPHS)]


@pytest.mark.parametrize(
    "box",
    [
        '<ul class="share"><li><a href="/share">Share</a></li>',
        '<ol class="related"><li><a href="/ferry">Ferry fares rise</a>',
        "<button>Share",
        '<button type="button"><svg></svg>',
    ],
)
@pytest.mark.parametrize("page", ["{}", f"<html><body><article><h1>{TITLE}</h1>{{}}</article></body></html>"])
@pytest.mark.parametrize("line", ["<p>{}</p>", "<br><br>{}"])
def test_a_list_or_a_button_that_lacks_its_end_tag_keeps_none_of_the_story(box, page, line):
    markup = page.format(line.format(MAYOR) + box + "".join(map(line.format, PARAGRAPHS)))
    assert read_story(markup, TITLE).texts() == (MAYOR, *PARAGRAPHS)


@pytest.mark.parametrize(
    "front",
    [
        f'---\nlayout: post\ntitle: "{TITLE}"\nimage:\n  caption: {CAPTION}\n---\n',
        f"---\r\n# Settings\r\ntitle: {TITLE}\r\n...\r\n\r\n# {TITLE}\r\n",
        f"+++\ntitle = '{TITLE}'\ndraft = false\n+++\n\n",
        f"---\ndate: 2024-05-03\n---\n\n# {TITLE}\n\n",
    ],
)
def test_front_matter_gives_the_title_and_no_text(front):
    assert read_story(f"{front}{MAYOR}\n\n{ENGINEER}") == Article(
        [Paragraph(MAYOR), Paragraph(ENGINEER)], TITLE
    )


def test_text_between_rules_is_no_front_matter():
    assert MAYOR in read_story(f"---\n\n{MAYOR}\n\n---\n\n{ENGINEER}").texts()


@pytest.mark.parametrize(
    "text", ["He [the mayor] said so [sic].", "Use <b> for bold, if 1 < 2 > 0.", "Q&A at AT&T."]
)
def test_brackets_that_are_no_markup_stay(text):
    assert read_story(text).body == [Paragraph(text)]
    assert read_story(f"<p>{text.replace('<', '&lt;')}</p>").body == [Paragraph(text)]


@pytest.mark.parametrize(
    "line",
    ["[ad_block]", "[related /]", "[youtube=https://a.example/1]", "<!--nextpage-->", "<script>a()</script>"],
)
def test_markup_that_shows_no_text_leaves_none(line):
    assert read_story(f"{MAYOR}\n{line}\n{ENGINEER}").texts() == (MAYOR, ENGINEER)


def test_a_word_document():
    def paragraph(text, style="Normal"):
        return f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>'

    space = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" xmlns:a="urn:a"'
    picture = "<w:p><w:r><w:drawing><a:blip/></w:drawing><w:delText>Cut.</w:delText></w:r></w:p>"
    parts = [
        paragraph(TITLE, "Heading1"),
        paragraph(MAYOR),
        picture,
        paragraph(CAPTION, "Beschriftung"),
        paragraph(ENGINEER),
    ]
    with zipfile.ZipFile("story.docx", "w") as archive:
        archive.writestr("word/document.xml", f"<w:document {space}>{''.join(parts)}</w:document>")
        style = '<w:style w:styleId="Beschriftung"><w:name w:val="caption"/></w:style>'
        archive.writestr("word/styles.xml", f"<w:styles {space}>{style}</w:styles>")
    article, _ = place_photos(StoryReader().article("story.docx"), [Photo(Path("a.jpg"))])
    assert article == Article([Paragraph(MAYOR), Photo(Path("a.jpg"), CAPTION), Paragraph(ENGINEER)], TITLE)


@pytest.mark.parametrize(
    ("text", "count", "expected"),
    [
        ("[photo] A. [photo] B. [photo] C.", 3, "0 A. 1 B. 2 C."),
        ("A. [photo] B. [photo] C.", 1, "A. 0 B. C."),
        ("A. [photo] B. [photo] C.", 3, "A. 0 B. 1 2 C."),
        ("A. B.", 2, "0 1 A. B."),
    ],
)
@pytest.mark.parametrize("line", ["{}\n", "<p>{}</p>"])
def test_photos_take_the_marks_in_order(text, count, expected, line):
    photos = [Photo(id=str(number)) for number in range(count)]
    article, positions = with_photos(read_story("".join(map(line.format, text.split()))), photos)
    assert " ".join(getattr(item, "text", None) or item.id for item in article.body) == expected
    assert [article.body[position] for position in positions] == photos


def test_a_photo_given_apart_takes_its_own_place_or_the_top():
    Path("a.json").write_text(json.dumps(story("a.png", "b.png")))
    article, photo = StoryReader().article("a.json"), save_photo(Path("b.png")).absolute()
    assert with_photos(article, [photo_named(photo)])[1] == [1]
    longer, positions = with_photos(article, [photo_named(b"another")])
    assert (positions, longer.body[1:]) == ([0], article.body)


@pytest.mark.parametrize("given", [Photo(url=URL.replace("-1024x683", "")), Photo(Path("Ribbon.JPG"))])
def test_another_size_of_a_picture_is_the_same_photo(given):
    article, positions = place_photos(
        read_story(f"{MAYOR}{FIGURE}"), [Photo(url=URL.replace("06", "07")), given]
    )
    assert positions == [0, 2]
    assert [photo.caption for _, photo in article.photos()] == [None, CAPTION]


def test_plain_text_needs_no_heavy_library():
    program = (
        "import sys; from tell.ingest.stories import StoryReader; StoryReader().article('One. Two.'); "
        "print(*{'lxml', 'httpx2', 'spacy', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
