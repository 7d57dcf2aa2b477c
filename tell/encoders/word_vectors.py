"""A table of word vectors, from a spaCy model's files or a text file. Either way it is memory-mapped."""

import hashlib
import importlib.util
import json
import logging
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from torch import nn

from tell.common.errors import TellError, summary_of
from tell.common.files import atomic, cache_dir, leftovers, read_text
from tell.common.locks import locked
from tell.config import Missing
from tell.encoders.catalogue import GLOVE
from tell.encoders.glove_text import read_vectors

logger = logging.getLogger(__name__)

_CACHE_VERSION = 1


class WordTable(nn.Module):
    """Words go by spaCy's 64-bit ids. `keys` rise, and `rows` gives each one's row of `vectors`."""

    def __init__(self, keys: np.ndarray, rows: np.ndarray, vectors: np.ndarray) -> None:
        super().__init__()
        self.keys, self.rows, self.vectors = keys, rows, vectors

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Each word's row, or -1."""
        places = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.rows[places], -1)

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for part in (self.keys, self.rows, self.vectors):
            digest.update(np.ascontiguousarray(part).data)
        return digest.hexdigest()


def missing_vectors(source: Path | str) -> list[Missing]:
    """`source` is a text file, or a spaCy model."""
    if isinstance(source, Path):
        what = f"{source}: there is no such file of word vectors"
        remedy = (
            f"Download {GLOVE.source}, and give its path as `vectors`, zipped or not. Or set `vectors` to "
            "null, and name a `spacy_model`."
        )
        return [] if source.is_file() else [Missing(what, remedy)]
    what = f"The spaCy model '{source}' is neither installed nor a folder with one model"
    remedy = f"Run `python -m spacy download {source}`, or install spacy-model-{source} from conda-forge."
    return [] if _find_spacy_vectors(source) else [Missing(what, remedy)]


def from_text(path: Path, width: int) -> WordTable:
    """Parses the file only if the cache has no copy of it as it is now."""
    name = hashlib.sha256(json.dumps([_identity(path), width]).encode()).hexdigest()[:24]
    folder = cache_dir() / f"word-vectors-{_CACHE_VERSION}" / name
    index, vectors = folder / "index.npz", folder / "vectors.f32"
    with locked(folder / ".lock", f"reading {path}"):
        try:
            return _open_cached(index, vectors, width)
        except Exception:  # absent or damaged, in any of the ways that NumPy and zipfile report
            logger.info("Reading %s. This happens once.", path)
        for leftover in leftovers(folder):
            leftover.unlink()
        _write_cache(path, width, index, vectors)
        return _open_cached(index, vectors, width)


def _write_cache(path: Path, width: int, index: Path, vectors: Path) -> None:
    from spacy.strings import get_string_id

    words = []
    with atomic(vectors) as temporary, temporary.open("wb") as file:
        for word, vector in read_vectors(path, width):
            words.append(get_string_id(word))
            file.write(vector.tobytes())
    keys, rows = np.unique(np.array(words, dtype=np.uint64), return_index=True)  # a word's first line counts
    digest = WordTable(keys, rows, np.memmap(vectors, np.float32, "r")).digest
    with atomic(index) as temporary, temporary.open("wb") as file:
        np.savez(file, keys=keys, rows=rows, lines=len(words), digest=digest)


def _open_cached(index: Path, vectors: Path, width: int) -> WordTable:
    with index.open("rb") as file, np.load(file) as stored:
        mapped = np.memmap(vectors, np.float32, "r", shape=(int(stored["lines"]), width))
        table = WordTable(stored["keys"], stored["rows"], mapped)
        table.digest = str(stored["digest"])
    return table


def from_spacy(model: str, width: int) -> WordTable:
    """Reads the model's files and runs none of its code, so it need not suit the installed spaCy."""
    file = _find_spacy_vectors(model)
    assert file is not None
    table = _read_spacy(model, file, _identity(file))
    if table.vectors.shape[1] != width:
        raise TellError(f"The vectors of '{model}' are {table.vectors.shape[1]} wide. Set `width` to that.")
    return table


def _find_spacy_vectors(model: str) -> Path | None:
    package = importlib.util.find_spec(model) if model.isidentifier() else None
    installed = package.submodule_search_locations if package else None
    for folder in [*(installed or ()), Path(model).expanduser()]:
        # A pipeline's folder, a package, or an unpacked download.
        for pattern in ("vocab/vectors", "*/vocab/vectors", "*/*/vocab/vectors"):
            if len(found := list(Path(folder).glob(pattern))) == 1:
                return found[0]
    return None


@cache
def _read_spacy(model: str, file: Path, identity: tuple[str, int, int, int]) -> WordTable:
    import srsly  # type: ignore[import-untyped]

    try:
        vectors, words = np.load(file, mmap_mode="r"), srsly.read_msgpack(file.with_name("key2row"))
        keys, rows = np.fromiter(words, np.uint64), np.fromiter(words.values(), np.int64)
    except (OSError, EOFError, ValueError) as error:
        raise TellError(f"{file.parent}: this is damaged ({summary_of(error)}). Install it again.") from error
    if not len(keys):
        raise TellError(f"The spaCy model '{model}' has no word vectors. Name one such as en_core_web_lg.")
    if "glove" not in read_text(file.parent.with_name("meta.json")).lower():
        logger.warning(
            "The vectors of '%s' are not GloVe's, which the paper used: spaCy's models no longer hold them. "
            "They do for training a new model, but not for the original's checkpoints.",
            model,
        )
    order = keys.argsort()
    return WordTable(keys[order], rows[order], vectors)


def _identity(file: Path) -> tuple[str, int, int, int]:
    status = file.stat()
    return str(file.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns
