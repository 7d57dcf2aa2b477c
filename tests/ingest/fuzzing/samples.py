"""For each kind of source, writes a changed copy of a valid sample in the current folder, and names it."""

import csv
import io
import json
import plistlib
import re
from datetime import datetime
from email.message import EmailMessage
from functools import cache
from pathlib import Path

import openpyxl
from PIL import Image
from PIL.ExifTags import Base as Tag

from tests.ingest.fuzzing import mutations
from tests.ingest.pages.story import WORDS, figure, page, story
from tests.ingest.photos import desk

CAPTION = "Zoë Lee, left, opens the bridge in Leeds on Saturday. (AP Photo/Tom Reyes)"
LINKED_DATA = {
    "@type": "NewsArticle",
    "headline": WORDS["title"],
    "datePublished": "2024-05-02T23:30:00Z",
    "inLanguage": "en",
    "image": [{"@id": "#a"}, {"url": WORDS["img2"], "caption": CAPTION, "author": {"name": "AP"}}],
    "@graph": [{"@id": "#a", "contentUrl": WORDS["img1"], "caption": WORDS["cap1"]}],
}
HEAD = '<meta charset="utf-8"><base href="/x/"><link rel="canonical" href="https://example.com/2024/05/02/a">'
HEADER = ["id", "headline", "date", "article", "image", "caption", "after paragraph", "split", "desk"]
ROWS = [
    [
        "7",
        "Café",
        "2019-06-01",
        'It opened.\n\n[photo]\n\n"Ours," she said.',
        "a.png",
        CAPTION,
        "1",
        "",
        "City",
    ],
    ["7", "", "", "", "https://example.com/b.png", "The queue.", "", "", "City"],
    [
        "8",
        "Storm",
        "25/06/2019",
        "<p>A <b>storm</b> came.</p><figure>x</figure>",
        "A",
        "Port.",
        "",
        "val",
        "",
    ],
    ["9", "Fair", "June 2, 2019", "a.txt", "file:///home/zoe/a.png", "The fair.", "0", "test", "Arts"],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) | {"more": {"tags": ["a", 1]}} for row in ROWS]
GOODNEWS = {
    "captioning_dataset.json": {
        "a": {
            "images": {"0": "<b>Zero</b> &amp; more. [1]", "1": "One."},
            "headline": {"main": "A fair"},
            "article_url": "https://example.com/2016/12/13/fair.html",
            "article": "It opened.\n\nIt rained.",
        }
    },
    "img_splits.json": {"a_0": "train", "a_1": "val"},
    "image_urls.json": {"a": {"0": "https://example.com/0.jpg", "1": "https://example.com/1.jpg"}},
}
VISUALNEWS = [
    {
        "id": n,
        "caption": CAPTION,
        "image_path": "./a.png",
        "article_path": "a.txt",
        "split": "val",
        "topic": "x",
    }
    for n in (1, 2)
]
STORY = f'# A bridge\n\nIt opened."Ours," she said.Then it rained.\n\n[photo]\n\n{CAPTION}\n'


@cache
def layouts():
    files = sorted((Path(__file__).parents[1] / "pages/layouts").glob("*.html"))
    return [each for file in files for each in re.split(r"<!-- .*: .* -->\n", file.read_text("utf-8"))[1:]]


def html_page(random):
    data = json.dumps(mutations.value(random, LINKED_DATA) if random.random() < 0.3 else LINKED_DATA)
    sample = page(random.choice(layouts()), f'{HEAD}<script type="application/ld+json">{data}</script>')
    return _write(
        "a.html", mutations.saved(random, mutations.markup(random, sample, [random.choice(layouts())]))
    )


def bundle(random):
    url, html = "https://example.com/a", story(figure())
    if random.random() < 0.5:
        message = EmailMessage()
        message.set_content(
            html, subtype="html", cte="quoted-printable", headers=[f"Content-Location: {url}"]
        )
        message.add_related(b"photo", "image", "png", headers=[f"Content-Location: {WORDS['img1']}"])
        message.set_boundary("part")
        head, _, rest = message.as_string().partition("<!doctype")
        return _write("a.mhtml", mutations.saved(random, f"{mutations.text(random, head)}<!doctype{rest}"))
    main = {"WebResourceURL": url, "WebResourceData": html.encode(), "WebResourceTextEncodingName": "UTF-8"}
    photos = [{"WebResourceURL": WORDS["img1"], "WebResourceData": b"photo"}]
    archive = {"WebMainResource": main, "WebSubresources": photos}
    try:
        content = plistlib.dumps(mutations.value(random, archive), fmt=plistlib.FMT_BINARY)
    except (OverflowError, UnicodeError, RecursionError):  # no property list holds that value
        content = mutations.binary(random, plistlib.dumps(archive, fmt=plistlib.FMT_BINARY))
    return _write("a.webarchive", content)


def csv_table(random):
    rows, stream = [list(row) for row in (HEADER, *ROWS)], io.StringIO()
    for row in random.sample(rows, 2):
        column = random.randrange(len(row))
        row[column] = mutations.text(random, row[column])
    csv.writer(stream, delimiter=random.choice(",;\t|")).writerows(rows)
    content = mutations.text(random, stream.getvalue()) if random.random() < 0.5 else stream.getvalue()
    return _write("a.csv", mutations.saved(random, content))


def json_table(random):
    records = [mutations.value(random, each) if random.random() < 0.5 else each for each in RECORDS]
    content = random.choice([json.dumps(records), "\n".join(map(json.dumps, records))])
    return _write("a.jsonl", _saved_json(random, content))


@cache
def _workbook():
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for row in (HEADER, [7, ROWS[0][1], datetime(2019, 6, 1), *ROWS[0][3:]], *ROWS[1:]):
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save(stream)
    return stream.getvalue()


def workbook(random):
    if random.random() < 0.1:
        return _write("a.xlsx", mutations.binary(random, _workbook()))
    names = [
        *["xl/worksheets/sheet1.xml"] * 5,
        "xl/workbook.xml",
        "xl/_rels/workbook.xml.rels",
        "xl/styles.xml",
    ]
    return _write("a.xlsx", mutations.zipped(random, _workbook(), names))


def photo(random):
    fields = {"caption": CAPTION, "title": "A bridge", "date": "20190601", "creator": "Tom Reyes"}
    name = random.choice(list(fields))
    fields[name] = mutations.text(random, fields[name]).encode(errors="replace").decode()[:10_500]
    xmp = desk.xmp(fields["caption"], fields["title"], ["Zoë Lee"], DateCreated=fields["date"], City="Leeds")
    iptc = desk.iptc(keywords=["Ann Lee", "bridge"], **{key: each[:2000] for key, each in fields.items()})
    exif = {Tag.ImageDescription: fields["caption"], Tag.Make: "Acme", Tag.DateTimeOriginal: fields["date"]}
    exif |= {Tag.XPTitle: fields["title"].encode("utf-16-le")}
    exif |= {Tag.UserComment: mutations.binary(random, b"UNICODE\0" + CAPTION.encode("utf-16-be"))}
    changed = {
        "xmp": mutations.markup(random, xmp).encode(errors="replace").decode()[:60_000],
        "iptc": mutations.binary(random, iptc),
        "exif": exif,
    }
    standards = {name: each for name, each in changed.items() if random.random() < 0.6}
    path = Path("b").with_suffix(random.choice([".jpg", ".png", ".tif"]))
    if path.suffix == ".tif":
        standards["exif"] = {Tag.ImageDescription: fields["caption"]}
    content = desk.save(path, **standards, digest_of=random.choice([None, iptc])).read_bytes()
    if random.random() < 0.4:
        path.write_bytes(mutations.binary(random, content))
    for suffix, sample in ((".xmp", xmp), (".txt", STORY)):
        path.with_suffix(suffix).unlink(missing_ok=True)
        if random.random() < 0.3:
            _write(path.with_suffix(suffix), mutations.saved(random, mutations.markup(random, sample)))
    return str(path)


def corpus(random):
    photo = {
        "type": "image",
        "path": "a.png",
        "url": "b.png",
        "caption": CAPTION,
        "features": {"faces": None},
    }
    article = {
        "id": "1",
        "date": "2019-06-01",
        "body": [{"type": "paragraph", "text": STORY}, photo],
        "desk": 1,
    }
    lines = [json.dumps(mutations.value(random, article)) for _ in range(3)]
    return _write("articles.jsonl", _saved_json(random, "\n".join(lines)))


def goodnews(random):
    chosen = random.choice([*GOODNEWS, "captioning_dataset.json"])
    for name, sample in GOODNEWS.items():
        changed = _saved_json(random, json.dumps(mutations.value(random, sample)))
        _write(name, changed if name == chosen else json.dumps(sample).encode())
    return "captioning_dataset.json"


def visualnews(random):
    _write("a.txt", mutations.saved(random, mutations.text(random, STORY)))
    return _write("data.json", _saved_json(random, json.dumps(mutations.value(random, VISUALNEWS))))


def write_files_that_samples_name():
    Image.new("RGB", (8, 8), "red").save("a.png")
    _write("a.txt", STORY.encode())


def _saved_json(random, content):
    return mutations.saved(random, mutations.text(random, content) if random.random() < 0.2 else content)


def _write(name, content):
    Path(name).write_bytes(content)
    return str(name)
