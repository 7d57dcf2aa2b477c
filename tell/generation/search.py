from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tell.config import Registrable
from tell.data import Context, Example
from tell.decoders import Decoder
from tell.encoders.extractor import networks_in


class Hypothesis(NamedTuple):
    ids: list[int]
    """After the start marker, and with the end marker if it was reached."""
    log_probs: list[float]
    """One for each id."""


class Search(Registrable):
    default_implementation = "greedy"

    def search(
        self, decoder: Decoder, contexts: Mapping[str, Context], examples: Sequence[Example] = ()
    ) -> list[list[Hypothesis]]:
        """For each row of the contexts, and so for each example, one or more hypotheses, the best first."""
        raise NotImplementedError

    def check_pretrained(self) -> None:
        """Fetches the models that it needs, so that a missing one is known before the first caption."""
        for network in networks_in(self):
            network.network  # noqa: B018
