"""A table's file as rows of cells: CSV, workbooks, JSON, Parquet, or one of img2dataset's folders."""

import contextlib
import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported, SheetVisibleEnum

from tell.common.errors import DataError, TellError, summary_of
from tell.common.files import letters, read_text
from tell.common.imports import require
from tell.common.limits import JSON_NESTING, TABLE_BYTES, check_nesting, parse_json
from tell.data.images import PHOTO_SUFFIXES
from tell.ingest.source import Rejection

HEADER_ROWS = 50
"""How far down the header is looked for."""
MALFORMED = "malformed row"

_ZIP, _OLD_EXCEL, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"
_DELIMITERS = ",;\t|"
_LONGEST_HEADER = 50_000
_UNPAIRED = 'its quotation marks don\'t pair. Put the cell in quotes, and write "" for each one inside'
_PARQUET_BATCH = 64  # rows, each of which may hold a photo
# What img2dataset notes about a download. `exif` may repeat the caption.
_DOWNLOAD_KEYS = re.compile(r"key|status|error_message|(original_)?(width|height)|exif|sha\d+|md5")


class Cells(NamedTuple):
    where: str
    values: Sequence[Any]
    is_header: bool = False
    """True where the format says so. Otherwise the header has to be looked for."""


class EmbeddedImage(NamedTuple):
    """A photo inside a Parquet file."""

    content: bytes
    name: str | None


Grid = Iterator[Cells | Rejection]
Record = tuple[str, dict[str, Any]]
"""A row with its place, where the file names each value."""


def read_grids(
    path: Path, score: Callable[[Sequence[str]], int], limit: int | None = None
) -> Iterator[tuple[str, Grid]]:
    """The name and rows of each sheet. The format is told by the content, since a suffix is often wrong.

    Args:
        score: Says how much like the header a row is.
        limit: For a quick check: how many records give the names of the columns.
    """
    if path.is_dir():
        yield str(path), _grid_of(path, islice(_samples(path), limit))
        return
    with path.open("rb") as stream:
        start = stream.read(4)
    if start in (_ZIP, _OLD_EXCEL):
        yield from _sheets(path)
    elif start == _PARQUET or path.suffix.lower() == ".parquet":
        yield str(path), _parquet(path)
    else:
        text = read_text(path, TABLE_BYTES).replace("\0", "").rstrip("\x1a")  # DOS's end of file
        if text.startswith("```"):  # copied from a chat or from Markdown
            text = re.sub(r"\A.*|^```\s*\Z", "", text, flags=re.M)
        if re.match(r"\s*\{", text) or path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
            yield str(path), _grid_of(path, islice(_json_records(path, text), limit))
        else:
            yield str(path), _delimited(path, text.split("\n"), score)


def _delimited(file: Path, lines: list[str], score: Callable[[Sequence[str]], int]) -> Grid:
    csv.field_size_limit(TABLE_BYTES.most)
    delimiter, width = _find_delimiter(lines, score)
    start = failed_at = 0
    while start < len(lines):
        # A record that runs on into the lines of one that failed would fail at the same place.
        stop = start + 1 if start + 1 < failed_at else len(lines)
        reader = _reader((f"{lines[number]}\n" for number in range(start, stop)), delimiter)
        where = f"{file}:{start + 1}"
        try:
            yield Cells(where, next(reader))
            start += reader.line_num
        except csv.Error:
            # Only the first line is given up, so that one stray mark doesn't take the rows after it.
            cells = _badly_quoted(lines[start], delimiter, width)
            yield Cells(where, cells) if cells else Rejection(where, MALFORMED, _UNPAIRED)
            start, failed_at = start + 1, max(failed_at, start + reader.line_num)


def _reader(lines: Iterable[str], delimiter: str, strict: bool = True) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _find_delimiter(lines: list[str], score: Callable[[Sequence[str]], int]) -> tuple[str, int]:
    """With the header's width. csv.Sniffer would take a comma in any title or column's name for it."""
    top = [f"{line[:_LONGEST_HEADER]}\n" for line in lines[:HEADER_ROWS]]

    def rank(delimiter: str, number: int) -> tuple[int, int, tuple[str, int]]:
        row = next(_reader(top[number : number + 3], delimiter, strict=False))
        # Where no name is known, the first row's width decides, so that the error can list its names.
        return score(row) if len(row) > 1 else 0, len(row) if number == 0 else 0, (delimiter, len(row))

    ranks = (rank(*each) for each in product(_DELIMITERS, range(len(top))))
    return max(ranks, key=lambda each: each[:2])[2]


def _badly_quoted(line: str, delimiter: str, width: int) -> list[str] | None:
    """Reads a line whose writer padded its cells, escaped with backslashes, or never quoted at all."""
    attempts = []
    for text in (re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', line), line.replace('\\"', '""')):
        with contextlib.suppress(csv.Error):
            attempts.append(next(_reader([text], delimiter)))
    return next((cells for cells in (*attempts, line.split(delimiter)) if len(cells) == width), None)


def _sheets(file: Path) -> Iterator[tuple[str, Grid]]:
    """Those that are not hidden. A formula gives the value that was last shown."""
    try:
        with file.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            for each in book.sheets_metadata:
                if each.visible == SheetVisibleEnum.Visible:
                    name, rows = f"{file}[{each.name}]", _sheet(book, each.name)
                    yield name, iter([Cells(f"{name}:{n}", row) for n, row in enumerate(rows, start=1)])
    except CalamineError as error:
        raise DataError(f"{file} is not a whole workbook ({summary_of(error)}). Save it again.") from error


def _sheet(book: CalamineWorkbook, name: str) -> list[list[Any]]:
    """A cell that is merged downwards gives its value to each of its rows."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # in .ods
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _parquet(file: Path) -> Grid:
    require("parquet")
    import pyarrow.parquet

    def names(field: Any, prefix: str = "") -> Iterator[str]:
        """As `_flat` gives them."""
        inner = list(field.type) if pyarrow.types.is_struct(field.type) else []
        if not inner or {each.name for each in inner} == {"bytes", "path"}:
            yield prefix + field.name
        else:
            yield from (name for each in inner for name in names(each, f"{prefix}{field.name}."))

    try:
        with pyarrow.parquet.ParquetFile(file) as table:
            header = [name for field in table.schema_arrow for name in names(field)]
            yield Cells(str(file), header, is_header=True)
            records = (row for batch in table.iter_batches(_PARQUET_BATCH) for row in batch.to_pylist())
            for number, record in enumerate(records, start=1):
                yield Cells(f"{file}, row {number}", list(map(dict(_flat(record)).get, header)))
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        remedy = "Download it again, with Git LFS if it was cloned"
        raise DataError(f"{file} is not a whole Parquet file ({summary_of(error)}). {remedy}.") from error


def _grid_of(path: Path, records: Iterable[Record | Rejection]) -> Grid:
    """First a header of all the keys that any record has."""
    rows = [each if isinstance(each, Rejection) else (each[0], dict(_flat(each[1]))) for each in records]
    spellings = dict.fromkeys(name for row in rows if not isinstance(row, Rejection) for name in row[1])
    keys = {name: letters(name) for name in spellings}
    header = {key: name for name, key in keys.items()}
    if header:
        yield Cells(str(path), list(header.values()), is_header=True)
    for row in rows:
        if isinstance(row, Rejection):
            yield row
        else:
            values = {keys[name]: value for name, value in row[1].items() if value is not None}
            yield Cells(row[0], list(map(values.get, header)))


def _flat(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """`{"image": {"url": ...}}` gives `image.url`."""
    for name, value in record.items():
        if isinstance(value := _with_images(value), dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _with_images(value: Any) -> Any:
    """The hub's data sets hold a photo as its `bytes`, its `path`, or both."""
    if isinstance(value, dict) and value.keys() == {"bytes", "path"}:
        has_content = isinstance(value["bytes"], bytes)
        return EmbeddedImage(value["bytes"], value["path"]) if has_content else value["path"]
    if isinstance(value, list):
        return list(map(_with_images, value))
    return EmbeddedImage(value, None) if isinstance(value, bytes) else value


def _json_records(file: Path, text: str) -> Iterator[Record | Rejection]:
    if re.match(r"\s*(\[|\{\s*\n)", text):
        for number, value in enumerate(_json_values(file, text.strip()), start=1):
            yield _record(f"{file}, item {number}", value)
        return
    for number, line in enumerate(text.split("\n"), start=1):
        if (line := line.strip().lstrip("\ufeff").rstrip(",")) and not line.startswith(("#", "//")):
            yield _parsed_record(f"{file}:{number}", line)


def _json_values(file: Path, text: str) -> Iterator[Any]:
    """The items of a list, or indented objects one after another. Neither can be read by lines."""
    decoder, end = json.JSONDecoder(strict=False), 0
    try:
        while end < len(text):
            value, end = decoder.raw_decode(text, end)
            yield from value if isinstance(value, list) else [value]
            while text[end : end + 1].isspace():
                end += 1
    except RecursionError:
        raise JSON_NESTING.refusal(file) from None
    except ValueError as error:
        raise DataError(f"{file}: not valid JSON ({error}). Correct it.") from error


def _parsed_record(where: str, text: str) -> Record | Rejection:
    try:
        return _record(where, parse_json(text, "the row"))
    except TellError as error:
        return Rejection.of(error, where)
    except ValueError as error:
        cause = getattr(error, "msg", error)
        return Rejection(where, MALFORMED, f"not valid JSON ({cause}). Each line must be one whole object")


def _record(where: str, value: Any) -> Record | Rejection:
    if not isinstance(value, dict):
        return Rejection(where, MALFORMED, 'expected an object, such as {"article": ..., "image": ...}')
    try:
        check_nesting(value, "the row")
    except TellError as error:
        return Rejection.of(error, where)
    return where, value


def is_shard(folder: Path, names: Sequence[str]) -> bool:
    """Whether img2dataset wrote these files: each KEY.jpg has a KEY.json that gives its `key`."""
    stems = {name.removesuffix(".json") for name in names if name.endswith(".json")}
    photos = (Path(name) for name in names if name.rpartition(".")[0] in stems)
    first = next((each for each in photos if each.suffix.lower() in PHOTO_SUFFIXES), None)
    record = first and _sample(folder / first)
    return bool(record and not isinstance(record, Rejection) and "key" in record[1])


def _samples(folder: Path) -> Iterator[Record | Rejection]:
    for photo in sorted(each for each in folder.iterdir() if each.suffix.lower() in PHOTO_SUFFIXES):
        if isinstance(record := _sample(photo), Rejection):
            yield record
            continue
        values = {key: value for key, value in record[1].items() if not _DOWNLOAD_KEYS.fullmatch(key)}
        url = values.pop("url", None)
        yield record[0], values | {"image_file": photo.name, "image_url": url}


def _sample(photo: Path) -> Record | Rejection:
    """Its KEY.json. KEY.txt, which has the caption and never a story, serves where that lacks one."""
    file, caption = photo.with_suffix(".json"), photo.with_suffix(".txt")
    try:
        record = _parsed_record(str(file), read_text(file, TABLE_BYTES))
        if not isinstance(record, Rejection) and "caption" not in record[1] and caption.is_file():
            record[1]["caption"] = read_text(caption, TABLE_BYTES)
    except TellError as error:
        return Rejection.of(error, str(file), MALFORMED)
    return record
