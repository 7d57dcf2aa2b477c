"""The one path from an example to its caption, for trained models and for rules alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from tell.common.errors import DataError
from tell.config import Registrable
from tell.data import Context, Example, Passage
from tell.data.example import with_hints_in_text
from tell.data.hints import Reviewer
from tell.data.prompt import prompt_of
from tell.encoders.features import FeatureSource
from tell.generation import Search
from tell.models import Model
from tell.models.collator import Collator
from tell.text.names import Place


class Trace(NamedTuple):
    """A model's attention weights while it wrote one caption."""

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
    read: Callable[[], Passage] | None = field(default=None, compare=False, repr=False)
    """Gives the text that was read, if that is not the example's whole passage."""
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


def caption_each(captioner: Captioner, examples: Sequence[Example]) -> list[Caption]:
    """One batch, in which a bad photo gets an `error` and stops no other."""
    try:
        return captioner.caption(examples) if examples else []
    except DataError as error:
        if len(examples) == 1:
            return [Caption("", error=str(error))]
        return [caption for example in examples for caption in caption_each(captioner, [example])]


class ModelCaptioner(Captioner):
    def __init__(
        self, model: Model, sources: Mapping[str, FeatureSource], search: Search, device: torch.device
    ) -> None:
        self.model, self.sources, self.search = model, sources, search
        self.reads_hints, self.prompt = model.reads_hints, prompt_of(model)
        # Padding to a few sizes pays only where graphs replay them.
        self._collator = Collator(model, sources, device, static=model.decoder.captured_steps is not None)

    def caption(self, examples: Sequence[Example]) -> list[Caption]:
        if self.reads_hints:
            # A small model gives a hinted person a part in whatever story it reads, such as its suspect's.
            examples = [each.without_story() if each.strangers() else each for each in examples]
        else:
            examples = list(map(with_hints_in_text, examples))
        batch = self._collator.batch(examples)
        found, contexts = self.model.eval().find_captions(batch, self.search)
        # An encoder may keep its boxes from the decoder. They are still worth showing.
        boxes = {name: each.boxes for name, each in batch.inputs.items() if each.boxes is not None}
        captions = []
        for row, (hypotheses, example) in enumerate(zip(found, examples, strict=True)):
            ids: dict[str, list[int]] = {}
            for hypothesis in hypotheses:
                ids.setdefault(self.model.decoder.tokenizer.decode(hypothesis.ids).strip(), hypothesis.ids)
            needs_ranking = self.reads_hints and len(ids) > 1
            best, *others = (
                self.reviewer.ranked(ids, example.article, example.hints) if needs_ranking else ids
            )
            trace = partial(self._trace, example, row, contexts, boxes, ids)
            read = partial(_part_read, example, row, contexts)
            captions.append(Caption(best, tuple(others), trace=trace, read=read))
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


def _part_read(example: Example, row: int, contexts: Mapping[str, Context]) -> Passage:
    """The passage, as far as the last token that an encoder kept of it."""
    spans = [each.spans[row][each.mask[row]] for each in contexts.values() if each.spans is not None]
    end = max((int(each.max()) for each in spans if each.numel()), default=None)
    return replace(example.passage, text=example.passage.text[:end])
