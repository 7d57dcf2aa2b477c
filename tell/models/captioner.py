"""The one path from an example to its caption, for trained models and for rules alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from tell.config import Registrable
from tell.data import Context, Example, Passage
from tell.data.grounding import Place
from tell.data.hinting import with_hints_in_text
from tell.data.review import Reviewer
from tell.encoders.features import FeatureSource
from tell.generation import Search
from tell.models import Model
from tell.models.collator import Collator


class Trace(NamedTuple):
    """Where a model looked while it wrote one caption."""

    pieces: list[str]
    """The caption as far as each token."""
    weights: dict[str, Tensor]
    """By context: (1, tokens, positions)."""
    contexts: dict[str, Context]
    kinds: dict[str, str]
    """By context, what its boxes are if it has any: patches, faces or objects."""
    passage: Passage


@dataclass(frozen=True)
class Caption:
    text: str
    alternatives: tuple[str, ...] = ()
    """The next best, from a search that gives several."""
    _: KW_ONLY  # the rest is not public
    quote: Place | None = None
    """Where the text stands in the article, if it is quoted."""
    trace: Callable[[str], Trace | None] | None = field(default=None, compare=False, repr=False)
    """Takes the text or an alternative. It costs nothing until it is called."""
    error: str | None = None
    """Why this photo has none, while the others of its batch may."""


class Captioner(Registrable):
    """One that is registered can be given by name wherever a model can."""

    needs_pixels = True
    """If false, an example's image may be absent."""

    # The rest, bar `caption`, is not public.
    reads_hints = False
    """Whether it works hints in and ranks its captions itself. Those that it lacks are then only flagged."""
    default_sections: ClassVar[dict[str, Any]] = {"window": {"type": "lead"}}
    """What overrides start from. `window` is built for it, and reaches it in each example."""
    photos_at_once: int | None = None
    token_usage: Mapping[str, int] | None = None
    """So far, for one that asks a server."""

    def caption(self, examples: Sequence[Example]) -> list[Caption]:
        raise NotImplementedError

    def signature_fields(self) -> dict[str, str]:
        """Keys of each generations line, from which the scores' signature is made."""
        return {"decoding": "none"}

    def resume_key(self) -> Any:
        """What its captions depend on, besides its config and its code."""
        return None

    @cached_property
    def reviewer(self) -> Reviewer:
        return Reviewer()


class ModelCaptioner(Captioner):
    def __init__(
        self, model: Model, sources: Mapping[str, FeatureSource], search: Search, device: torch.device
    ) -> None:
        self.model, self.sources, self.search = model, sources, search
        self.reads_hints = model.reads_hints
        # Padding to a few sizes pays only where graphs replay them.
        self._collator = Collator(model, sources, device, static=model.decoder.captured_steps is not None)

    def caption(self, examples: Sequence[Example]) -> list[Caption]:
        examples = examples if self.model.reads_hints else list(map(with_hints_in_text, examples))
        batch = self._collator.batch(examples)
        found, contexts = self.model.eval().find_captions(batch, self.search)
        # An encoder may keep its boxes from the decoder. They are still worth showing.
        boxes = {name: each.boxes for name, each in batch.inputs.items() if each.boxes is not None}
        captions = []
        for row, (hypotheses, example) in enumerate(zip(found, examples, strict=True)):
            ids: dict[str, list[int]] = {}
            for hypothesis in hypotheses:
                ids.setdefault(self.model.decoder.tokenizer.decode(hypothesis.ids).strip(), hypothesis.ids)
            best, *others = self.reviewer.ranked(ids, example) if self.reads_hints and len(ids) > 1 else ids
            trace = partial(self._trace, example, row, contexts, boxes, ids)
            captions.append(Caption(best, tuple(others), trace=trace))
        return captions

    @torch.no_grad()
    def _trace(
        self,
        example: Example,
        row: int,
        batch: Mapping[str, Context],
        boxes: Mapping[str, Tensor],
        ids_of: Mapping[str, list[int]],
        text: str,
    ) -> Trace | None:
        """One pass of teacher forcing, on the tokens that the search chose and the contexts that it read."""
        tokenizer, ids = self.model.decoder.tokenizer, ids_of[text]
        contexts = {name: each.row(row) for name, each in batch.items()}
        device = next(iter(contexts.values())).mask.device
        forced = torch.tensor([[tokenizer.vocabulary.start_id, *ids]], device=device)
        with self.model.decoding():
            weights = self.model.decoder.attention(forced, contexts)
        if weights is None:
            return None
        for name, found in boxes.items():
            if contexts[name].boxes is None and found.shape[:2] == batch[name].mask.shape:
                contexts[name] = replace(contexts[name], boxes=found[row : row + 1])
        pieces = [tokenizer.decode(ids[: count + 1]).lstrip() for count in range(len(ids))]
        kinds = dict.fromkeys(contexts, "objects") | self.model.box_kinds
        return Trace(pieces, weights, contexts, kinds, example.passage)
