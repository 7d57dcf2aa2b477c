"""Encoders turn an example into a Context. Importing this registers the built-in ones."""

from tell.encoders import encoder as precomputed
from tell.encoders import glove, regions, yolo
from tell.encoders import pretrained as seq2seq
from tell.encoders import roberta as article
from tell.encoders import vision as image
from tell.encoders import vision as image_text
from tell.encoders.backbones import Backbone, Embedder
from tell.encoders.encoder import Encoder
from tell.encoders.extractor import Extractor
from tell.encoders.frozen import FrozenNetwork
from tell.encoders.regions import Detector

__all__ = ["Backbone", "Detector", "Embedder", "Encoder", "Extractor", "FrozenNetwork"]
