"""What `tell ingest` asks of a source, and what it gives one.

A source only reads. Ingest then cleans its captions, checks and copies its photos, downloads those that have
a `url` and no readable `path`, updates what the corpus has already, and gives a split to articles without.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, Self, TypeVar

from tell.common.errors import TellError
from tell.common.limits import LimitError
from tell.config import Registrable
from tell.data.article import Article

T = TypeVar("T")

OVER_A_LIMIT = "over a limit"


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


@dataclass(frozen=True)
class Found:
    """An article with its place, for messages about it. A bare `Article` is placed by its id."""

    article: Article
    where: str
    """Such as `stories.csv:12`, a page's path, or a URL."""
    photo_places: Mapping[int, str] = field(default_factory=dict)
    """By position in the body, for photos that have a place of their own."""

    def place_of(self, position: int) -> str:
        return self.photo_places.get(position, self.where)

    def without(self, positions: Collection[int]) -> "Found":
        """Without the items at these positions of the body."""
        if not positions:
            return self
        kept = [position for position in range(len(self.article.body)) if position not in positions]
        places = {new: self.photo_places[old] for new, old in enumerate(kept) if old in self.photo_places}
        return Found(replace(self.article, body=[self.article.body[old] for old in kept]), self.where, places)


@dataclass(frozen=True)
class Rejection:
    """One item that cannot be used. The run goes on."""

    where: str
    reason: str
    """A few fixed words, such as `no caption`, by which rejections are counted."""
    detail: str
    """What is wrong, and the remedy."""
    key: str | None = None
    """What `Job.has` was asked about it. If given, a run that goes on after a kill doesn't try it again."""

    @classmethod
    def of(cls, error: TellError, where: str, reason: str = OVER_A_LIMIT, key: str | None = None) -> Self:
        """With the error as its detail. Whatever is past a limit is counted under one reason."""
        detail = str(error).removeprefix(f"{where}: ").rstrip(".")
        return cls(where, OVER_A_LIMIT if isinstance(error, LimitError) else reason, detail, key)


Item = Article | Found | Rejection


def name_of(location: str) -> str:
    """A path in one spelling, or an address without its password and query, which may hold a key."""
    if "://" in location:
        return re.sub(r"(?<=://)[^/]*@|[?#].*", "", location)
    return os.path.normpath(location)


class Job(ExitStack):
    """One run of `tell ingest`, as its sources see it. `Job()` serves for reading a source by itself."""

    def __init__(self, options: Options | None = None, scratch: Path | None = None) -> None:
        super().__init__()
        self.options, self._scratch = options or Options(), scratch
        self.lookup: Callable[[str], bool] = lambda key: False
        """Answers `has`. The run sets it before each source is read."""
        self._shared: dict[Any, Any] = {}

    def has(self, key: str) -> bool:
        """Whether the article with this `id` or `url` is stored, by an earlier run or by a killed one.

        Ask only where reading is costly, as for a download, and just before the article would be yielded.
        Yielding an article again is harmless, and brings the stored one up to date.
        """
        return self.lookup(key)

    @property
    def scratch(self) -> Path:
        """A folder for work in progress, for use in `read`. It outlasts a kill, but not a finished run."""
        if self._scratch is None:
            self._scratch = Path(self.enter_context(TemporaryDirectory()))
        self._scratch.mkdir(parents=True, exist_ok=True)
        return self._scratch

    def shared(self, make: Callable[[Options], T]) -> T:
        """The run's one `make(options)`, such as an HTTP client. A context manager is left at the end."""
        if make not in self._shared:
            made: Any = make(self.options)
            is_managed = isinstance(made, AbstractContextManager)
            self._shared[make] = self.enter_context(made) if is_managed else made
        return self._shared[make]


class Source(Registrable):
    """One SOURCE argument. A subclass needs `recognises` and `read`.

    A TellError from the constructor stops the run before anything is written. One from `read` stops it too,
    and keeps the work so far for the next run.
    """

    precedence: ClassVar[int] = 0
    """Kinds are asked in rising order, then by name, and the first to recognise an argument reads it.

    Plugins have 0, a corpus 10, public data sets 20, tables 30, pages and URLs 40, and folders of photos 90.
    """
    description: ClassVar[str] = ""
    """What it reads, for the message that lists the kinds, such as `a saved web page`."""
    cleans_captions: ClassVar[bool] = True
    """Whether captions lose their markup, credits and editors' notes. A published data set's do not."""
    replaces_photos: ClassVar[bool] = False
    """Whether it always gives all of an article's photos, so that a new one may replace one that has gone."""
    has_global_ids: ClassVar[bool] = False
    """Whether an id means one article in any file, so that a later export corrects an earlier one."""

    def __init__(self, location: str, job: Job) -> None:
        self.location, self.job = location, job
        self.name = name_of(location)
        """In messages and in the list of rejections. A source whose location holds a secret sets its own."""
        self.total: int | None = None
        """About how many items `read` has, skipped ones included. Once set, the time left is shown."""

    @classmethod
    def recognises(cls, location: str, options: Options) -> bool:
        """A quick check, with no network. `location` is as typed: a file, a folder, a URL or any text."""
        raise NotImplementedError

    def takes(self, other: str) -> bool:
        """Offers another argument of the command. True makes it a part of this source, and none of its own.

        That is how a table gets its folder of photos. Only files and folders are offered, before `read`.
        """
        return False

    def read(self) -> Iterable[Item]:
        """Streams, in the same order each time.

        An article's `id` should be the same on every run. Without one, it is made from the `url`, the date
        and the text. `date` is ISO 8601. A photo whose `path` cannot be read is rejected, unless it has a
        `url` or `features`. One with no `path` is kept as it is.
        """
        raise NotImplementedError
