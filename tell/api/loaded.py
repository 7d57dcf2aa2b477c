"""A model that is ready to caption."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, overload

import torch

from tell.api.pipeline import Pipeline
from tell.api.requests import Pending, Request, RequestMaker, failed
from tell.api.results import Result
from tell.common.errors import DataError, TellError
from tell.common.runtime import pick_device
from tell.config import import_plugins
from tell.data.corpus import ARTICLES
from tell.data.hints import Hints
from tell.data.images import may_read_pixels
from tell.data.prompt import read_style
from tell.ingest.photos.metadata import MetadataReader
from tell.ingest.stories import ArticleLike, ImageLike, StoryReader, names_a_file
from tell.resolver import DEFAULT_MODEL, ModelOptions, resolve_model

_BATCH_SIZE = 8


class LoadedModel:
    """What `tell.load` gives. Any thread may use it.

    Attributes:
        name: As it was given to `load`.
        needs_pixels: False for a captioner that reads only the text, such as `extractive`.
        has_prompt: True for a language model, which can take a style and write alt text.
        batch_size: How many photos it takes on at once.
    """

    def __init__(
        self, name: str, pipeline: Pipeline, batch_size: int, identity: Callable[[], Any] = lambda: None
    ) -> None:
        """`identity` gives all that decides its captions."""
        self.name, self.batch_size, self.identity, self.pipeline = name, batch_size, identity, pipeline
        self.needs_pixels, self.has_prompt = pipeline.captioner.needs_pixels, pipeline.prompt is not None

    @property
    def usage(self) -> dict[str, int] | None:
        """A chat model's `prompt_tokens`, `completion_tokens`, `requests` and `cached` replies so far."""
        usage = self.pipeline.captioner.token_usage
        return None if usage is None else dict(usage)

    def __repr__(self) -> str:
        return f"tell.load({self.name!r})"

    @overload
    def caption(
        self, article: ArticleLike | None, image: ImageLike | None = None, **options: Any
    ) -> Result: ...

    @overload
    def caption(
        self,
        article: ArticleLike | Sequence[ArticleLike | None] | None,
        image: ImageLike | Sequence[ImageLike | None] | None = None,
        **options: Any,
    ) -> list[Result]: ...

    def caption(  # type: ignore[misc]
        self,
        article: Any,
        image: Any = None,
        *,
        title: str | None = None,
        names: str | Sequence[str] = (),
        place: str | None = None,
        date: str | None = None,
        hints: Sequence[Hints] | None = None,
        metadata: bool = True,
        style: str | os.PathLike[str] | None = None,
        alt_text: bool = False,
        attention: bool = False,
        download: bool = True,
        allow_hosts: Sequence[str] = (),
    ) -> Result | list[Result]:
        """Captions one photo, and raises TellError if it cannot. With a list for either argument, it gives a
        list, in which a photo that failed has an `error`.

        Args:
            article: Its text, a text file, a saved page, a URL or an `Article`. None if there is no story.
            image: A file, a URL, a file's bytes or a PIL image. By default, the article's first photo.
            title: The headline, if it is not the text's first line.
            names: Who is in the photo, in order. They, the `place` and the `date` come out in the caption,
                or else are in the result's `missing_hints`.
            hints: For each photo, its own. They come before `names`, `place` and `date`.
            metadata: Whether hints that are not given are read from the photo's file.
            style: For a model that `has_prompt`: `plain`, `ap`, a text file or the desk's own words.
            alt_text: For such a model too: also says what is visible.
            attention: Also says what was read, and what each word was drawn from.
            download: If false, nothing is fetched.
            allow_hosts: Those outside the public internet that an article's photos may be fetched from.
        """
        lists = [each for each in (article, image) if isinstance(each, list | tuple)]
        if len({len(each) for each in lists}) > 1:
            raise DataError(
                f"There are {len(article)} articles and {len(image)} photos. Give as many of each, or one "
                "article for all the photos."
            )
        images = image if isinstance(image, list | tuple) else [image] * (len(article) if lists else 1)
        with StoryReader(download, allow_hosts) as stories:
            maker = self._maker(stories, Hints(names, place, date), metadata, style, alt_text, attention)

            def of_one_story(story: Any, own: Sequence[Any]) -> list[Pending]:
                is_blank = self.has_prompt and isinstance(story, str) and not story.strip()
                return maker.for_images(None if is_blank else story, own, title)

            def or_failure(story: Any, own: Any) -> list[Pending]:
                try:
                    return of_one_story(story, [own])
                except TellError as error:
                    return [failed(error)]

            if isinstance(article, list | tuple):
                photos: Iterable[Pending] = chain.from_iterable(map(or_failure, article, images))
            else:
                photos = of_one_story(article, images)
            results = list(self.stream(_with_hints(photos, len(images), hints)))
        if not lists and results[0].error:
            raise DataError(results[0].error)
        return results if lists else results[0]

    def caption_article(
        self,
        article: ArticleLike,
        *,
        title: str | None = None,
        names: str | Sequence[str] = (),
        place: str | None = None,
        date: str | None = None,
        hints: Sequence[Hints] | None = None,
        metadata: bool = True,
        style: str | os.PathLike[str] | None = None,
        alt_text: bool = False,
        attention: bool = False,
        download: bool = True,
        allow_hosts: Sequence[str] = (),
    ) -> list[Result]:
        """Captions every photo of a page or an `Article`. One that cannot be had gets an `error`.

        The options are those of `caption`.
        """
        with StoryReader(download, allow_hosts) as stories:
            maker = self._maker(stories, Hints(names, place, date), metadata, style, alt_text, attention)
            photos = maker.for_story(article, title)
            return list(self.stream(_with_hints(photos, len(photos), hints)))

    def run(self, requests: Sequence[Request]) -> list[Result]:
        """A result for each request, in order. A bad one gets an `error`, and stops no other.

        It fetches nothing, and reads no photo but each request's `image`.
        """
        return list(self.stream(map(Pending, requests)))

    def check(self, text: str, request: Request) -> Result:
        """The `names`, `missing_hints` and `flags` of any caption, such as one that an editor has changed.

        It reads no photo, and does not wait for a batch that is being captioned.
        """
        return self.pipeline.check(text, request)

    def stream(self, photos: Iterable[Pending]) -> Iterator[Result]:
        """A result for each, in order, with only one batch of photos in memory. It is not public."""
        photos = iter(photos)
        while batch := list(islice(photos, self.batch_size)):
            yield from self.pipeline.run(batch)

    def _maker(
        self,
        stories: StoryReader,
        hints: Hints,
        metadata: bool,
        style: str | os.PathLike[str] | None,
        alt_text: bool,
        attention: bool,
    ) -> RequestMaker:
        is_own_words = isinstance(style, str) and " " in style and not names_a_file(style)
        words = str(style) if is_own_words else read_style(style) if style else None
        self.pipeline.check_options(words, alt_text)
        return RequestMaker(
            stories, hints, attention, words, alt_text, MetadataReader() if metadata else None
        )


def _with_hints(photos: Iterable[Pending], count: int, hints: Sequence[Hints] | None) -> Iterable[Pending]:
    if hints is None:
        return photos
    hints = hints if isinstance(hints, list | tuple) else [hints]  # type: ignore[list-item]
    if len(hints) != count or not all(isinstance(each, Hints) for each in hints):
        raise DataError(f"hints must be a list with a tell.api.Hints for each of the {count} photos.")
    return (
        each._replace(request=replace(each.request, hints=own.over(each.request.hints)))
        for each, own in zip(photos, hints, strict=True)
    )


def load(
    model: str | os.PathLike[str] = DEFAULT_MODEL,
    *,
    overrides: str | Mapping[str, Any] = "",
    weights: str | os.PathLike[str] | None = None,
    include_package: Sequence[str] = (),
    device: str = "auto",
    batch_size: int | None = None,
    style: str | os.PathLike[str] | None = None,
    language: str | None = None,
    examples: str | os.PathLike[str] | None = None,
    base_url: str | None = None,
) -> LoadedModel:
    """
    Args:
        model: `default`, which comes with tell, `chat:NAME`, `vlm:NAME`, a model.tar.gz, a run folder, a
            config, a name on the Hugging Face hub, or `extractive`.
        overrides: Changes to its config, as a mapping, or in JSON or Jsonnet.
        weights: A file to use in place of its own.
        include_package: Plugins to import.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        style: For a model with a prompt: `plain`, `ap`, or a text file of the desk's own words.
        language: For one too, such as `German`. By default, the article's.
        examples: For one too: a corpus, a few of whose training captions it is shown.
        base_url: The server of `chat:NAME`. By default, `$OPENAI_BASE_URL`.
    """
    if batch_size is not None and batch_size < 1:
        raise TellError(f"batch_size must be 1 or more, and not {batch_size}.")
    import_plugins([include_package] if isinstance(include_package, str) else include_package)
    overrides = overrides if isinstance(overrides, str) else json.dumps(dict(overrides), default=os.fspath)
    name, chosen = os.fspath(model), pick_device(device)
    options = ModelOptions(overrides, Path(weights) if weights else None, style, language, examples, base_url)
    with torch.random.fork_rng(devices=[]):  # building a model seeds torch, which is the caller's
        # A corpus that is never opened stands in for the training data, whose reader may not be installed.
        system = resolve_model(name, options, data=Path(ARTICLES))
        captioner = system.captioner(chosen)
    stored: dict[str, str] = {}
    if trained := system.model:
        for context, each in trained.model.extractors.items():
            if each.stored and not each.networks():
                stored[context] = each.stored.name
        parts = (system.window, trained.model, trained.recipe.search)
        captioner.needs_pixels = any(map(may_read_pixels, parts))
    pipeline = Pipeline(captioner, system.window, stored)
    return LoadedModel(name, pipeline, batch_size or system.batch_size or _BATCH_SIZE, system.identity)
