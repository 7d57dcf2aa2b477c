"""The flags of `tell ingest` that sources read. A source that needs another adds a field to `Options`.

This imports nothing heavy, since --help loads it.
"""
# ruff: noqa: RUF009

import argparse
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

DATE_ORDERS = ("dmy", "mdy", "ymd")


def _flag(name: str, default: Any, help: str, **settings: Any) -> Any:
    """A field that is also a flag. `settings` are those of argparse's `add_argument`."""
    return field(default=default, metadata={"name": name, "help": help} | settings)


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal():
        raise argparse.ArgumentTypeError(f"expected a number of seconds, such as 0.5, but got '{text}'")
    return float(text)


@dataclass(frozen=True)
class Options:
    columns: list[str] | None = _flag(
        "--columns",
        None,
        "a table's own column names, as in article=Story,image=File",
        metavar="MAP",
        action="append",
    )
    images: Path | None = _flag(
        "--images", None, "the folder of the photos that a source names", type=Path, metavar="DIR"
    )
    date_order: str | None = _flag(
        "--date-order", None, "how to read a date such as 01/02/2024", choices=DATE_ORDERS
    )
    download: bool = _flag(
        "--no-download", True, "keep photos' URLs, for a later run to fetch", action="store_false"
    )
    delay: float = _flag(
        "--delay",
        1,
        "the least time between requests to a host (default: 1)",
        type=_seconds,
        metavar="SECONDS",
    )
    allow_hosts: list[str] | None = _flag(
        "--allow-host",
        None,
        "a private host or network that pages may lead to (can be repeated)",
        action="append",
        metavar="HOST",
    )
    uncaptioned: bool = _flag("--uncaptioned", False, "keep photos that have no caption", action="store_true")

    @classmethod
    def add_flags(cls, parser: argparse.ArgumentParser) -> None:
        for each in fields(cls):
            settings = dict(each.metadata)
            parser.add_argument(settings.pop("name"), dest=each.name, default=each.default, **settings)

    @classmethod
    def from_flags(cls, arguments: argparse.Namespace) -> Self:
        return cls(**{each.name: getattr(arguments, each.name) for each in fields(cls)})
