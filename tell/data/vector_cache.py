"""Small vectors, kept on disk one at a time."""

import hashlib
from collections.abc import Callable, Sequence

import numpy as np

from tell.common.cache import Cache

_CACHE = Cache("vectors")


def cached_vectors(
    label: str, keys: Sequence[bytes], compute: Callable[[list[int]], np.ndarray]
) -> np.ndarray:
    """(keys, width). `compute` is given the indices of the keys that are missing.

    Vectors are rounded to half precision, so stored and computed ones agree.
    """
    digests = [hashlib.sha256(label.encode() + b"\0" + key).digest() for key in keys]
    found = _CACHE.get(digests)
    if missing := [index for index, digest in enumerate(digests) if digest not in found]:
        vectors = compute(missing).astype(np.float16)
        rows = {digests[index]: vector.tobytes() for index, vector in zip(missing, vectors, strict=True)}
        found.update(rows)
        _CACHE.put(rows)
    return np.stack([np.frombuffer(found[digest], np.float16) for digest in digests]).astype(np.float32)
