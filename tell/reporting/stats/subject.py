"""Finds the corpus that a user names: itself, a config's, a run's, or one of the paper's dumps."""

import contextlib
from pathlib import Path
from typing import Any, NamedTuple

from tell.common.errors import DataError, TellError
from tell.common.formats import META, is_stamped
from tell.config import build
from tell.config.files import override
from tell.config.finding import SUFFIXES, find_config, match_config
from tell.config.registry import without_imports
from tell.config.trust import read_run_config, refuse_untrusted
from tell.data import DatasetReader
from tell.data.corpus import ARTICLES, MANIFEST, Corpus
from tell.data.mongo.dump import Dump
from tell.data.readers.release import ReleaseReader
from tell.data.release.layouts import LAYOUTS
from tell.reference.configs import load_any_config

_MEND = (
    f"Give a folder with an {ARTICLES}, a config, a run, or a dump of NYTimes800k or GoodNews. "
    "`tell ingest` makes a corpus of other data."
)


class Subject(NamedTuple):
    corpus: Corpus
    config: dict[str, Any]
    is_synthetic: bool
    is_saved: bool
    """Whether the config is a run's or a folder's, which may be someone else's and so imports nothing."""


def open_subject(path: Path, overrides: str = "") -> Subject:
    path = path if path.exists() else match_config(path) or path
    config = _config_for(path, overrides)
    if "dataset_reader" not in config:
        raise TellError(f"{path}: this config has no dataset_reader. {_MEND}")
    is_saved = path.is_dir() or path.with_name(META).is_file()
    with without_imports() if is_saved else contextlib.nullcontext():
        reader = build(DatasetReader, config["dataset_reader"], "dataset_reader")
    if isinstance(reader, ReleaseReader):
        reader.needs_images = False
    return Subject(reader.corpus(), config, reader.synthetic, is_saved)


def _config_for(path: Path, overrides: str) -> dict[str, Any]:
    if not path.exists():
        raise TellError(f"{path}: there is no such file or folder. {_MEND}")
    if is_stamped("corpus", path / MANIFEST) or _is_corpus(path):
        return override({"dataset_reader": {"type": "corpus", "path": str(path)}}, overrides)
    folder = path if path.is_dir() else path.parent
    if path in (folder, folder / "config.json") and is_stamped("run", folder / META):
        return override(read_run_config(folder), overrides)
    files = [path / f"config{suffix}" for suffix in SUFFIXES] if path.is_dir() else [path]
    if any(file.is_file() and file.suffix.lower() in SUFFIXES for file in files):
        if path.is_dir():
            refuse_untrusted(load_any_config(path, allow_unset=True), find_config(path))
        return load_any_config(path, overrides)
    return override({"dataset_reader": _dump_reader(path)}, overrides)


def _is_corpus(path: Path) -> bool:
    if path.is_dir():
        return (path / ARTICLES).is_file()
    if path.suffix.lower() == ".json":  # which a config can be too
        with contextlib.suppress(DataError):
            corpus = Corpus(path)
            return any(corpus.parse(line.raw) for line in corpus.lines())
    return path.suffix.lower() in (".jsonl", ".ndjson")


def _dump_reader(path: Path) -> dict[str, Any]:
    try:
        # A folder may be the database's own, and is then known by its name.
        databases = Dump(path, path.resolve().name, ()).survey().databases
    except DataError as error:
        raise TellError(f"{path} is no corpus, config or whole dump. {_MEND} As a dump: {error}") from error
    found = [layout.name for layout in LAYOUTS if layout.name in databases]
    if len(found) > 1:
        raise TellError(f"{path} has {' and '.join(found)}. Give a config whose dataset_reader names one.")
    if not found:
        raise TellError(f"{path}: there is no corpus here. {_MEND}")
    whole = {"eval_limit": None} if found == ["goodnews"] else {}
    return {"type": found[0], "path": str(path)} | whole
