"""Tokens, sentences and entities."""

from tell.text.tokenizer import Tokenizer, Tokens

__all__ = ["Tokenizer", "Tokens"]
