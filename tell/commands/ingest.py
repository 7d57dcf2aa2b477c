"""Build a corpus from pages, spreadsheets, photos, dumps and public data sets, or add to one."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import Any

from tell.commands.options import CommandResult, add_package_option
from tell.common.logs import printable

_WAYS = {"given": "as given", "time": "by date", "hash": "by a hash of the text"}
# For a key of the summary: what it counts, and the sentence that is printed unless it is 0.
_REMARKS = {
    "already_stored": ("article", "The corpus had {count} of these already."),
    "downloaded": ("photo", "Downloaded {count}."),
    "moved": ("article", "Moved {count} out of test or valid, for later ones or to join a duplicate."),
    "updated": ("article", "Updated {count}. The earlier forms are in {corpus}/history.jsonl."),
    "gone": ("item", "Kept {count} that the source no longer has. See {corpus}/gone.jsonl."),
    "articles_without_photos": ("article", "The corpus has {count} with no photo."),
    "blank_captions": ("photo", "The corpus has {count} with a blank caption, which counts as a reference."),
    "uncaptioned": ("photo", "The corpus has {count} with no caption."),
    "to_download": ("photo", "Still to download: {count}. To try, run this again without --no-download."),
    "rejected": ("item", "Rejected {count} ({reasons}). See {corpus}/rejected.jsonl."),
    "duplicates": (
        "duplicate",
        "Found {count} across splits, which flatter test scores ({kinds}). See {corpus}/duplicates.jsonl.",
    ),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", metavar="SOURCE", help="a file, a folder, a URL, or months such as nyt:2019-05")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="the corpus folder")
    add("--type", metavar="KIND", help="the kind of source, where it is mistaken, such as table")
    add("--columns", action="append", metavar="MAP", help="a table's columns, as in article=Story,image=File")
    add("--images", type=Path, metavar="DIR", help="the folder of the photos that a source names")
    add("--date-order", choices=("dmy", "mdy", "ymd"), help="how to read a date such as 01/02/2024")
    add("--no-download", dest="download", action="store_false", help="leave photos' URLs for a later run")
    add(
        "--delay", type=_seconds, default=1, metavar="SECONDS", help="between requests to a host (default: 1)"
    )
    add(
        "--allow-host",
        dest="allow_hosts",
        action="append",
        metavar="HOST",
        help="a private host or network that a source may lead to (can be repeated)",
    )
    add("--uncaptioned", action="store_true", help="keep photos that have no caption")
    add_package_option(parser)


def run(arguments: argparse.Namespace) -> CommandResult:
    from tell.config import import_plugins
    from tell.ingest import Options
    from tell.ingest.ingesting import ingest

    import_plugins(arguments.include_package)
    options = Options(**{each.name: getattr(arguments, each.name) for each in fields(Options)})
    summary = ingest(arguments.sources, arguments.output, options, arguments.type)
    return CommandResult(summary, printable(_describe(summary)))


def _describe(summary: dict[str, Any]) -> str:
    from tabulate import tabulate

    corpus, added = summary["corpus"], summary["added"]
    rows = []
    for name, split in summary["splits"].items():
        dates = split["first_date"] and f"{split['first_date']} to {split['last_date']}"
        rows.append((name, split["articles"], split["images"], dates))
    lines = [
        f"Added {_count(added['articles'], 'article')} and {_count(added['images'], 'photo')} to {corpus}.\n",
        tabulate(rows, ("split", "articles", "photos", "dates"), tablefmt="plain", intfmt=",") + "\n",
    ]
    if ways := [f"{count:,} {_WAYS[way]}" for way, count in summary["split_by"].items() if count]:
        lines.append(f"Splits of the new articles: {', '.join(ways)}.")
    empty = [name for name in ("train", "valid", "test") if not summary["splits"][name]["usable_images"]]
    if empty and not summary["to_download"]:
        lines.append(f"No captioned photo is in {' or '.join(empty)}. Add articles, or give their splits.")
    reasons, kinds = _listed(summary["rejected_by_reason"]), _listed(summary["duplicates_by_kind"])
    for key, (noun, remark) in _REMARKS.items():
        if summary[key]:
            count = _count(summary[key], noun)
            lines.append(remark.format(count=count, corpus=corpus, reasons=reasons, kinds=kinds))
    return "\n".join(lines).rstrip()


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal():
        raise argparse.ArgumentTypeError(f"expected a number of seconds, such as 0.5, but got '{text}'")
    return float(text)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in counts.items())
