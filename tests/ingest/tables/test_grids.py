"""A table as people save it gives the corpus that a clean one does."""

import csv
import html
import io
import json
import re
import zipfile
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tell.ingest.source import Rejection
from tell.ingest.tables.columns import Columns
from tell.ingest.tables.table import Table
from tests.ingest.support import articles, captions, photo, photos_of, rejections

HEADER = ["id", "headline", "date", "article", "image", "caption", "desk"]
FIRST = 'Zoë’s café opened; crowds came, early.\n\n“It’s "ours",” she said.'
ROWS = [
    ["7", "Café opens", "2019-06-01", FIRST, "photos/a.png", "Zoë, left; and Tom.", "Metro"],
    ["8", "Storm", "2019-06-25", "A storm closed the port.", "photos/b.png", "The port.", "News"],
    ["7", "Café opens", "2019-06-01", FIRST, "photos/c.png", "The queue.", "Metro"],
]


def as_csv(rows=(HEADER, *ROWS), **dialect):
    stream = io.StringIO()
    csv.writer(stream, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return stream.getvalue()


def as_xlsx(rows=(HEADER, *ROWS), merged=(), notes=False):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    if notes:
        book.create_sheet("Notes", 0).append(["Exported on Monday"])
    book.save(stream)
    return stream.getvalue()


def as_ods(rows=(HEADER, *ROWS)):
    def cell(text):
        lines = "".join(f"<text:p>{html.escape(line)}</text:p>" for line in text.split("\n"))
        return f'<table:table-cell office:value-type="string">{lines}</table:table-cell>'

    table = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<sheets><table:table table:name="A">{table}</table:table></sheets>')
    return stream.getvalue()


def dated(first, second):
    return as_csv().replace("2019-06-01", first).replace("2019-06-25", second)


RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
JSONL = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in RECORDS)
TITLE = [["Photo archive, June"], [], ["Contact", "the desk"]]
SAVED = {
    "bom.csv": as_csv().encode("utf-8-sig"),
    "unicode.txt": as_csv(delimiter="\t").replace("\n", "\r\n").encode("utf-16"),
    "windows.csv": as_csv(delimiter=";").replace("\n", "\r\n").encode("cp1252"),
    "roman.csv": as_csv().replace("\n", "\r").encode("mac_roman"),
    "twice.csv": as_csv().encode().decode("latin-1"),
    "open.ods": as_ods(),
    "mac.csv": as_csv().replace("\n", "\r"),
    "decomposed.csv": as_csv().replace("ë", "e\u0308"),
    "pipes.CSV": as_csv(delimiter="|").rstrip(),
    "sep-line.csv": "sep=;\n" + as_csv(delimiter=";"),
    "title.csv": as_csv([*TITLE, HEADER, *ROWS]),
    "gaps.csv": as_csv([HEADER, [], ROWS[0], [""] * 7, ROWS[1], HEADER, ROWS[2], [" "]]),
    "margins.csv": as_csv([["", *row, ""] for row in (HEADER, *ROWS)]),
    "capitals.csv": as_csv([[f" {name.upper()} " for name in HEADER], *ROWS]),
    "other-names.csv": as_csv(
        [["Story ID", "Title", "Pub. date", "Text", "File name", "Cutline", "Desk"], *ROWS]
    ),
    "backslashes.csv": as_csv().replace("photos/", ".\\Photos\\"),
    "another-machine.csv": as_csv().replace("photos/", "C:\\Users\\zoe\\photos\\"),
    "bare-names.csv": as_csv().replace("photos/", "").replace("a.png", "A.PNG").replace("b.png", "b"),
    "day-first.csv": dated("01/06/2019", "25/06/2019"),
    "month-first.csv": dated("6/1/19 9:30", "6/25/19 17:00"),
    "words.csv": dated("1 June 2019", '"Jun 25, 2019"'),
    "floats.csv": as_csv([HEADER, *([f"{row[0]}.0", *row[1:]] for row in ROWS)]),
    "serials.csv": dated("43617", "43641"),
    "text-once.csv": as_csv([HEADER, *ROWS[:2], ["7", "", "", "", *ROWS[2][4:]]]),
    "plain.xlsx": as_xlsx(),
    "misnamed.csv": as_xlsx(),
    "typed.xlsx": as_xlsx(
        [*TITLE, HEADER, *([float(r[0]), r[1], datetime.fromisoformat(r[2]), *r[3:]] for r in ROWS)],
        notes=True,
    ),
    "merged.xlsx": as_xlsx([HEADER, ROWS[0], ROWS[2], ROWS[1]], ["A2:A3", "B2:B3", "C2:C3", "D2:D3"]),
    "plain.jsonl": JSONL,
    "pasted.jsonl": f"```json\n// From the desk\n{JSONL}```\n",
    "pasted.csv": f"```csv\n{as_csv()}```\n",
    "windows.jsonl": ("\n" + JSONL).replace("\n", "\r\n").encode("utf-16"),
    "typed.jsonl": "\n".join(
        json.dumps(each | {"id": int(each["id"]), "article": each["article"].split("\n\n"), "url": None})
        for each in RECORDS
    ),
    "padded.jsonl": JSONL.replace('opens"', 'opens\\u0000"'),
    "list.json": json.dumps(RECORDS, indent=2),
}


@pytest.fixture
def ingest(tell):
    for seed, name in enumerate("abc"):
        photo(f"photos/{name}.png", seed)

    def run(name, content, *flags, output="corpus"):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tell("ingest", name, "-o", output, *flags)

    return run


def test_a_clean_table(ingest):
    ingest("clean.csv", as_csv())
    first = articles()[0]
    assert {key: first[key] for key in ("id", "title", "date", "desk")} == {
        "id": "7",
        "title": "Café opens",
        "date": "2019-06-01",
        "desk": "Metro",
    }
    assert [item["text"] for item in first["body"][2:]] == FIRST.split("\n\n")
    assert [item["original_file"] for item in photos_of(first)] == ["a.png", "c.png"]
    assert captions() == [["Zoë, left; and Tom.", "The queue."], ["The port."]]


@pytest.mark.parametrize("name", SAVED)
def test_as_people_save_it(ingest, name):
    ingest("clean.csv", as_csv(), output="clean")
    outcome = ingest(name, SAVED[name])
    assert outcome.code == 0, outcome.err
    assert (articles(), rejections()) == (articles("clean"), [])


@pytest.mark.parametrize(
    ("encoding", "caption"),
    [
        ("mac_roman", "José Müller opens the café in Zürich."),
        ("cp1250", "Lech Wałęsa odwiedził Łódź i Gdańsk w środę."),
        ("cp1252", "Zoë Müller paid €5 at the café – “too much”."),
    ],
)
def test_a_legacy_encoding_gives_the_text_as_written(ingest, encoding, caption):
    ingest("t.csv", as_csv([ROLES, [f"{caption} More.", "a.png", caption]]).encode(encoding))
    assert captions() == [[caption]]


def test_an_ambiguous_date_stops_until_it_is_settled(ingest):
    table = dated("01/06/2019", "02/06/2019")
    outcome = ingest("t.csv", table)
    assert outcome.code == 1 and re.search(r"t.csv:2: .*'01/06/2019'.*--date-order", outcome.err)
    assert not Path("corpus/articles.jsonl").exists()
    ingest("t.csv", table, "--date-order", "mdy")
    assert [each["date"] for each in articles()] == ["2019-01-06", "2019-02-06"]


def test_columns_maps_other_names(ingest):
    table = as_csv([["Nr", "Titel", "Tag", "Text, ganz", "Bild", "Bildtext", "Desk"], *ROWS], delimiter=";")
    assert re.search("'Titel'.*--columns article=NAME,image=NAME", ingest("t.csv", table).err)
    assert "Did you mean 'Bild'" in ingest("t.csv", table, "--columns", "image=Bilt,caption=Bildtext").err
    assert "Did you mean 'caption'" in ingest("t.csv", table, "--columns", "captoin=Bild").err
    mapping = ["article=text, ganz,image=Bild,caption=Bildtext", "Nr=id,Titel=title,Tag=date"]
    ingest("t.csv", table, "--columns", mapping[0], "--columns", mapping[1])
    ingest("clean.csv", as_csv(), output="clean")
    assert articles() == articles("clean")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "t.csv is empty"),
        ("t.csv", "article,text,image,caption\n", "both 'article' and 'text'"),
        ("t.csv", as_csv(ROWS), "A table needs a row of column names"),
        ("t.csv", bytes(range(1, 256)), "t.csv"),
        ("t.xlsx", as_xlsx()[:900], "not a whole workbook"),
        ("t.xls", b"\xd0\xcf\x11\xe0", "not a whole workbook"),
        ("t.json", '[{"Bild": "a.png"}]', "--columns article=NAME"),
        ("t.jsonl", "article\n", "t.jsonl:1: not valid JSON"),
    ],
    ids=lambda each: each if isinstance(each, str) and len(each) < 40 else "",
)
def test_a_file_that_is_no_table_is_named(ingest, name, content, message):
    outcome = ingest(name, content)
    assert outcome.code == 1 and message in outcome.err
    assert not Path("corpus").exists()


def test_a_bad_row_takes_no_other_with_it(ingest):
    lines = [
        b"article,image,caption",
        b'"Never closed, a.png, One.,',
        b"Second,b.png,Two.",
        b'"Padded, once" , c.png , "Three." ',
        b"With, a comma,a.png,Four.",
        b'Sixth,a.png,"Six" is its name.',
    ]
    ingest("t.csv", b"\n".join(lines))
    assert captions() == [["Two."], ["Three."], ['"Six" is its name.']]
    assert rejections() == [(f"t.csv:{line}", "malformed row") for line in (2, 5)]


def test_a_very_long_cell(ingest):
    text = "word " * 60_000 + "end"
    ingest("t.csv", as_csv([["article", "image", "caption"], [text, "a.png", "One."]]))
    assert articles()[0]["body"][1]["text"] == text


def read_rows(name):
    return list(Table(Path(name), Columns()).rows())[1:]


ROLES = ["article", "image", "caption"]
cells = st.text('ab ,;\t|"\né', max_size=12).map(lambda text: f"x{text}y")


@given(st.lists(st.tuples(cells, st.just("a.png"), cells).map(list), max_size=4), st.sampled_from(",;\t|"))
def test_whatever_a_csv_writer_wrote_comes_back(rows, delimiter):
    Path("t.csv").write_bytes(as_csv([ROLES, *rows], delimiter=delimiter).encode())
    assert [row.fields for row in read_rows("t.csv")] == [dict(zip(ROLES, row, strict=True)) for row in rows]


@given(st.text('a,"\n\\ \0', max_size=40))
def test_any_damage_costs_only_its_own_rows(damage):
    Path("t.csv").write_text(f"article,image,caption\n{damage}\nLast,z.png,Kept.\n")
    last = list(read_rows("t.csv"))[-1]
    assert not isinstance(last, Rejection) and last.fields["caption"] == "Kept."
