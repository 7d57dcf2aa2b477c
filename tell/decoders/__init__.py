"""Decoders predict a caption's tokens from contexts. Importing this registers the built-in ones."""

from tell.decoders import dynamic_conv, lstm  # noqa: F401
from tell.decoders.decoder import Decoder, Prediction

__all__ = ["Decoder", "Prediction"]
