"""Turns a dataset's indices into batches of tensors, ahead of the step.

Each example is indexed once: its store keys, its tokens and its caption's ids. Threads then read and pad the
next batches while the model works, and no example is parsed, windowed or tokenised again, unless a part asks
for the example itself.
"""

import hashlib
import json
import zlib
from array import array
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from tell.common.fingerprints import file_digest
from tell.config.schema import section_of
from tell.data import Example, StoredFeature
from tell.data.batch import Batch, Features, Packed
from tell.data.dataset import Dataset
from tell.data.passes import Column, Measure
from tell.encoders.features import FeatureSource, Repair, fill_store, key_measure
from tell.encoders.roberta import FrozenMix
from tell.encoders.store import FeatureStore
from tell.models import Model
from tell.models.collator import Collator, UnpaddedBatch

_Indices = tuple[int, ...]
_Incomplete = dict[str, list[Any]]
"""Rows by input, with None for the features that must still be computed."""

_WORKERS = 2
_AHEAD_ON_A_CPU, _AHEAD_ON_A_GPU = 1, 4  # batches. A CPU's hold RoBERTa's layers, and may take 400 MB each.


class Feed:
    """Gives a dataset's batches. Make it before filling the store, so that one pass serves both.

    Attributes:
        lengths: (examples, 2), each passage's characters and each caption's target tokens.
    """

    def __init__(self, dataset: Dataset, collator: Collator, is_training: bool = False) -> None:
        self.dataset, self._collator, self._sources = dataset, collator, collator.sources
        measures = _measures(collator.model, self._sources, dataset, is_training)
        self._index: dict[tuple[str, str], Column] = dict(
            zip(measures, dataset.columns("Indexing", list(measures.values())), strict=True)
        )
        targets = np.diff(self._index["caption", ""].offsets) // np.dtype(np.intc).itemsize - 1
        self.lengths = np.stack([self._index["passage", ""].data.view(np.intc), targets], axis=1)
        self._repair = Repair(self._sources, dataset)
        self._workers = ThreadPoolExecutor(_WORKERS)
        self._reading: dict[_Indices, Future[Packed | _Incomplete]] = {}
        self._loaded: dict[_Indices, Batch] = {}
        self.depth = _AHEAD_ON_A_GPU if collator.gpu else _AHEAD_ON_A_CPU

    def __len__(self) -> int:
        return len(self.dataset)

    def stored_features_digest(self) -> str:
        """Of the .npy files that photos bring with no checksum in the corpus, which would show a change."""
        columns = [column for (what, _), column in self._index.items() if what == "brought"]
        rows = (column.row(index) for column in columns for index in range(len(self)))
        features = filter(None, (_decode_brought(row) for row in rows if row))
        files = dict.fromkeys(each.path for each in features if each.crc32 is None)
        return hashlib.sha256(b"".join(map(file_digest, files))).hexdigest()

    def batch(self, indices: Sequence[int], following: Sequence[Sequence[int]] = ()) -> Batch:
        """Work on the `following` batches starts meanwhile. A GPU also loads and encodes the first."""
        current, upcoming = tuple(indices), [tuple(each) for each in following[: self.depth]]
        for stale in self._reading.keys() - {current, *upcoming}:
            self._reading.pop(stale).cancel()
        for each in upcoming:
            if each not in self._reading:
                self._reading[each] = self._workers.submit(self._read, each)
        batch = self._loaded.get(current) or self._load(current)
        self._collator.wait()
        self._loaded = {each: self._load(each) for each in upcoming[:1] if self._collator.gpu}
        return batch

    def _load(self, indices: _Indices) -> Batch:
        reading, examples = self._reading.pop(indices, None), _Examples(self.dataset, indices)
        packed = reading.result() if reading else self._read(indices)
        self._repair.run()
        if not isinstance(packed, Packed):
            packed = self._pack(self._complete(packed, examples, indices), indices)
        return self._collator.load(packed, examples, (id(self.dataset), indices))

    def _read(self, indices: _Indices) -> Packed | _Incomplete:
        """For a worker. It computes nothing, as a network that loaded there would shift dropout's draws."""
        inputs: _Incomplete = {name: self._read_features(name, indices) for name in self._sources}
        for index in indices if ("inputs", "") in self._index else ():
            for name, row in _decode(self._index["inputs", ""].row(index)).items():
                inputs.setdefault(name, []).append(row)
        is_whole = all(row is not None for rows in inputs.values() for row in rows)
        return self._pack(inputs, indices) if is_whole else inputs

    def _read_features(self, name: str, indices: _Indices) -> list[Features | None]:
        source, keys = self._sources[name], self._index.get(("key", name))
        if keys and self._collator.embeds_tokens(source) and not source.holds(map(keys.row, indices)):
            return [self._tokens(name, index) for index in indices]
        rows, stored = [], source.extractor.stored
        for index in indices:
            if stored and (brought := self._index["brought", name].row(index)):
                row: Features | None = {"vectors": stored.load(_decode_brought(brought))}
            else:
                row = source.folder.get(keys.row(index)) if keys else None
            rows.append(row and source.extractor.expand_features(row))
        return rows

    def _complete(self, inputs: _Incomplete, examples: Sequence[Example], indices: _Indices) -> _Incomplete:
        for name, source in self._sources.items():
            places = [place for place, row in enumerate(inputs[name]) if row is None]
            given = [
                self._tokens(name, indices[each]) if source.tokens_of else examples[each] for each in places
            ]
            for place, row in zip(places, source.rows(given), strict=True):
                inputs[name][place] = source.extractor.expand_features(row)
        return inputs

    def _tokens(self, name: str, index: int) -> Features:
        return _decode(self._index["tokens", name].row(index))[""]

    def _pack(self, inputs: _Incomplete, indices: _Indices) -> Packed:
        captions = [array("i", self._index["caption", ""].row(each)).tolist() for each in indices]
        return self._collator.pack(UnpaddedBatch(inputs, captions))


class _Examples(Sequence[Example]):
    """A batch's examples. Each is read from the corpus when it is first asked for."""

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


def _measures(
    model: Model, sources: Mapping[str, FeatureSource], dataset: Dataset, is_training: bool
) -> dict[tuple[str, str], Measure]:
    """The index's columns, by what each holds and for which source."""
    limits = [model.decoder.tokenizer, model.decoder.max_tokens, model.max_caption_tokens]
    measures = {
        ("passage", ""): _of_example("length", lambda each: array("i", [len(each.passage.text)]).tobytes()),
        ("caption", ""): Measure(
            ["ids", type(model), limits],
            lambda labelled, _: array("i", model.caption_ids(labelled.reference)).tobytes(),
        ),
    }
    if len(dataset) and model.prepare_inputs(dataset[0].example):
        classes = list(dict.fromkeys(map(type, model.modules())))
        prepare = model.prepare_training_inputs if is_training else lambda each, _: model.prepare_inputs(each)
        measures["inputs", ""] = Measure(
            ["inputs", is_training, section_of(model), classes],
            lambda labelled, _: _encode(prepare(*labelled)),
        )
    for name, source in sources.items():
        measures |= {(what, name): each for what, each in _source_measures(source).items()}
    return measures


def _source_measures(source: FeatureSource) -> dict[str, Measure]:
    measures = {} if source.extractor.is_idle else {"key": key_measure(source)}
    if tokens_of := source.tokens_of:
        settings = ["tokens", measures["key"].settings]
        measures["tokens"] = _of_example(settings, lambda each: _encode({"": tokens_of(each)}))
    if stored := source.extractor.stored:
        measures["brought"] = _of_example(
            ["brought", stored.name],
            lambda each: _encode_brought(each.photo.features[stored.name]) if stored.are_in(each) else b"",
        )
    return measures


def _of_example(settings: Any, measure: Callable[[Example], bytes]) -> Measure:
    return Measure(settings, lambda labelled, _: measure(labelled.example))


def _encode(inputs: Mapping[str, Features]) -> bytes:
    """Compressed, since the index stays in memory. Spans shrink only as the steps between them."""
    arrays = {
        f"{name}/{field}": np.diff(each.numpy(), axis=0, prepend=np.int32(0))
        if field == "spans"
        else each.numpy()
        for name, row in inputs.items()
        for field, each in row.items()
    }
    return zlib.compress(safetensors.numpy.save({key: each.copy() for key, each in arrays.items()}), 1)


def _decode(raw: bytes) -> dict[str, Features]:
    inputs: dict[str, Features] = {}
    for key, each in sorted(safetensors.numpy.load(zlib.decompress(raw)).items()):
        name, _, field = key.rpartition("/")
        values = each.cumsum(axis=0, dtype=each.dtype) if field == "spans" else each
        inputs.setdefault(name, {})[field] = torch.from_numpy(values)
    return inputs


def _encode_brought(feature: StoredFeature | None) -> bytes:
    return json.dumps(feature and [str(feature.path), feature.rows, feature.crc32]).encode()


def _decode_brought(raw: bytes) -> StoredFeature | None:
    if (fields := json.loads(raw)) is None:
        return None
    path, rows, crc32 = fields
    return StoredFeature(Path(path), rows and tuple(rows), crc32)


def most_mixed_bytes(model: Model) -> int:
    """What an example whose window is full takes in the store, in fp16."""
    extractors: dict[str, Any] = model.extractors
    return sum(2 * model.context_widths[name] * extractors[name].max_tokens for name in model.layer_mixes())


def store_mixed(
    model: Model, sources: dict[str, FeatureSource], store: FeatureStore, datasets: Sequence[Dataset]
) -> None:
    """Points `sources` at the mixes as they are now, and stores their output."""
    mixed = {}
    for name, mix in model.layer_mixes().items():
        layers = sources[name]
        mixed[name] = FeatureSource(FrozenMix(layers.extractor, mix.shares.tolist()), store, layers.device)
        mixed[name].origin = layers
    fill_store(store, mixed, datasets)
    sources.update(mixed)
