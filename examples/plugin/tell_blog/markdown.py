"""A reader for a folder of Markdown posts with YAML front matter, as Hugo and Jekyll keep them."""

import json
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml
from markdown_it import MarkdownIt
from markdown_it.token import Token

from tell.common import TellError
from tell.data import Article, DatasetReader, Paragraph, Photo

_FRONT_MATTER = re.compile(r"\A---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)


@DatasetReader.register("markdown")
class MarkdownReader(DatasetReader):
    """A photo is `![alt](file "caption")`. Without the quoted part, the alt text is its caption.

    Args:
        path: The folder of posts. Photos whose paths start with / are found from here.
        held_out: The share of posts for validation, and as many again for testing.
    """

    def __init__(self, path: Path, held_out: float = 0.1) -> None:
        self.path, self.held_out = path, held_out

    def read(self) -> Iterator[Article]:
        files = sorted(self.path.rglob("*.md"))
        if not files:
            raise TellError(f"{self.path}: there are no .md files here. Correct dataset_reader.path.")
        for file in files:
            fields, text = _read_post(file)
            name, title = file.relative_to(self.path).as_posix(), fields.pop("title", None)
            body = list(self._body(text, file.parent))
            # The rest of the front matter goes in `extra`, where an encoder can find it.
            yield Article(body, title=title, id=name, split=self._split(name), extra=fields)

    def _body(self, text: str, folder: Path) -> Iterator[Paragraph | Photo]:
        for block in MarkdownIt().parse(text):
            tokens = block.children or []
            if words := _plain(tokens):
                yield Paragraph(words)
            for image in (token for token in tokens if token.type == "image"):
                source = unquote(str(image.attrs["src"]))
                path = self.path / source[1:] if source.startswith("/") else folder / source
                yield Photo(path, caption=str(image.attrs.get("title", "")) or _plain(image.children) or None)

    def _split(self, name: str) -> str:
        """By the post's name alone, so that adding posts moves none between splits."""
        draw = zlib.crc32(name.encode()) / 2**32
        return "test" if draw < self.held_out else "valid" if draw < 2 * self.held_out else "train"


def _read_post(file: Path) -> tuple[dict[str, Any], str]:
    raw = file.read_bytes()
    try:
        text = raw.decode(json.detect_encoding(raw)).replace("\r\n", "\n")
        if not (front := _FRONT_MATTER.match(text)):
            return {}, text
        # BaseLoader builds only text, lists and mappings, so a title such as 1984 stays text.
        return dict(yaml.load(front[1], yaml.BaseLoader) or {}), text[front.end() :]
    except (ValueError, TypeError, yaml.YAMLError) as error:
        raise TellError(f"{file}: this is not UTF-8 with valid front matter. Mend it: {error}") from error


def _plain(tokens: Sequence[Token] | None) -> str:
    """Leaves out images: a caption that got into the article would give the model its answer."""
    kinds = ("text", "text_special", "code_inline", "softbreak", "hardbreak")
    return "".join(
        " " if token.type.endswith("break") else token.content
        for token in tokens or []
        if token.type in kinds
    ).strip()
