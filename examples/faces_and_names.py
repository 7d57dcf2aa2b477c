"""A plugin that adds a contrastive loss between a photo's faces and its article's names.

    cd examples
    TELL_CORPUS=path/to/corpus tell train corpus/tell -s runs/faces --include-package faces_and_names \\
        -o '{"model.type": "faces_and_names"}'

The names that the caption has are pulled towards the faces, and the article's other names are pushed away.
The loss is logged apart from the caption's, as `training_faces_loss` and `validation_faces_loss`.
"""

import re
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from tell.common import ConfigurationError
from tell.data import Context, Example
from tell.models import Batch, Loss, Model, TransformAndTell

NAME = re.compile(r"\b[A-Z][\w'-]+(?: [A-Z][\w'-]+)+")  # two capitalised words or more
MOST_NAMES = 16
IMPOSSIBLE = -1e4  # finite, so that a photo without a face or a name has a gradient of zero


@Model.register("faces_and_names")
class FacesAndNames(TransformAndTell):
    """The paper's model, with a second loss. Its article encoder must have the decoder's token ids."""

    def __init__(
        self, faces_weight: float = 0.5, shared_width: int = 128, temperature: float = 0.1, **others: Any
    ) -> None:
        super().__init__(**others)
        if not {"faces", "article"} <= self.context_widths.keys():
            raise ConfigurationError("contexts must include faces and article.")
        self.temperature = temperature
        self.face_projection = nn.Linear(self.context_widths["faces"], shared_width)
        self.name_projection = nn.Linear(self.context_widths["article"], shared_width)
        self.loss_weights["faces"] = faces_weight

    def prepare_inputs(self, example: Example) -> dict[str, dict[str, Tensor]]:
        """Finds the names once, ahead of training. They come back padded, in `batch.inputs["names"]`."""
        spans = [name.span() for name in NAME.finditer(example.passage.text)][:MOST_NAMES]
        names = {"spans": torch.tensor(spans, dtype=torch.int32).view(-1, 2)}
        return super().prepare_inputs(example) | {"names": names}

    def forward(self, batch: Batch) -> dict[str, Loss]:
        contexts = self.encode(batch)
        return {
            "caption": self.caption_loss(batch, contexts),
            "faces": self.contrast(batch, contexts["faces"], contexts["article"]),
        }

    def contrast(self, batch: Batch, faces: Context, article: Context) -> Loss:
        """InfoNCE over each article's names. No label says which face is whose, so any face may match."""
        starts, ends = batch.inputs["names"].spans[:, :, None].unbind(dim=-1)  # (batch, names, 1)
        token_ends = article.spans[:, None, :, 1]  # (batch, 1, tokens)
        within = (token_ends > starts) & (token_ends <= ends) & article.mask[:, None]
        is_name = within.any(dim=-1)  # (batch, names), false for padding and for those past the last token

        # A name counts as being in the caption if its last token is.
        in_caption = (article.token_ids[:, :, None] == batch.caption_ids[:, None]).any(dim=-1)
        is_pictured = (within & (token_ends == ends) & in_caption[:, None]).any(dim=-1)

        shares = within / within.sum(dim=-1, keepdim=True).clamp(min=1)
        names = normalize(self.name_projection(shares.to(article.vectors.dtype) @ article.vectors), dim=-1)
        logits = (
            normalize(self.face_projection(faces.vectors), dim=-1) @ names.mT
        ).float() / self.temperature

        def log_mass(chosen: Tensor) -> Tensor:
            pairs = faces.mask[:, :, None] & chosen[:, None]  # (batch, faces, names)
            return logits.masked_fill(~pairs, IMPOSSIBLE).flatten(1).logsumexp(dim=1)

        counts = faces.mask.any(dim=1) & is_pictured.any(dim=1)
        return Loss((log_mass(is_name) - log_mass(is_pictured)).where(counts, 0).sum(), counts.sum())
