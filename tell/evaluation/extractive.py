"""The captioner that needs no training, and that every model is shown beside."""

from collections.abc import Sequence

from tell.captioner import Caption, Captioner
from tell.data import Example
from tell.data.cue_weights import FOR_A_CAPTION
from tell.data.relevance import PhotoMatch, rank_sentences


@Captioner.register("extractive")
class ExtractiveCaptioner(Captioner):
    """Quotes the sentence, or the title, that is likeliest to say what the photo's caption would.

    Args:
        match: Compares sentences with the photo. Without it, nothing is downloaded and no pixel is read.
    """

    def __init__(self, match: PhotoMatch | None = None) -> None:
        self.match = match

    def caption(self, examples: Sequence[Example]) -> list[Caption]:
        rankings = (
            rank_sentences(each.article, each.position, FOR_A_CAPTION, self.match) for each in examples
        )
        return [Caption(ranked[0][1].text if ranked else "") for ranked in rankings]
