"""Decoders predict a caption's tokens from contexts. Importing this registers the built-in ones."""

from tell.decoders import copying, dynamic_conv, lstm, seq2seq  # noqa: F401
from tell.decoders.decoder import Decoder, Prediction

__all__ = ["Decoder", "Prediction"]
