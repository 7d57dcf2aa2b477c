"""The reader's settings that can change without converting again."""

import heapq
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import NamedTuple

from tell.data.article import UNUSED
from tell.data.release.layouts import Json


class View(NamedTuple):
    image_dir: str
    eval_limit: int | None

    def apply(self, articles: Iterable[Json], photos: Iterable[Json]) -> Iterator[Json]:
        """Works on staged articles, and on those of another view. `photos` are all those in the articles."""
        kept = None
        if self.eval_limit:
            kept = set(heapq.nsmallest(self.eval_limit, (each["id"] for each in filter(_validates, photos))))
        for article in articles:
            for item in article["body"]:
                if "path" in item:
                    item["path"] = str(PurePath(self.image_dir, PurePath(item["path"]).name))
                if _validates(item):
                    item["split"] = "valid" if kept is None or item["id"] in kept else UNUSED
            yield article


def _validates(item: Json) -> bool:
    """Only GoodNews's photos have ids, and only the limit makes one of them unused."""
    return "id" in item and item.get("split") in ("valid", UNUSED)
