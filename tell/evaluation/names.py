"""The proper nouns of a training split, which decide what names are rare and what names are new."""

import io
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tell.common.errors import DataError, summary_of
from tell.common.files import read_text
from tell.common.limits import parse_json
from tell.data.corpus import Corpus
from tell.evaluation.generations import SIDES, Generation
from tell.evaluation.photos import digest

_SHAPE = (
    'Name counters are {"caption": {"Ann": 3, ...}, "context": {...}}, as JSON or the original\'s pickle.'
)


class NameCounters:
    def __init__(self, counters: Any, where: Path) -> None:
        parts = [counters.get(key) if isinstance(counters, dict) else None for key in ("caption", "context")]
        if not all(isinstance(part, dict) and all(isinstance(name, str) for name in part) for part in parts):
            raise DataError(f"{where}: these are not name counters. {_SHAPE}")
        self._in_captions, self._in_articles = (frozenset(part or ()) for part in parts)
        self.digest = digest([sorted(self._in_captions), sorted(self._in_articles)])

    def mark(self, generations: Sequence[Generation]) -> None:
        """Notes on each tagged line which of its names are rare, so that it can be scored by itself."""
        for generation in generations:
            names = {name for side in SIDES for name in generation.details[f"{side}_names"]}
            rare = sorted(names - self._in_captions)
            new = [name for name in rare if name not in self._in_articles]
            generation.details |= {"rare_names": rare, "new_names": new, "name_counters": self.digest}


def load_names(path: Path, spacy_model: str) -> NameCounters:
    """From JSON, the original's pickle, or a corpus."""
    if path.is_dir() or path.suffix.lower() == ".jsonl":
        from tell.evaluation.counting import corpus_names  # which imports this module

        return corpus_names(Corpus(path), spacy_model)
    return read_names(path)


def read_names(path: Path) -> NameCounters:
    with path.open("rb") as stream:
        is_pickle = stream.read(1) in (pickle.PROTO, pickle.MARK, pickle.EMPTY_DICT)
    if is_pickle:
        try:
            return NameCounters(_CounterUnpickler(io.BytesIO(path.read_bytes())).load(), path)
        except DataError:
            raise
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise DataError(f"{path}: this pickle is refused ({summary_of(error)}). {_SHAPE}") from error
    try:
        return NameCounters(parse_json(read_text(path), path), path)
    except ValueError as error:
        raise DataError(f"{path}: not valid JSON ({error}). {_SHAPE}") from error


class _CounterUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        # A plain dict stands in, since a pickle could set attributes on the real classes.
        if module == "collections" and name in ("Counter", "OrderedDict"):
            return dict
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which could run code")
