"""Tokens, words, sentences and names."""

from tell.text.tokenizer import Tokenizer, Tokens, Vocabulary

__all__ = ["Tokenizer", "Tokens", "Vocabulary"]
