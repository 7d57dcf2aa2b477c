"""Our BART path beside transformers' own `generate`, from an article's text to its caption's.

Both have bart-base's weights, read the same synthetic articles, and must write the same tokens. Ours is built
with LoRA, whose adapters start at zero, and is finalised as any loaded model is. The two take turns.
"""

import statistics
from functools import partial
from typing import Any

import torch

from benchmarks.measuring import DEVICE, clock, main, matmul_rate
from benchmarks.stories import article_text
from tell.common.hub import from_pretrained, pretrained_network
from tell.config import build
from tell.data import Article, Example, Paragraph, Photo
from tell.data.example import LeadWindow
from tell.generation import Search
from tell.models import Model
from tell.models.collator import Collator

BART = "facebook/bart-base"
ARTICLE_TOKENS, CAPTION_TOKENS = 128, 20
BEAMS = {"greedy": 1, "beam_4": 4}
REPEATS = {1: 5, 8: 2}
"""By the batch's size."""

Written = list[tuple[list[int], str]]


class Ours:
    def __init__(self) -> None:
        half = {"type": "seq2seq", "name": BART, "tuning": {"lora": {}}}
        encoder = half | {"max_tokens": ARTICLE_TOKENS}
        self.model = build(Model, {"encoders": {"article": encoder}, "decoder": half})
        self.model.finalise(DEVICE, "fp32")

    def write(self, examples: list[Example], beams: int) -> Written:
        kind = {"type": "beam", "beam_size": beams} if beams > 1 else {"type": "greedy"}
        batch = Collator(self.model, {}, DEVICE, static=False).batch(examples)
        found, _ = self.model.find_captions(batch, build(Search, kind | {"max_tokens": CAPTION_TOKENS}))
        return [(best.ids, self.model.decoder.tokenizer.decode(best.ids)) for best, *_ in found]


class Theirs:
    def __init__(self) -> None:
        from transformers import GenerationConfig

        self.tokenizer = from_pretrained("AutoTokenizer", BART)
        self.model = pretrained_network("AutoModelForSeq2SeqLM", BART).eval().to(DEVICE)
        config = self.model.config
        self.opening = torch.tensor([[config.decoder_start_token_id, config.bos_token_id]], device=DEVICE)
        # BART's own settings forbid repeats and force the end, which would cost it time.
        markers = ("decoder_start_token_id", "eos_token_id", "pad_token_id")
        self.model.generation_config = GenerationConfig(**{key: getattr(config, key) for key in markers})

    def write(self, examples: list[Example], beams: int) -> Written:
        texts = [example.passage.text for example in examples]
        inputs = self.tokenizer(
            texts, padding=True, truncation=True, max_length=ARTICLE_TOKENS, return_tensors="pt"
        )
        ids = self.model.generate(
            **inputs.to(DEVICE),
            decoder_input_ids=self.opening.expand(len(texts), -1),
            num_beams=beams,
            max_new_tokens=CAPTION_TOKENS,
        )[:, self.opening.size(1) :]
        return list(zip(ids.tolist(), self.tokenizer.batch_decode(ids), strict=True))


def compare(ours: Ours, theirs: Theirs, batch: int, beams: int, repeats: int) -> dict[str, float]:
    articles = (Article([Paragraph(article_text(seed, paragraphs=3)), Photo()]) for seed in range(batch))
    examples = [Example(article, 1, None, LeadWindow()) for article in articles]  # type: ignore[arg-type]
    times: dict[object, list[float]] = {ours: [], theirs: []}
    for _ in range(repeats):
        written = []
        for side in (ours, theirs):
            began = clock()
            written.append([ids for ids, _ in side.write(examples, beams)])
            times[side].append((clock() - began) / batch)
        if written[0] != written[1] or any(len(ids) != CAPTION_TOKENS for ids in written[0]):
            raise AssertionError(f"The two must write the same {CAPTION_TOKENS} tokens: {written}")
    our_time, their_time = map(statistics.median, times.values())
    return {"seconds": our_time, "transformers_seconds": their_time, "speed_up": their_time / our_time}


def measure() -> dict[str, Any]:
    """Seconds are for one caption."""
    race = partial(compare, Ours(), Theirs())
    for beams in BEAMS.values():
        race(1, beams, 1)  # weights are read from the disk at first use
    before = matmul_rate()
    figures = {
        f"{search}_batch_{batch}": race(batch, beams, repeats)
        for search, beams in BEAMS.items()
        for batch, repeats in REPEATS.items()
    }
    sizes = {"article_tokens": ARTICLE_TOKENS, "caption_tokens": CAPTION_TOKENS}
    return sizes | figures | {"matmul_gflop_per_second": (before + matmul_rate()) / 2}


if __name__ == "__main__":
    main(measure)
