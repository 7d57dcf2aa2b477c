"""BLEU, ROUGE and CIDEr by the COCO toolkit, on text prepared as the original's script prepares it."""

import logging
import re
from collections.abc import Sequence

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

logger = logging.getLogger(__name__)

COCO_METRICS = ("BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "ROUGE", "CIDEr")

_PUNCTUATION = re.compile(r"[^\w\s]")


def coco_scores(references: Sequence[str], texts: Sequence[str]) -> dict[str, float]:
    """Punctuation is deleted and case is kept. There is no PTB tokeniser, and so no Java."""
    truths, guesses = (
        {row: [_PUNCTUATION.sub("", text)] for row, text in enumerate(side)} for side in (references, texts)
    )
    bleu, _ = Bleu(4).compute_score(truths, guesses, verbose=0)
    rouge, _ = Rouge().compute_score(truths, guesses)
    if len(truths) > 1 and any(text.strip() for (text,) in truths.values()):
        cider, _ = Cider().compute_score(truths, guesses)
    else:
        logger.warning(
            "CIDEr is 0: it weighs words by how rare they are in the references, and there are too few."
        )
        cider = 0.0
    return dict(zip(COCO_METRICS, map(float, (*bleu, rouge, cider)), strict=True))
