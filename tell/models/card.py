"""A run's model card: the README.md that the Hugging Face hub shows beside model.tar.gz."""

import hashlib
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from tell.common.errors import TellError
from tell.common.files import atomic, read_json_object
from tell.encoders.frozen import CATALOGUE
from tell.models.archive import SavedRun

logger = logging.getLogger(__name__)

_HUB = "https://huggingface.co/"
_LOCAL = "(local)"
_PATH = re.compile(r"""(?<![^\s:=|'"(\[])(?:~?/|\.\.?/|[A-Za-z]:\\)[^\s|'")\]]+""")
_PRIVATE_KEYS = ("mongo_host", "base_url")
_DATA = {
    "corpus": "a corpus that is not published with it",
    "nytimes": "NYTimes800k",
    "goodnews": "GoodNews",
    "synthetic": "synthetic articles and drawings, which teach it nothing of real photos",
}
_SEAL = "\n<!-- Written by tell, which leaves this file alone once it is edited. {} -->\n"
_TEXT = """\
# A news photo captioner

It writes a caption from a photo and its article, and was trained with `tell` {version}.

```python
import tell

model = tell.load("OWNER/NAME")  # this repository, or the path of model.tar.gz
print(model.caption("story.txt", "photo.jpg"))
```

Its captions are drafts for an editor. It takes names from the article, and can name the wrong person.
{plugins}
## Training

It was trained on {data}{start}.

| Examples seen | Steps | Epoch kept |
|---|---|---|
| {examples:,} | {steps:,} | {epoch} |

## Base models

These are named in the archive, and are fetched when it is loaded. Their licences, and the terms of the
training data, bind the use of this model too.

| Model | Licence |
|---|---|
{bases}

## Scores

{scores}

## Config

Places on the trainer's machine are left out.

````yaml
{config}````
"""


class _Evaluation(NamedTuple):
    name: str
    values: dict[str, float]
    signature: str


def write_card(folder: Path) -> None:
    """From a finished run's config, metrics and scores. A card that a person has edited stays as it is."""
    run = SavedRun(folder)
    if not run.metrics.is_file() or run.card.is_symlink():
        return
    if run.card.exists() and not _is_sealed(run.card.read_bytes().decode(errors="replace")):
        logger.info("%s has been edited, so it is not renewed.", run.card)
        return
    text = _card(run)
    with atomic(run.card) as temporary:
        temporary.write_bytes((text + _SEAL.format(_digest(text))).encode())


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _is_sealed(card: str) -> bool:
    text = card.rpartition(_SEAL.partition("{")[0])[0]
    return card == text + _SEAL.format(_digest(text))


def _card(run: SavedRun) -> str:
    config, meta, metrics = read_json_object(run.config), run.read_meta(), read_json_object(run.metrics)
    names = dict.fromkeys(str(label).partition(": ")[2] for label in meta.get("pretrained", {}))
    bases = dict(_base_model(_public(name)) for name in names)
    validation = {
        key.removeprefix("best_validation_"): each
        for key, each in metrics.items()
        if re.fullmatch("best_validation_.*loss", key) and each is not None
    }
    scores = list(_scores(run))
    results = list(map(_result, scores))
    header = {
        "library_name": "tell",
        "pipeline_tag": "image-to-text",
        "tags": ["image-captioning", "news"],
        "base_model": [name for name in bases if re.fullmatch(r"[\w.-]+/[\w.-]+", name)],
        "model-index": [{"name": run.path.absolute().name, "results": results}] if results else None,
    }
    tables = [
        _table(f"**On `{each.name}`**", each.values) + f"\n\nSignature: `{each.signature}`" for each in scores
    ]
    if validation:
        tables.append(
            _table("**Validation**, at the epoch kept. The caption's loss is in bits a token.", validation)
        )
    reader = config["dataset_reader"]["type"]
    modules = ", ".join(dict.fromkeys(f"`{each.module}`" for each in run.plugins()))
    text = _TEXT.format(
        version=meta.get("tell_version"),
        plugins=modules and f"\nIt was trained with plugins, which loading it may need: {modules}.\n",
        data=_DATA.get(reader, f"the articles of the reader `{reader}`"),
        start=", starting from another trained model" if config.get("start_from") else "",
        examples=metrics["examples"],
        steps=metrics["steps"],
        epoch=metrics["best_epoch"] + 1,
        bases="\n".join(f"| `{name}` | {licence} |" for name, licence in bases.items()) or "| None | |",
        scores="\n\n".join(tables + ["It has not been scored on a test split."] * (not scores)),
        config=yaml.safe_dump(_public(config), sort_keys=False, allow_unicode=True, default_flow_style=None),
    )
    front = yaml.safe_dump({key: each for key, each in header.items() if each}, sort_keys=False)
    return f"---\n{front}---\n\n{text}"


def _base_model(name: str) -> tuple[str, str]:
    """Its full name, and its licence."""
    for each in CATALOGUE:
        if name in (each.name, each.name.removeprefix("timm/"), each.name.partition("/")[0]):
            full_name = each.name if each.source.startswith(_HUB) else name
            return full_name, each.licence or "Not known: see its source"
    return name, "Not known: see its source"


def _scores(run: SavedRun) -> Iterator[_Evaluation]:
    files = [*sorted(run.path.glob("scores*.json")), *sorted(run.path.glob("evaluations/*/scores*.json"))]
    for file in (each for each in files if ".old-" not in each.name):
        try:
            content = read_json_object(file)
        except TellError as error:
            logger.warning("The model card leaves out a file of scores. %s", error)
            continue
        # The scores of names are shares, which come with their counts.
        found = {
            key: each.get("percentage") if isinstance(each, dict) else each for key, each in content.items()
        }
        values = {key: round(each, 4) for key, each in found.items() if isinstance(each, float)}
        name = str(content.get("split", "test")) if file.parent == run.path else file.parent.name
        name += file.stem.removeprefix("scores")
        if values:
            yield _Evaluation(name, values, _PATH.sub(_LOCAL, str(content.get("signature"))))


def _result(scores: _Evaluation) -> dict[str, Any]:
    """An entry of the hub's `model-index`."""
    return {
        "task": {"type": "image-to-text"},
        "dataset": {"name": scores.name, "type": "news-captions"},
        "metrics": [{"type": key, "value": each} for key, each in scores.values.items()],
    }


def _table(title: str, values: dict[str, float]) -> str:
    rows = (f"| `{key}` | {each:.4f} |" for key, each in values.items())
    return "\n".join([title, "", "| Score | Value |", "|---|---|", *rows])


def _public(value: Any) -> Any:
    """A config or a part of one, without the paths and servers that it names."""
    if isinstance(value, dict):
        return {key: _LOCAL if key in _PRIVATE_KEYS else _public(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_public, value))
    is_path = isinstance(value, str) and (_PATH.match(value) or ("/" in value and os.path.exists(value)))
    return _LOCAL if is_path else value
