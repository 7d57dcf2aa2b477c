from collections.abc import Sequence

from tell.config import Registrable
from tell.data.article import Photo


class Similarity(Registrable):
    """Says how well texts describe a photo."""

    default_implementation = "image_text"

    def scores(self, photo: Photo, texts: Sequence[str]) -> list[float]:
        """Higher is closer. Only the differences between a call's scores count."""
        raise NotImplementedError
