"""The interface of a trainable model, the paper's kind, and how a model is fed, saved and made to caption."""

from tell.data.batch import Batch
from tell.models import vlm  # noqa: F401
from tell.models.model import Loss, Model
from tell.models.transform_and_tell import TransformAndTell

__all__ = ["Batch", "Loss", "Model", "TransformAndTell"]
