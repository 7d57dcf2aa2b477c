"""Which column holds what."""

import re
from collections.abc import Sequence
from itertools import product

from tell.common.errors import DataError, suggest
from tell.ingest.texts import letters

ROW_ID = "row_id"
"""A column called only `id`, which may number the articles or the rows."""


def _names(*parts: str) -> set[str]:
    """Every way of joining one word of each part, where `-` stands for no word."""
    return {"".join(words).replace("-", "") for words in product(*(part.split() for part in parts))}


_PHOTO, _STORY = "image img photo picture pic photograph", "article story news"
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
        _names("file filename path filepath"),
    ],
    "image_url": [_names(_PHOTO, "url link src uri"), _names("src")],
    "caption": [
        _names(f"- {_PHOTO}", "caption captions captiontext cutline"),
        _names(_PHOTO, "description"),
        _names("description legend"),
    ],
    "id": [_names(f"{_STORY} doc document", "id no number"), _names("slug")],
    ROW_ID: [_names("id")],
    "image_id": [_names(_PHOTO, "id")],
    "title": [_names(f"- {_STORY}", "headline") | _names("headlinemain"), _names(f"- {_STORY}", "title")],
    "url": [_names(f"{_STORY} page web", "url link"), _names("url link permalink sourceurl")],
    "date": [
        _names("pub publish published publication article story", "date") | _names("published", "- at on"),
        _names("date datepublished"),
        _names("datetime timestamp"),
    ],
    "split": [_names("- data dataset", "split")],
    "credit": [_names(f"- {_PHOTO}", "credit credits"), _names("photographer")],
    "position": [_names("afterparagraph paragraphsbefore")],
}
ROLES = tuple(role for role in _USUAL if role != ROW_ID)

_NOTE = re.compile(r"\s*[(\[][^)\]]*[)\]]\s*$")


class HeaderError(DataError):
    """This row is not the header, or not a usable one. `found` is how many of its cells have a role."""

    def __init__(self, message: str, found: int) -> None:
        super().__init__(message)
        self.found = found


class Columns:
    """The usual names, and those given by --columns."""

    def __init__(self, given: Sequence[str] | None = None, needs_captions: bool = True) -> None:
        self._required = ["article", "image", *["caption"] * needs_captions]
        self._given: dict[str, str] = {}
        for text in given or ():
            # A column's name may hold a comma, so only one that has an = after it parts two pairs.
            for pair in re.split(r"[,;](?=[^,;=]*=)", text):
                role, name = _pair(pair.strip().rstrip(","))
                self._given[role] = name

    def match(self, header: Sequence[str]) -> dict[str, int]:
        """Each role's place in `header`. Raises HeaderError."""
        candidates = self._candidates(header)
        has_bare_url = "url" in candidates and letters(header[candidates["url"][0]]) in ("url", "link")
        if has_bare_url and not candidates.keys() & {"image", "image_url"} and "url" not in self._given:
            candidates["image_url"] = candidates.pop("url")
        listed = ", ".join(f"'{name[:40]}'" for name in header[:30] if name)
        for role, name in self._given.items():
            if name and role not in candidates:
                mend = suggest(name, [each[:40] for each in header[:30] if each])
                raise HeaderError(f"--columns names '{name}', which is no column. {mend}", len(candidates))
        has = {*candidates, *(["image"] if "image_url" in candidates else [])}
        if missing := [role for role in self._required if role not in has]:
            example = ",".join(f"{role}=NAME" for role in missing)
            raise HeaderError(
                f"no column for the {' or the '.join(missing)} is among {listed or 'its cells'}. "
                f"A table needs a row of column names. Say which to use with --columns {example}.",
                len(candidates),
            )
        for role, places in candidates.items():
            if len(places) > 1:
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

    def _candidates(self, header: Sequence[str]) -> dict[str, list[int]]:
        names = [letters(name) if len(name) < 200 else "" for name in header]
        found = {}
        for role, name in self._given.items():
            exact = [place for place, each in enumerate(header) if each == name]
            if name and (
                places := exact or [i for i, each in enumerate(names) if each and each == letters(name)]
            ):
                found[role] = places
        used = {place for places in found.values() for place in places}
        # `Date (UTC)` is a date column, unless there is one called just that.
        noted = [name and letters(_NOTE.sub("", whole)) for name, whole in zip(names, header, strict=True)]
        for role, groups in _USUAL.items():
            if role in self._given or (role == ROW_ID and "id" in {*found, *self._given}):
                continue
            for spellings, group in product((names, noted), groups):
                if places := [i for i, name in enumerate(spellings) if name in group and i not in used]:
                    found[role] = places
                    break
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
