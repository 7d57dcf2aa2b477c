"""The baselines' article context: a fixed vector for each lower-cased word that has one."""

import gzip
import hashlib
import importlib.util
import io
import logging
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import chain, takewhile
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import torch
from torch import nn

from tell.common.errors import ConfigurationError, TellError, summary_of
from tell.common.files import atomic, cache_dir, leftovers, read_text, well_formed
from tell.common.fingerprints import FileState, file_state
from tell.common.progress import Progress
from tell.config import Missing
from tell.config.schema import PositiveInt
from tell.data import Example
from tell.data.batch import Features, padded_size
from tell.data.passes import Arrays, Watch, cached_pass
from tell.encoders.encoder import Encoder
from tell.encoders.extractor import Extractor
from tell.encoders.frozen import GLOVE, FrozenNetwork
from tell.text.words import break_long_words

logger = logging.getLogger(__name__)

_MEGABYTE = 10**6
_LONGEST_LINE = 10**6
_LINES_BETWEEN_REPORTS = 10_000
# Each way of packing has errors of its own, and a zip's damaged index fails as a seek or as a number.
_DAMAGE = (EOFError, OSError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def read_vectors(path: Path, width: int) -> Iterator[tuple[str, np.ndarray]]:
    """Each word with its vector, in the file's order."""
    megabytes, reported = path.stat().st_size // _MEGABYTE + 1, 0
    with path.open("rb") as raw, Progress("Reading word vectors", megabytes, "MB") as progress:
        try:
            for count, entry in enumerate(_entries(_unpack(raw, path, width), path, width), start=1):
                yield entry
                if count % _LINES_BETWEEN_REPORTS == 0:
                    done = raw.tell() // _MEGABYTE
                    progress.advance(done - reported)
                    reported = done
        except _DAMAGE as error:
            raise TellError(
                f"{path}: this is damaged or cut off ({summary_of(error)}). Get it again."
            ) from error


def _unpack(raw: IO[bytes], path: Path, width: int) -> Any:
    magic = raw.read(4)
    raw.seek(0)
    if magic.startswith(b"\x1f\x8b"):
        return gzip.open(raw)
    if magic != b"PK\x03\x04":
        return raw
    # glove.6B.zip holds a file for each of four widths.
    archive = zipfile.ZipFile(raw)
    names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
    widths = {name: _width_of(next(_lines(archive.open(name)), (0, ""))[1]) for name in names}
    fitting = [name for name in names if widths[name] == width]
    if len(fitting) != 1:
        held = ", ".join(f"{name} ({each} wide)" for name, each in widths.items() if each) or "no vectors"
        raise TellError(
            f"{path}: expected one file of {width}-wide vectors, but it holds {held}. "
            "Set `width`, or unzip it and name one file."
        )
    return archive.open(fitting[0])


def _lines(stream: Any) -> Iterator[tuple[int, str]]:
    """Those that are not blank, with their numbers. An endless one comes in pieces, which fail to parse."""
    text = io.TextIOWrapper(stream, "utf-8-sig", errors="surrogateescape")
    for number, line in enumerate(iter(partial(text.readline, _LONGEST_LINE), ""), start=1):
        # Only these are trimmed: other white space, such as U+0085, is a word in some files.
        if line := line.replace("\t", " ").rstrip(" \n"):
            yield number, line


def _entries(stream: IO[bytes], path: Path, width: int) -> Iterator[tuple[str, np.ndarray]]:
    lines = _lines(stream)
    first = next(lines, (1, ""))
    found, header = _width_of(first[1]), _header(first[1])
    if not found:
        raise TellError(f"{path}:{first[0]}: expected a word and its numbers. Give GloVe text in UTF-8.")
    if found != width:
        raise TellError(f"{path}: its vectors are {found} wide, not {width}. Set `width` to {found}.")
    count = 0
    for number, line in lines if header else chain([first], lines):
        word, *numbers = line.rsplit(" ", width)  # from the right, since glove.840B has words with spaces
        vector = _vector(numbers)
        if vector is None or len(vector) != width:
            raise TellError(
                f"{path}:{number}: expected a word and {width} finite numbers. The file is cut off, "
                "damaged or binary. Get it again, as text."
            )
        if well_formed(word) != word:
            raise TellError(f"{path}:{number}: the word is not in UTF-8. Save the file as UTF-8.")
        count += 1
        yield word, vector
    if header and (count < header[0] or not count):
        raise TellError(
            f"{path}: it has {count:,} words, but its first line says {header[0]:,}. Get it again."
        )


def _header(line: str) -> tuple[int, int] | None:
    """word2vec's first line: the number of words, and their width."""
    fields = line.split()
    return (int(fields[0]), int(fields[1])) if len(fields) == 2 and all(map(str.isdecimal, fields)) else None


def _width_of(first_line: str) -> int:
    if header := _header(first_line):
        return header[1]
    return len(list(takewhile(lambda field: _vector([field]) is not None, first_line.split(" ")[:0:-1])))


def _vector(numbers: list[str]) -> np.ndarray | None:
    try:
        with np.errstate(over="ignore"):
            vector = np.array(numbers, dtype=np.float32)
    except ValueError:
        return None
    return vector if np.isfinite(vector).all() else None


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
    """Parses the file into the cache, once, so that its vectors can be memory-mapped."""
    name = hashlib.sha256(os.fsencode(f"{path.absolute()} {width}")).hexdigest()[:24]
    copy = cache_dir() / "word-vectors" / name / "vectors.f32"

    def parse(watch: Watch) -> Arrays:
        from spacy.strings import get_string_id

        logger.info("Reading %s. This happens once.", path)
        watch.add(path)
        for leftover in leftovers(copy.parent):
            leftover.unlink()
        words = []
        with atomic(copy) as temporary, temporary.open("wb") as file:
            for word, vector in read_vectors(path, width):
                words.append(get_string_id(word))
                file.write(vector.tobytes())
        keys, rows = np.unique(np.array(words, np.uint64), return_index=True)  # a word's first line counts
        digest = WordTable(keys, rows, np.memmap(copy, np.float32, "r")).digest
        return {
            "keys": keys,
            "rows": rows,
            "digest": np.array(digest),
            "copy": np.array(str(file_state(copy))),
        }

    index = cached_pass(["word vectors", copy], parse, lambda each: each["copy"] == str(file_state(copy)))
    table = WordTable(index["keys"], index["rows"], np.memmap(copy, np.float32, "r").reshape(-1, width))
    table.digest = str(index["digest"])
    return table


def from_spacy(model: str, width: int) -> WordTable:
    """Reads the model's files and runs none of its code, so it need not suit the installed spaCy."""
    file = _find_spacy_vectors(model)
    assert file is not None
    table = _read_spacy(model, file, file_state(file))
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
def _read_spacy(model: str, file: Path, _state: FileState) -> WordTable:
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


class WordExtractor(Extractor, FrozenNetwork):
    """Gives each word's row of the table as `token_ids`, and no vectors.

    Splitting text is worth storing. The vectors would be 40 times the size, and no quicker to read.
    """

    name = "word vectors"

    def __init__(self, source: Path | str, width: int, max_tokens: int | None) -> None:
        # The table counts by its digest, wherever it came from.
        self._source, self._width, self.max_tokens = source, width, max_tokens

    def missing_inputs(self) -> list[Missing]:
        return missing_vectors(self._source)

    def load(self) -> WordTable:
        for missing in self.missing_inputs():
            raise TellError(str(missing))
        if isinstance(self._source, Path):
            return from_text(self._source, self._width)
        return from_spacy(self._source, self._width)

    @property
    def table(self) -> WordTable:
        return cast(WordTable, self.network)

    def weights_digest(self) -> str:
        return self.table.digest

    def release(self) -> None:
        """The table is only mapped, and stays open for the threads that look words up."""

    def expand_features(self, features: Features) -> Features:
        """Rows of the table are no decoder's token ids, so they are not passed on."""
        vectors = np.asarray(self.table.vectors[features["token_ids"].numpy()])
        return {"vectors": torch.from_numpy(vectors), "spans": features["spans"]}

    def content(self, example: Example) -> bytes:
        return example.passage.text.encode()

    def extract(self, examples: Sequence[Example]) -> list[Features]:
        return [self._words(example.passage.text) for example in examples]

    def _words(self, text: str) -> Features:
        words = _tokenizer()(break_long_words(text.lower())).to_array(["ORTH", "IDX", "LENGTH"])
        rows = self.table.find(words[:, 0])
        kept = np.flatnonzero(rows >= 0)[: self.max_tokens]
        starts, lengths = words[kept, 1:].astype(np.int64).T
        # Lower-casing can lengthen a text: İ becomes two characters.
        origin = np.repeat(np.arange(len(text)), [len(character.lower()) for character in text] or 0)
        spans = np.stack([origin[starts], origin[starts + lengths - 1] + 1], axis=1)
        return {
            "vectors": torch.zeros(len(kept), 1),
            "token_ids": torch.tensor(rows[kept], dtype=torch.int32),
            "spans": torch.tensor(spans, dtype=torch.int32),
        }


@Encoder.register("glove")
class GloveEncoder(Encoder):
    """A fixed vector for each word that has one.

    Args:
        vectors: A GloVe or word2vec text file, which may be zipped or gzipped.
        spacy_model: In place of `vectors`, a spaCy model's name or folder.
        width: Of the vectors.
        max_tokens: Keeps only the first so many words that have a vector.
    """

    extractor: WordExtractor
    capturable, needs_pixels = True, False

    def __init__(
        self,
        vectors: Path | None = None,
        spacy_model: str | None = None,
        width: PositiveInt = 300,
        max_tokens: PositiveInt | None = None,
    ) -> None:
        super().__init__()
        source = vectors or spacy_model
        if not source or (vectors and spacy_model):
            raise ConfigurationError("give one of vectors and spacy_model, and leave the other null.")
        self.width = width
        self.extractor = WordExtractor(source, width, max_tokens)

    def padded_length(self, longest: int) -> int:
        return padded_size(longest, self.extractor.max_tokens)


@cache
def _tokenizer() -> Any:
    """The rules by which spaCy's English models split text."""
    import spacy

    return spacy.blank("en").tokenizer
