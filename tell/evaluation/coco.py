"""BLEU, ROUGE and CIDEr by the COCO toolkit, on text prepared as the original's script prepares it.

Punctuation is deleted and case is kept. There is no PTB tokeniser, and so no Java.
"""

import logging
import re
from collections.abc import Sequence

import numpy as np
from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

logger = logging.getLogger(__name__)

BLEU_KEYS = ("BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4")
COCO_METRICS = (*BLEU_KEYS, "ROUGE", "CIDEr")

_PUNCTUATION = re.compile(r"[^\w\s]")
_TINY, _SMALL = 1e-15, 1e-9  # the toolkit's guards against dividing by zero


def coco_scores(references: Sequence[str], texts: Sequence[str]) -> dict[str, float]:
    pairs = without_punctuation(references, texts)
    values = (*bleu(bleu_terms(pairs).sum(axis=0)), rouge_scores(pairs).mean(), cider_scores(pairs).mean())
    return dict(zip(COCO_METRICS, map(float, values), strict=True))


def without_punctuation(references: Sequence[str], texts: Sequence[str]) -> list[tuple[str, str]]:
    return [
        (_PUNCTUATION.sub("", reference), _PUNCTUATION.sub("", text))
        for reference, text in zip(references, texts, strict=True)
    ]


def bleu_terms(pairs: Sequence[tuple[str, str]]) -> np.ndarray:
    """[photos, 10]: the matched n-grams of each order, all n-grams of each order, and the two lengths."""
    rows = (cook_test(text, cook_refs([reference]), eff="closest") for reference, text in pairs)
    return np.array([[*row["correct"], *row["guess"], row["testlen"], row["reflen"]] for row in rows], float)


def bleu(sums: np.ndarray) -> np.ndarray:
    """Summed terms [..., 10] to BLEU-1 to BLEU-4 [..., 4]."""
    precisions = (sums[..., :4] + _TINY) / (sums[..., 4:8] + _SMALL)
    brevity = np.minimum(1, (sums[..., 8:9] + _TINY) / (sums[..., 9:] + _SMALL))
    return precisions.cumprod(axis=-1) ** (1 / np.arange(1, 5)) * np.exp(1 - 1 / brevity)


def rouge_scores(pairs: Sequence[tuple[str, str]]) -> np.ndarray:
    rouge = Rouge()
    return np.array([rouge.calc_score([text], [reference]) for reference, text in pairs])


def cider_scores(pairs: Sequence[tuple[str, str]]) -> np.ndarray:
    """A score for each pair, with document frequencies from all of them."""
    if len(pairs) < 2 or not any(reference.strip() for reference, _ in pairs):
        logger.warning(
            "CIDEr is 0: it weighs words by how rare they are in the references, and there are too few."
        )
        return np.zeros(len(pairs))
    truths, guesses = ({row: [pair[side]] for row, pair in enumerate(pairs)} for side in (0, 1))
    return Cider().compute_score(truths, guesses)[1]
