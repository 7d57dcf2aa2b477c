"""Finds the config that a user names: a file of their own, or else an experiment that comes with tell."""

import difflib
import os
from pathlib import Path

from tell.common.errors import ConfigurationError
from tell.common.files import typed_path

# Path's own tests raise for a name that is too long.


YAML_SUFFIXES = (".yaml", ".yml")
SUFFIXES = (*YAML_SUFFIXES, ".jsonnet", ".json")
RUNS = Path("runs")

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel holds them inside the package, and a checkout beside it.
EXPERIMENTS = _PACKAGE / "expt" if (_PACKAGE / "expt").is_dir() else _PACKAGE.parent / "expt"
_SHIPPED_SUFFIXES = (".yaml", ".jsonnet")  # as in pyproject.toml. The JSON files there are of runs.
_NEAR_NAMES = 4


def experiments() -> dict[str, Path]:
    """The shipped configs, by names such as `corpus/best` and `nytimes/4_no_image`."""
    files = (file for suffix in _SHIPPED_SUFFIXES for file in EXPERIMENTS.rglob(f"*{suffix}"))
    return dict(sorted((_name_of(file.relative_to(EXPERIMENTS)), file) for file in files))


def match_config(given: str | Path, folder: Path = Path(), asking: Path | None = None) -> Path | None:
    """A name may leave out the suffix or `/config.yaml`, and a shipped one may start with `expt/`.

    A file that is `asking` for its own name means the shipped experiment, if there is one.
    """
    own = _config_at(typed_path(str(given), folder))
    if own and asking and own.samefile(asking):
        return _shipped(given) or own
    return own or _shipped(given)


def find_config(given: Path) -> Path:
    if config := match_config(given):
        return config
    if os.path.isfile(given / "articles.jsonl"):
        raise ConfigurationError(
            f"{given} is a corpus, and no config. To use it: TELL_CORPUS={given} tell train corpus/vlm"
        )
    raise ConfigurationError(
        f"{given}: there is no config here. Give a YAML or Jsonnet file, {or_name(given)}"
    )


def or_name(wrong: str | Path) -> str:
    """The end of a sentence that offers the shipped experiments which are nearest to a wrong name."""
    names, wanted = list(experiments()), _name_of(_below_expt(wrong)).lower()[:200]
    near = [name for name in names if f"/{wanted}" in f"/{name}"]
    near = near or difflib.get_close_matches(wanted, names, _NEAR_NAMES)
    if near:
        return f"or the name of a shipped experiment. Did you mean {', '.join(near)}?"
    return (
        "or the name of a shipped experiment, such as sample, corpus/best or nytimes/9_transformer_objects."
    )


def default_run_folder(given: Path) -> Path:
    """`serialization` beside the user's own config. A shipped one's run goes to `runs/NAME` here."""
    own = _config_at(typed_path(str(given)))
    if own and not own.resolve().is_relative_to(_PACKAGE / "expt"):
        return own.parent / "serialization"
    return RUNS / _name_of(find_config(given).resolve().relative_to(EXPERIMENTS))


def find_table(given: Path) -> Path:
    """A folder with a folder for each row: the user's own, or a shipped one such as `nytimes`."""
    rows = (file.parent for file in experiments().values() if file.stem == "config")
    tables = {row.parent.relative_to(EXPERIMENTS).as_posix() for row in rows} - {"."}
    if os.path.isdir(given) and any(given.glob("*/config.*")):
        return given
    if (name := _below_expt(given).as_posix()) in tables:
        return EXPERIMENTS / name
    raise ConfigurationError(
        f"{given} has no <row>/config.yaml. Give a folder that has, or a shipped table: "
        f"{', '.join(sorted(tables))}."
    )


def _config_at(path: Path) -> Path | None:
    if os.path.exists(path) and not os.path.isdir(path):
        return path
    candidates = [
        *(path / f"config{each}" for each in SUFFIXES),
        *(Path(f"{path}{each}") for each in SUFFIXES),
    ]
    return next(filter(os.path.isfile, candidates), None)


def _shipped(given: str | Path) -> Path | None:
    name = _below_expt(given)
    config = None if name.is_absolute() or ".." in name.parts else _config_at(EXPERIMENTS / name)
    return config if config and config.suffix in _SHIPPED_SUFFIXES else None


def _below_expt(given: str | Path) -> Path:
    path = Path(str(given).replace("\\", "/"))
    return Path(*path.parts[1:]) if path.parts[:1] == ("expt",) else path


def _name_of(file: Path) -> str:
    bare = file.with_suffix("") if file.suffix in SUFFIXES else file
    return (bare.parent if bare.name == "config" else bare).as_posix()
