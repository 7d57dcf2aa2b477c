"""A run's summary, in words."""

from pathlib import Path
from typing import Any

from tell.common.logs import printable
from tell.data.article import SPLITS
from tell.ingest.folder import DUPLICATES, REJECTED

_WAYS = {"given": "as given", "time": "by date", "hash": "by a hash of the text"}


def describe(summary: dict[str, Any]) -> str:
    corpus, added = Path(summary["corpus"]), summary["added"]
    lines = [
        f"Added {_count(added['articles'], 'article')} and {_count(added['images'], 'photo')} to {corpus}."
    ]
    if summary["already_stored"]:
        lines[0] += f" It had {_count(summary['already_stored'], 'article')} of these already."
    if summary["downloaded"]:
        lines[0] += f" Downloaded {_count(summary['downloaded'], 'photo')}."

    lines += ["", f"{'split':<8}{'articles':>10}{'photos':>10}  dates"]
    for name, split in summary["splits"].items():
        dates = f"{split['first_date']} to {split['last_date']}" if split["first_date"] else ""
        lines.append(f"{name:<8}{split['articles']:>10,}{split['images']:>10,}  {dates}".rstrip())
    lines.append("")

    if ways := [f"{count:,} {_WAYS[way]}" for way, count in summary["split_by"].items() if count]:
        lines.append(f"Splits of the new articles: {', '.join(ways)}.")
    if summary["to_download"]:
        lines.append(
            f"Still to download: {_count(summary['to_download'], 'photo')}. Run the command again, "
            "without --no-download, to try."
        )
    elif empty := [name for name in SPLITS if not summary["splits"][name]["usable_images"]]:
        lines.append(
            f"No captioned photo is in {' or '.join(empty)}. Add more articles, or give their splits."
        )
    if summary["rejected"]:
        reasons = _listed(summary["rejected_by_reason"])
        lines.append(f"Rejected {_count(summary['rejected'], 'item')} ({reasons}). See {corpus / REJECTED}.")
    if summary["duplicates"]:
        lines.append(
            f"Duplicates across splits, which flatter test scores: {summary['duplicates']:,} "
            f"({_listed(summary['duplicates_by_kind'])}). See {corpus / DUPLICATES}."
        )
    return printable("\n".join(lines).rstrip())


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in counts.items())
