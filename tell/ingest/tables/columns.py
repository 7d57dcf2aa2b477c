"""Which column holds what, and the rows of named values that result."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time
from functools import cached_property
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

from tell.common.errors import DataError, suggest
from tell.common.files import composed, letters
from tell.common.limits import FIELD_CHARACTERS
from tell.ingest.source import Rejection
from tell.ingest.tables.grids import HEADER_ROWS, MALFORMED, Cells, EmbeddedImage, Grid

ROW_ID = "row_id"
"""A column called only `id`, which may number the articles or the rows."""


def _names(*parts: str) -> set[str]:
    """Every way of joining one word of each part, where `-` stands for no word."""
    return {"".join(words).replace("-", "") for words in product(*(part.split() for part in parts))}


_PHOTO, _STORY = "image img photo picture pic photograph", "article story news post"
# For each role, groups of usual names. One from an earlier group wins.
_USUAL = {
    "article": [
        _names(f"{_STORY} full", "text body content") | _names("bodytext"),
        _names(_STORY, "file path filename txt") | _names("textfile"),
        _names("article story text body content"),
        _names("paragraphs context"),
    ],
    "image": [
        _names(_PHOTO, "file filename path filepath"),
        _names(_PHOTO, "- s name"),
        _names("file filename filenames path filepath"),
        _names("jpg jpeg png webp"),
    ],
    "image_url": [_names(_PHOTO, "url urls link src uri"), _names("src")],
    # A bare `description` is left out: in an export of pages, it is the summary for search engines.
    "caption": [
        _names(f"- {_PHOTO}", "caption captions captiontext cutline"),
        _names(_PHOTO, "description"),
        _names("legend"),
    ],
    "id": [_names(f"{_STORY} doc document", "id no number"), _names("slug")],
    ROW_ID: [_names("id")],
    "image_id": [_names(_PHOTO, "id")],
    "title": [_names(f"- {_STORY}", "headline") | _names("headlinemain"), _names(f"- {_STORY}", "title")],
    "url": [_names(f"{_STORY} page web", "url link"), _names("url link permalink sourceurl")],
    "date": [
        _names("pub publish published publication article story post", "date")
        | _names("published", "- at on"),
        _names("date datepublished"),
        _names("datetime timestamp"),
    ],
    "split": [_names("- data dataset", "split")],
    "credit": [_names(f"- {_PHOTO}", "credit credits"), _names("photographer")],
    "position": [_names("afterparagraph paragraphsbefore")],
    "names": [_names("names people personinimage")],
    "place": [_names("place location")],
}
ROLES = tuple(role for role in _USUAL if role != ROW_ID)
_HINTS = ("names", "place")
_OF_EACH_PHOTO = ("image", "image_url", "caption", "credit", "image_id")
_NUMBERED = {"id", ROW_ID, "image_id", "position"}
# Keys that mean something else in a corpus.
_RESERVED = {"type", "body", "path", "features", "caption", "credit", "title", "id", "url", "date", "split"}
_RESERVED |= {"hints", "auto_split"}

_NOTE = re.compile(r"\s*[(\[][^)\]]*[)\]]\s*$")
_LONGEST_NAME = 200
_WHOLE_NUMBER = re.compile(r"^(\d+)[.,]0$")  # as pandas writes a column that has a gap
_NOTHING = {"#n/a", "#ref!", "#value!", "#name?", "n/a", "null", "nan", "nat", "\\n", "-"}
_NOTHING_AS_SPELLED = {"None", "NA"}
# A bar or a line end parts two photos. A comma may be part of a name, so it counts only after a suffix.
_BETWEEN_PHOTOS = re.compile(
    r"[|\n]|(?:(?<=\.(?:jpg|png|gif|tif))|(?<=\.(?:jpeg|webp|avif|tiff|heic)))[,;]|[,;] ?(?=https?://)", re.I
)


class HeaderError(DataError):
    """This row is not the header, or not a usable one. `found` is how many of its cells have a role.

    It is negative where nothing looks like a row of names, as on a sheet of notes.
    """

    def __init__(self, message: str, found: int) -> None:
        super().__init__(message)
        self.found = found


@dataclass(frozen=True)
class Columns:
    """Gives each role its column, by the usual names and by --columns."""

    given: Sequence[str] | None = None
    needs_captions: bool = True
    is_sheet: bool = False
    """Of photos that are to be captioned. Its rows need no story."""
    is_dataset: bool = False
    """In one of the hub's layouts, where `text` is the usual name of the caption, and a story is rare."""

    def __post_init__(self) -> None:
        _ = self._named  # so that a mistyped flag stops the run, and is not taken for a bad table

    @property
    def needs_story(self) -> bool:
        return not (self.is_sheet or self.is_dataset)

    def match(self, header: Sequence[str]) -> dict[str, int]:
        """Each role's place in `header`. Raises HeaderError."""
        candidates, named = self._candidates(header), self._named
        has_bare_url = "url" in candidates and letters(header[candidates["url"][0]]) in ("url", "link")
        if has_bare_url and not candidates.keys() & {"image", "image_url"} and "url" not in named:
            candidates["image_url"] = candidates.pop("url")
        shown = [name[:40] for name in header[:30] if name]
        for role, name in named.items():
            if name and role not in candidates:
                advice = suggest(name, shown)
                raise HeaderError(f"--columns names '{name}', which is no column. {advice}", len(candidates))
        if missing := self._missing(header, candidates):
            listed = ", ".join(f"'{name}'" for name in shown) or "its cells"
            example = ",".join(f"{role}=NAME" for role in missing)
            raise HeaderError(
                f"no column for the {' or the '.join(missing)} is among {listed}. "
                f"A table needs a row of column names. Say which to use with --columns {example}.",
                len(candidates),
            )
        for role, places in candidates.items():
            if len(places) > 1 and (self.is_sheet or role not in _HINTS):
                names = " and ".join(f"'{header[place]}'" for place in places)
                raise HeaderError(
                    f"the {role} is ambiguous: both {names} may hold it. Rename one, or choose with "
                    f"--columns {'id' if role == ROW_ID else role}={header[places[0]]}.",
                    len(candidates),
                )
        return {role: places[0] for role, places in candidates.items()}

    def score(self, header: Sequence[str]) -> int:
        """How much like the header a row is."""
        return len(self._candidates(header))

    def _missing(self, header: Sequence[str], found: dict[str, list[int]]) -> list[str]:
        has = {*found, *(["image"] if "image_url" in found else [])}
        if not self.needs_story:
            has.add("article")
        if not self.needs_captions:
            has.add("caption")
        names = set(map(letters, header))
        if "postcontent" in names or {"content", "permalink"} <= names:
            has |= {"image", "caption"}  # WordPress keeps both in the story's markup
        return [role for role in ("article", "image", "caption") if role not in has]

    @cached_property
    def _named(self) -> dict[str, str]:
        """Each role's column, by --columns. Raises DataError."""
        # A column's name may hold a comma, so only one that has an = after it parts two pairs.
        pairs = (pair for text in self.given or () for pair in re.split(r"[,;](?=[^,;=]*=)", text))
        return dict(_pair(pair.strip().rstrip(",")) for pair in pairs)

    def _candidates(self, header: Sequence[str]) -> dict[str, list[int]]:
        header = [name if len(name) < _LONGEST_NAME else "" for name in header]
        names, named, found = list(map(letters, header)), self._named, {}
        for role, name in named.items():
            exact = [place for place, each in enumerate(header) if each == name]
            alike = [place for place, each in enumerate(names) if each and each == letters(name)]
            if name and (exact or alike):
                found[role] = exact or alike
        used = {place for places in found.values() for place in places}
        # `Date (UTC)` is a date column, unless there is one called just that.
        noted = [letters(_NOTE.sub("", name)) for name in header]

        def find(role: str, groups: list[set[str]]) -> None:
            for spellings, group in product((names, noted), () if role in {*named, *found} else groups):
                if places := [i for i, name in enumerate(spellings) if name in group and i not in used]:
                    found[role] = places
                    used.update(places)
                    return

        find("caption", _USUAL["caption"] + [{"text", "txt"}] * self.is_dataset)
        unwanted = _HINTS if self.needs_captions else ()
        for role, groups in _USUAL.items():
            if role not in unwanted and not (role == ROW_ID and "id" in {*found, *named}):
                find(role, groups)
        return found


def _pair(text: str) -> tuple[str, str]:
    left, equals, right = (part.strip().strip("'\"") for part in text.partition("="))
    if not equals:
        raise DataError(f"--columns: '{text}' is not ROLE=NAME. Write --columns article=Story,image=File.")
    for role, name in ((left, right), (right, left)):
        role = {"text": "article", "body": "article"}.get(role.lower(), role.lower())
        if role in ROLES:
            return role, name
    raise DataError(f"--columns: '{left}' is not a role. {suggest(left, ROLES)}")


class Row(NamedTuple):
    """One photo, with its article. A row of the table that names several photos gives one of these each."""

    where: str
    fields: dict[str, str]
    """By role. Empty cells are left out, here and in `extra`."""
    extra: dict[str, Any]
    content: bytes | None = None
    """The photo itself, where the table holds it."""
    file: Path | None = None
    """Where `content` was unpacked."""
    is_only: bool = True
    """Whether it is the only photo of its row of the table."""


class Header:
    """A table's row of names, which turns the cells of each row below it into a `Row` for each photo."""

    def __init__(self, names: Sequence[str], columns: Columns) -> None:
        """Raises HeaderError."""
        self._names, self._roles = names, columns.match(names)
        in_order = sorted(self._roles.items(), key=lambda each: each[1])
        self.mapping = {"id" if role == ROW_ID else role: names[place] for role, place in in_order}
        """From each role to its column's name."""
        keys = {place: "_".join(re.findall(r"\w+", name.casefold())) for place, name in enumerate(names)}
        # In a corpus, the hints' columns are also kept as any other.
        used = {place for role, place in self._roles.items() if columns.is_sheet or role not in _HINTS}
        self.extra = {
            place: f"{key}_column" if key in _RESERVED else key
            for place, key in keys.items()
            if key and place not in used
        }
        """The key under which each other column is kept, by its place."""

    @classmethod
    def find(cls, name: str, grid: Grid, columns: Columns) -> "Header":
        """Reads up to it, past any title and notes. Raises the HeaderError of the row that came nearest."""
        errors = [HeaderError(f"{name} is empty. A table needs a row of column names, and one a photo.", -2)]
        for cells in islice(grid, HEADER_ROWS):
            if isinstance(cells, Rejection):
                errors.append(HeaderError(f"{cells.where}: {cells.detail}.", -1))
            elif any(names := [_text(value) for value in cells.values]):
                try:
                    return cls(names, columns)
                except HeaderError as error:
                    is_title = sum(map(bool, names)) == 1 and not cells.is_header
                    errors.append(HeaderError(f"{cells.where}: {error}", -1 if is_title else error.found))
                    if cells.is_header:
                        break
        raise max(errors, key=lambda each: each.found)

    def rows(self, cells: Cells) -> Sequence[Row | Rejection]:
        """No row for an empty one, or for the header again, as where files were joined."""
        values = [*cells.values, *[None] * (len(self._names) - len(cells.values))]
        texts = [_text(value) for value in values]
        if any(texts[len(self._names) :]):
            detail = f"it has more cells than the header's {len(self._names)}. Put each text in quotes"
            return [Rejection(cells.where, MALFORMED, detail)]
        places = self._roles.values()
        is_header = all(letters(texts[i][:_LONGEST_NAME]) == letters(self._names[i]) for i in places)
        if is_header or not any(texts):
            return []
        fields = {role: texts[place] for role, place in self._roles.items() if texts[place]}
        for role in fields.keys() & _NUMBERED:
            fields[role] = _WHOLE_NUMBER.sub(r"\1", fields[role])
        extra = {
            key: values[place] if isinstance(values[place], list) else texts[place]
            for place, key in self.extra.items()
            if texts[place] and not _embedded(values[place])
        }
        own = {role: values[place] for role, place in self._roles.items() if role in _OF_EACH_PHOTO}
        try:
            rows = _by_photo(Row(cells.where, fields, extra), own)
        except DataError as error:
            return [Rejection.of(error, cells.where, MALFORMED)]
        return [self._too_long(row) or row for row in rows]

    def _too_long(self, row: Row) -> Rejection | None:
        for role, text in row.fields.items():
            if role != "article" and len(text) > FIELD_CHARACTERS.most:
                refusal = FIELD_CHARACTERS.refusal(f"its '{self._names[self._roles[role]]}' cell", len(text))
                return Rejection.of(refusal, row.where)
        return None


def _by_photo(row: Row, cells: dict[str, Any]) -> list[Row]:
    """Parts a row that has several photos. `cells` are those that may then have a value for each."""

    def parts(role: str, between: re.Pattern[str] | None) -> list[str]:
        if isinstance(cells[role], list):
            return list(map(_text, cells[role]))
        text = row.fields.get(role, "")
        return list(map(_text, between.split(text))) if between and not _embedded(cells[role]) else [text]

    lists = {role: parts(role, _BETWEEN_PHOTOS) for role in cells.keys() & {"image", "image_url"}}
    count = max((number for each in lists.values() for number, name in enumerate(each, 1) if name), default=1)
    for role in cells.keys() - lists.keys():
        lists[role] = parts(role, re.compile(r"\|") if count > 1 else None)
    if count > 1 and any(lists.get("caption", [])[count:]):
        raise DataError(f"it has {count} photos and more captions than that. Give each photo its own row")
    if len(lists.get("credit", [])) == 1:
        lists["credit"] *= count
    images = cells["image"] if isinstance(cells.get("image"), list) else [cells.get("image")]
    contents = {number: each.content for number, each in enumerate(images) if isinstance(each, EmbeddedImage)}
    shared = {role: text for role, text in row.fields.items() if role not in lists}
    return [
        row._replace(
            fields=shared | {role: each[n] for role, each in lists.items() if n < len(each) and each[n]},
            content=contents.get(n),
            is_only=count == 1,
        )
        for n in range(count)
    ]


def _embedded(value: Any) -> bool:
    return isinstance(value, EmbeddedImage) or (isinstance(value, list) and any(map(_embedded, value)))


def _text(value: Any) -> str:
    """What a person sees in the cell. A list is of paragraphs."""
    if isinstance(value, list):
        return "\n\n".join(filter(None, map(_text, value)))
    if isinstance(value, EmbeddedImage):
        value = value.name or "embedded"
    elif isinstance(value, float) and value.is_integer():
        value = int(value)
    elif isinstance(value, datetime) and value.time() == time():
        value = value.date()
    text = "" if value is None else composed(str(value)).replace("\0", "").strip()
    text = text.strip("\ufeff\u200b").strip()
    return "" if len(text) < 8 and (text.lower() in _NOTHING or text in _NOTHING_AS_SPELLED) else text
