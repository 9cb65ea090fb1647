"""Whole-word masking for Chinese: marks on the characters that continue a word, and then on their tokens."""
