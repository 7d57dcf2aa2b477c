"""Encoders turn an example into a Context. Importing this registers the built-in ones."""

from tell.encoders import glove, pretrained, roberta, vision, yolo  # noqa: F401
from tell.encoders.backbones import Backbone, Embedder
from tell.encoders.encoder import Encoder
from tell.encoders.extractor import Extractor
from tell.encoders.frozen import FrozenNetwork
from tell.encoders.regions import Detector

__all__ = ["Backbone", "Detector", "Embedder", "Encoder", "Extractor", "FrozenNetwork"]
