"""From the command's arguments to sources."""
# Path's own tests raise for a long URL.
# ruff: noqa: PTH110, PTH112, PTH113

import importlib
import logging
import os
import pkgutil
from collections.abc import Sequence
from pathlib import Path

from tell import ingest
from tell.common.errors import DataError
from tell.ingest import mixed
from tell.ingest.source import Job, Rejection, Source, name_of

logger = logging.getLogger(__name__)

_MANY = 10


def kinds() -> dict[str, type[Source]]:
    """By name, in the order in which they are asked."""
    # Each package in tell/ingest registers its own.
    packages = [each.name for each in pkgutil.iter_modules(ingest.__path__) if each.ispkg]
    for name in ("corpora", *packages):
        importlib.import_module(f"tell.ingest.{name}")
    registered = {name: Source.by_name(name) for name in Source.list_available()}
    return dict(sorted(registered.items(), key=lambda each: each[1].precedence))


def choose_sources(
    locations: Sequence[str], job: Job, forced: str | None = None
) -> tuple[list[Source], list[Rejection]]:
    """The sources, in the order given, and the files among them that no kind reads.

    Raises DataError for a path that doesn't exist, and if nothing at all is recognised.
    """
    known = kinds()
    asked = {forced: Source.by_name(forced)} if forced else known
    chosen = {location: _kind_of(location, asked, job, forced) for location in locations}

    def rank(location: str) -> tuple[float, bool]:
        name = chosen[location]
        return asked[name].precedence if name else float("inf"), os.path.isdir(location)

    sources: dict[str, Source] = {}
    taken: set[str] = set()
    folders = [each for each in chosen if os.path.isdir(each)]
    spare = folders + [each for each in chosen if os.path.isfile(each)]
    given = {Path(each).resolve() for each in spare}
    for location in sorted(chosen, key=rank):
        if (name := chosen[location]) and location not in taken:
            source = sources[location] = asked[name](location, job)
            # Of thousands of files of one kind, each need not be offered all the others.
            others = folders if len(sources) > _MANY else spare
            taken.update(each for each in others if each not in sources and source.takes(each))
            level = logging.DEBUG if len(sources) > _MANY else logging.INFO
            logger.log(level, "%s: reading it as %s.", source.name, source.description or name)

    for folder in () if forced else folders:
        if folder in sources and (name := chosen[folder]) in mixed.KINDS:
            mixed.mention_other_kinds(Path(folder), name, job.options, given)

    readable = "; ".join(kind.description or name for name, kind in known.items())
    detail = f"it is none of these: {readable}. Check the path, or name its kind with --type"
    unread = [
        Rejection(name_of(each), "not recognised", detail)
        for each in chosen
        if each not in sources and each not in taken
    ]
    if not sources:
        raise DataError(f"{unread[0].where}: {detail}.")
    return [sources[each] for each in chosen if each in sources], unread


def _kind_of(location: str, asked: dict[str, type[Source]], job: Job, forced: str | None) -> str | None:
    if not location.strip():
        raise DataError("A SOURCE is empty. Check the command's variables.")
    name = next((name for name, kind in asked.items() if kind.recognises(location, job.options)), None)
    if name is None and not os.path.exists(location):
        raise DataError(f"{name_of(location)} does not exist. Check the path.")
    return name or forced
