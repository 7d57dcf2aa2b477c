"""Fits the weights in tell/data/retrieval.py on a corpus's training split, and prints that file's table.

    python -m benchmarks.fit_cues path/to/corpus

Each photo's sentences compete in a softmax. The target is their share of CIDEr against the caption.
"""

import json
import math
import re
import sys
from collections import Counter
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from tell.data.readers import CorpusReader
from tell.data.retrieval import sentences_with_cues

Gram = tuple[str, ...]

_PENALTY = 3e-4  # on the weights' squares
_ONLY_FOR_OTHER_CUES = {"closeness"}


def grams(text: str) -> list[Counter[Gram]]:
    words = re.sub(r"[^\w\s]", "", text).split()
    return [Counter(zip(*(words[first:] for first in range(size)), strict=False)) for size in range(1, 5)]


class Cider:
    """CIDEr-D's two factors, for any pair of texts. pycocoevalcap gives only their product, in bulk."""

    def __init__(self, captions: list[str]) -> None:
        self._total = len(captions)
        self._counts = Counter(gram for caption in captions for each in grams(caption) for gram in each)
        self._vectors = cache(self._vectorise)

    def _vectorise(self, text: str) -> list[dict[Gram, float]]:
        return [
            {gram: count * math.log(self._total / (self._counts[gram] or 1)) for gram, count in each.items()}
            for each in grams(text)
        ]

    def factors(self, text: str, caption: str) -> tuple[float, float]:
        overlap = 0.0
        for ours, theirs in zip(self._vectors(text), self._vectors(caption), strict=True):
            if shared := sum(min(ours.get(gram, 0), value) * value for gram, value in theirs.items()):
                overlap += shared / (math.hypot(*ours.values()) * math.hypot(*theirs.values()))
        return overlap, math.exp(-((len(text.split()) - len(caption.split())) ** 2) / 72)


def fit(cues: Tensor, photos: Tensor, targets: Tensor) -> list[float]:
    """`cues` is (sentences, cues). `photos` and `targets` are (sentences,)."""
    weights = torch.zeros(cues.size(1), requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=60, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        merits = cues @ weights
        totals = torch.zeros(int(photos.max()) + 1).index_add(0, photos, merits.exp())
        value = -(targets * (merits - totals[photos].log())).sum() / targets.sum()
        value = value + _PENALTY * weights.square().sum()
        value.backward()
        return value

    optimizer.step(loss)
    return weights.tolist()


def main(folder: Path) -> None:
    corpus = CorpusReader(folder).corpus()
    articles = [corpus.parse(line.raw) for line in corpus.lines()]
    examples = [
        (article, position, photo.caption)
        for article in articles
        for position, photo in article.photos()
        if photo.caption and (photo.split or article.split or "train") == "train"
    ]
    cider = Cider([caption for _, _, caption in examples])
    rows = [
        (number, cues, cider.factors(sentence.text, caption))
        for number, (article, position, caption) in enumerate(examples)
        for sentence, cues in sentences_with_cues(article, position)
    ]
    names = sorted({name for _, cues, _ in rows for name in cues} - _ONLY_FOR_OTHER_CUES)
    cues = torch.tensor([[cues.get(name, 0.0) for name in names] for _, cues, _ in rows])
    photos = torch.tensor([number for number, _, _ in rows])
    overlap, length = torch.tensor([factors for _, _, factors in rows]).T
    columns = []
    for scores in (overlap, overlap * length):  # for a window, and for a caption
        # Squares favour a photo's best sentence. The root keeps a few photos from deciding it all.
        totals = torch.zeros(len(examples)).index_add(0, photos, scores.square())
        weights = fit(cues, photos, scores.square() / totals[photos].sqrt().clamp(min=1e-9))
        columns.append([round(weight, 2) for weight in weights])
    for name, *pair in zip(names, *columns, strict=True):
        print(f"    {json.dumps(name)}: {tuple(pair)},")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
