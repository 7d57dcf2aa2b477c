"""Encoders turn an example into a Context. Importing this registers the built-in ones."""

from tell.encoders import article, glove, image, image_text, precomputed, regions, seq2seq, yolo  # noqa: F401
from tell.encoders.backbones import Backbone, Embedder
from tell.encoders.detectors import Detector
from tell.encoders.encoder import Encoder
from tell.encoders.extractor import Extractor
from tell.encoders.frozen import FrozenNetwork

__all__ = ["Backbone", "Detector", "Embedder", "Encoder", "Extractor", "FrozenNetwork"]
