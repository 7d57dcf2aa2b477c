"""From what a user types to a run, an archive, a config, a corpus or a built-in captioner, for every command.

`locate` says what a path is. `open_data` leads on to its corpus, and `resolve_model` to its captioner.
Only the way to a model imports torch.
"""

import logging
import os
import re
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from tell.common.errors import DataError, TellError, suggest
from tell.common.formats import META, NAME_COUNTERS, is_stamped
from tell.common.hub import hub_file, is_cached
from tell.config import build, files_read, paths_in, resolve
from tell.config.experiments import SUFFIXES, default_run_folder, experiments, match_config, or_name
from tell.config.parsing import apply_overrides, override
from tell.config.registry import without_imports
from tell.config.schema import section_of, takes_key
from tell.config.trust import read_run_config, refuse_untrusted
from tell.data import DatasetReader, Window
from tell.data.corpus import ARTICLES, MANIFEST, Corpus
from tell.data.dumps.layouts import LAYOUTS
from tell.data.dumps.mongo import Dump
from tell.data.example import LeadWindow
from tell.data.prompt import prompt_of, read_style, template_fields
from tell.data.readers import ReleaseReader
from tell.reference.original_configs import load_any_config

if TYPE_CHECKING:
    import torch

    from tell.models.captioner import Captioner
    from tell.models.loading import TrainedModel

logger = logging.getLogger(__name__)

_ARCHIVE = "model.tar.gz"
DEFAULT_MODEL = "default"
DEFAULT_ARCHIVE = Path(__file__).parent / "models" / "default" / _ARCHIVE
"""The model that comes with the package. Its card lies beside it."""

_USUAL_FOLDERS = ("runs", "expt")  # so that a command run in the wrong place loads no stranger's model
_HUB_NAME = re.compile(r"(?P<scheme>hf:/)?(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\S+))?")
_LINES_TRIED = 20  # to tell a corpus from other JSON
_DATA_REMEDY = (
    f"Give a folder with an {ARTICLES}, a config, a run, or a dump of NYTimes800k or GoodNews. "
    "`tell ingest` makes a corpus of other data."
)
_DOWNLOAD = (
    "The default model is built on %s, which is now downloaded from the Hugging Face hub, once (1 GB). The "
    "model `extractive` needs no download, but only quotes the article."
)
_VLM = "vlm"


class Target(NamedTuple):
    """What a path stands for. `other` exists, and may be a corpus, a dump or an oddly named archive."""

    kind: Literal["run", "archive", "config", "weights", "other", "missing"]
    path: Path
    is_users_own: bool = False
    """Whether the user named this very config. Any other may be someone else's, and so imports nothing."""

    def read_config(self, overrides: str = "", allow_unset: bool = False) -> dict[str, Any]:
        """Of a run, an archive or a config."""
        if self.kind == "run":
            return override(read_run_config(self.path), overrides)
        if self.kind == "archive":
            from tell.models.archive import read_archive

            return override(read_archive(self.path).config, overrides)
        if not self.is_users_own:
            refuse_untrusted(load_any_config(self.path, allow_unset=True, trusted=False), self.path)
        return load_any_config(self.path, overrides, allow_unset=allow_unset, trusted=self.is_users_own)


def locate(path: Path) -> Target:
    """A path that does not exist may name a config without its suffix, or a shipped experiment."""
    if not os.path.exists(path):
        return Target("config", config, True) if (config := match_config(path)) else Target("missing", path)
    folder = path if path.is_dir() else path.parent
    if path in (folder, folder / "config.json") and is_stamped("run", folder / META):
        return Target("run", folder)
    if path.is_dir():
        if (path / _ARCHIVE).is_file():
            return Target("archive", path / _ARCHIVE)
        config = match_config(path)
        if config and config.suffix == ".jsonnet" and is_stamped("run", path / "serialization" / META):
            return Target("run", path / "serialization")  # since Jsonnet is a program, and is not run unasked
        return Target("config", config) if config else Target("other", path)
    if path.suffix.lower() in SUFFIXES:
        return Target("config", path, True)
    if path.suffix.lower() in (".th", ".pt", ".pth", ".safetensors"):
        return Target("weights", path)
    return Target("archive" if path.name.endswith(".tar.gz") else "other", path)


def is_corpus(path: Path) -> bool:
    """By its content, since a config and a file of references can be JSON too."""
    if path.is_dir():
        return is_stamped("corpus", path / MANIFEST) or (path / ARTICLES).is_file()
    if path.is_file() and path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        with suppress(DataError):
            corpus = Corpus(path)
            for line in islice(corpus.lines(), _LINES_TRIED):
                with suppress(DataError):
                    return bool(corpus.parse(line.raw))
    return path.name == ARTICLES


def corpus_files(corpus: Corpus) -> list[Path]:
    """What no output may replace. Its folder may also hold runs and results."""
    parts = (MANIFEST, NAME_COUNTERS, "duplicates.jsonl", "images", "features", "faces.npy", "objects.npy")
    return [corpus.file, *(corpus.folder / name for name in parts)]


class OpenedData(NamedTuple):
    corpus: Corpus
    config: dict[str, Any]
    """That led to it. It has at least a `dataset_reader`."""
    is_synthetic: bool
    is_users_own: bool
    """As in `Target`."""


def open_data(path: Path, overrides: str = "") -> OpenedData:
    """A corpus itself, that of a run, an archive or a config, or one of the paper's dumps."""
    target = locate(path)
    if target.kind == "missing":
        raise DataError(f"{path}: there is no such file or folder, so no corpus here. {_DATA_REMEDY}")
    is_plain = is_corpus(path) or path.suffix.lower() in (".jsonl", ".ndjson")
    if target.kind in ("run", "archive", "config") and not is_plain:
        config, is_users_own = target.read_config(overrides), target.is_users_own
    else:
        section = {"type": "corpus", "path": str(path)} if is_plain else _dump_reader(path)
        config, is_users_own = override({"dataset_reader": section}, overrides), True
    if "dataset_reader" not in config:
        raise DataError(f"{path}: this config has no dataset_reader. {_DATA_REMEDY}")
    with nullcontext() if is_users_own else without_imports():
        reader = build(DatasetReader, config["dataset_reader"], "dataset_reader")
    if isinstance(reader, ReleaseReader):
        reader.needs_images = False
    return OpenedData(reader.corpus(), config, reader.synthetic, is_users_own)


def _dump_reader(path: Path) -> dict[str, Any]:
    try:
        # A folder may be the database's own, and is then known by its name.
        databases = Dump(path, path.resolve().name, ()).survey().databases
    except DataError as error:
        raise DataError(
            f"{path} is no corpus, config or whole dump. {_DATA_REMEDY} As a dump: {error}"
        ) from error
    found = [layout.name for layout in LAYOUTS if layout.name in databases]
    if len(found) > 1:
        raise DataError(f"{path} has {' and '.join(found)}. Give a config whose dataset_reader names one.")
    if not found:
        raise DataError(f"{path}: there is no corpus here. {_DATA_REMEDY}")
    return {"type": found[0], "path": str(path)} | ({"eval_limit": None} if found == ["goodnews"] else {})


def reads_release(reader: Any) -> bool:
    """Whether this `dataset_reader` section is for one of the paper's data sets."""
    return isinstance(reader, dict) and any(reader.get("type") == layout.name for layout in LAYOUTS)


def _reader_for(data: Path, own: Any) -> dict[str, Any]:
    """A corpus is read as one. Anything else goes to the model's `own` reader, if that takes a `path`."""
    if reads_release(own):
        is_own = data.suffix.lower() != ".jsonl"
    else:
        is_own = isinstance(own, dict) and "path" in own and data.name != ARTICLES
    return (own if is_own and not (data / ARTICLES).exists() else {"type": "corpus"}) | {"path": str(data)}


def model_path(typed: str) -> Path:
    """A folder of the user's that has the default model's name is given as ./default."""
    return DEFAULT_ARCHIVE if typed == DEFAULT_MODEL else Path(os.path.expanduser(typed))  # noqa: PTH111 (never raises)


def load_model(
    source: Path, weights: Path | None = None, overrides: str = "", data: Path | None = None
) -> "TrainedModel":
    """From a run, an archive, a config with weights, or a name on the Hugging Face hub.

    `weights` and `data` replace the model's own.
    """
    from tell.encoders.frozen import read_weights
    from tell.models.archive import SavedModel, SavedRun, read_archive
    from tell.models.loading import TrainedModel
    from tell.models.model import Recipe

    kind, path, is_users_own = target = _locate_model(source, weights)
    run = None
    if kind == "archive":
        saved = read_archive(path)
        config = override(saved.config, overrides)
    elif kind == "run":
        run = SavedRun(path)
        config = override(run.read_config(), overrides)
    else:
        config = target.read_config(overrides, allow_unset=data is not None)
        weights = weights or _original_weights(path.parent)
        saved = SavedModel(config, {}, {})
        if not weights:
            run = SavedRun(path.parent if SavedRun(path.parent).is_run() else default_run_folder(source))
    reader = _reader_for(data, config.get("dataset_reader")) if data else None
    if is_users_own:  # so it may import what it names
        resolve(Recipe, config | ({"dataset_reader": reader} if reader else {}))
    if run:
        if not weights and not run.best_weights.is_file():
            raise TellError(
                f"{run.path} has no trained weights. Train for an epoch first, or give a file with -m."
            )
        if not weights and not run.archive.exists():
            logger.warning("%s has not finished training. This is its best epoch so far.", run.path)
        saved = run.read_model(config, weights)
    elif weights:
        # Weights that lie in a run were trained on its photos and with its tokeniser.
        if (home := SavedRun(weights.parent)).is_run():
            origins = home.read_origins(config)
            saved = saved._replace(photos=origins.photos, tokenizers=origins.tokenizers)
        saved = saved._replace(weights=read_weights(weights))
    return TrainedModel(weights or (run.path if run else path), saved._replace(config=config), run, reader)


def _locate_model(source: Path, weights: Path | None) -> Target:
    """A run, an archive or a config."""
    target = locate(source)
    if target.kind == "missing":
        return Target("archive", _from_hub(source))
    if target.kind == "weights":
        raise TellError(f"{source} holds only weights. Give the config that trained them, with -m {source}.")
    if weights and (weights.is_dir() or weights.name.endswith(".tar.gz")):
        raise TellError(
            f"{weights} is no file of weights. Give one such as best.th or best.safetensors, or give a run "
            "folder or an archive as MODEL."
        )
    if target.kind == "other" and (source.is_dir() or is_corpus(source)):
        found = "is a corpus, and no model" if is_corpus(source) else "is not a run folder"
        raise TellError(f"{source} {found}. Give the folder that `tell train -s` wrote.")
    return Target("archive", source) if target.kind == "other" else target


def _from_hub(source: Path) -> Path:
    """A name whose owner is a folder here is a mistyped path, and is not sent anywhere."""
    missing = f"{source}: there is no such run folder, model archive or config"
    name = _HUB_NAME.fullmatch(source.as_posix())
    if source.parts[:1] in {Path(each).parts[:1] for each in experiments()}:
        raise TellError(f"{missing}. Give a path, {or_name(source)}")
    is_folder = name and (source.parts[0] in _USUAL_FOLDERS or Path(source.parts[0]).exists())
    looks_local = is_folder or source.suffix.lower() in (*SUFFIXES, ".gz", ".th")
    if not name or (looks_local and not name["scheme"]):
        built_in = {*_captioners().list_available(), DEFAULT_MODEL} - {"chat"}
        names = suggest(str(source), built_in).replace("Valid:", "Built-in names:")
        raise TellError(f"{missing}. {names} A language model is chat:NAME or vlm:NAME.")
    try:
        return hub_file(name["repository"], _ARCHIVE, name["revision"])
    except TellError as error:
        raise TellError(f"{missing} here. {error}") from error


def _original_weights(folder: Path) -> Path | None:
    """Where the original keeps its best epoch: under a config.yaml, and beside a run's config.json."""
    places = (folder / "serialization" / "best.th", folder / "best.th")
    has_our_run = any(is_stamped("run", place.with_name(META)) for place in places)
    return None if has_our_run else next((place for place in places if place.is_file()), None)


class ModelOptions(NamedTuple):
    overrides: str = ""
    weights: Path | None = None
    style: str | os.PathLike[str] | None = None
    language: str | None = None
    examples: str | os.PathLike[str] | None = None
    base_url: str | None = None


@dataclass
class System:
    """What a MODEL stands for. Its config has been checked, and a model's weights are not yet loaded."""

    window: Window
    model: "TrainedModel | None" = None
    registered: "Captioner | None" = None
    """In place of a model, such as `extractive` or `chat`."""
    has_own_data: bool = False
    """Whether its config names the corpus that it was trained on."""
    files: list[Path] = field(default_factory=list)
    """What it is made from, which no output may replace."""

    @property
    def trained(self) -> "TrainedModel | None":
        return self.model if self.has_own_data else None

    @property
    def batch_size(self) -> int | None:
        if self.model:
            return self.model.recipe.data_loader.micro_batch_size
        return self.registered.photos_at_once if self.registered else None

    def captioner(self, device: "torch.device") -> "Captioner":
        from tell.encoders.extractor import move_networks

        self._prompt_digest()  # which reads the examples, so that a bad corpus is no photo's error
        if self.model:
            return self.model.captioner(device)
        assert self.registered
        move_networks([self.registered, self.window], device)
        return self.registered

    def identity(self) -> list[Any]:
        """All that decides its captions, for a journal's key. Call it after `captioner`."""
        if own := self.registered:
            return [type(own), section_of(own), own.signature_fields(), own.resume_key(), self.window]
        return [self.model and self.model.identity(), self._prompt_digest()]

    def _prompt_digest(self) -> str | None:
        prompt = prompt_of(self.model.model if self.model else self.registered)
        return prompt.digest() if prompt else None


def resolve_model(typed: str, options: ModelOptions, data: Path | None = None) -> System:
    """`data` replaces a trained model's own corpus."""
    kind, name = _kind_and_name(typed)
    if kind and options.weights:
        raise TellError(f"{typed} has no weights. Leave out -m, --weights-file or weights=.")
    is_served = kind not in (None, _VLM) and "base_url" in _captioners().by_name(str(kind)).supplied_arguments
    if options.base_url and not is_served:
        raise TellError(
            f"{typed} is not behind a server. Leave out --base-url, or give the model as chat:NAME."
        )
    with files_read() as configs:
        if kind and kind != _VLM:
            system = _registered(typed, {"type": kind} | ({"name": name} if name else {}), options)
        else:
            system = _modelled(typed, name if kind else None, options, data)
    system.files += [*configs, *([Path(options.style)] if options.style else [])]
    if options.examples and is_corpus(Path(options.examples)):
        system.files += corpus_files(Corpus(Path(options.examples)))
    return system


def _captioners() -> "type[Captioner]":
    """The base class, with the built-in ones registered."""
    from tell.models import captioner, chat, extractive  # noqa: F401

    return captioner.Captioner


def _kind_and_name(typed: str) -> tuple[str | None, str]:
    """The kind is None for a saved model. A folder may be called `chat`, since that kind needs a name."""
    kind, colon, name = typed.partition(":")
    if colon and kind in (_VLM, "chat"):
        return kind, name
    is_registered = typed in _captioners().list_available() and not (typed == "chat" and Path(typed).exists())
    return typed if is_registered else None, ""


def _registered(typed: str, section: dict[str, Any], options: ModelOptions) -> System:
    """Every captioner takes a `window`, bar one whose constructor has its own use for that key."""
    base = _captioners()
    kind = base.by_name(section["type"])
    has_own_key = takes_key(kind, "window")
    defaults = {
        key: each for key, each in kind.default_sections.items() if key != "window" or not has_own_key
    }
    section = override(defaults | section, options.overrides)
    window = LeadWindow() if has_own_key else build(Window, section.pop("window", "lead"), "window")
    if prompt := _changed_prompt(typed, resolve(base, section), options):
        section["prompt"] = prompt
    supplied = {"base_url": options.base_url} if "base_url" in kind.supplied_arguments else {}
    return System(window, registered=build(base, section, "", **supplied), files=paths_in(section))


def _modelled(typed: str, pretrained: str | None, options: ModelOptions, data: Path | None) -> System:
    """A saved model, or with the name of a `pretrained` one, that as it is."""
    from tell.models.loading import UntrainedModel

    if pretrained is None:
        model = load_model(model_path(typed), options.weights, options.overrides, data)
    elif pretrained.strip():
        model = UntrainedModel.named(pretrained, options.overrides)
    else:
        raise TellError("vlm needs a model on the Hugging Face hub, or its folder. Write vlm:NAME.")
    if typed == DEFAULT_MODEL and not is_cached(base := model.config["model"].get("name", "")):
        logger.warning(_DOWNLOAD, base)
    if prompt := _changed_prompt(typed, model.config["model"], options):
        config = apply_overrides(model.saved.config, {"model.prompt": prompt})
        model = replace(model, saved=model.saved._replace(config=config))
    has_own_data = pretrained is None and model.source != DEFAULT_ARCHIVE
    return System(model.recipe.window, model, has_own_data=has_own_data, files=model.files())


def _changed_prompt(typed: str, resolved: dict[str, Any], options: ModelOptions) -> dict[str, Any] | None:
    """The `prompt` of a resolved section, with what the options ask for. None if they ask for nothing."""
    given = {"style": options.style, "language": options.language, "examples": options.examples}
    changes, prompt = {key: each for key, each in given.items() if each is not None}, resolved.get("prompt")
    for key in changes:
        if not isinstance(prompt, dict) or "template" not in prompt:
            raise TellError(
                f"{typed} has no prompt, so --{key} would change nothing. Leave it out, or use chat:NAME, "
                "vlm:NAME or a fine-tuned vision-language model."
            )
        if key not in template_fields(prompt["template"]):
            raise TellError(f"The prompt's template has no ${key}. Add that to it, or leave out --{key}.")
    if options.style is not None:
        changes["style"] = read_style(options.style)
    return {**prompt, **changes} if changes and prompt else None
