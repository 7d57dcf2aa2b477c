"""Synthetic inputs to `tell ingest`, each of which grows along one axis."""

import json
import zipfile
from collections.abc import Callable
from email.message import EmailMessage
from pathlib import Path
from typing import NamedTuple

from PIL import Image

SENTENCE = "Some words make a sentence here, and then it ends. "
PARAGRAPH = f"<p>{SENTENCE}</p>"
FIGURE = '<figure><img src="https://example.com/#.jpg"><figcaption>Caption # of many.</figcaption></figure>'
HEADER = "article,image,caption\n"
ROW = "Story #.,https://example.com/#.jpg,Caption #.\n"


class Axis(NamedTuple):
    write: Callable[[int], str]
    """Writes an input of that size in the current folder, and names it."""
    usual: int
    large: int
    """Near the limit, where the axis has one."""


def numbered(template: str, times: int) -> str:
    return "".join(template.replace("#", str(number)) for number in range(times))


def write(name: str, content: str | bytes) -> str:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def page(inside: str, attributes: str = "", name: str = "a.html") -> str:
    return write(name, f"<article {attributes}><h1>A headline</h1>{PARAGRAPH}{inside}</article>")


def bundle(size: int) -> str:
    message = EmailMessage()
    message.set_content(Path(page("")).read_text(), subtype="html")
    message.add_related(bytes(size * 72 // 100), "font", "woff")
    return write("a.mhtml", message.as_bytes())


def table(rows: str, header: str = HEADER, name: str = "a.csv") -> str:
    return write(name, header + rows)


def workbook(rows: str, name: str = "a.xlsx") -> str:
    """`rows` is the sheet's XML below its header."""
    import openpyxl

    book = openpyxl.Workbook()
    book.worksheets[0].append(HEADER.strip().split(","))
    book.save(empty := Path(".empty.xlsx"))
    with zipfile.ZipFile(empty) as old, zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as new:
        for part in old.namelist():
            new.writestr(part, old.read(part).replace(b"</sheetData>", f"{rows}</sheetData>".encode()))
    return name


def sheet_row(attributes: str = "") -> str:
    cells = "".join(f'<c t="inlineStr"><is><t>{text}</t></is></c>' for text in ROW.strip().split(","))
    return f"<row {attributes}>{cells}</row>"


def picture(name: str, number: int = 0) -> str:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (4, 4), number).save(name)
    return name


def namesakes(folders: int) -> str:
    """Each story's folder has a `1.png`, which the table names as another computer did."""
    for number in range(folders):
        picture(f"{number}/photos/1.png", number)
    return table(numbered("Story #.,D:\\desk\\#\\photos\\1.png,Caption #.\n", folders))


def photo(caption: str = SENTENCE, more: str = "", story: str = "", name: str = "desk/a.png") -> str:
    """With a sidecar, in which `more` is XML."""
    spaces = (
        'xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:d="http://purl.org/dc/elements/1.1/"'
    )
    fields = f"<d:description>{caption}</d:description>{more}"
    write(f"{picture(name)}.xmp", f"<r:RDF {spaces}><r:Description>{fields}</r:Description></r:RDF>")
    if story:
        write("desk/story.txt", story)
    return "desk"


def photos_of_a_story(count: int) -> str:
    for number in range(count):
        photo(f"Caption {number} of many.", name=f"desk/{number}.png")
    return photo(story=f"{SENTENCE * 3}\n" * 30)


def goodnews(text: str = SENTENCE, caption: str = "A caption.", count: int = 1) -> str:
    records = {str(n): {"article": f"{n}. {text}", "images": {"0": caption}} for n in range(count)}
    write("image_urls.json", json.dumps({key: {"0": f"https://example.com/{key}.jpg"} for key in records}))
    Path("images").mkdir(exist_ok=True)
    return write("captioning_dataset.json", json.dumps(records))


def visualnews(count: int) -> str:
    paths = {"article_path": write("a.txt", SENTENCE), "image_path": picture("a.png")}
    return write("data.json", json.dumps([{"id": n, "caption": f"Photo {n}."} | paths for n in range(count)]))


def other_photos(count: int) -> str:
    """Two lines of a corpus with one id, whose photos are merged."""
    photos = [{"type": "image", "url": f"https://example.com/{n}.jpg"} for n in range(count)]
    return write(
        "a.jsonl", "\n".join(json.dumps({"id": "1", "title": "A", "body": photos[n::2]}) for n in (0, 1))
    )


def _words(characters: int) -> str:
    return SENTENCE * (characters // len(SENTENCE))


def _wide(columns: int) -> str:
    extra = columns - 3
    return table(numbered(ROW[:-1] + ",x" * extra + "\n", 200), HEADER[:-1] + numbered(",c#", extra) + "\n")


_LOOSE = f'<img src="https://example.com/#.jpg"><p class="caption">Caption # of many.</p>{PARAGRAPH}'
_SAME_STORY = "story.txt,https://example.com/#.jpg,Caption #.\n"
_JSON_ROW = '{"article": "Story #.", "image": "https://example.com/#.jpg", "caption": "Caption #."}\n'

AXES = {
    "page: paragraphs": Axis(lambda n: page(PARAGRAPH * n), 50, 45_000),
    "page: figures": Axis(lambda n: page(numbered(FIGURE, n)), 10, 4900),
    "page: loose captions": Axis(lambda n: page(numbered(_LOOSE, n)), 10, 4900),
    "page: depth of 1,000 paragraphs": Axis(lambda n: page("<div>" * n + PARAGRAPH * 1000), 30, 390),
    "page: characters of one paragraph": Axis(lambda n: page(f"<p>{_words(n)}</p>"), 500, 4_900_000),
    "page: bytes of script": Axis(lambda n: page(f"<script>{_words(n)}</script>"), 500_000, 29_000_000),
    "page: characters of a class around 1,000 paragraphs": Axis(
        lambda n: page(PARAGRAPH * 1000, f'class="{"a1" * (n // 2)}"'), 100, 29_000_000
    ),
    "page: attributes of one element": Axis(lambda n: page("", numbered('a#="" ', n)), 10, 500_000),
    "bundle: bytes": Axis(bundle, 3_000_000, 99_000_000),
    "table: CSV rows": Axis(lambda n: table(numbered(ROW, n)), 100, 10_000),
    "table: JSON rows": Axis(lambda n: write("a.jsonl", numbered(_JSON_ROW, n)), 100, 10_000),
    "table: workbook rows": Axis(lambda n: workbook(numbered(sheet_row(), n)), 100, 10_000),
    "table: rows of one article": Axis(
        lambda n: write("story.txt", _words(50_000)) and table(numbered(_SAME_STORY, n)), 5, 4900
    ),
    "table: columns of 200 rows": Axis(_wide, 10, 1000),
    "table: characters of a cell": Axis(lambda n: table(f'"{_words(n)}"{ROW[8:]}'), 5000, 4_900_000),
    "table: wrapped lines of a cell": Axis(
        lambda n: table('"' + "some words that go on and on and on and on\n" * n + f'"{ROW[8:]}'),
        100,
        110_000,
    ),
    "table: HTML paragraphs of a cell": Axis(lambda n: table(f'"{PARAGRAPH * n}"{ROW[8:]}'), 50, 45_000),
    "table: rows with a stray quotation mark": Axis(lambda n: table(ROW + 'a","b\n' * n), 100, 30_000),
    "table: photos with one name": Axis(namesakes, 20, 2000),
    "photo: characters of a caption": Axis(lambda n: photo(f"A cat. {'a/' * (n // 2)}."), 200, 9900),
    "photo: bytes of XMP": Axis(lambda n: photo(more="<d:a>some history</d:a>" * (n // 23)), 5000, 9_900_000),
    "photo: lines of a story": Axis(lambda n: photo(story=numbered("Line # of the story.\n", n)), 50, 45_000),
    "photo: photos of a story": Axis(photos_of_a_story, 10, 4900),
    "GoodNews: articles": Axis(lambda n: goodnews(count=n), 100, 10_000),
    "GoodNews: characters of an article": Axis(lambda n: goodnews(_words(n)), 5000, 4_900_000),
    "VisualNews: photos of one story": Axis(visualnews, 2, 4900),
    "corpus: photos merged into one article": Axis(other_photos, 10, 4900),
}
