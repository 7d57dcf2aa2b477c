"""The flags of `tell ingest` that sources read."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    """The flags of `tell ingest` that sources read. commands/ingest.py describes each."""

    columns: list[str] | None = None
    images: Path | None = None
    date_order: str | None = None
    download: bool = True
    delay: float = 1
    allow_hosts: list[str] | None = None
    uncaptioned: bool = False
