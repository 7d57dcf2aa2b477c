"""Dates as people and programs spell them, to ISO 8601."""

import contextlib
import re
import unicodedata
from collections.abc import Mapping
from datetime import date, datetime, timedelta

from dateutil import parser

from tell.common.errors import DataError

_TIME = r"(?:[T\s,_]+(?:at\s)?\d{1,2}(?:[:.h]?\d\d|\s?[ap]\.?m).*|Z|[+-]\d\d:?\d\d)?"
_MARK = r"\s?[-/.:\s年月]\s?"
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s", re.I)
_YEAR_FIRST = re.compile(rf"(\d{{4}})(?:{_MARK}(\d\d?)(?:{_MARK}(\d\d?)[日.]?{_TIME})?)?", re.I)
_COMPACT = re.compile(rf"((?:18|19|20)\d\d)(\d\d)(\d\d)(?:\d{{6}})?{_TIME}", re.I)
_YEAR_LAST = re.compile(rf"(\d\d?)\s?[-/.\s]\s?(\d\d?)\s?[-/.\s]\s?(\d{{4}}|\d\d)\.?{_TIME}", re.I)
_MONTH_NAME = re.compile(r"(?<![a-z])(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", re.I)
_COUNTS = (
    (re.compile(r"[1-7]\d{4}(?:[.,]\d+)?"), datetime(1899, 12, 30), timedelta(days=1)),  # Excel's
    (re.compile(r"\d{9,10}(?:\.\d+)?"), datetime(1970, 1, 1), timedelta(seconds=1)),
    (re.compile(r"\d{12,13}"), datetime(1970, 1, 1), timedelta(milliseconds=1)),
)
_YEARS = range(1600, 2200)
_LONGEST = 100


class AmbiguousDateError(DataError):
    """Only --date-order can settle it."""


def parse_date(value: object, order: str | None = None) -> str:
    """`2019-06-01`, or `2019-06` or `2019` if that is all that is given. A time of day is dropped.

    `order` is that of --date-order. Raises DataError, to which the caller adds the place.
    """
    found = readings(value, order)
    if not found:
        expected = f" in the order {order}" if order and readings(value) else ""
        raise DataError(f"'{str(value)[:_LONGEST]}' is not a date{expected}. Write it as 2019-06-01")
    if len(set(found.values())) > 1:
        raise AmbiguousDateError(_ambiguity(value, found))
    return next(iter(found.values()))


def readings(value: object, order: str | None = None) -> dict[str | None, str]:
    """What `value` can mean, by the order of its parts. The key is None where the spelling shows that."""
    text = " ".join(str(value).split())
    if len(text) > _LONGEST:
        return {}
    text = " ".join(unicodedata.normalize("NFKC", text).split()).lstrip("'")
    text = _WEEKDAY.sub("", text.replace("–", "-"))
    found: dict[str | None, str | None]
    if match := _YEAR_LAST.fullmatch(text):
        found = {each: _in_order(match.groups(), each) for each in ([order] if order else ["dmy", "mdy"])}
    elif match := _YEAR_FIRST.fullmatch(text) or _COMPACT.fullmatch(text):
        found = {None: _iso(*(int(part) for part in match.groups() if part))}
    else:
        found = {None: _in_words(text, order) if _MONTH_NAME.search(text) else _counted(text)}
    return {key: each for key, each in found.items() if each}


def order_of(places: Mapping[str, str]) -> str | None:
    """The order of a column's dates, where one such as 25/03/2024 shows how to read 01/02/2024.

    `places` has each date's place. Raises AmbiguousDateError for the first that the others don't settle.
    """
    found = {value: readings(value) for value in places}
    shown = {order for each in found.values() if len(each) == 1 for order in each if order}
    if len(shown) == 1:
        return shown.pop()
    for value, each in found.items():
        if len(set(each.values())) > 1:
            raise AmbiguousDateError(f"{places[value]}: {_ambiguity(value, each)}.")
    return None


def _ambiguity(value: object, found: dict[str | None, str]) -> str:
    flags = " or ".join(f"--date-order {order}" for order in found)
    return f"the date '{value}' is ambiguous: it may be {' or '.join(found.values())}. Give {flags}"


def _iso(year: int, month: int | None = None, day: int | None = None) -> str | None:
    with contextlib.suppress(ValueError):
        if year in _YEARS:
            whole = date(year, 1 if month is None else month, 1 if day is None else day).isoformat()
            return whole[: 4 if month is None else 7 if day is None else 10]
    return None


def _in_order(parts: tuple[str, ...], order: str) -> str | None:
    named = dict(zip(order, map(int, parts), strict=True))
    return _iso(_full_year(named["y"]), named["m"], named["d"])


def _full_year(year: int) -> int:
    """News is of the past, so 68 is 1968."""
    if year >= 100:
        return year
    return 2000 + year if 2000 + year <= date.today().year + 1 else 1900 + year


class _Words(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return year if century_specified else _full_year(year)


def _in_words(text: str, order: str | None) -> str | None:
    # dateutil fills in what is missing, so two different fillings show which parts were there.
    words = _Words(dayfirst=order != "ymd", yearfirst=order == "ymd")
    try:
        one, other = (
            parser.parse(text, words, default=filling, ignoretz=True)
            for filling in (datetime(2000, 1, 1), datetime(2004, 3, 2))
        )
    except (ValueError, ArithmeticError):
        return None
    if (one.year, one.month) != (other.year, other.month):
        return None
    return _iso(one.year, one.month, one.day if one.day == other.day else None)


def _counted(text: str) -> str | None:
    for pattern, start, unit in _COUNTS:
        if pattern.fullmatch(text):
            moment = start + unit * float(text.replace(",", "."))
            return _iso(moment.year, moment.month, moment.day)
    return None
