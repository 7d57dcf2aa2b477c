"""The list of what could not be used, with each item's place and reason."""

import contextlib
import json
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from tell.common.files import well_formed
from tell.data.dataset import Skips
from tell.ingest.folder import json_line
from tell.ingest.source import Rejection

DOWNLOADS = "(downloads)"
"""In place of a source: photos are downloaded for the whole corpus, wherever they came from."""


class Rejections:
    def __init__(self, draft: Path) -> None:
        self._draft = draft.open("w+b")
        self._skips = Skips()
        self.counts = self._skips.counts

    def close(self) -> None:
        self._draft.close()

    def add(self, source: str, rejection: Rejection) -> None:
        where, reason, detail = rejection.where, rejection.reason, rejection.detail.rstrip(".")
        self._skips.add(reason, where, detail)
        record = {"where": where, "reason": reason, "detail": detail, "source": _absolute(source)}
        self._draft.write(json_line(record))

    def lines(self, earlier: Path, read_again: Collection[str]) -> Iterator[bytes]:
        """This run's, after those in the file `earlier` whose sources it did not read."""
        read_again = set(map(_absolute, read_again))
        if earlier.is_file():
            with earlier.open("rb") as stream:
                for line in stream:
                    with contextlib.suppress(ValueError, KeyError, TypeError):
                        if json.loads(line)["source"] in read_again:
                            continue
                    yield line.removesuffix(b"\n") + b"\n"
        self._draft.seek(0)
        yield from self._draft


def _absolute(source: str) -> str:
    """So that a later run knows it from any folder."""
    return well_formed(os.path.abspath(source) if os.path.exists(source) else source)  # noqa: PTH100, PTH110
