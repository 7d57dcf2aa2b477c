"""Lets a search's rows share their example's contexts, which are too large to copy at each token."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from tell.data import Context

_LEAST_IN_USE = 0.75  # of the examples held. Dropping some costs about as much as a token does.


class Rows(NamedTuple):
    """Which example each row is of. An example's rows are grouped, to read its contexts together."""

    examples: Sequence[int]
    """For each row. It is empty if every example has `most` rows, in order."""
    held: int
    """How many examples the contexts have. Some may have no row left."""
    most: int = 1
    """The rows of the example that has most."""
    places: Tensor | None = None
    """(rows,), each one's index among `held * most` places. None if that is its own."""

    @classmethod
    def of(cls, contexts: Mapping[str, Context]) -> "Rows":
        """One for each example."""
        examples = len(next(iter(contexts.values())).mask)
        return cls((), examples)

    def reorder(self, rows: Tensor) -> tuple["Rows", Tensor | None]:
        """Also gives the examples that the contexts must be cut down to, once enough have finished."""
        examples = [self.examples[row] if self.examples else row // self.most for row in rows.tolist()]
        held, kept = self.held, None
        in_use = {example: number for number, example in enumerate(sorted(set(examples)))}
        if len(in_use) < _LEAST_IN_USE * held:
            examples, held = [in_use[example] for example in examples], len(in_use)
            kept = rows.new_tensor(list(in_use))
        most = max(Counter(examples).values(), default=1)
        places, filled = [], [0] * held
        for example in examples:
            places.append(example * most + filled[example])
            filled[example] += 1
        if places == list(range(held * most)):
            return Rows((), held, most), kept
        return Rows(examples, held, most, rows.new_tensor(places)), kept

    @property
    def size(self) -> int:
        return len(self.examples) or self.held * self.most

    def group(self, x: Tensor) -> Tensor:
        """(rows, length, width) to (held, most * length, width), with zeros where there is no row."""
        if self.places is not None:
            x = torch.index_copy(x.new_zeros(self.held * self.most, *x.shape[1:]), 0, self.places, x)
        return x.reshape(self.held, self.most * x.size(1), x.size(2))

    def ungroup(self, x: Tensor) -> Tensor:
        x = x.reshape(self.held * self.most, x.size(1) // self.most, x.size(2))
        return x if self.places is None else x[self.places]
