"""A plugin metric: does a caption get its numbers right?

A wrong age, year or death toll costs BLEU one word, and costs a desk a correction. From this folder:

    tell table RUN OTHER_RUN --intervals --include-package metric_numbers
    tell score RUN/generations.jsonl --against OTHER_RUN/generations.jsonl --include-package metric_numbers

With the plugin imported, `tell evaluate` and `tell report` show it too, and a config can choose its best
epoch by it, with "validation_metric": "+Number precision".
"""

import re
from collections.abc import Sequence

from tell.evaluation import Generation, Metric, Score

NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


def numbers_in(text: str) -> set[str]:
    """1,200 and 1200 are the same number."""
    return {number.replace(",", "") for number in NUMBER.findall(text)}


@Metric.register("numbers")
class NumbersMetric(Metric):
    """The share of the generated numbers that a reference has, and of the captions with one that none has."""

    scores = (
        Score("Number precision", column="numbers-p", is_share=True),
        Score("Wrong numbers", higher_is_better=False),
    )

    def measure(self, generations: Sequence[Generation]) -> dict[str, list]:
        precision, wrong = [], []
        for generation in generations:
            written = numbers_in(generation.text)
            right = written & numbers_in(" ".join(generation.references))
            precision.append((len(right), len(written)))  # pairs: the score is one sum over the other
            wrong.append(float(right != written))  # single numbers: the score is their mean
        return {"Number precision": precision, "Wrong numbers": wrong}
