"""A conversion's work so far. It is on disk, so that memory stays flat and a kill loses little."""

import json
import os
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from tell.common.errors import DataError

DATABASE = "staging.sqlite"
WIDTHS = {"faces": 512, "objects": 2048}

_HALF = np.dtype("<f2")
_HEADER_BYTES = 128  # numpy pads its header, so that the number of rows can grow in place
_NAMES_IN_MEMORY = 100_000


class MalformedError(Exception):
    """One document has the wrong shape. The rest of the database is still of use."""


class Staging:
    """JSON values by kind, group and key, and a growing .npy file for each feature.

    Opening it again undoes all that came after the last `commit`.
    """

    def __init__(self, folder: Path) -> None:
        self._database = sqlite3.connect(folder / DATABASE)
        self._database.executescript(
            "CREATE TABLE IF NOT EXISTS records (kind, grp, key, value, PRIMARY KEY (kind, grp, key));"
            "CREATE TABLE IF NOT EXISTS names (part, name, count, PRIMARY KEY (part, name)) WITHOUT ROWID;"
        )
        self.documents: Counter[str] = Counter(self.get("state", "documents"))
        self.rows: Counter[str] = Counter(self.get("state", "rows"))
        self.left_out: Counter[str] = Counter(self.get("state", "left_out"))
        self._names: dict[str, Counter[str]] = {"caption": Counter(), "context": Counter()}
        self._files = {}
        for name, width in WIDTHS.items():
            path, size = folder / f"{name}.npy", _HEADER_BYTES + self.rows[name] * width * _HALF.itemsize
            path.touch()
            if self.rows[name] and path.stat().st_size < size:
                raise DataError(f"{path} has lost data. Delete {folder}, and run the command again.")
            self._files[name] = file = path.open("r+b")
            file.truncate(size)
            file.seek(size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._database.close()
        for file in self._files.values():
            file.close()

    def put(self, kind: str, key: str, value: Any, group: str = "") -> None:
        row = (kind, group, key, json.dumps(value, ensure_ascii=False))
        self._database.execute("REPLACE INTO records VALUES (?, ?, ?, ?)", row)

    def get(self, kind: str, key: str) -> Any:
        query = "SELECT value FROM records WHERE kind = ? AND grp = '' AND key = ?"
        row = self._database.execute(query, (kind, key)).fetchone()
        return row and json.loads(row[0])

    def values(self, kind: str, group: str | None = None) -> Iterator[Any]:
        """Of one group, or of all. In MongoDB's order for text, by group and then by key."""
        where, given = ("kind = ?", [kind]) if group is None else ("kind = ? AND grp = ?", [kind, group])
        rows = self._database.execute(f"SELECT value FROM records WHERE {where} ORDER BY grp, key", given)
        return (json.loads(value) for (value,) in rows)

    def count(self, kind: str) -> int:
        return self._database.execute("SELECT count(*) FROM records WHERE kind = ?", (kind,)).fetchone()[0]

    def leave_out(self, reason: str, what: str, detail: str) -> None:
        self.left_out[reason] += 1
        self.put("left_out", what, [what, reason, detail])

    def orphans(self, kind: str, parents: str) -> Iterator[str]:
        """The keys of those whose group is the key of none of `parents`."""
        known = "SELECT key FROM records WHERE kind = ?"
        query = f"SELECT key FROM records WHERE kind = ? AND grp NOT IN ({known}) ORDER BY grp, key"
        return (key for (key,) in self._database.execute(query, (kind, parents)))

    def add_vectors(self, name: str, vectors: Any) -> dict[str, Any] | None:
        """Returns their value in a photo's `features`."""
        if vectors is None or vectors == []:
            return None
        try:
            with np.errstate(over="ignore"):
                array = np.array(vectors, dtype=np.float64).astype(_HALF)
        except (ValueError, TypeError):
            array = np.empty(0, _HALF)
        if array.shape[1:] != (WIDTHS[name],) or not np.isfinite(array).all():
            raise MalformedError(f"its {name} are not rows of {WIDTHS[name]} finite numbers")
        content, start = array.tobytes(), self.rows[name]
        self._files[name].write(content)
        self.rows[name] += len(array)
        return {"path": f"{name}.npy", "rows": [start, self.rows[name]], "crc32": zlib.crc32(content)}

    def commit(self) -> None:
        for name, file in self._files.items():
            file.seek(0)
            header = {"descr": _HALF.str, "fortran_order": False, "shape": (self.rows[name], WIDTHS[name])}
            np.lib.format.write_array_header_1_0(file, header)
            assert file.tell() == _HEADER_BYTES
            file.seek(0, os.SEEK_END)
            file.flush()
            os.fsync(file.fileno())
        for key in ("documents", "rows", "left_out"):
            self.put("state", key, getattr(self, key))
        self._database.commit()

    def add_names(self, part: str, names: list[str]) -> None:
        self._names[part].update(names)
        if len(self._names[part]) > _NAMES_IN_MEMORY:
            self._spill_names(part)

    def names(self, part: str) -> Iterator[tuple[str, int]]:
        self._spill_names(part)
        return self._database.execute("SELECT name, count FROM names WHERE part = ? ORDER BY name", (part,))

    def _spill_names(self, part: str) -> None:
        self._database.executemany(
            "INSERT INTO names VALUES (?, ?, ?) "
            "ON CONFLICT (part, name) DO UPDATE SET count = count + excluded.count",
            ((part, name, count) for name, count in sorted(self._names[part].items())),
        )
        self._names[part].clear()
