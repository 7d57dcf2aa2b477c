import torch
from torch import Tensor, nn

from tell.data import Context

_FIRST_SCALE = 0.2  # about the size of a pretrained encoder's outputs


class ContextProjection(nn.Module):
    """Brings a context to another width, with its boxes' places and its own size mixed in.

    Attention only averages, so it could not otherwise tell how many faces there are, or that there are none.
    """

    MOST_COUNTED = 8

    def __init__(self, width: int, output_width: int, pool: int | None, dropout: float) -> None:
        super().__init__()
        self.pool = pool
        self.features = nn.Sequential(
            nn.LayerNorm(width, elementwise_affine=False), nn.Dropout(dropout), nn.Linear(width, output_width)
        )
        self.place = nn.Linear(4, output_width, bias=False)
        self.count = nn.Embedding(self.MOST_COUNTED + 1, output_width)
        self.norm = nn.LayerNorm(output_width)
        nn.init.constant_(self.norm.weight, _FIRST_SCALE)

    def forward(self, context: Context) -> Context:
        """The first position of the result stands for the count, and is always there."""
        vectors, mask = context.vectors, context.mask
        boxes = (
            vectors.new_zeros(*mask.shape, 4) if context.boxes is None else context.boxes.to(vectors.dtype)
        )
        counts = mask.sum(dim=1, keepdim=True)
        if self.pool:
            shares = _shares(mask, self.pool).to(vectors.dtype)
            vectors, boxes, mask = shares @ vectors, shares @ boxes, shares.any(dim=2)
        projected = self.features(vectors) + self.place(boxes - 0.5)
        joined = torch.cat([self.count(counts.clamp(max=self.MOST_COUNTED)), projected], dim=1)
        return Context(self.norm(joined), nn.functional.pad(mask, (1, 0), value=True))

    def spread(self, weights: Tensor, context: Context) -> Tensor:
        """Weights (batch, length, positions) over the projection, to the same over `context` itself."""
        weights = weights[..., 1:]
        return weights @ _shares(context.mask, self.pool).to(weights.dtype) if self.pool else weights


def _shares(mask: Tensor, pool: int) -> Tensor:
    """(batch, pool, positions). Each row's own positions are split into runs, so padding changes nothing."""
    counts = mask.sum(dim=1, keepdim=True).clamp(min=pool)
    runs = torch.arange(mask.size(1), device=mask.device) * pool // counts
    members = (runs[:, None] == torch.arange(pool, device=mask.device)[:, None]) & mask[:, None]
    return members / members.sum(dim=2, keepdim=True).clamp(min=1)
