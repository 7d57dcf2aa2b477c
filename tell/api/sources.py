"""What `tell caption` is asked to caption: pages, a corpus, or photos with their stories."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from tell.api.inputs import Inputs, is_image_name
from tell.api.requests import Request
from tell.api.wishes import Wish, failed_wish, wishes_by_line, wishes_for_article
from tell.common.errors import DataError, TellError
from tell.data import Article, Photo
from tell.data.article import normal_split
from tell.data.corpus import ARTICLES, Corpus
from tell.data.dataset import ALL
from tell.data.hints import Hints
from tell.ingest.choosing import kinds
from tell.ingest.options import Options
from tell.ingest.photos.source import UNUSED_STORY, PhotoSource
from tell.ingest.source import Found, Job, Rejection
from tell.ingest.web.connections import is_url

logger = logging.getLogger(__name__)

_APART = "Give a photo and its text with --image FILE --article FILE."
_TABLES = (".csv", ".tsv", ".xlsx")


class Sources:
    """Pages are read at once, so that a bad one fails before a model loads. A corpus is read at each pass."""

    def __init__(self, names: Sequence[str], inputs: Inputs, hints: Hints, attention: bool) -> None:
        self._parts: list[Callable[[], Iterable[Wish]]] = []
        self.corpora: list[Corpus] = []
        for name in names:
            try:
                self._parts.append(self._open(name, inputs, hints, attention))
            except TellError as error:
                if len(names) == 1:
                    raise
                self._parts.append(partial(list, [failed_wish(error, name)]))

    def _open(self, name: str, inputs: Inputs, hints: Hints, attention: bool) -> Callable[[], Iterable[Wish]]:
        path = Path(name)
        if not is_url(name):
            if not path.exists():
                raise DataError(
                    f"{name}: there is no such page or corpus. Check the path, or begin an address with https://."
                )
            if path.suffix.lower() in _TABLES or (path.is_dir() and not (path / ARTICLES).exists()):
                photos = list(_folder_of_photos(name, inputs, hints, attention))
                return lambda: photos
            if path.is_dir() or path.suffix.lower() in (".jsonl", ".ndjson"):
                self.corpora.append(corpus := Corpus(path))
                return lambda: chain.from_iterable(wishes_by_line(inputs, corpus, hints, attention))
            if is_image_name(path):
                raise DataError(f"{name} is a photo, and a caption needs its article too. {_APART}")
        wishes = wishes_for_article(inputs, inputs.article(name if is_url(name) else path), hints, attention)
        if not any(wish.photo.path or wish.photo.url for wish in wishes):
            raise DataError(f"{name}: no photo was found in the article. {_APART}")
        return lambda: wishes

    def select(self, split: str | None, skip_captioned: bool) -> Iterator[Wish]:
        wanted = normal_split(split or ALL)
        for wish in chain.from_iterable(part() for part in self._parts):
            own = normal_split(wish.photo.split or wish.request.article.split or "train")
            if wish.problem or (wanted in (ALL, own) and not (skip_captioned and wish.photo.caption)):
                yield wish


def _folder_of_photos(name: str, inputs: Inputs, hints: Hints, attention: bool) -> Iterator[Wish]:
    """Read as `tell ingest` reads it, but in place, so that results and sidecars go with the originals."""
    options = Options(uncaptioned=True, download=False)
    if next((each for each in kinds().values() if each.recognises(name, options)), None) is not PhotoSource:
        raise DataError(
            f"{name} is no corpus, and no folder of photos alone. Name its pages, or make a corpus of it "
            "with `tell ingest --uncaptioned`."
        )
    with Job(options) as job:
        for item in PhotoSource(name, job).read():
            if isinstance(item, Found):
                yield from wishes_for_article(inputs, item.article, hints, attention)
            elif isinstance(item, Rejection) and item.reason == UNUSED_STORY:
                logger.warning("%s: %s.", item.where, item.detail)
            elif isinstance(item, Rejection):
                article = Article([Photo(Path(item.where))])
                yield Wish(Request(article), problem=item.detail)
