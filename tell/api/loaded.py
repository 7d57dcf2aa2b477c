"""A model that is ready to caption."""

from collections.abc import Sequence
from pathlib import Path

from tell.api.requests import Request
from tell.api.results import Result


class LoadedModel:
    name: str
    """As it was given to `load`."""
    needs_pixels: bool
    """False for a captioner that reads only the text, such as `extractive`."""
    batch_size: int

    def run(self, requests: Sequence[Request]) -> list[Result]:
        """A result for each request, in order. A bad one gets an `error`, and stops no other.

        Any thread may call it. It fetches nothing, and reads no photo but each request's `image`.
        """
        raise NotImplementedError


def load(
    model: str | Path = "extractive",
    *,
    overrides: str = "",
    weights: str | Path | None = None,
    include_package: Sequence[str] = (),
    device: str = "auto",
    batch_size: int | None = None,
) -> LoadedModel:
    raise NotImplementedError
