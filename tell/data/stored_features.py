"""Features that come with a corpus: a `.npy` file for one photo, or some rows of a shared one."""

import os
import threading
import warnings
import zlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from tell.common.errors import DataError, summary_of
from tell.common.files import typed_path
from tell.common.fingerprints import FileState, file_state

_FORMS = 'the path of a .npy file, null for none found, or {"path": "...", "rows": [start, stop]}'
_QUIETLY = threading.Lock()  # two threads in `catch_warnings` could leave all warnings off for good


@dataclass(frozen=True)
class StoredFeature:
    path: Path
    rows: tuple[int, int] | None = None
    """The start and stop of this photo's rows. By default it has them all."""
    crc32: int | None = None
    """Of those rows' bytes."""

    def load(self) -> np.ndarray:
        """(positions, width) or (positions, layers, width), in fp32. Raises DataError."""
        stored = self.select(open_array(self.path))
        if self.crc32 is not None and zlib.crc32(stored.tobytes()) != self.crc32:
            raise DataError(f"{self} is damaged: its checksum is wrong. Restore the file, or make it again.")
        with np.errstate(over="ignore"):
            values = np.array(stored, dtype=np.float32, order="C")
        if not np.isfinite(values).all():
            raise DataError(f"{self} has values that are not finite. Compute them again.")
        return values

    def select(self, array: np.ndarray) -> np.ndarray:
        if self.rows is None:
            return array
        if self.rows[1] > len(array):
            raise DataError(f'{self} is past the end of the file\'s {len(array)} rows. Correct "rows".')
        return array[slice(*self.rows)]

    def __str__(self) -> str:
        return f"{self.path} (rows {self.rows[0]} to {self.rows[1]})" if self.rows else str(self.path)


def open_array(path: Path) -> np.ndarray:
    """Maps the file, reading only its header. Pickled arrays are refused."""
    if not os.path.isfile(path):
        raise DataError(f"{path} does not exist, or is not a file. Restore it, or correct its path.")
    try:
        array = _mapped(path.absolute(), file_state(path))
    except OSError as error:
        raise DataError(f"{path} cannot be read ({error.strerror}). Check the file.") from error
    except Exception as error:  # a damaged header raises many kinds of error
        raise DataError(
            f"{path} is not a whole .npy file of numbers ({summary_of(error)}). "
            "Save it again with numpy.save."
        ) from error
    if array.dtype.kind not in "fiub":
        raise DataError(f"{path} holds {array.dtype}, and not real numbers. Save it as float32.")
    if array.ndim not in (2, 3) and array.shape != (0,):
        raise DataError(
            f"{path} has the shape {array.shape}. Save (positions, width) or (positions, layers, width): "
            "one vector is (1, width)."
        )
    return array


@lru_cache(maxsize=16)  # all of a release's photos share a few files
def _mapped(path: Path, _state: FileState) -> np.ndarray:
    with _QUIETLY, warnings.catch_warnings(action="ignore"):
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))


def named_file(name: str, folder: Path) -> Path:
    """A path in a corpus. Its accents may be stored otherwise than the file's own, so those are looked up."""
    slashed = name.replace("\\", "/")
    return folder / slashed if slashed.isascii() else typed_path(slashed, folder)


def features_from_json(record: Any, where: str, folder: Path) -> dict[str, StoredFeature | None]:
    if record is None:
        return {}
    if not isinstance(record, dict):
        raise DataError(f'{where} must be an object, such as {{"faces": "faces/a.npy"}}')
    return {name: _from_json(value, f"{where}.{name}", folder) for name, value in record.items()}


def feature_to_json(feature: StoredFeature | None) -> Any:
    if feature is None:
        return None
    if feature.rows is None and feature.crc32 is None:
        return str(feature.path)
    fields = {"path": str(feature.path), "rows": feature.rows and list(feature.rows), "crc32": feature.crc32}
    return {key: value for key, value in fields.items() if value is not None}


def _from_json(value: Any, where: str, folder: Path) -> StoredFeature | None:
    if value is None:
        return None
    fields = dict(value) if isinstance(value, dict) else {"path": value}
    path, rows, crc32 = (fields.pop(key, None) for key in ("path", "rows", "crc32"))
    is_range = (
        isinstance(rows, list) and [type(each) for each in rows] == [int, int] and 0 <= rows[0] <= rows[1]
    )
    is_valid = isinstance(path, str) and (rows is None or is_range) and (crc32 is None or type(crc32) is int)
    if fields or not path or not is_valid:
        raise DataError(f"{where} must be {_FORMS}")
    return StoredFeature(named_file(path, folder), rows and (rows[0], rows[1]), crc32)
