"""Any image-text-to-text model of transformers, as a kind of model that is prompted, and may take LoRA."""

import re
import zlib
from dataclasses import replace

import torch

from tell.common.errors import DataError
from tell.common.runtime import pick_precision
from tell.config.schema import PositiveInt, Share
from tell.data import Example
from tell.data.batch import Features
from tell.data.hints import Hints, hints_from_json
from tell.data.prompt import STYLES, Prompt
from tell.decoders.vlm import IMAGE, PROMPT, VlmDecoder
from tell.encoders.pretrained import Tuning
from tell.encoders.vision import VisionTower
from tell.models.model import Model
from tell.text.tagger import DEFAULT_SPACY_MODEL, Tagger

_SHORTEST_AP_CAPTION = 18  # words
_MOST_HINTED_NAMES, _LONGEST_HINT = 8, 36  # so that all fit the limit on hints
_A_DAY = re.compile(r"[A-Z]|\d{4}")  # unlike "three weeks", which a tagger also takes for a date


@Model.register("vlm")
class VisionLanguageModel(Model):
    """A pretrained vision-language model. Its vision tower is frozen, so that its output can be stored.

    Args:
        tuning: Which weights of its language model are trained.
        prompt: What it is asked.
        name: An image-text-to-text model on the Hugging Face hub, or a folder.
        image_size: Photos are scaled to a square of this side, and are not cut into tiles.
        max_caption_tokens: The loss covers only a caption's first so many targets. Search is not limited.
        hint_share: Of training examples, which get their caption's people, place and date as hints. Above 0,
            any whose text lacks one of those people gets them too, as it would otherwise teach invention.
        style_share: Of training examples, which are asked for `plain` or `ap`, whichever their caption is.
        spacy_model: Finds the names for those hints.
    """

    reads_hints = True
    decoder: VlmDecoder

    def __init__(
        self,
        tuning: Tuning,
        prompt: Prompt,
        name: str = "HuggingFaceTB/SmolVLM-500M-Instruct",
        image_size: PositiveInt = 512,
        max_caption_tokens: PositiveInt | None = None,
        hint_share: Share = 0.0,
        style_share: Share = 0.0,
        spacy_model: str = DEFAULT_SPACY_MODEL,
    ) -> None:
        super().__init__()
        self.prompt, self.max_caption_tokens = prompt, max_caption_tokens
        self.hint_share, self.style_share, self.spacy_model = hint_share, style_share, spacy_model
        self.decoder = VlmDecoder(name, tuning, image_size)
        self.extractors[IMAGE] = VisionTower(name, image_size)
        self.context_widths = dict.fromkeys((PROMPT, IMAGE), self.decoder.width)

    def prepare_inputs(self, example: Example) -> dict[str, Features]:
        ids = self.decoder.tokenizer.prompt_ids(self.prompt.text(example))
        return {PROMPT: {"token_ids": torch.tensor(ids)}}

    def prepare_training_inputs(self, example: Example, caption: str) -> dict[str, Features]:
        """A photo's own `hints` and `style`, if the corpus gives them, are always used."""
        given, is_ap = (
            example.photo.extra,
            len(caption.split()) >= _SHORTEST_AP_CAPTION and caption.endswith("."),
        )
        style = given.get("style") if given.get("style") in list(STYLES) else None
        if style is None and _draw("style", caption) < self.style_share:
            style = "ap" if is_ap else "plain"
        try:
            hints = hints_from_json(given.get("hints") or {}, Hints()) or self._hints_for(example, caption)
        except DataError as error:
            raise DataError(f"{example.image.path}: {error}") from error
        return self.prepare_inputs(replace(example, hints=hints, style=style))

    def prepare_to_train(self, dtype: torch.dtype | None) -> None:
        """Autocast would otherwise convert every frozen weight at every step, and keep both."""
        for weight in self.parameters() if dtype else ():
            if not weight.requires_grad:
                weight.data = weight.data.to(dtype)

    def auto_precision(self, device: torch.device) -> str:
        """Such models are published in bf16, so a CPU that has it loses nothing by it."""
        return pick_precision("auto", device)

    def _hints_for(self, example: Example, caption: str) -> Hints:
        if not self.hint_share:
            return Hints()
        (tags,) = Tagger(self.spacy_model).tag([caption])

        def found(*labels: str) -> list[str]:
            texts = (re.sub("['’]s$", "", each.text) for each in tags.entities if each.label in labels)
            return [each for each in texts if len(each) <= _LONGEST_HINT]

        people = Hints(found("PERSON")[:_MOST_HINTED_NAMES])
        if _draw("hints", caption) < self.hint_share:
            days = [each for each in found("DATE") if _A_DAY.search(each)]
            return Hints(people.names, next(iter(found("GPE", "FAC", "LOC")), None), next(iter(days), None))
        return people if people.missing_from(example.passage.text) else Hints()


def _draw(purpose: str, caption: str) -> float:
    """From 0 to 1, and the same whenever the example is indexed."""
    return zlib.crc32(f"{purpose} {caption}".encode(errors="replace")) / 2**32
