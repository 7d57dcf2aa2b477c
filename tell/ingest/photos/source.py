"""The source for a folder of photos, or for single ones."""

import hashlib
import logging
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tell.common.errors import DataError, TellError
from tell.common.limits import ARTICLE_PHOTOS
from tell.data.article import SPLITS, normal_split
from tell.data.dataset import Skips
from tell.ingest.lines import read_story
from tell.ingest.options import Options
from tell.ingest.photos.articles import metadata_article, story_article
from tell.ingest.photos.listing import SIDECAR_SUFFIX, Listing, is_photo, listings, story_name
from tell.ingest.photos.metadata import Metadata, SidecarError, read_metadata
from tell.ingest.source import Found, Item, Job, Rejection, Source

logger = logging.getLogger(__name__)

UNUSED_STORY = "unused story"


@Source.register("photos")
class PhotoSource(Source):
    precedence = 90
    description = "a photo or a folder of photos, with captions in IPTC, XMP or EXIF"

    def __init__(self, location: str, job: Job) -> None:
        super().__init__(location, job)
        self._path = Path(location)
        self._skips = Skips()
        self._without_text = 0
        # A shell turns `desk/*` into many arguments. They are read as one part of the folder.
        self._chosen = None if self._path.is_dir() else {self._path}
        self._beside = None if self._path.is_dir() else Listing(self._path.parent)
        self._stories: set[Path | None] = set()
        if self._beside:
            self._stories = set(map(self._beside.story, self._beside.photos))

    @classmethod
    def recognises(cls, location: str, options: Options) -> bool:
        path = Path(location)
        if os.path.isdir(path):  # noqa: PTH112 (Path's raises for a long URL)
            return any(each.photos or each.unread for each in listings(path))
        return is_photo(path) and os.path.isfile(path)  # noqa: PTH113

    def takes(self, other: str) -> bool:
        path = Path(other)
        if self._chosen is None or path.parent != self._path.parent or not path.is_file():
            return False
        if is_photo(path):
            self._chosen.add(path)
        return is_photo(path) or path in self._stories or path.suffix.lower() == SIDECAR_SUFFIX

    def read(self) -> Iterator[Item]:
        if self._beside and self._chosen:
            yield from self._photos(self._beside, sorted(self._chosen), None)
        else:
            self.total = sum(len({each.story(p) or p for p in each.photos}) for each in listings(self._path))
            has_splits = any(normal_split(each.name) == "train" for each in Listing(self._path).subfolders)
            for listing in listings(self._path):
                top = normal_split("".join(listing.folder.relative_to(self._path).parts[:1]))
                yield from self._photos(
                    listing, listing.photos, top if has_splits and top in SPLITS else None
                )
                yield from _left_over(listing)
        if self._without_text:
            logger.warning(
                "%s: %s photos have no story, headline, people, place or date, so a model has only the "
                "picture to go by. Put the story in a text file with the photo's name.",
                self.name,
                f"{self._without_text:,}",
            )

    def _photos(self, listing: Listing, paths: list[Path], split: str | None) -> Iterator[Item]:
        for story, group in _by_story(listing, paths):
            photos = {}
            for path in group:
                found = self._metadata(path, listing.sidecar(path))
                if isinstance(found, Rejection):
                    yield found
                else:
                    photos[path] = found
            if photos:
                yield from self._articles(story, photos, split)

    def _metadata(self, path: Path, sidecar: Path | None) -> Metadata | Rejection:
        try:
            metadata = read_metadata(path, sidecar, self.job.options.date_order)
        except DataError as error:
            reason = "unreadable sidecar" if isinstance(error, SidecarError) else "unreadable image"
            return Rejection.of(error, str(path), reason)
        if metadata.caption is None and not self.job.options.uncaptioned:
            causes = (
                ", and ".join(metadata.problems) or "its IPTC, XMP and EXIF have none that a person wrote"
            )
            return Rejection(str(path), "no caption", f"{causes}. Add one, or keep it with --uncaptioned")
        for problem in metadata.problems:
            self._skips.add("unread metadata", str(path), problem)
        return metadata

    def _articles(
        self, story: Path | None, photos: dict[Path, Metadata], split: str | None
    ) -> Iterator[Item]:
        try:
            ARTICLE_PHOTOS.check(len(photos), story)
            article = story and story_article(story_name(story), read_story(story), photos, split)
        except TellError as error:
            yield from (Rejection.of(error, str(path), "unreadable story") for path in photos)
            return
        if article:
            yield Found(article, str(story), {place: str(each.path) for place, each in article.photos()})
            return
        if story:
            yield Rejection(
                str(story), UNUSED_STORY, "it is empty, or has only captions. Put the story in it"
            )
        for path, metadata in photos.items():
            article = metadata_article(path, metadata, split)
            self._without_text += len(article.body) == 1 and not article.title
            yield Found(article, str(path))


def _by_story(listing: Listing, photos: list[Path]) -> list[tuple[Path | None, list[Path]]]:
    """Copies of one story are one group. A photo without a story is a group of its own."""
    contents = {story: _content(story) for story in set(map(listing.story, photos)) if story}
    groups = defaultdict(list)
    for photo in photos:
        story = listing.story(photo)
        groups[contents[story] if story else photo].append(photo)
    return [(listing.story(group[0]), group) for group in groups.values()]


def _content(story: Path) -> Path | bytes:
    try:
        return hashlib.sha256(read_story(story).strip().encode()).digest()
    except TellError:  # its photos are rejected when their turn comes
        return story


def _left_over(listing: Listing) -> Iterator[Rejection]:
    for path in listing.unread:
        yield Rejection(str(path), "unreadable image", f"{path.suffix} files are not read. Export it as JPEG")
    for path in listing.unused:
        mend = "Give it its photo's name, or call it story.txt if it is the whole folder's"
        yield Rejection(str(path), UNUSED_STORY, f"it is not clear which photos it belongs to. {mend}")
