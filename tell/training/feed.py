"""Turns a dataset's indices into what the model takes.

Each example's store keys and caption ids are found once. One whose features are stored is then never parsed,
windowed or tokenised again, unless an encoder asks for it.
"""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from tell.data import Context, Example
from tell.data.context import Features
from tell.data.dataset import Dataset
from tell.data.passes import Measure
from tell.encoders.features import FeatureSource
from tell.encoders.filling import Repair, key_measure
from tell.model import Model

_Rows = dict[str, list[Features | None]]
_MOST_AHEAD = 2  # the batch that is about to be used, and the next


class Batch(NamedTuple):
    """The arguments of `Model.forward`."""

    examples: Sequence[Example]
    extracted: dict[str, Context]
    captions: list[list[int]]


class Feed:
    """Make it before filling the store, so that one pass over the dataset serves both.

    Attributes:
        lengths: (examples, 2), each passage's characters and each caption's target tokens.
    """

    def __init__(self, dataset: Dataset, sources: Mapping[str, FeatureSource], model: Model) -> None:
        self.dataset, self._sources = dataset, dict(sources)
        # Where photos may bring their own vectors, only the example can say whether one does.
        keyed = [name for name, source in sources.items() if not source.extractor.stored]
        measures = [_PASSAGE_LENGTH, _caption_ids(model), *(key_measure(sources[name]) for name in keyed)]
        passages, self._captions, *keys = dataset.columns("Indexing", measures)
        self._keys = dict(zip(keyed, keys, strict=True))
        targets = np.diff(self._captions.offsets) // np.dtype(np.intc).itemsize - 1
        self.lengths = np.stack([passages.data.view(np.intc), targets], axis=1)
        self._repair = Repair(self._sources, dataset)
        self._reader = ThreadPoolExecutor(1)
        self._ahead: dict[tuple[int, ...], Future[_Rows]] = {}

    def __len__(self) -> int:
        return len(self.dataset)

    def read_ahead(self, indices: Iterable[int]) -> None:
        """Starts to read a later batch's stored features, while the model works.

        Nothing is computed in that thread: a network that loads there would shift dropout's draws.
        """
        if (batch := tuple(indices)) not in self._ahead:
            self._ahead[batch] = self._reader.submit(self._read, batch)
        if len(self._ahead) > _MOST_AHEAD:
            self._ahead.pop(next(iter(self._ahead))).cancel()

    def batch(self, indices: Sequence[int]) -> Batch:
        ahead = self._ahead.pop(tuple(indices), None)
        stored = ahead.result() if ahead else self._read(indices)
        self._repair.run()
        examples = _Examples(self.dataset, indices)
        extracted = {
            name: _context(source, examples, stored.get(name) or [None] * len(indices))
            for name, source in self._sources.items()
        }
        return Batch(examples, extracted, [array("i", self._captions.row(each)).tolist() for each in indices])

    def _read(self, indices: Sequence[int]) -> _Rows:
        return {
            name: [self._sources[name].shelf.get(keys.row(index)) for index in indices]
            for name, keys in self._keys.items()
        }


class _Examples(Sequence[Example]):
    """Each is read from the corpus when it is first asked for."""

    def __init__(self, dataset: Dataset, indices: Sequence[int]) -> None:
        self._dataset, self._indices = dataset, indices
        self._read: dict[int, Example] = {}

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, place: int | slice) -> Any:
        if isinstance(place, slice):
            return [self[each] for each in range(len(self))[place]]
        if (index := self._indices[place]) not in self._read:
            self._read[index] = self._dataset[index].example
        return self._read[index]


def _context(source: FeatureSource, examples: Sequence[Example], stored: list[Features | None]) -> Context:
    others = iter(source.rows([examples[place] for place, row in enumerate(stored) if row is None]))
    return source.collate([row or next(others) for row in stored])


_PASSAGE_LENGTH = Measure(
    "passage length", lambda labelled, _: array("i", [len(labelled.example.passage.text)]).tobytes()
)


def _caption_ids(model: Model) -> Measure:
    settings = [
        "ids",
        type(model),
        model.max_caption_tokens,
        model.decoder.tokenizer,
        model.decoder.max_tokens,
    ]
    return Measure(settings, lambda labelled, _: array("i", model.caption_ids(labelled.reference)).tobytes())
