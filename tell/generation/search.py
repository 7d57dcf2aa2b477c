from collections.abc import Mapping
from typing import NamedTuple

from tell.config import Registrable
from tell.data import Context
from tell.decoders import Decoder


class Hypothesis(NamedTuple):
    ids: list[int]
    """After the start marker, and with the end marker if it was reached."""
    log_probs: list[float]
    """One for each id."""


class Search(Registrable):
    default_implementation = "greedy"

    def search(self, decoder: Decoder, contexts: Mapping[str, Context]) -> list[list[Hypothesis]]:
        """For each row of the contexts, one or more hypotheses, the best first."""
        raise NotImplementedError
