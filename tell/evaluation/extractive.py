"""The captioner that needs no training, and that every model is shown beside."""

from collections.abc import Sequence

from tell.data import Example
from tell.data.cue_weights import FOR_A_CAPTION
from tell.data.grounding import Place
from tell.data.relevance import PhotoMatch, rank_sentences
from tell.models.captioner import Caption, Captioner

_ALTERNATIVES = 2


@Captioner.register("extractive")
class ExtractiveCaptioner(Captioner):
    """Quotes the sentence, or the title, that is likeliest to say what the photo's caption would.

    Args:
        match: Compares sentences with the photo. Without it, nothing is downloaded and no pixel is read.
    """

    def __init__(self, match: PhotoMatch | None = None) -> None:
        self.match, self.needs_pixels = match, match is not None

    def caption(self, examples: Sequence[Example]) -> list[Caption]:
        return [self._quote(example) for example in examples]

    def _quote(self, example: Example) -> Caption:
        ranked = rank_sentences(example.article, example.position, FOR_A_CAPTION, self.match)
        if not ranked:
            return Caption("")
        if example.hints:
            ranked.sort(key=lambda each: example.hints.shortfall(each[1].text))
        best, *others = (sentence for _, sentence in ranked[: 1 + _ALTERNATIVES])
        place = Place(best.position, best.offset, best.offset + len(best.text))
        return Caption(best.text, tuple(each.text for each in others), quote=place)
