"""What each source gave to a corpus, so that a later run can tell a correction from a new article."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tell.common.errors import TellError
from tell.common.files import read_json_object, well_formed


@dataclass
class Given:
    """What one source gave for one article."""

    forms: list[str] = field(default_factory=list)
    """A digest of the article as it came. There are several if it came in parts, as from two shards."""
    splits: list[str | None] = field(default_factory=list)
    photos: list[str] = field(default_factory=list)
    """Their digests and URLs."""


def source_key(name: str) -> str:
    """The same from any working folder."""
    return well_formed(os.path.abspath(name) if os.path.exists(name) else name)  # noqa: PTH100, PTH110


def has_vanished(source: str) -> bool:
    return Path(source).is_absolute() and not os.path.exists(source)  # noqa: PTH110


class Provenance:
    """For each source, what it gave by the article's id. `is_stored` says whether an id is in the corpus."""

    def __init__(self, file: Path, is_stored: Callable[[str], object]) -> None:
        try:
            self._sources = {
                source: {key: Given(*values) for key, values in articles.items() if is_stored(key)}
                for source, articles in (read_json_object(file) if file.is_file() else {}).items()
            }
        except (TypeError, AttributeError) as error:
            raise TellError(f"{file} is damaged. Delete it: the corpus is whole without it.") from error
        self._by_name = {Path(source).name: source for source in self._sources if Path(source).is_absolute()}
        self.forgotten: set[str] = set()
        """The sources that this run found to have moved."""
        self._owners = defaultdict(list)
        for source, articles in self._sources.items():
            for key in (key for key, given in articles.items() if given.forms):
                self._owners[key].append(source)

    def predecessor(self, source: str) -> str | None:
        """Itself if it was read before, else a source of the same file name, of which it may be a copy."""
        return source if source in self._sources else self._by_name.get(Path(source).name)

    def given_by(self, source: str | None) -> dict[str, Given]:
        return self._sources.get(source or "", {})

    def is_anothers(self, key: str, source: str) -> bool:
        """Whether the article came from a source that still exists, and is no part or parent of this one."""
        path = Path(source)
        others = (Path(each) for each in self._owners.get(key, ()) if not has_vanished(each))
        return any(not (path.is_relative_to(other) or other.is_relative_to(path)) for other in others)

    def record(self, source: str, given: dict[str, Given], predecessor: str | None) -> None:
        """What it gave before and no longer gives is remembered too, so that it stays listed as gone."""
        earlier = self.given_by(predecessor)
        if predecessor and has_vanished(predecessor):
            self._sources.pop(predecessor, None)
            self.forgotten.add(predecessor)
        for key in given.keys() & earlier.keys():
            given[key].photos += earlier[key].photos
        self._sources[source] = earlier | given

    def to_json(self) -> dict[str, Any]:
        """Sorted, so that it does not depend on how many runs it took."""
        return {
            source: {
                key: [sorted({*each.forms}), sorted({*each.splits}, key=str), sorted({*each.photos})]
                for key, each in sorted(articles.items())
            }
            for source, articles in sorted(self._sources.items())
            if articles
        }
