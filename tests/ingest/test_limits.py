"""Each limit, in a real process under caps on memory and CPU time. Nothing is fetched."""

import json
import plistlib
from contextlib import chdir
from pathlib import Path

import pytest

from benchmarks import ingest_inputs as inputs
from tell.common import limits
from tests.ingest.photos import desk
from tests.ingest.support import articles, captions, read_lines
from tests.limits.capped import huge_file, needs_caps, start

pytestmark = [needs_caps, pytest.mark.slow]

MEGABYTES, SECONDS = 450, 20
URL = "https://example.com/a.jpg"
DEEP = "[" * 150 + "]" * 150


def ingest(*arguments, code=0):
    command = "from tell.commands import main; sys.exit(main())"
    process = start(
        command, "ingest", *arguments, "-o", "corpus", "--no-download", megabytes=MEGABYTES, seconds=SECONDS
    )
    _, err = process.communicate()
    assert process.returncode == code and "Traceback" not in err, err[-2000:]
    return err


def names_limit(message, limit):
    return f"{limit.most:,}" in message and limit.unit in message and limit.remedy in message


def check_rejected(expected):
    """`expected` has each place's limit, by the last part of the place."""
    found = {Path(each["where"]).name: each for each in read_lines("corpus/rejected.jsonl")}
    assert found.keys() == expected.keys()
    for place, limit in expected.items():
        assert found[place]["reason"] == "over a limit" and names_limit(found[place]["detail"], limit), place


def over(limit, unit="a"):
    return unit * (limit.most + 1)


def test_pages():
    inputs.page(inputs.FIGURE, name="saved/good.html")
    inputs.page("<div>" * 10**6, name="saved/deep.html")
    inputs.page("<br>" * 5 * 10**6, name="saved/parts.html")
    inputs.page(f"<p>{over(limits.ARTICLE_CHARACTERS)}.</p>", name="saved/long.html")
    declared = json.dumps({"@type": "Article", "image": [URL] * 10**5})
    inputs.page(f'<script type="application/ld+json">{declared}</script>', name="saved/photos.html")
    huge_file("saved/large.html", b"<html>"), huge_file("saved/large.mhtml")
    ingest("saved")
    assert captions() == [["Caption # of many."]]
    check_rejected(
        {"deep.html": limits.PAGE_NESTING, "parts.html": limits.PAGE_PARTS, "large.html": limits.PAGE_BYTES}
        | {"long.html": limits.ARTICLE_CHARACTERS, "photos.html": limits.ARTICLE_PHOTOS}
        | {"large.mhtml": limits.BUNDLE_BYTES}
    )


def test_the_rows_of_a_csv_file():
    rows = {
        f"{over(limits.ARTICLE_CHARACTERS)},{URL},One.": limits.ARTICLE_CHARACTERS,
        f"A story.,{URL},{over(limits.FIELD_CHARACTERS)}": limits.FIELD_CHARACTERS,
        f"<p>One.</p>{over(limits.PAGE_NESTING, '<div>')}Two.,{URL},One.": limits.PAGE_NESTING,
        f"{huge_file('huge.txt')},{URL},One.": limits.ARTICLE_BYTES,
        f"{inputs.write('lines.txt', over(limits.ARTICLE_PARAGRAPHS, 'A.' + chr(10)))},{URL},One.": (
            limits.ARTICLE_PARAGRAPHS
        ),
    }
    many = inputs.numbered(f"Many.,{URL},Photo #.\n", limits.ARTICLE_PHOTOS.most + 1)
    after = f"\n{many}Last.,{URL},Kept.{',' * 16_000}\n"
    ingest(inputs.table("\n".join(rows) + after))
    assert captions() == [["Kept."]]
    expected = [*rows.values(), limits.ARTICLE_PHOTOS]
    check_rejected({f"a.csv:{line}": limit for line, limit in enumerate(expected, start=2)})


def test_the_rows_of_a_json_file():
    good = f'"article": "A story.", "image": "{URL}", "caption": "Kept."'
    ingest(inputs.write("a.jsonl", "".join(f'{{{good}, "a": {each}}}\n' for each in (1, DEEP, "[" * 10**6))))
    assert captions() == [["Kept."]]
    check_rejected({f"a.jsonl:{line}": limits.JSON_NESTING for line in (2, 3)})


def test_a_table_past_a_limit_takes_no_other_in_its_folder_with_it():
    inputs.table(inputs.ROW, name="desk/good.csv")
    inputs.workbook(inputs.sheet_row('r="2000000000"'), "desk/rows.xlsx")
    huge_file("desk/list.jsonl", b"[\n")
    ingest("desk")
    assert captions() == [["Caption #."]]
    found = {Path(each["where"]).name: each["detail"] for each in read_lines("corpus/rejected.jsonl")}
    assert found.keys() == {"rows.xlsx", "list.jsonl"} and names_limit(
        found["list.jsonl"], limits.TABLE_BYTES
    )


@pytest.mark.parametrize("arguments", [["a.csv"], ["a.json"], ["a.txt", "--type", "urls"]])
def test_a_file_that_is_too_large_says_so(arguments):
    huge_file(arguments[0], b"[\n")
    assert names_limit(ingest(*arguments, code=1), limits.TABLE_BYTES)


def test_photos():
    inputs.photo("Kept.", f"<d:title>{over(limits.FIELD_CHARACTERS)}</d:title>", name="desk/good.png")
    inputs.photo(more="<d:a>" * 10**5 + "</d:a>" * 10**5, name="desk/deep.png")
    inputs.photo(name="desk/sidecar.png"), huge_file("desk/sidecar.png.xmp")
    inputs.photo(name="desk/text.png"), huge_file("desk/text.txt")
    desk.save("desk/inner.tif", desk.packet(over(limits.METADATA_BYTES, " ")), desk.iptc(caption="Its IPTC."))
    err = ingest("desk")
    assert captions() == [["Kept."], ["Its IPTC."]] and "title" not in articles()[0]
    assert names_limit(err, limits.FIELD_CHARACTERS) and "inner.tif: unread metadata: its XMP has 10," in err
    check_rejected(
        {"deep.png": limits.METADATA_NESTING, "sidecar.png": limits.METADATA_BYTES}
        | {"text.png": limits.ARTICLE_BYTES}
    )


def test_a_data_set():
    name = inputs.goodnews(count=3)
    records = json.loads(Path(name).read_text())
    records["1"]["article"] = over(limits.ARTICLE_CHARACTERS)
    records["2"]["images"]["0"] = over(limits.FIELD_CHARACTERS)
    ingest(inputs.write(name, json.dumps(records)))
    assert captions() == [["A caption."]]
    check_rejected({f"{name} '1'": limits.ARTICLE_CHARACTERS, f"{name} '2_0'": limits.FIELD_CHARACTERS})


@pytest.mark.parametrize("start", ['{"1": {"article": "A.", "images": {}}, "2": ', "[RECORD, "])
def test_a_deeply_nested_entry_of_a_data_set(start):
    record = json.dumps({"article_path": "a.txt", "image_path": "a.jpg"})
    name = inputs.write("data.json", start.replace("RECORD", record) + "[" * 10**6)
    assert names_limit(ingest(name, code=1), limits.JSON_NESTING)


def test_what_the_corpus_could_not_read_back_is_not_written():
    lines = [
        {
            "id": "1",
            "title": "A",
            "body": [{"type": "image", "url": f"{URL}?{line}-{n}"} for n in range(3000)],
        }
        for line in range(3)
    ]
    inputs.write("a.jsonl", "\n".join(map(json.dumps, lines)))
    notes = inputs.numbered(f"A story.,{URL},Photo #.,#{'a' * 10**6}\n", 51)
    ingest("a.jsonl", inputs.table(notes, "article,image,caption,notes\n"))
    assert [len(each) for each in captions()] == [3000]
    found = read_lines("corpus/rejected.jsonl")
    assert [each["where"] for each in found] == ["a.jsonl:2", "a.jsonl:3", "a.csv:2"]
    assert names_limit(found[0]["detail"], limits.ARTICLE_PHOTOS) and "50,000,000" in found[2]["detail"]


def lists_within_lists():
    nested = ["a"]
    for _ in range(60):
        nested = [nested, nested]
    resource = {"WebResourceURL": nested, "WebResourceData": b""}
    return inputs.write(
        "a.webarchive", plistlib.dumps({"WebMainResource": resource}, fmt=plistlib.FMT_BINARY)
    )


def test_inputs_that_invite_quadratic_work_end_within_the_cap():
    """Work that grew by the square would take minutes for each."""
    axes = {
        "page: characters of a class around 1,000 paragraphs": 10**7,
        "table: rows with a stray quotation mark": 30_000,
        "VisualNews: photos of one story": 2000,
        "corpus: photos merged into one article": 4900,
    }
    writers = [lambda name=name, size=size: inputs.AXES[name].write(size) for name, size in axes.items()]
    writers += [
        lists_within_lists,
        lambda: inputs.page("<p>A" + "\u0301\u0323" * 300_000 + ".</p>"),
        lambda: inputs.photo("hdr" + "_a" * 60 + " is how the camera named it!"),
        lambda: inputs.photo(more="<?xml " * 10**6),
        lambda: inputs.goodnews(caption="A cat." + "<!--[" * 10**6),
    ]
    sources = []
    for number, write in enumerate(writers):
        Path(str(number)).mkdir()
        with chdir(str(number)):
            sources.append(f"{number}/{write()}")
    ingest(*sources, "--uncaptioned")
    assert len(articles()) == len(sources) - 2
