"""The one path from an example to its caption, for trained models and for rules alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tell.config import Registrable
from tell.data import Example
from tell.encoders.features import FeatureSource, extract_all
from tell.generation import Search
from tell.model import Model


@dataclass(frozen=True)
class Caption:
    text: str
    alternatives: tuple[str, ...] = ()
    """The next best, from a search that gives several."""


class Captioner(Registrable):
    """One that is registered can be given to `tell evaluate` by name, in place of a model."""

    def caption(self, examples: Sequence[Example]) -> list[Caption]:
        raise NotImplementedError


class ModelCaptioner(Captioner):
    def __init__(self, model: Model, sources: Mapping[str, FeatureSource], search: Search) -> None:
        self.model, self.sources, self.search = model, sources, search

    def caption(self, examples: Sequence[Example]) -> list[Caption]:
        found = self.model.eval().generate(examples, extract_all(self.sources, examples), self.search)
        return [
            Caption(best, tuple(dict.fromkeys(each for each in others if each != best)))
            for best, *others in found
        ]
